#include "lib/sim/scenario/scenario.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <filesystem>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/sim/scenario/plan.h"
#include "lib/sim/scenario/report.h"

namespace metaroce::scenario {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

// What follows it starts at line 8.
constexpr const char* kSmall = R"(version = 1
[fabric]
hosts = 20
[[traffic]]
from = 0
to = 1
size = "1MiB"
)";

Scenario Parse(const std::string& more, const std::vector<std::string>& overrides = {}) {
  return ParseScenario(kSmall + more, overrides).value();
}

std::string ErrorOf(const std::string& text, const std::vector<std::string>& overrides = {}) {
  return std::string(ParseScenario(text, overrides).status().message());
}

std::vector<StreamPlan> PlanOf(const std::string& traffic, uint64_t seed = 1) {
  return PlanStreams(
      ParseScenario("version = 1\nfabric.hosts = 8\n[[traffic]]\n" + traffic).value(), seed);
}

TEST(Scenario, TheDefaultIsEightPlanesOfClos) {
  const SimOptions fabric = Parse("").fabric;
  EXPECT_EQ(fabric.planes, 8);
  EXPECT_EQ(fabric.link_gbps, 100);
  EXPECT_EQ(fabric.hosts_per_leaf, 16);
  EXPECT_EQ(fabric.spines, 16);
  EXPECT_EQ(fabric.delay, 2us);
  EXPECT_EQ(fabric.queue_bytes, 2 << 20);
  EXPECT_EQ(fabric.ecn_bytes, 128 << 10);
  EXPECT_EQ(fabric.ecn_max_bytes, 512 << 10);
  EXPECT_EQ(fabric.ecn_probability, 0.1);
}

TEST(Scenario, ReadsDistancesAndFaults) {
  const Scenario scenario = Parse(R"(
    [[distance]]
    leaves = 1
    km = 100
    [[distance]]
    hosts = "1-2"
    delay = "7us"
    [[fault]]
    kind = "loss"
    loss = "10%"
    plane = 3
    tier = "spine"
    at = "1ms"
  )");
  EXPECT_THAT(scenario.fabric.leaf_distances, ElementsAre(0us, 500us));
  EXPECT_EQ(scenario.fabric.host_distances.at(2), 7us);
  const Fault& fault = scenario.faults.at(0);
  EXPECT_EQ(fault.value, 0.1);
  EXPECT_EQ(fault.links.plane, 3);
  EXPECT_EQ(fault.links.tier, SimTier::kSpine);
  EXPECT_EQ(fault.at, 1ms);
  EXPECT_FALSE(fault.duration);
}

TEST(Scenario, ALongLimitNeedsNoSample) {
  EXPECT_EQ(Parse("", {"limit=40s"}).sample, 20us);
  EXPECT_EQ(Parse("", {"limit=60s"}).sample, 1ms);
  EXPECT_EQ(Parse("", {"limit=1h"}).sample, 2ms);
  EXPECT_EQ(Parse("", {"limit=60s", "sample=50us"}).sample, 50us);
}

TEST(Scenario, TrafficAddsItsSettingsToTheScenarios) {
  const Scenario scenario = Parse(R"(
    settings.flows = 4
    [settings]
    flows = 8
    min_rto = "1ms"
    [profiles.far]
    prefixes = ["fd00:1::/32"]
  )");
  EXPECT_EQ(scenario.config.transport.flows, 8);
  EXPECT_EQ(scenario.traffic[0].transport.flows, 4);
  EXPECT_EQ(scenario.traffic[0].transport.min_rto, 1ms);
  EXPECT_THAT(scenario.config.profiles.at("far").prefixes, ElementsAre("fd00:1::/32"));
}

TEST(Scenario, OverridesSetAddAndRemoveKeys) {
  const Scenario scenario = Parse("[[traffic]]\nfrom = 2\nto = 3\nsize = 1\n",
                                  {"fabric.planes=2", "flows=5", "limit=1s", "traffic.qps=3",
                                   "traffic.1.size=", "traffic.1.duration=2ms", "window.to=1ms"});
  EXPECT_EQ(scenario.fabric.planes, 2);
  EXPECT_EQ(scenario.limit, 1s);
  EXPECT_EQ(scenario.window->to, 1ms);
  for (const Traffic& traffic : scenario.traffic) {
    EXPECT_EQ(traffic.qps, 3);
    EXPECT_EQ(traffic.transport.flows, 5);
  }
  EXPECT_EQ(scenario.traffic[0].size, 1 << 20);
  EXPECT_EQ(scenario.traffic[1].duration, 2ms);
}

TEST(Scenario, ReadsAFileAsPeopleTypeIt) {
  const absl::StatusOr<Scenario> scenario = ParseScenario(
      "\uFEFFVersion = 1\r\n[FABRIC]\r\nHosts\u00A0= 20 \r\nlink-gbps = 400G\r\necn = False\r\n"
      "[[Traffic]]\r\nfrom = 0-1,\u00A04\r\nto = 9\r\nsize = 1MiB\r\n"
      "[[fault]]\r\nkind = Rate\r\ngbps = '500 Mbps'\r\n"
      "[Profiles.far-1]\r\nprefixes = fd00:1::/32\r\n[Profiles.far_1]\r\nprefixes = none\r\n",
      {" LIMIT = 1S", "fabric.HOSTS=30"});
  ASSERT_EQ(scenario.status(), absl::OkStatus());
  EXPECT_EQ(scenario->hosts, 30);
  EXPECT_EQ(scenario->limit, 1s);
  EXPECT_EQ(scenario->fabric.link_gbps, 400);
  EXPECT_FALSE(scenario->fabric.ecn);
  EXPECT_THAT(scenario->traffic[0].from, ElementsAre(0, 1, 4));
  EXPECT_EQ(scenario->traffic[0].size, 1 << 20);
  EXPECT_EQ(scenario->faults.at(0).value, 0.5);
  EXPECT_EQ(scenario->config.profiles.size(), 2);
}

TEST(Scenario, AMistakeGetsTheNearestChoice) {
  EXPECT_THAT(ErrorOf(kSmall, {"fabric.plains=2"}), HasSubstr("did you mean planes?"));
  EXPECT_THAT(ErrorOf(kSmall, {"fabric.planes=17"}), HasSubstr("the nearest is 16"));
  EXPECT_THAT(ErrorOf(kSmall, {"traffic.pattern=incst"}), HasSubstr("did you mean incast?"));
  EXPECT_THAT(ErrorOf(kSmall, {"a.a.a.a.a.a.a.a.a=1"}), HasSubstr("more than 8 deep"));
}

TEST(Scenario, AKeyOutOfPlaceIsSentToItsPlace) {
  for (const auto& [key, place] : {std::pair<std::string, std::string>{"buffer", "fabric.buffer"},
                                   {"size", "traffic.size"},
                                   {"controller", "--controller"},
                                   {"seed", "--seeds"}}) {
    EXPECT_THAT(ErrorOf(kSmall, {key + "=1"}), EndsWith("did you mean " + place + "?"));
  }
  const std::vector<std::string> parts = absl::StrSplit(ErrorOf(kSmall, {"fabric.x=1"}), "takes ");
  for (const absl::string_view key : absl::StrSplit(parts.at(1), ", ")) {
    if (key == "link_gbps") continue;  // It is a setting too.
    EXPECT_THAT(ErrorOf(kSmall, {absl::StrCat(key, "=1")}),
                HasSubstr(absl::StrCat("fabric.", key)));
  }
}

TEST(Scenario, AMistakeThatIsNearNothingGetsNoSuggestion) {
  const std::string pause = kSmall + std::string("[[fault]]\nkind = 'pause'\nduration = '1ms'");
  for (const char* assignment : {"fault.rate=1", "fault.gbps=1", "fault.kind=flood", "colour=1"}) {
    EXPECT_THAT(ErrorOf(pause, {assignment}), AllOf(HasSubstr(assignment), Not(HasSubstr("mean"))));
  }
}

TEST(Scenario, APolicersBurstHoldsAFrame) {
  const std::string policer = "[[fault]]\nkind = 'policer'\ngbps = 1\nburst = 1538";
  EXPECT_THAT(
      ErrorOf(kSmall + policer),
      HasSubstr(":11: a policer's burst is in bytes, not packets, and must hold a frame of 4234"));
  EXPECT_EQ(Parse(policer, {"fabric.link_mtu=1500"}).faults.at(0).burst_bytes, 1538);
}

TEST(Scenario, AnOddNameBreaksNoReport) {
  Scenario scenario = Parse("");
  scenario.name = "some/where/a|\"\xFF\n$\\oops$.toml";
  const std::vector<Trial> trials = {{"baseline", {RunScenario(scenario, {}).value()}}};
  EXPECT_THAT(JsonReport(scenario, trials), HasSubstr("\"a|\\\"\uFFFD_$\\\\oops$\""));
  EXPECT_THAT(MarkdownRows(scenario, trials), HasSubstr("| a\\|\"\xFF_$"));
}

TEST(Scenario, AMistakeNamesItsLineAndCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"sise = 1", ":8: this [[traffic]] has no key \"sise\"; it takes pattern, from, to"},
      {"SIZE = 1", ":8: size is set twice"},
      {"qps = 0", ":8: qps cannot be \"0\"; it takes a whole number from 1 to 30000"},
      {"start = 5", ":8: start cannot be \"5\"; it takes a duration"},
      {"start = 12:00:00", ":8: \"start\" cannot be a date"},
      {"duration = \"1ms\"", ":8: traffic needs either a size or a duration"},
      {"start = \"1h\"", ":4: this traffic would not end within"},
      {"pattern = \"ring\"", ":8: pattern cannot be \"ring\"; it takes stream, incast"},
      {"pattern = \"permutation\"", ":5: this [[traffic]] has no key \"from\""},
      {"qps = = 1", ":8: not valid TOML"},
      {"settings.linger = \"1ms\"", ":8: traffic can change only the settings of a queue pair"},
      {"[settings]\nflws = 1", ":9: there is no setting \"flws\"; did you mean flows?"},
      {"[settings]\nmin_rto = \"1s\"", ":8: min_rto (1s) must not exceed max_rto"},
      {"[settings]\nplanes = 4", ":8: provider and planes are no settings here"},
      {"[faults]", ":8: a scenario has no key \"faults\""},
      {"[fault]", ":8: fault must be written as [[fault]]"},
      {"[[fault]]\nplane = 1", ":8: a fault needs a kind"},
      {"[[fault]]\nkind = \"loss\"", ":8: this fault needs a loss"},
      {"[[fault]]\nkind = \"silent\"\nplane = 8", ":10: plane cannot be \"8\""},
      {"[[fault]]\nkind = \"silent\"\nrepeat = 2", ":10: a fault that repeats needs a duration"},
      {"[[fault]]\nkind = \"silent\"\nhost = 1\nspine = 1", ":10: a host's links go with no"},
      {"[[fault]]\nkind = \"policer\"", ":8: this fault needs gbps"},
      {"[[fault]]\nkind = \"pause\"\nplane = 1", ":10: this [[fault]] has no key \"plane\""},
      {"[[fault]]\nkind = \"pause\"", ":8: a pause needs a duration"},
      {"[[distance]]\nleaves = 2\nkm = 1",
       ":9: leaves cannot be \"2\"; it takes numbers from 0 to 1"},
      {"[[distance]]\nhosts = 2", ":8: a distance needs either km or delay"},
      {"[window]\nfrom = \"2ms\"\nto = \"1ms\"", ":10: a window needs a `to` that is after"},
  };
  for (const auto& [more, error] : cases) {
    EXPECT_THAT(ErrorOf(kSmall + std::string(more)), HasSubstr(std::string("scenario") + error));
  }
  EXPECT_THAT(ErrorOf(""), HasSubstr("version = 1"));
  EXPECT_THAT(ErrorOf("version = 2\nnew_key = 1"), HasSubstr("scenario:1: this program"));
  EXPECT_THAT(ErrorOf("version = 1"), HasSubstr("at least one [[traffic]]"));
}

TEST(Scenario, AMistakeInAnOverrideNamesIt) {
  const std::pair<const char*, const char*> cases[] = {
      {"flows", "write KEY=VALUE"},
      {"fabric.plains=2", "[fabric] has no key \"plains\""},
      {"fabric.hosts.count=2", "\"hosts\" is no table"},
      {"fabric.ecn_min=1MiB", "ecn_min must not exceed ecn_max"},
      {"traffic.1.qps=2", "the [[traffic]] tables are numbered 0 to 0"},
      {"traffic.to=0", "a host cannot send to itself"},
      {"traffic.to=1,1", "to cannot be \"1,1\""},
      {"traffic.to=5-3", "to cannot be \"5-3\""},
      {"sample=1ns", "`limit` may be at most"},
  };
  for (const auto& [assignment, error] : cases) {
    EXPECT_THAT(ErrorOf(kSmall, {assignment}),
                HasSubstr("--set \"" + std::string(assignment) + "\": " + error));
  }
  EXPECT_THAT(ErrorOf(kSmall, {"traffic.from=2-3", "traffic.to=4-6"}), HasSubstr("equally many"));
}

TEST(Scenario, AllThatShipAreValid) {
  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator(METAROCE_SCENARIOS)) {
    EXPECT_EQ(ReadScenario(file.path()).status(), absl::OkStatus());
    ++count;
  }
  EXPECT_GT(count, 20);
}

TEST(Plan, AnIncastIsFromAllOtherHostsByDefault) {
  const auto streams = PlanOf("pattern = 'incast'\nto = 3\nqps = 2\nsize = 100");
  EXPECT_EQ(streams.size(), 14);
  for (const StreamPlan& stream : streams) {
    EXPECT_NE(stream.from, 3);
    EXPECT_EQ(stream.to, 3);
  }
}

TEST(Plan, APermutationFollowsTheSeedAndHasNoFixedPoint) {
  std::set<std::vector<size_t>> permutations;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    std::vector<size_t> peers;
    for (const StreamPlan& stream : PlanOf("pattern = 'permutation'\nsize = 1", seed / 2)) {
      EXPECT_NE(stream.from, stream.to);
      peers.push_back(stream.to);
    }
    EXPECT_EQ(std::set(peers.begin(), peers.end()).size(), 8);
    permutations.insert(peers);
  }
  EXPECT_EQ(permutations.size(), 20);
}

TEST(Plan, EachRingPassesOnWhatArrivesAndGoesThroughEveryRank) {
  const auto streams = PlanOf("pattern = 'ring_all_reduce'\nsize = 1600\nqps = 2\nshuffle = true");
  ASSERT_EQ(streams.size(), 16);
  std::set<size_t> ranks;
  size_t at = 0;
  for (int step = 0; step < 8; ++step, at = *streams[at].upstream) {
    EXPECT_EQ(streams[at].bytes, 14 * 100);
    EXPECT_EQ(streams[at].lead, 100);
    EXPECT_EQ(streams[*streams[at].upstream].to, streams[at].from);
    ranks.insert(streams[at].from);
  }
  EXPECT_EQ(at, 0);
  EXPECT_EQ(ranks.size(), 8);
}

TEST(Plan, AllToAllGivesEachOtherRankAnEqualPart) {
  std::set<std::pair<size_t, size_t>> pairs;
  for (const StreamPlan& stream : PlanOf("pattern = 'all_to_all'\nhosts = '2-5'\nsize = 400")) {
    EXPECT_EQ(stream.bytes, 100);
    EXPECT_NE(stream.from, stream.to);
    pairs.emplace(stream.from, stream.to);
  }
  EXPECT_EQ(pairs.size(), 12);
}

}  // namespace
}  // namespace metaroce::scenario
