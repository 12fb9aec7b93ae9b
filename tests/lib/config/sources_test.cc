// Settings from files and from the environment.

#include <gtest/gtest.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "lib/config/profiles.h"
#include "metaroce/settings.h"
#include "tests/support/matchers.h"

namespace metaroce {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;

std::string Repeat(const std::string& text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) result += text;
  return result;
}

class SettingsFile : public testing::Test {
 protected:
  void TearDown() override { std::remove(path_.c_str()); }

  void Write(const std::string& text) { std::ofstream(path_, std::ios::binary) << text; }

  absl::Status Apply(const std::string& text) {
    Write(text);
    return ApplySettingsFile(path_, config_);
  }

  std::string Line(int number) const { return absl::StrCat(path_, ":", number, ": "); }

  const std::string path_ = absl::StrCat(testing::TempDir(), "metaroce-", getpid(), ".toml");
  Config config_;
};

TEST_F(SettingsFile, TakesTomlValuesAndText) {
  ASSERT_EQ(Apply("mtu = 1_024\nbeta = 0.25\nepsilon = 2\noffload = false\nmin_rto = '500us'\n"
                  "flows = \"8\"\nfaults = \"loss=1%\"\n"),
            absl::OkStatus());
  EXPECT_TRUE(config_ ==
              (Config{.offload = false,
                      .faults = {.loss = 0.01},
                      .transport = {
                          .mtu = 1024, .flows = 8, .min_rto = 500us, .epsilon = 2, .beta = 0.25}}));
}

TEST_F(SettingsFile, TakesPlanesAsTextAnArrayOrACount) {
  ASSERT_TRUE(Apply("planes = \"eth0, eth1\"").ok());
  EXPECT_THAT(config_.planes, ElementsAre("eth0", "eth1"));
  ASSERT_TRUE(Apply("planes = [\n  \"10.0.0.1\",  # First.\n  \"eth2\",\n]").ok());
  EXPECT_THAT(config_.planes, ElementsAre("10.0.0.1", "eth2"));
  ASSERT_TRUE(Apply("planes = 8").ok());
  EXPECT_THAT(config_.planes, ElementsAre("8"));
  ASSERT_TRUE(Apply("planes = []").ok());
  EXPECT_THAT(config_.planes, ElementsAre());
}

TEST_F(SettingsFile, ReadsAnUntidyFileLikeACleanOne) {
  ASSERT_EQ(Apply("\xEF\xBB\xBF  MTU\t=  \" 1K \"  \r\n\r\nMin_Rto = \"1MS\" # Short.\r\n"),
            absl::OkStatus());
  EXPECT_TRUE(config_ == (Config{.transport = {.mtu = 1024, .min_rto = 1ms}}));
}

TEST_F(SettingsFile, NeedsNoQuotes) {
  ASSERT_EQ(Apply("planes = ['10.0.0.1', 'fd00::1']\nsocket_buffer_bytes = 1048576\n"
                  "link_gbps = 100\noffload = false\nfaults = 'loss=0.01,seed=7'\nflows = 16\n"
                  "[profiles.far]\nprefixes = ['10.8.0.0/16', '::/0']\nmax_rto = '1s'"),
            absl::OkStatus());
  const Config expected = std::exchange(config_, {});
  for (const char* text :
       {"planes = 10.0.0.1, fd00::1\nsocket_buffer_bytes = 1 MiB  # Or more.\nlink_gbps=100Gbps\n"
        "offload = False\nfaults = loss=1%,seed=7\nflows = 0x10\n"
        "[profiles.far]\nprefixes = 10.8.0.0/16,::/0\nmax_rto = 1s",
        "planes = [\n  10.0.0.1,  # First.\n  fd00::1\n]\nsocket_buffer_bytes = 1M\n"
        "link_gbps = 100G\noffload = off\nfaults = [loss=1%, seed=7]\nflows = 16#All.\n"
        "profiles.far = {prefixes = [10.8.0.0/16, ::/0], max_rto = 1s}"}) {
    config_ = {};
    ASSERT_EQ(Apply(text), absl::OkStatus()) << text;
    EXPECT_TRUE(config_ == expected) << text;
  }
  ASSERT_EQ(Apply("capture = \u00E9t\u00E9 1.pcap"), absl::OkStatus());
  EXPECT_EQ(config_.capture, "\u00E9t\u00E9 1.pcap");
}

TEST_F(SettingsFile, TakesNonBreakingSpacesAndAnyUtf8InAComment) {
  ASSERT_EQ(Apply("\u00A0mtu\u00A0=\u00A01024\u00A0\r\n# In \u00B5s \u2028\U0001F600.\r\n"
                  "\uFEFFmin_rto = 1\u00A0ms\r\nplanes = [\r\n a, # One.\r\n b\r\n]\r\n"),
            absl::OkStatus());
  EXPECT_TRUE(config_ ==
              (Config{.planes = {"a", "b"}, .transport = {.mtu = 1024, .min_rto = 1ms}}));
}

TEST_F(SettingsFile, SaysThatAnotherEncodingIsNotUtf8) {
  using namespace std::string_literals;
  EXPECT_THAT(Apply("mtu = 1024\ncapture = '\xB5s'\n"), FailsSaying(Line(2), "invalid utf-8"));
  for (const std::string& text : {"min_rto = 500\xB5s"s, "\xFF\xFEm\0=\0x\0\r\0\n\0"s,
                                  "\xFE\xFF\0m\0=\0x"s, "m\0=\0x\0"s, "#\0\n\0m\0=\0x\0"s}) {
    EXPECT_THAT(Apply(text), FailsSaying(path_, "save it as UTF-8"));
  }
}

TEST_F(SettingsFile, TakesPastedSpacesAnyLineEndingAndAnyComment) {
  ASSERT_EQ(Apply("\u00A0mtu\u00A0=\u00A01024\u00A0\r# In \xB5s.\x01\r\uFEFFmin_rto = 1\u00A0ms\r"),
            absl::OkStatus());
  EXPECT_TRUE(config_ == (Config{.transport = {.mtu = 1024, .min_rto = 1ms}}));
}

TEST_F(SettingsFile, MayBeEmpty) {
  for (const char* text : {"", "\xEF\xBB\xBF", "# Nothing."})
    EXPECT_EQ(Apply(text), absl::OkStatus());
}

TEST_F(SettingsFile, ReportsTheFirstMistakeAndChangesNothing) {
  EXPECT_THAT(Apply("flows = 4\r\n\r\nmtu = 1500\r\nbeta = 9\r\n"),
              FailsSaying(Line(3), "mtu", "1500", "power of two"));
  EXPECT_TRUE(config_ == Config());
}

TEST_F(SettingsFile, SaysWhatWouldBeRight) {
  EXPECT_THAT(Apply("\nflwos = 4"), FailsSaying(Line(2), "did you mean flows?"));
  EXPECT_THAT(Apply("METAROCE_MTU=1024"), FailsSaying(Line(1), "did you mean mtu?"));
  EXPECT_THAT(Apply("\nprovider = dpkd"), FailsSaying(Line(2), "did you mean dpdk?"));
  EXPECT_THAT(Apply("\ncapture = run#1.pcap"), FailsSaying(Line(2), "quotes"));
  EXPECT_THAT(Apply("\ncapture = \u201Cx\u201D"), FailsSaying(Line(2), "straight quotes"));
  EXPECT_THAT(Apply("\xFF\xFEm"), FailsSaying(Line(1), "save it as UTF-8"));
  EXPECT_THAT(Apply("\ncongestion_control = Telemtry"),
              FailsSaying(Line(2), "did you mean telemetry?"));
  EXPECT_THAT(Apply("\r\rbeta = 0,25"), FailsSaying(Line(3), "\"0,25\""));
  EXPECT_THAT(Apply("\r\n\r\nbeta = 0,25"), FailsSaying(Line(3), "\"0,25\""));
  EXPECT_THAT(Apply("min_rto = 500"), FailsSaying(Line(1), "a unit"));
  EXPECT_THAT(Apply("beta = nan"), FailsSaying(Line(1), "nan"));
  EXPECT_THAT(Apply("linger = 00:00:01"), FailsSaying(Line(1), "a duration"));
  EXPECT_THAT(Apply("planes = [[\"eth0\"]]"), FailsSaying(Line(1), "nested list"));
  EXPECT_THAT(Apply("\n[transport]\nmtu = 1024"), FailsSaying(Line(2), "transport", "flat"));
  EXPECT_THAT(Apply("mtu = 1024\nMTU = 2048"), FailsSaying(Line(2), "twice"));
}

TEST_F(SettingsFile, GivesTheAdviceThatFitsEachMistakeOfSyntax) {
  const std::pair<const char*, const char*> cases[] = {
      {"mtu = 1024\nmtu = 2048", "each name and [table] once"},
      {"mtu 1024", "one name = value on each line"},
      {"mtu: 1024", "one name = value on each line"},
      {"mtu =", "one name = value on each line"},
      {"capture = \"a.pcap\nmtu = 1024", "close the quotes"},
      {R"(capture = "C:\dumps")", "single quotes"},
      {"capture = it's", "the whole value"},
      {"capture = run#1.pcap", "# in it"},
      {"planes = [eth0, eth1\nmtu = 1024", "[first, second]"},
      {"[profiles.far", "[name] or [[name]]"},
      {"profiles = {far = {flows = 1}", "on one line"}};
  for (const auto& [text, advice] : cases) {
    const absl::Status status = Apply(text);
    EXPECT_THAT(status, FailsSaying("not valid TOML", advice)) << text;
    EXPECT_THAT(status, ::testing::Not(FailsSaying("UTF-8"))) << text;
  }
}

TEST_F(SettingsFile, RefusesWhatIsNotToml) {
  for (const char* text : {"\xFF", "a = b'", "a =\nb", "[", "[[[", "[\n", "=", "a = {,}", "a = [}",
                           "a = \"\\", "a.=1"}) {
    EXPECT_THAT(Apply(text), FailsSaying(path_, "not valid TOML")) << text;
  }
}

TEST_F(SettingsFile, RefusesDeepNesting) {
  const std::string key = Repeat("a.", 30'000) + "a";
  for (const std::string& text :
       {key + " = 1", absl::StrCat("[", key, "]"), Repeat("'#'.", 15'000) + "a = 1",
        absl::StrCat(R"(a = {b = """#"""", c = "\"#", )", key, " = 1}"),
        absl::StrCat("a = ", Repeat("[", 30'000)), Repeat("a={", 20'000)}) {
    EXPECT_THAT(Apply(text), FailsSaying(Line(1), "nested more than 8 deep"));
  }
}

TEST_F(SettingsFile, SeesNoNestingInCommentsOrText) {
  EXPECT_EQ(Apply("# It's [[[[[[[[[[ ..........\nplanes = \"a.b.c.d.e.f.g.h.i.j.k\""),
            absl::OkStatus());
}

TEST_F(SettingsFile, HasASizeLimit) {
  EXPECT_TRUE(Apply(Repeat("#", 65536)).ok());
  EXPECT_THAT(Apply(Repeat("#", 65537)), FailsSaying(path_, "at most 64KiB"));
}

TEST_F(SettingsFile, MustBeReadable) {
  EXPECT_THAT(ApplySettingsFile(path_, config_), FailsSaying(path_, "No such file"));
  EXPECT_THAT(ApplySettingsFile(testing::TempDir(), config_), FailsSaying("directory"));
}

TEST_F(SettingsFile, TakesProfilesInEachFormThatTomlHas) {
  const Config expected = {
      .transport = {.flows = 4},
      .profiles = {{"far", {{"10.8.0.0/16", "fd00:8::/32"}, {{"max_rto", "500ms"}}}}}};
  for (const char* text :
       {"flows = 4\n[profiles.far]\nprefixes = ['10.8.0.0/16', 'fd00:8::/32']\nmax_rto = '500ms'",
        "flows = 4\r\n[Profiles.far]\r\nMax-RTO = '0.5 S'\r\nPrefixes = '10.8.0.0/16, fd00:8::/32'",
        "profiles.far = {prefixes = ['10.8.0.0/16', 'fd00:8::/32'], max_rto = '500ms'}\nflows = "
        "4"}) {
    config_ = {};
    ASSERT_EQ(Apply(text), absl::OkStatus());
    EXPECT_TRUE(config_ == expected) << text;
  }
}

TEST_F(SettingsFile, AddsToTheProfilesThatThereAre) {
  config_.profiles["a"] = {{"10.1.0.0/16"}, {{"Flows", "2"}, {"beta", "1"}}};
  ASSERT_EQ(Apply("[profiles.b]\nprefixes = '10.1.0.0/16'\n[profiles.a]\nprefixes = []\nflows = 3"),
            absl::OkStatus());
  EXPECT_TRUE(config_.profiles["a"] == (Profile{.settings = {{"flows", "3"}, {"beta", "1"}}}));
  EXPECT_TRUE(config_.profiles["b"] == Profile{.prefixes = {"10.1.0.0/16"}});
}

TEST_F(SettingsFile, NamesTheLineOfAMistakeInAProfile) {
  const auto third = [&](const char* line) {
    return Apply(absl::StrCat("[profiles.far]\nbeta = 1\n", line));
  };
  const std::string where = Line(3) + "profile far: ";
  EXPECT_THAT(third("flows = 0"), FailsSaying(where, "flows cannot be \"0\""));
  EXPECT_THAT(third("prefix = '::/0'"), FailsSaying(where, "did you mean prefixes?"));
  EXPECT_THAT(third("prefixes = ['::/0', '10.8/16']"), FailsSaying(where, "\"10.8/16\""));
  EXPECT_THAT(third("prefixes = [['::/0']]"), FailsSaying(where, "nested list"));
  EXPECT_THAT(third("timeout = 00:00:01"), FailsSaying(where, "a duration"));
  EXPECT_THAT(third("planes = 2"), FailsSaying(where, "whole device", "above the first profile"));
  EXPECT_THAT(third("BETA = 1"), FailsSaying(where, "beta is set twice"));
  EXPECT_THAT(third("[profiles.far.away]"), FailsSaying(where, "\"away\" is a table"));
  EXPECT_THAT(third("[profiles.'Far away']"), FailsSaying(Line(3), "Far away", "lower-case"));
  EXPECT_THAT(Apply("[profiles.b]\nprefixes = '::/0'\n[profiles.a]\nprefixes = '0::/0'"),
              FailsSaying(Line(4), "profile a", "also in profile b"));
  EXPECT_TRUE(config_ == Config());
}

TEST_F(SettingsFile, ShowsHowAProfileStarts) {
  for (const char* text : {"[profile.far]", "[[profiles]]", "[[profiles.far]]", "profiles = 'far'",
                           "profiles.flows = 2"}) {
    EXPECT_THAT(Apply(text), FailsSaying(Line(1), "[profiles.NAME]")) << text;
  }
}

class Variables : public SettingsFile {
 protected:
  void SetUp() override {
    unsetenv("METAROCE_CONFIG");
    for (const SettingInfo& setting : DescribeSettings()) unsetenv(setting.variable.c_str());
  }

  void TearDown() override {
    for (const std::string& name : set_) unsetenv(name.c_str());
  }

  void Set(const std::string& name, const std::string& value) {
    setenv(set_.emplace_back(name).c_str(), value.c_str(), 1);
  }

 private:
  std::vector<std::string> set_;
};

TEST_F(Variables, OverrideTheFileWhichOverridesTheDefaults) {
  Write("mtu = 1024\nflows = 4\n");
  Set("METAROCE_CONFIG", path_);
  Set("METAROCE_FLOWS", "8");
  Set("METAROCE_PLANES", "eth0,eth1");
  Set("METAROCE_FAULTS", "loss=0.01,seed=7");
  EXPECT_TRUE(ConfigFromEnvironment().value() == (Config{.planes = {"eth0", "eth1"},
                                                         .faults = {.loss = 0.01, .seed = 7},
                                                         .transport = {.mtu = 1024, .flows = 8}}));
}

TEST_F(Variables, YieldToAFileThatTheCallerNames) {
  Write("mtu = 1024");
  Set("METAROCE_CONFIG", path_ + ".missing");
  EXPECT_EQ(ConfigFromEnvironment(path_).value().transport.mtu, 1024U);
  EXPECT_THAT(ConfigFromEnvironment().status(), FailsSaying("METAROCE_CONFIG: ", ".missing"));
}

TEST_F(Variables, AreIgnoredIfBlankOrNotSettings) {
  Set("METAROCE_MTU", " \u00A0\r");
  Set("METAROCE_PLANE", " ");
  for (const std::string name :
       {"SOMETHING_ELSE", "LOG", "REPORT", "CM_PORT_OFFSET", "CM_TIMEOUT_MS", "PRESET", "WERROR",
        "SANITIZE", "TEST_CONTROLLER", "UPDATE_DOCS", "ROOT", "DIR", "HOME", "VERSION", "SOURCE",
        "PORT", ""}) {
    Set("METAROCE_" + name, "1");
  }
  EXPECT_TRUE(ConfigFromEnvironment().value() == Config());
}

TEST_F(Variables, AreRefusedIfMisspelt) {
  const std::pair<std::string, std::string> slips[] = {{"PLANE", "PLANES"},
                                                       {"MUT", "MTU"},
                                                       {"mtu", "MTU"},
                                                       {"MINRTO", "MIN_RTO"},
                                                       {"TIMEOUT_MS", "TIMEOUT"},
                                                       {"CONFG", "CONFIG"},
                                                       {"SOCKET_BUFFER", "SOCKET_BUFFER_BYTES"}};
  for (const auto& [typed, meant] : slips) {
    const std::string variable = "METAROCE_" + typed;
    Set(variable, "1");
    EXPECT_THAT(ConfigFromEnvironment().status(),
                FailsSaying(variable + ": ", "did you mean METAROCE_" + meant + "?"));
    Set(variable, "");
  }
}

TEST_F(Variables, ThatSeemMeantForTheKeyAreNeverPassedOver) {
  for (const std::string variable : {"METAROCE_PSP", "METAROCE_KEY_FILE", "METAROCE_PSP_KEY_PATH",
                                     "METAROCE_PSK_FILE", "METAROCE_ENCRYPTION"}) {
    Set(variable, "/etc/key");
    EXPECT_THAT(ConfigFromEnvironment().status(),
                FailsSaying(variable + ": ", "did you mean METAROCE_PSP_KEY_FILE?"));
    Set(variable, "");
  }
}

TEST_F(Variables, AreEachTakenByTheirOwnName) {
  for (const SettingInfo& setting : DescribeSettings())
    Set(setting.variable, setting.default_value);
  EXPECT_TRUE(ConfigFromEnvironment().value() == Config());
}

TEST_F(Variables, AreNamedInErrors) {
  Set("METAROCE_MIN_RTO", "2s");
  EXPECT_THAT(ConfigFromEnvironment().status(),
              FailsSaying("METAROCE_MIN_RTO: ", "2s", "1us to 1s"));
}

TEST_F(Variables, AreCheckedTogetherWithTheFile) {
  Write("min_rto = '200ms'");
  EXPECT_THAT(ConfigFromEnvironment(path_).status(), FailsSaying(path_, "max_rto"));
  Set("METAROCE_MAX_RTO", "1s");
  EXPECT_TRUE(ConfigFromEnvironment(path_).ok());
}

TEST_F(Variables, ReachAProfileWhereItIsSilent) {
  Write("[profiles.far]\nflows = 4\nmin_rto = '200ms'");
  EXPECT_THAT(ConfigFromEnvironment(path_).status(),
              FailsSaying(path_, "profile far", "min_rto (200ms)", "max_rto (100ms)"));
  Set("METAROCE_MAX_RTO", "1s");
  Set("METAROCE_FLOWS", "8");
  const Config config = ConfigFromEnvironment(path_).value();
  EXPECT_TRUE(WithProfile(config, "far", config.transport).value() ==
              (TransportConfig{.flows = 4, .min_rto = 200ms, .max_rto = 1s}));
}

}  // namespace
}  // namespace metaroce
