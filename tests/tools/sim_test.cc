#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string>

#include "command.h"

namespace metaroce::cli {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

// Runs in the directory of the scenarios, whose path may have spaces.
class SimCommand : public ::testing::Test {
 protected:
  SimCommand() { std::filesystem::current_path(METAROCE_SCENARIOS); }
  ~SimCommand() override {
    std::filesystem::current_path(before_);
    std::filesystem::remove_all(scratch_);
  }

  static Output Sim(const std::string& flags, const Launch& launch = {}) {
    return RunCommand("sim one_qp_2_planes.toml --set traffic.duration=200us " + flags, launch);
  }

  std::filesystem::path before_ = std::filesystem::current_path();
  std::string scratch_ = ::testing::TempDir() + "metaroce-sim-" + std::to_string(getpid());
};

TEST_F(SimCommand, ShowsControllersSideBySide) {
  const Output output = Sim("--controller telemetry,baseline");
  EXPECT_EQ(output.status, 0) << output.err;
  EXPECT_THAT(output.out, ContainsRegex("telemetry +baseline\n"));
  EXPECT_THAT(output.out, ContainsRegex("ideal +193.5 Gbit/s +193.5 Gbit/s\n"));
  EXPECT_THAT(output.out, ContainsRegex("verified +yes +yes\n"));
}

TEST_F(SimCommand, JsonHasEachRunAndTheirSpreadAndRepeats) {
  const std::string flags = "--json --controller baseline --seed 5 --seeds 3";
  const Output output = Sim(flags);
  EXPECT_EQ(Sim(flags).out, output.out);
  const nlohmann::json trial = nlohmann::json::parse(output.out).at("controllers").at(0);
  EXPECT_EQ(trial.at("controller"), "baseline");
  ASSERT_EQ(trial.at("runs").size(), 3);
  const nlohmann::json& run = trial.at("runs").at(2);
  EXPECT_EQ(run.at("seed"), 7);
  EXPECT_EQ(run.at("verified"), true);
  EXPECT_EQ(run.at("qps").at(0).at("to"), 16);
  EXPECT_GT(run.at("counters").at("data_packets_sent"), 100);
  EXPECT_GE(run.at("goodput_gbps"), trial.at("summary").at("goodput_gbps").at("min"));
  EXPECT_LE(run.at("goodput_gbps"), trial.at("summary").at("goodput_gbps").at("max"));
}

TEST_F(SimCommand, ATableHasARowForEachScenarioAndController) {
  const Output output = Sim("one_qp_1_plane.toml --table --controller telemetry,baseline");
  EXPECT_EQ(std::count(output.out.begin(), output.out.end(), '\n'), 6) << output.err;
  EXPECT_THAT(output.out, HasSubstr("\n| one_qp_1_plane | baseline | "));
}

TEST_F(SimCommand, ASweepGivesOneTableOfAllItsRuns) {
  const Output output = Sim(
      "one_qp_1_plane.toml --sweep fabric.link_gbps=500Mbps,10G --controller telemetry,baseline "
      "--seeds 2");
  EXPECT_EQ(output.status, 0) << output.err;
  EXPECT_EQ(std::count(output.out.begin(), output.out.end(), '\n'), 2 + 8);
  EXPECT_THAT(output.out, ContainsRegex("scenario +fabric.link_gbps +controller +goodput .*p99.9"));
  EXPECT_THAT(output.out,
              ContainsRegex("\n  one_qp_1_plane +10G +baseline +[0-9]\\.[0-9]{2} Gbit/s"));
}

TEST_F(SimCommand, EachValueOfASweepRunsAsIfItWereSet) {
  const Output output = Sim("--json --set traffic.from=3 --sweep traffic.from=0,[1,2]");
  nlohmann::json last = nlohmann::json::parse(output.out.substr(output.out.find('\n')));
  EXPECT_EQ(last.at("sweep"), nlohmann::json({{"key", "traffic.from"}, {"value", "1,2"}}));
  last.erase("sweep");
  EXPECT_EQ(last, nlohmann::json::parse(Sim("--json --set traffic.from=1,2").out));
  EXPECT_GT(last.at("controllers").at(0).at("runs").at(0).at("message_p999_ms"), 0);
}

TEST_F(SimCommand, ASweepGoesOnAfterAValueThatFailsAndNamesIt) {
  const Output output = Sim("--table --sweep limit=201us,1s");
  EXPECT_EQ(output.status, 1);
  EXPECT_THAT(output.out, ContainsRegex("\n. 201us [^\n]* FAILED .\n. 1s "));
  EXPECT_THAT(output.err, HasSubstr("limit=201us, telemetry, seed 1: the traffic had not ended"));
}

TEST_F(SimCommand, RefusesABadSweepBeforeAnythingRuns) {
  const std::pair<std::string, const char*> cases[] = {
      {"flows", "write KEY=V1,V2"},
      {"=1,2", "write KEY=V1,V2"},
      {"flows=1,", "a value is empty"},
      {"flows=1,2,1", "\"1\" is there twice"},
      {"traffic.from=[0,1", "a [ has no ]"},
      {"traffic.from=[0]1", "a comma must follow"},
      {"flows=1 --sweep mtu=1024", "give --sweep once"},
      {"fabric.plains=1,2", "did you mean planes?"},
      {"fabric.planes=1,17", "--sweep \"fabric.planes=17\": planes cannot be"},
      {"fabric.hosts=32,16", "(with \"fabric.hosts=16\")"},
      {"congestion_control=baseline,unheard_of", "unheard_of"},
      {"congestion_control=baseline --controller telemetry", "not both"},
      {"traffic.message_size=4K,1M --set memory=1M", "must hold two messages"},
  };
  for (const auto& [sweep, error] : cases) {
    const Output output = Sim("--json --sweep " + sweep);
    ExpectOneLineError(output, error);
    EXPECT_EQ(output.status, 2) << sweep;
    EXPECT_EQ(output.out, "") << sweep;
  }
}

TEST_F(SimCommand, RefusesWhatCouldNotRunBeforeItStarts) {
  const std::pair<const char*, const char*> cases[] = {
      {"--controller unheard_of", "\"unheard_of\"; choose from telemetry, baseline"},
      {"--set traffic.settings.congestion_control=unheard_of", "unheard_of"},
      {"--set profiles.far.prefixes=fd00::/8 --set profiles.far.congestion_control=unheard_of",
       "profile far: there is no congestion_control"},
      {"--set link_gbps=1e-300", "link_gbps cannot be \"1e-300\""},
      {"--set memory=1M --set traffic.qps=3", "must hold two messages"},
      {"--set fabric.hosts=4 --set traffic.from=1-3 --set traffic.to=0 --set traffic.qps=30000",
       "host 0 would have 90000 QPs"},
      {"--set fabric.hosts=16384 --set memory=1T --set traffic.qps=30000 "
       "--set traffic.message_size=16M",
       "of memory, but this process has only"}};
  for (const auto& [flags, error] : cases) {
    const Output output = Sim(flags);
    ExpectOneLineError(output, error);
    EXPECT_EQ(output.status, 2) << flags;
  }
}

TEST(Commands, RefuseAnUnknownControllerAsAWrongCommandLine) {
  for (const std::string command : {"perf write_bw --local", "ping --local"}) {
    const Output output = RunCommand(command + " --set congestion_control=unheard_of");
    ExpectOneLineError(output, "there is no congestion_control");
    EXPECT_EQ(output.status, 2) << command;
  }
}

// It stands in for the Python, which takes a second or two for each picture.
TEST_F(SimCommand, NoPictureReplacesAnotherAndARepeatAddsNone) {
  std::filesystem::create_directory(scratch_);
  std::ofstream(scratch_ + "/python3") << "#!/bin/sh\n[ -z \"$4\" ] || : >\"$4\"\n";
  std::filesystem::permissions(scratch_ + "/python3", std::filesystem::perms::owner_all);
  for (const char* flags : {"--controller telemetry,baseline", "--set flows=2", "--set flows=2",
                            "--sweep flows=1,2 --seeds 2", "--sweep flows=1,3"}) {
    const Output output = Sim(flags + (" --plot " + scratch_), {.variables = {"PATH=" + scratch_}});
    EXPECT_THAT(output.err, HasSubstr("drew " + scratch_ + "/one_qp_2_planes-"));
  }
  std::vector<std::string> pictures;
  for (const auto& file : std::filesystem::directory_iterator(scratch_)) {
    if (file.path().extension() == ".png")
      pictures.push_back(file.path().stem().string().substr(16));
  }
  EXPECT_THAT(pictures,
              ::testing::UnorderedElementsAre("telemetry-1", "baseline-1", "1", "telemetry-1.2",
                                              "sweep-flows", "sweep-flows.2"));
}

TEST_F(SimCommand, DrawsARunAndASweepWhateverTheirName) {
  const std::string stem = scratch_ + "/$\\no_formula$";
  std::filesystem::create_directory(scratch_);
  std::filesystem::copy_file("one_qp_2_planes.toml", stem + ".toml");
  for (const auto& [flags, picture] : {std::pair{"--set traffic.qps=9", "-baseline-1.png"},
                                       {"--sweep flows=1,2", "-sweep-flows.png"}}) {
    const Output output =
        RunCommand("sim " + stem + ".toml --set traffic.duration=200us --controller baseline " +
                   flags + " --plot " + scratch_);
    if (output.err.find("needs python3 with matplotlib") != std::string::npos)
      GTEST_SKIP() << output.err;
    ASSERT_EQ(output.status, 0) << output.err;
    std::string magic;
    std::ifstream(stem + picture) >> magic;
    EXPECT_EQ(magic, "\x89PNG");
  }
}

TEST_F(SimCommand, SaysWhatToInstallBeforeItRuns) {
  std::filesystem::create_directory(scratch_);
  std::ofstream(scratch_ + "/matplotlib.py") << "raise ImportError\n";
  const Output output = Sim("--plot " + scratch_, {.variables = {"PYTHONPATH=" + scratch_}});
  ExpectOneLineError(output, "install python3-matplotlib");
  EXPECT_EQ(output.out, "");
}

TEST_F(SimCommand, ARunThatFailsIsShownAndFailsTheCommand) {
  const Output output = RunCommand("sim incast.toml --set limit=10us --set traffic.from=16");
  EXPECT_EQ(output.status, 1);
  EXPECT_THAT(output.out, ContainsRegex("verified +NO\n"));
  EXPECT_THAT(output.err, HasSubstr("seed 1: the traffic had not ended"));
}

TEST_F(SimCommand, WarnsOnceOfAFaultThatDoesLessThanItSeemsTo) {
  std::filesystem::create_directory(scratch_);
  std::filesystem::current_path(scratch_);
  std::ofstream("s.toml") << "version = 1\n[[traffic]]\nfrom = 0\nto = 1\nsize = '64K'\n"
                             "start = '1ms'\n[[fault]]\nkind = 'loss'\nloss = 0\nat = '1ms'\n";
  const std::pair<std::string, std::string> cases[] = {
      {"fault.every=1ms", "this fault happens once, since it has `every` but no `repeat`"},
      {"fault.at=2ms", "the traffic ended before this fault began at 2ms"}};
  for (const auto& [assignment, warning] : cases) {
    const Output output = RunCommand("sim s.toml --seeds 2 --set " + assignment);
    EXPECT_EQ(output.status, 0);
    EXPECT_EQ(output.err, "metaroce: warning: s.toml:7: " + warning + "\n");
  }
  EXPECT_EQ(RunCommand("sim s.toml --set fault.every=1ms --set fault.repeat=1").err, "");
}

TEST_F(SimCommand, ExplainsBadInput) {
  ExpectOneLineError(RunCommand("sim --plot s.toml"), "--plot took \"s.toml\" as the directory");
  ExpectOneLineError(RunCommand("sim"), "name a scenario file");
  ExpectOneLineError(Sim("absent.toml"), "absent.toml: cannot read");
  ExpectOneLineError(Sim("--seeds 0"), "--seeds takes a whole number from 1");
  ExpectOneLineError(Sim("--json --table"), "not both");
  ExpectOneLineError(Sim("--controller baseline,"), "--controller: ");
  ExpectOneLineError(Sim("--set fabric.hosts=16"), "one_qp_2_planes.toml:11: to cannot be \"16\"");
}

}  // namespace
}  // namespace metaroce::cli
