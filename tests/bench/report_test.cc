#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <nlohmann/json.hpp>

#include "bench/perf/encoding.h"
#include "bench/perf/result.h"

namespace metaroce::bench {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using Json = nlohmann::json;

// 1000 messages of a million bytes in 2 s, a quarter of them on the first of two planes.
Outcome Example(const char* test) {
  Result result = {.plan = {.size = 1'000'000, .iterations = 1000},
                   .ours = {.completed = 1000, .elapsed = 2s, .longest_stall = 1500us}};
  result.ours.counters.retransmissions = 7;
  Tally peers;
  peers.counters.acks_sent = 9;
  peers.counters.planes[0].bytes_received = 250'000'000;
  peers.counters.planes[1].bytes_received = 750'000'000;
  result.peers = DecodeTally(Encode(peers)).value();
  return {.parameters = {.test = FindTest(test).value()},
          .planes = {"a:1", "b:1"},
          .results = {result}};
}

TEST(JsonReportTest, DescribesABandwidthRun) {
  const Json json = Json::parse(JsonReport(Example("write_bw")));
  EXPECT_DOUBLE_EQ(json.at("goodput_gbps"), 4);
  EXPECT_DOUBLE_EQ(json.at("messages_per_s"), 500);
  EXPECT_DOUBLE_EQ(json.at("longest_stall_ms"), 1.5);
  EXPECT_EQ(json.at("iterations"), 1000);
  EXPECT_TRUE(json.at("latency_us_p50").is_null());
  EXPECT_EQ(json.at("verified"), false);
  EXPECT_EQ(json.at("counters").size(), DescribeCounters().size());
  EXPECT_EQ(json.at("counters").at("retransmissions"), 7);
  EXPECT_EQ(json.at("peer_counters").at("acks_sent"), 9);
  EXPECT_EQ(json.at("planes").at(0).at("share"), 0.25);
  EXPECT_FALSE(json.contains("error"));
}

TEST(JsonReportTest, FailedRequestsAreNotGoodput) {
  Outcome outcome = Example("write_bw");
  outcome.results[0].ours.completed = 250;
  outcome.results[0].ours.failed = 750;
  const Json json = Json::parse(JsonReport(outcome));
  EXPECT_DOUBLE_EQ(json.at("goodput_gbps"), 1);
  EXPECT_EQ(json.at("failed"), 750);
}

TEST(JsonReportTest, ARunThatNeverBeganHasEveryKeyAndItsError) {
  Outcome outcome = Example("send_lat");
  const Json complete = Json::parse(JsonReport(outcome));
  outcome.results.clear();
  outcome.status = absl::UnavailableError("a \"quoted\" cause, and not UTF-8: \xff");
  const Json json = Json::parse(JsonReport(outcome));
  for (const auto& item : complete.items()) EXPECT_TRUE(json.contains(item.key())) << item.key();
  EXPECT_EQ(json.at("goodput_gbps"), 0);
  EXPECT_THAT(json.at("error").get<std::string>(), HasSubstr("a \"quoted\" cause"));
}

TEST(TableTest, HasPerftestsBandwidthColumns) {
  const Outcome outcome = Example("write_bw");
  EXPECT_THAT(TableHeader(outcome), AllOf(HasSubstr("#bytes"), HasSubstr("BW average[Gb/sec]")));
  EXPECT_THAT(TableLine(outcome.parameters, outcome.results[0]),
              MatchesRegex(" 1000000 +1000 +4.00 +4.00 +0.000500\n"));
}

TEST(TableTest, GivesThreeDigitsOfALowRate) {
  Outcome outcome = Example("write_bw");
  outcome.results[0].plan.size = 2;
  EXPECT_THAT(TableLine(outcome.parameters, outcome.results[0]),
              MatchesRegex(" 2 +1000 +0.00000800 +0.00000800 +0.000500\n"));
}

TEST(TableTest, SaysIfEitherEndSentFragments) {
  Outcome outcome = Example("read_bw");
  EXPECT_THAT(TableFooter(outcome), testing::Not(HasSubstr("fragments")));
  outcome.results[0].peers->counters.packets_fragmented = 12;
  EXPECT_THAT(TableFooter(outcome), HasSubstr("12 packets as fragments"));
}

TEST(TableTest, SaysIfAPlaneCarriedNothingOrFellSilent) {
  Outcome outcome = Example("write_bw");
  Counters& ours = outcome.results[0].ours.counters;
  Counters& peers = outcome.results[0].peers->counters;
  const auto is_quiet = testing::Not(HasSubstr("metaroce ping"));
  peers.planes[0].packets_received = 10;
  EXPECT_THAT(TableFooter(outcome), is_quiet) << "the run is too short to tell";
  peers.planes[0].packets_received = 1000;
  ours.planes[1].packets_sent = 7;
  EXPECT_THAT(TableFooter(outcome), HasSubstr("Plane 1 carried nothing. Try metaroce ping."));
  ours.planes[1].packets_sent = 500;
  EXPECT_THAT(TableFooter(outcome), is_quiet) << "both planes lead to the peer's first";
  ours.plane_failures = 1;
  EXPECT_THAT(TableFooter(outcome), HasSubstr("A plane fell silent"));
}

TEST(TableTest, AServerShowsItsClientsLatency) {
  Outcome outcome = Example("send_lat");
  outcome.results[0].peers = Tally{.completed = 1000, .latency = Latency{1, 7, 3, 4, 2, 5, 6}};
  EXPECT_THAT(TableHeader(outcome), HasSubstr("t_typical[usec]"));
  EXPECT_THAT(TableLine(outcome.parameters, outcome.results[0]),
              MatchesRegex(" 1000000 +1000 +1.00 +7.00 +2.00 +3.00 +4.00 +5.00 +6.00\n"));
}

}  // namespace
}  // namespace metaroce::bench
