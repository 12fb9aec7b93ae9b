#include "metaroce/settings.h"

#include <gtest/gtest.h>

#include <chrono>
#include <limits>
#include <random>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "lib/config/kinds.h"
#include "tests/support/matchers.h"

namespace metaroce {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;

Config With(const std::string& name, const std::string& value) {
  Config config;
  EXPECT_EQ(ApplySetting(name, value, config), absl::OkStatus());
  return config;
}

absl::Status Refusal(const std::string& name, const std::string& value) {
  Config config;
  absl::Status status = ApplySetting(name, value, config);
  EXPECT_TRUE(config == Config()) << name << " = " << value;
  return status;
}

TEST(ApplySetting, ReadsEachKindOfValue) {
  EXPECT_EQ(With("udp_port", "4791").udp_port, 4791U);
  EXPECT_EQ(With("mtu", "1k").transport.mtu, 1024U);
  EXPECT_EQ(With("socket_buffer_bytes", "16MiB").socket_buffer_bytes, 16U << 20);
  EXPECT_EQ(With("min_rto", "500us").transport.min_rto, 500us);
  EXPECT_EQ(With("progress", "manual").progress, Progress::kManual);
  EXPECT_EQ(With("sack", "delayed").transport.sack, SackMode::kDelayed);
  EXPECT_EQ(With("sack", "off").transport.sack, SackMode::kOff);
  for (const char* text : {"0.25", "25%", "25 %", "1/4", "2.5e-1"}) {
    EXPECT_EQ(With("beta", text).transport.beta, 0.25) << text;
  }
  for (const char* text : {"false", "Off", "NO", "0"}) EXPECT_FALSE(With("offload", text).offload);
  for (const char* text : {"TRUE", "on", "yes", "1"}) {
    EXPECT_TRUE(With("skip_high_rtt", text).transport.skip_high_rtt);
  }
}

TEST(ApplySetting, ForgivesCaseAndSpaces) {
  EXPECT_EQ(With(" Min-RTO ", " 1 MS\r\n").transport.min_rto, 1ms);
  EXPECT_EQ(With("SACK", " Delayed ").transport.sack, SackMode::kDelayed);
  EXPECT_EQ(With("provider", " DPDK ").provider, "dpdk");
  EXPECT_EQ(With("flows", " 8 ").transport.flows, 8U);
}

TEST(ApplySetting, LeavesRoomForTheControllersOfAProgram) {
  for (const char* name : {"hybla", "baseline2", "my_telemetry"}) {
    EXPECT_EQ(With("congestion_control", name).transport.congestion_control, name);
  }
}

TEST(ApplySetting, ReadsBackEveryDefault) {
  for (const SettingInfo& setting : DescribeSettings()) {
    EXPECT_TRUE(With(setting.name, setting.default_value) == Config()) << setting.name;
  }
}

TEST(ApplySetting, RefusesNonsenseForEverySettingThatIsNoFreeText) {
  const std::set<std::string> free_text = {
      "capture", "congestion_control", "dpdk_args", "module_path", "planes", "psp_key_file"};
  for (const SettingInfo& setting : DescribeSettings()) {
    if (free_text.contains(setting.name)) {
      EXPECT_FALSE(Refusal(setting.name, "a\1b").ok()) << setting.name;
      continue;
    }
    for (const char* text : {"nan", "inf", "-1", "1/0", "18014398509481985", "what"}) {
      EXPECT_THAT(Refusal(setting.name, text), FailsSaying(setting.name, text, setting.accepts));
    }
  }
}

TEST(ApplySetting, TakesTheEndsOfARangeAndNothingBeyond) {
  struct Range {
    const char *name, *below, *min, *max, *above;
  };
  const Range ranges[] = {{"udp_port", "0", "1", "65280", "65281"},
                          {"source_ports", "3", "4", "4096", "4097"},
                          {"mtu", "128", "256", "8192", "16384"},
                          {"ack_dscp", "-1", "0", "63", "64"},
                          {"fwnd_max", "0", "1", "256", "257"},
                          {"min_rto", "0", "1us", "1s", "1001ms"},
                          {"max_rto", "999us", "1ms", "1s", "1001ms"},
                          {"brnr_backoff", "-1us", "0", "163.84ms", "163.85ms"},
                          {"lambda", "0.124", "1/8", "1", "1.001"},
                          {"qp_rtt_gain", "0", "1e-9", "1", "1.001"}};
  for (const Range& range : ranges) {
    With(range.name, range.min);
    With(range.name, range.max);
    EXPECT_THAT(Refusal(range.name, range.below), FailsSaying(range.below));
    EXPECT_THAT(Refusal(range.name, range.above), FailsSaying(range.above));
  }
  EXPECT_THAT(Refusal("mtu", "1500"), FailsSaying("a power of two from 256 to 8192"));
}

TEST(ApplySetting, OffersTheNearestValueInRange) {
  EXPECT_THAT(Refusal("flows", "300"), FailsSaying("1 to 256 flows; the nearest is 256"));
  EXPECT_THAT(Refusal("mtu", "1500"), FailsSaying("the nearest is 1024"));
  EXPECT_THAT(Refusal("mtu", "4000"), FailsSaying("the nearest is 4096"));
  EXPECT_THAT(Refusal("mtu", "9000"), FailsSaying("the nearest is 8192"));
  EXPECT_THAT(Refusal("socket_buffer_bytes", "2G"), FailsSaying("the nearest is 1GiB"));
  EXPECT_THAT(Refusal("max_rto", "1us"), FailsSaying("the nearest is 1ms"));
  EXPECT_THAT(Refusal("beta", "1%"), FailsSaying("the nearest is 0.125"));
  EXPECT_THAT(Refusal("qp_rtt_gain", "0"), testing::Not(FailsSaying("nearest")));
}

TEST(ApplySetting, ReadsARateInBitsWithAnyUnit) {
  for (const char* text : {"100", "1e2", "100G", "100g", "100Gbps", "100GBPS", "100 Gb/s",
                           "100 Gbit/s", "100GbE", "0.1T", "100000Mbps"}) {
    EXPECT_EQ(With("link_gbps", text).link_gbps, 100) << text;
  }
  EXPECT_EQ(With("link_gbps", "500M").link_gbps, 0.5);
  for (const char* text : {"G", "100GiB", "100bps", "100%", "1G0"}) {
    EXPECT_THAT(Refusal("link_gbps", text), FailsSaying("a rate from 0 to 65535 Gbit/s"));
  }
}

TEST(ApplySetting, RefusesARateThatNoLinkHas) {
  for (const char* text : {"1e-300", "5e-324", "1e-999", "1e-320k", "1e-9", "-1", "1e999", "nan"}) {
    EXPECT_THAT(Refusal("link_gbps", text), FailsSaying(text, "none between 0 and 1e-06"));
  }
  EXPECT_THAT(Validate(Config{.link_gbps = 1e-300}), FailsSaying("link_gbps", "1e-300"));
  for (const char* text : {"0", "0.0", "0e5", "0G"})
    EXPECT_EQ(With("link_gbps", text).link_gbps, 0);
  EXPECT_EQ(With("link_gbps", "500k").link_gbps, 0.0005);
}

TEST(ApplySetting, OffersBothReadingsOfAnAmbiguousValue) {
  EXPECT_THAT(Refusal("link_gbps", "25GB/s"), FailsSaying("25Gbps or 200Gbps"));
  EXPECT_THAT(Refusal("receive_flows", "4K"), FailsSaying("4000 or 4096"));
}

TEST(ApplySetting, TakesPastedSpacesForPlainOnes) {
  EXPECT_EQ(With("\uFEFFmin_rto\u00A0", "500\u202F\u03BCs").transport.min_rto, 500us);
  EXPECT_EQ(With("flows", "\u00A08\u200B").transport.flows, 8U);
  EXPECT_EQ(With("beta", "25\u00A0%").transport.beta, 0.25);
  EXPECT_EQ(With("provider", "udp\u00A0").provider, "udp");
  EXPECT_THAT(With("planes", "eth0,\u00A0eth1").planes, ElementsAre("eth0", "eth1"));
  EXPECT_EQ(With("capture", "\u00A0x\u00A0y.pcap\u00A0").capture, "x\u00A0y.pcap");
}

TEST(ApplySetting, AsksForTheUnitOfABareNumber) {
  EXPECT_THAT(Refusal("timeout", "4"), FailsSaying("\"4\"", "a unit"));
}

TEST(ApplySetting, OffersTheNearestName) {
  EXPECT_THAT(Refusal("min_rot", "1ms"), FailsSaying("\"min_rot\"", "did you mean min_rto?"));
  EXPECT_THAT(Refusal("shards", "2"), FailsSaying("did you mean threads?"));
  EXPECT_THAT(Refusal("socket_buffer", "1M"), FailsSaying("did you mean socket_buffer_bytes?"));
  EXPECT_THAT(Refusal("port", "1"), FailsSaying("did you mean udp_port?"));
  EXPECT_THAT(Refusal("sack", "delay"), FailsSaying("did you mean delayed?", "immediate"));
  EXPECT_THAT(Refusal("faults", "los=1%"), FailsSaying("did you mean loss?"));
}

TEST(ApplySetting, KeepsAnErrorToOneShortLine) {
  const std::string junk = std::string("a\nb").append(100'000, 'c');
  for (const absl::Status& status :
       {Refusal(junk, "1"), Refusal("sack", junk), Refusal("faults", junk)}) {
    EXPECT_THAT(status, FailsSaying("a\\n"));
    EXPECT_LT(status.message().size(), 400U);
  }
}

TEST(Planes, KeepTheirOrderAndTheirCase) {
  EXPECT_THAT(With("planes", " enP1s0 , fd00::2,10.0.0.1,").planes,
              ElementsAre("enP1s0", "fd00::2", "10.0.0.1"));
  EXPECT_THAT(With("planes", "8").planes, ElementsAre("8"));
  EXPECT_THAT(With("planes", "None").planes, ElementsAre());
}

TEST(Planes, AreAtMostSixteenBetweenCommas) {
  const std::string sixteen = "a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p";
  EXPECT_EQ(With("planes", sixteen).planes.size(), 16U);
  EXPECT_THAT(Refusal("planes", sixteen + ",q"), FailsSaying("up to 16"));
  EXPECT_THAT(Refusal("planes", "eth0 eth1"), FailsSaying("between commas"));
}

TEST(Faults, ReadEveryKey) {
  EXPECT_EQ(With("faults", "loss=0.01,reorder=0.1,duplicate=0.01,corrupt=0.001,seed=7").faults,
            (Faults{.loss = 0.01, .reorder = 0.1, .duplicate = 0.01, .corrupt = 0.001, .seed = 7}));
  EXPECT_EQ(With("faults", " Loss = 1% , plane=3, plane=15").faults,
            (Faults{.loss = 0.01, .planes = 0x8008}));
}

TEST(Faults, ReplaceEarlierOnesAsAWhole) {
  Config config = With("faults", "loss=1,plane=2");
  ASSERT_TRUE(ApplySetting("faults", "corrupt=1", config).ok());
  EXPECT_EQ(config.faults, Faults{.corrupt = 1});
}

TEST(Faults, NameTheWrongItem) {
  EXPECT_THAT(Refusal("faults", "seed=1,loss=5"), FailsSaying("loss is \"5\"", "0 to 1"));
  EXPECT_THAT(Refusal("faults", "reorder=nan"), FailsSaying("reorder is \"nan\""));
  EXPECT_THAT(Refusal("faults", "loss"), FailsSaying("loss is \"\"", "key=value"));
  EXPECT_THAT(Refusal("faults", "plane=16"), FailsSaying("plane is \"16\"", "0 to 15"));
  EXPECT_THAT(Refusal("faults", "seed=-1"), FailsSaying("seed is \"-1\""));
  EXPECT_THAT(Refusal("faults", "loss=0,loss=1"), FailsSaying("loss is given twice"));
}

Wiring WiringOf(const std::string& text) { return With("wiring", text).transport.wiring; }

TEST(Wiring, HasANameForEachTableOfTheSpecification) {
  EXPECT_EQ(WiringOf("Planar"), kPlanarWiring);
  EXPECT_THAT(WiringOf(" full "), testing::Each(0xffff));
  for (const char* text : {"groups-of-2", "Groups of 2"}) {
    EXPECT_EQ(WiringOf(text), (Wiring{0x3, 0x3, 0xc, 0xc, 0x30, 0x30, 0xc0, 0xc0, 0x300, 0x300,
                                      0xc00, 0xc00, 0x3000, 0x3000, 0xc000, 0xc000}));
  }
  EXPECT_EQ(WiringOf("groups-of-6")[15], 0xf000) << "the last group is what remains";
}

TEST(Wiring, JoinsOnlyThePairsThatAreListed) {
  EXPECT_EQ(WiringOf("0:1, 1 : 0,0:15"), (Wiring{0x8002, 0x1}));
  EXPECT_EQ(WiringOf("1-2:4 - 7"), (Wiring{0, 0xf0, 0xf0}));
  EXPECT_EQ(WiringOf("0-15:0-15"), WiringOf("full"));
}

TEST(Wiring, NamesTheWrongPair) {
  for (const char* pair : {"16:0", "0:16", "0-16:0", "3-2:0", "0-1", "0:", ":0", "0:1:2", "0:-1"}) {
    EXPECT_THAT(Refusal("wiring", std::string("0:0,") + pair),
                FailsSaying(std::string("\"") + pair + "\" is no pair", "0 to 15"));
  }
  for (const char* text : {"groups-of-0", "groups-of-17", "groups-of-two"}) {
    EXPECT_THAT(Refusal("wiring", text), FailsSaying(text, "1 to 16 ports"));
  }
}

TEST(Wiring, MustJoinSomePair) {
  EXPECT_THAT(Refusal("wiring", ""), FailsSaying("wiring cannot be"));
  EXPECT_THAT(Validate(TransportConfig{.wiring = {}}), FailsSaying("wiring cannot be \"none\""));
}

TEST(Wiring, IsWrittenBrieflyAndReadBack) {
  for (const char* text : {"planar", "full", "groups-of-3", "0:1,1:0,2-3:2-3,2-3:15"}) {
    EXPECT_EQ(kinds::WiringTable::Format(WiringOf(text)), text);
  }
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    const uint16_t rows[] = {0, 0xffff, static_cast<uint16_t>(random())};
    Wiring wiring = {};
    for (uint16_t& row : wiring) row = rows[random() % 3];
    EXPECT_EQ(WiringOf(kinds::WiringTable::Format(wiring)), wiring);
  }
}

TEST(Validate, AcceptsTheDefaults) {
  EXPECT_EQ(Validate(Config()), absl::OkStatus());
  EXPECT_EQ(Validate(TransportConfig()), absl::OkStatus());
}

TEST(Validate, ChecksValuesSetInCode) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  EXPECT_THAT(Validate(Config{.provider = ""}), FailsSaying("provider"));
  EXPECT_THAT(Validate(Config{.planes = {""}}), FailsSaying("planes"));
  EXPECT_THAT(Validate(Config{.linger = -1ms}), FailsSaying("linger", "-1ms"));
  EXPECT_THAT(Validate(Config{.faults = {.loss = 2, .seed = 7, .planes = 2}}),
              FailsSaying("loss=2,seed=7,plane=1"));
  EXPECT_THAT(Validate(Config{.transport = {.mtu = 0}}), FailsSaying("mtu"));
  EXPECT_THAT(Validate(TransportConfig{.beta = kNan}), FailsSaying("beta", "nan"));
  EXPECT_THAT(Validate(TransportConfig{.sack = SackMode{9}}), FailsSaying("sack", "\"9\""));
}

TEST(Validate, ChecksTheRulesThatJoinSettings) {
  EXPECT_TRUE(Validate(TransportConfig{.min_rto = 5ms, .max_rto = 5ms}).ok());
  EXPECT_THAT(Validate(Config{.transport = {.min_rto = 6ms, .max_rto = 5ms}}),
              FailsSaying("min_rto (6ms)", "max_rto (5ms)"));
  EXPECT_TRUE(Validate(TransportConfig{.max_ack_age = 127, .fwnd_max = 256}).ok());
  EXPECT_THAT(Validate(TransportConfig{.max_ack_age = 128, .fwnd_max = 256}),
              FailsSaying("32768", "127 or less"));
  EXPECT_THAT(Validate(TransportConfig{.qwnd_min = 9, .initial_qwnd_max = 8}),
              FailsSaying("qwnd_min (9)", "initial_qwnd_max (8)"));
  EXPECT_THAT(Validate(TransportConfig{.flows = 2, .qwnd_min = 9, .fwnd_max = 4}),
              FailsSaying("qwnd_min (9)", "flows (2)", "fwnd_max (4)"));
}

}  // namespace
}  // namespace metaroce
