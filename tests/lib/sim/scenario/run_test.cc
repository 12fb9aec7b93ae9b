// These check the measuring, and hold whatever the controller makes of a scenario.

#include "lib/sim/scenario/scenario.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <numeric>

#include "lib/sim/scenario/ideal.h"
#include "lib/sim/scenario/messages.h"
#include "lib/sim/scenario/metrics.h"

namespace metaroce::scenario {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;

// Of 4,096 bytes under 52 of MetaRoCE and 86 of framing.
constexpr double kEfficiency = 4096.0 / 4234;

// Hosts 0 and 1 on one leaf, and 2 and 3 on another, all on two planes of 10 Gbit/s.
Result Simulate(const std::string& traffic, const std::vector<std::string>& overrides = {},
                uint64_t seed = 1) {
  return RunText(
             "version = 1\n[fabric]\nhosts = 4\nplanes = 2\nlink_gbps = 10\n"
             "hosts_per_leaf = 2\nspines = 2\n[[traffic]]\n" +
                 traffic,
             overrides, {.seed = seed})
      .value();
}

constexpr const char* kTimedStream = "from = 0\nto = 2\nduration = '4ms'\n";

TEST(Main, RunsAProgramsOwnControllerBesideTheBuiltInOnes) {
  struct SmallWindow : CongestionController {
    void Evaluate(CongestionContext& qp) override { qp.SetQwnd(1); }
  };
  std::string words[] = {"program", "--table", "--set", "traffic.duration=500us"};
  char* argv[] = {words[0].data(), words[1].data(), words[2].data(), words[3].data()};
  testing::internal::CaptureStdout();
  const int status = Main(4, argv, {{"Small", [] { return std::make_unique<SmallWindow>(); }}},
                          "version = 1\n[[traffic]]\nfrom = 0\nto = 1\nduration = 1s");
  const std::string table = testing::internal::GetCapturedStdout();
  EXPECT_EQ(status, 0);
  EXPECT_THAT(table,
              testing::ContainsRegex("small . [0-4]?[0-9]\\.[0-9]%.*telemetry . 9[0-9].*baseline"));
}

TEST(Main, SweepsOverAProgramsOwnControllerToo) {
  std::string words[] = {"program", "--table", "--sweep", "congestion_control=mine,baseline"};
  char* argv[] = {words[0].data(), words[1].data(), words[2].data(), words[3].data()};
  struct Mine : CongestionController {
    void Evaluate(CongestionContext& /*qp*/) override {}
  };
  testing::internal::CaptureStdout();
  const int status = Main(4, argv, {{"mine", [] { return std::make_unique<Mine>(); }}},
                          "version = 1\n[[traffic]]\nfrom = 0\nto = 1\nsize = 1");
  const std::string table = testing::internal::GetCapturedStdout();
  EXPECT_EQ(status, 0);
  EXPECT_EQ(std::ranges::count(table, '\n'), 4);
  EXPECT_THAT(table, testing::ContainsRegex("\n. mine . mine .*\n. baseline . baseline "));
}

TEST(Metrics, JainIndexRunsFromOneOverNToOne) {
  EXPECT_DOUBLE_EQ(JainIndex({3, 3, 3}), 1);
  EXPECT_DOUBLE_EQ(JainIndex({5, 0, 0, 0}), 0.25);
  EXPECT_DOUBLE_EQ(JainIndex({1, 3}), 0.8);
}

TEST(Metrics, TheMedianOfAnEvenCountLiesBetweenTwo) {
  const Spread spread = SpreadOf({8, 1, 4, 2});
  EXPECT_EQ(spread.min, 1);
  EXPECT_EQ(spread.median, 3);
  EXPECT_EQ(spread.max, 8);
}

// Plane 1 is out from 1 to 5 ms, and again from 8 ms on.
TEST(Metrics, RecoveryEndsAfterTheLastDipAndWhenThePlaneCarriesItsPart) {
  const Series series = {1ms,
                         {{{10, 10, 2, 9, 10, 10, 10, 10, 5, 5}, std::vector<double>(10, 10)},
                          {{10, 0, 0, 0, 0, 1, 9, 10, 0, 0}, {10, 0, 0, 0, 0, 10, 10, 10, 0, 0}}}};
  const std::vector<Outage> outages = {{1, 1ms, 5ms}, {1, 8ms}, {1, 20ms, 21ms}};

  const Recoveries failover = MeasureFailover(series, {outages[0]}, 10ms);
  EXPECT_EQ(failover.worst, 2ms);
  EXPECT_EQ(failover.missed, 0);
  const Recoveries all = MeasureFailover(series, outages, 10ms);
  EXPECT_EQ(all.count, 2);
  EXPECT_EQ(all.missed, 1);

  const Recoveries failback = MeasureFailback(series, outages, 10ms);
  EXPECT_EQ(failback.count, 1);
  EXPECT_EQ(failback.worst, 2ms);
  EXPECT_EQ(failback.missed, 0);
  EXPECT_EQ(MeasureFailback(series, {outages[0], {1, 6ms}}, 10ms).missed, 1);
}

TEST(Ideal, SharesMaxMinFairlyAndGivesAnEndedStreamsShareToTheRest) {
  // Host 1's link holds its stream to 2 of the 10 into host 2, until it has moved 2,000 bits.
  const FluidNetwork network = {.hosts_per_leaf = 3,
                                .capacities = {{0ns, {{10}, {2}, {10}}, {{}}}}};
  const Ideal ideal(
      network, {{.from = 0, .to = 2, .stop = 2us}, {.from = 1, .to = 2, .bytes = 250}}, {1, 1}, 1s);
  EXPECT_DOUBLE_EQ(ideal.StreamGbps(0), 9);
  EXPECT_DOUBLE_EQ(ideal.StreamGbps(1), 2);
  EXPECT_DOUBLE_EQ(ideal.TotalGbps(), 10);
  EXPECT_DOUBLE_EQ(ideal.PlaneGbps(1500ns, 2500ns)[0], 5);
  EXPECT_EQ(ideal.end(), 2us);
}

TEST(Ideal, OnlyPooledPlanesJoinPortsOfDifferentNumbers) {
  for (const bool pooled : {false, true}) {
    const FluidNetwork network = {2, 2, pooled, {{0ns, {{10, 0}, {0, 10}}, {{}}}}};
    const Ideal ideal(network, {{.from = 0, .to = 1, .stop = 1us}}, {1}, 1s);
    EXPECT_DOUBLE_EQ(ideal.PlaneGbps(0us, 1us)[1], pooled ? 10 : 0);
  }
}

TEST(MessagePool, RefusesWrongStaleAndRepeatedMessages) {
  MessagePool pool = MessagePool::Create(2, 1000).value();
  const auto deliver = [&](const MessagePool::Message& message) {
    std::copy_n(&pool.source()[message.source_offset], 1000, &pool.target()[message.target_offset]);
  };
  const MessagePool::Message first = pool.Begin(7, 1000);
  deliver(first);
  EXPECT_FALSE(pool.Finish(first.slot, 8, 1000).ok());
  EXPECT_FALSE(pool.Finish(first.slot, 7, 999).ok());
  EXPECT_EQ(pool.Finish(first.slot, 7, 1000), absl::OkStatus());
  EXPECT_FALSE(pool.Finish(first.slot, 7, 1000).ok());

  const MessagePool::Message second = pool.Begin(7, 1000);
  EXPECT_EQ(second.slot, first.slot);
  EXPECT_FALSE(pool.Finish(second.slot, 7, 1000).ok());
  deliver(second);
  pool.target()[second.target_offset + 999] ^= std::byte{1};
  EXPECT_THAT(pool.Finish(second.slot, 7, 1000).ToString(), HasSubstr("byte 999 "));
}

TEST(Runs, ALoneQpComesCloseToTheIdealAndNeverPassesIt) {
  const Result result = Simulate(kTimedStream + std::string("[window]\nfrom = '2ms'\nto = '4ms'"),
                                 {"fabric.planes=1"});
  EXPECT_EQ(result.status, absl::OkStatus());
  EXPECT_FALSE(result.memory_limited);
  EXPECT_EQ(result.elapsed, 4ms);
  EXPECT_NEAR(result.ideal_gbps, 10 * kEfficiency, 1e-9);
  EXPECT_GT(result.share_of_ideal, 0.9);
  EXPECT_LE(result.share_of_ideal, 1);
  const std::vector<double>& gbps = result.series.planes.at(0).goodput_gbps;
  ASSERT_GE(gbps.size(), 200);
  EXPECT_NEAR(std::accumulate(&gbps[0], &gbps[199], gbps[199]) / 200, result.goodput_gbps, 1e-6);
  EXPECT_NEAR(std::accumulate(&gbps[100], &gbps[199], gbps[199]) / 100, result.window->goodput_gbps,
              1e-6);
}

TEST(Runs, TheIdealFollowsTheRealBottleneck) {
  const auto ideal = [](const std::string& traffic,
                        const std::vector<std::string>& overrides = {}) {
    return Simulate(traffic, overrides).ideal_gbps / kEfficiency;
  };
  const std::string two_streams = "from = '0-1'\nto = '2-3'\nsize = '1MiB'\n";
  EXPECT_NEAR(ideal(two_streams), 40, 1e-6);
  EXPECT_NEAR(ideal(two_streams, {"fabric.spines=1"}), 20, 1e-6);
  EXPECT_NEAR(ideal(two_streams, {"traffic.to=2"}), 20, 1e-6);
  EXPECT_NEAR(ideal(two_streams + "[[fault]]\nkind = 'rate'\ngbps = 1\nplane = 1\ntier = 'spine'"),
              22, 1e-6);
  // A quarter of the time on one plane and a half.
  EXPECT_NEAR(
      ideal(kTimedStream +
            std::string(
                "[[fault]]\nkind = 'rate'\ngbps = 5\nplane = 0\nat = '1ms'\nduration = '1ms'")),
      18.75, 1e-6);
}

TEST(Runs, EveryPatternMovesAllItsBytes) {
  const std::pair<const char*, uint64_t> cases[] = {
      {"from = 0\nto = '1-3'\nqps = 2", 6'000'000},
      {"pattern = 'incast'\nto = 0", 3'000'000},
      {"pattern = 'permutation'", 4'000'000},
      {"pattern = 'ring_all_reduce'\nmessage_size = 60000", 6'000'000},
      {"pattern = 'all_to_all'", 3'000'000},
  };
  for (const auto& [traffic, bytes] : cases) {
    const Result result = Simulate(traffic + std::string("\nsize = 1000000"));
    EXPECT_EQ(result.status, absl::OkStatus()) << traffic;
    EXPECT_EQ(result.bytes, bytes) << traffic;
    EXPECT_LE(result.share_of_ideal, 1) << traffic;
  }
}

TEST(Runs, ARingWaitsForEachStep) {
  const Result result =
      Simulate("pattern = 'ring_all_reduce'\nsize = 4000", {"fabric.link_delay=50us"});
  // Six steps, of two links and of four in turn.
  EXPECT_GT(result.elapsed, 900us);
  EXPECT_LT(result.elapsed, 1000us);
}

TEST(Runs, LatencyPercentilesAreOverAllMessages) {
  // 980 messages stay within a leaf, 18 go to a host 1 ms away, and 2 to one 20 ms away.
  const Result result = Simulate(R"(
    from = 0
    to = 1
    size = 980
    [[traffic]]
    from = 1
    to = 2
    size = 18
    [[traffic]]
    from = 1
    to = 3
    size = 2
    [[distance]]
    hosts = 2
    delay = "1ms"
    [[distance]]
    hosts = 3
    delay = "20ms"
  )",
                                 {"traffic.message_size=1"});
  EXPECT_GT(result.message_p50, 2us);
  EXPECT_LT(result.message_p50, 1ms);
  EXPECT_GT(result.message_p99, 1ms);
  EXPECT_LT(result.message_p99, 20ms);
  EXPECT_GT(result.message_p999, 19ms);
  EXPECT_LE(result.message_p999, result.slowest_message);
}

Result SampleQps(const std::vector<std::string>& overrides, bool sample_qps = true) {
  return RunText(R"(
    version = 1
    limit = "1s"
    sample = "1us"
    fabric = {hosts = 3, planes = 1, link_gbps = 10, link_delay = "5us"}
    traffic = [{from = 0, to = 2, duration = "4500us"},
               {from = 1, to = 2, start = "2ms", duration = "1ms"}]
  )",
                 overrides, {.sample_qps = sample_qps})
      .value();
}

TEST(Runs, SampleEachOfAFewQpsEvenlyWhileItSendsAndChangeNothing) {
  const Result result = SampleQps({});
  ASSERT_EQ(result.series.qps.size(), 2);
  const std::vector<QpSample>& first = result.series.qps[0].samples;
  ASSERT_EQ(first.size(), 4500 / 8);
  for (size_t i = 0; i < first.size(); ++i) ASSERT_EQ(first[i].time, (i + 1) * 8us);
  EXPECT_EQ(first[0].rtt_us.max, 0);
  const QpSample& alone = first[1900 / 8];
  EXPECT_NEAR(alone.goodput_gbps.median, 10 * kEfficiency, 0.5);
  // Little's law.
  const double packets = alone.goodput_gbps.median * alone.rtt_us.median * 1000 / 8 / 4096;
  EXPECT_NEAR(alone.in_flight.median, packets, 0.25 * packets);
  EXPECT_GT(alone.qwnd.median, 0.75 * packets);

  const QpSeries& second = result.series.qps[1];
  EXPECT_EQ(second.name, "QP 1: 1 to 2");
  EXPECT_EQ(second.samples.front().time, 2008us);
  EXPECT_EQ(second.samples.back().time, 3ms);

  const Result plain = SampleQps({}, /*sample_qps=*/false);
  EXPECT_TRUE(plain.series.qps.empty());
  EXPECT_EQ(plain.series.planes[0].goodput_gbps, result.series.planes[0].goodput_gbps);
}

TEST(Runs, SampleManyQpsByTheirTraffic) {
  const Result result =
      SampleQps({"traffic.0.qps=6", "traffic.1.qps=3", "traffic.message_size=8K"});
  ASSERT_EQ(result.series.qps.size(), 2);
  const QpSeries& series = result.series.qps[0];
  EXPECT_EQ(series.name, "traffic 0");
  EXPECT_EQ(series.qps, 6);
  const Spread& gbps = series.samples.at(1900 / 8).goodput_gbps;
  EXPECT_LT(gbps.min, 10 * kEfficiency / 6);
  EXPECT_GT(gbps.max, 10 * kEfficiency / 6);
}

TEST(Runs, TheIdealFollowsThePayloadThatALinksMtuLeaves) {
  const Result result = Simulate(kTimedStream, {"fabric.planes=1", "fabric.link_mtu=1500"});
  EXPECT_EQ(result.status, absl::OkStatus());
  EXPECT_LT(result.ideal_gbps, 10.0 * 1400 / 1538 + 1e-9);
  EXPECT_GT(result.share_of_ideal, 0.9);
  EXPECT_LE(result.share_of_ideal, 1);
}

TEST(Runs, RepeatExactlyFromTheirSeedAndCountLosses) {
  const std::string lossy =
      "from = 0\nto = 2\nsize = '8MiB'\n[[fault]]\nkind = 'loss'\nloss = 0.05";
  const Result result = Simulate(lossy);
  EXPECT_EQ(result.status, absl::OkStatus());
  EXPECT_NEAR(result.lost, 0.05, 0.015);
  EXPECT_GT(result.retransmitted, 0.03);
  EXPECT_EQ(result.dropped, 0);
  EXPECT_EQ(Simulate(lossy).series.planes[0].goodput_gbps, result.series.planes[0].goodput_gbps);
  EXPECT_NE(Simulate(lossy, {}, 2).elapsed, result.elapsed);
}

TEST(Runs, MeasureEachFlap) {
  const Result result = Simulate(kTimedStream + std::string(R"(
    [[fault]]
    kind = "silent"
    plane = 1
    at = "1ms"
    duration = "500us"
    repeat = 3
    every = "1ms"
  )"));
  EXPECT_EQ(result.status, absl::OkStatus());
  EXPECT_EQ(result.failover.count, 3);
  EXPECT_EQ(result.failback.count, 3);
  const PlaneSeries& plane = result.series.planes[1];
  for (const int sample : {50, 74, 110, 160}) {
    EXPECT_EQ(plane.goodput_gbps.at(sample), 0);
    EXPECT_EQ(plane.ideal_gbps.at(sample), 0);
  }
  EXPECT_NEAR(plane.ideal_gbps.at(75), 10 * kEfficiency, 1e-9);
}

TEST(Runs, ADrainedPlaneLeavesTheIdealAndTheLastCannotBeDrained) {
  const std::string drain =
      kTimedStream +
      std::string("[[fault]]\nkind = 'drain'\nplane = 1\nat = '1ms'\nduration = '1ms'");
  const Result result = Simulate(drain);
  EXPECT_NEAR(result.ideal_gbps, 17.5 * kEfficiency, 1e-6);
  EXPECT_EQ(result.series.planes[1].goodput_gbps.at(99), 0);
  EXPECT_EQ(result.failback.count, 1);
  const std::string last = "version = 1\nfabric.planes = 1\n[[traffic]]\n" + drain;
  EXPECT_THAT(RunText(last, {"fault.plane=0", "traffic.to=1"}).status().ToString(),
              HasSubstr("scenario:7: "));
}

TEST(Runs, APolicerLowersTheIdealAndDropsButIsNoOutage) {
  const Result result =
      Simulate(kTimedStream + std::string("[[fault]]\nkind = 'policer'\ngbps = 2\nburst = '32KiB'\n"
                                          "plane = 0\nhost = 2\nat = '1ms'\nduration = '1ms'"));
  EXPECT_EQ(result.status, absl::OkStatus());
  EXPECT_NEAR(result.ideal_gbps, 18 * kEfficiency, 1e-6);
  const std::vector<double>& gbps = result.series.planes[0].goodput_gbps;
  EXPECT_LT(std::accumulate(&gbps[50], &gbps[100], 0.0) / 50, 2.3);
  EXPECT_GT(result.dropped, 0);
  EXPECT_EQ(result.lost, 0);
  EXPECT_EQ(result.failover.count, 0);
}

TEST(Runs, ASlowReceiverIsTheBottleneckAndItsBufferOverflows) {
  const Result result = Simulate("pattern = 'incast'\nto = 2\nduration = '10ms'",
                                 {"fabric.receive_gbps=4", "fabric.receive_buffer=32KiB"});
  EXPECT_EQ(result.status, absl::OkStatus());
  EXPECT_NEAR(result.ideal_gbps, 4 * kEfficiency, 1e-6);
  EXPECT_GT(result.share_of_ideal, 0.5);
  EXPECT_LT(result.share_of_ideal, 1.01);
  EXPECT_GT(result.overflowed, 0);
  EXPECT_EQ(result.dropped, 0);
}

TEST(Runs, APausedHostNeitherReceivesNorSends) {
  for (const char* host : {"fault.host=0", "fault.host=2"}) {
    const Result result =
        Simulate(kTimedStream + std::string("[[fault]]\nkind = 'pause'\nat = '1ms'\n"
                                            "duration = '1ms'\nrepeat = 2\nevery = '1500us'"),
                 {host});
    EXPECT_EQ(result.status, absl::OkStatus());
    const std::vector<double>& gbps = result.series.planes[0].goodput_gbps;
    EXPECT_EQ(std::accumulate(&gbps[75], &gbps[99], 0.0), 0) << host;
    EXPECT_GT(std::accumulate(&gbps[100], &gbps[125], 0.0), 0) << host;
    EXPECT_EQ(std::accumulate(&gbps[150], &gbps[174], 0.0), 0) << host;
  }
}

TEST(Runs, ReportAFailureAndTheLimit) {
  const std::string dead = "from = 0\nto = 2\nsize = 1000\n[[fault]]\nkind = 'silent'";
  const Result failed = Simulate(dead, {"timeout=200ms", "sample=1ms"});
  EXPECT_EQ(failed.errors, 1);
  EXPECT_THAT(failed.status.ToString(), HasSubstr("host 0 to host 2: "));
  const Result cut = Simulate(dead, {"limit=1ms"});
  EXPECT_EQ(cut.errors, 0);
  EXPECT_THAT(cut.status.ToString(), HasSubstr("`limit` of 1ms"));
  EXPECT_EQ(cut.share_of_ideal, 0);
}

TEST(Runs, SayWhenMemoryHeldAQpBack) {
  const std::string far = "from = 0\nto = 2\nsize = '256KiB'\nqps = 16\nmessage_size = '32KiB'";
  const Result result = Simulate(far, {"memory=1MiB", "fabric.link_delay=1ms", "sample=1ms"});
  EXPECT_EQ(result.status, absl::OkStatus());
  EXPECT_TRUE(result.memory_limited);
  EXPECT_THAT(
      RunText("version = 1\nmemory = '1MiB'\n[[traffic]]\nfrom = 0\nto = 1\nsize = 1\nqps = 3")
          .status()
          .ToString(),
      HasSubstr("must hold two messages"));
}

}  // namespace
}  // namespace metaroce::scenario
