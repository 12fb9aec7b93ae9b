// What the default settings achieve on the simulated fabric, in small versions of the scenarios
// that ship. The time is simulated, so each figure is the same on every machine.

#include <algorithm>
#include <chrono>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "lib/sim/scenario/scenario.h"

namespace metaroce::scenario {
namespace {

using namespace std::chrono_literals;

constexpr const char* kRatesKnownOrNot[] = {"fabric.hide_link_rates=false",
                                            "fabric.hide_link_rates=true"};

Result Small(const std::string& name, const std::vector<std::string>& changes,
             const std::string& more_text = "", uint64_t seed = 1) {
  std::ostringstream text;
  text << std::ifstream(METAROCE_SCENARIOS "/" + name + ".toml").rdbuf() << more_text;
  const absl::StatusOr<Result> result = RunText(text.str(), changes, {.seed = seed});
  EXPECT_EQ(result.status(), absl::OkStatus());
  if (!result.ok()) return {};
  EXPECT_EQ(result->status, absl::OkStatus());
  EXPECT_FALSE(result->memory_limited);
  return *result;
}

TEST(Targets, OneQpFillsOneToEightPlanes) {
  for (const char* name :
       {"one_qp_1_plane", "one_qp_2_planes", "one_qp_4_planes", "one_qp_8_planes"}) {
    EXPECT_GT(Small(name, {"traffic.duration=1ms"}).share_of_ideal, 0.97) << name;
  }
}

TEST(Targets, ManyQpsFillEightPlanesWithoutATimeout) {
  const Result result = Small("many_qps", {"traffic.qps=400", "traffic.duration=1ms"});
  EXPECT_GT(result.share_of_ideal, 0.97);
  EXPECT_EQ(result.counters.retransmissions, 0U);
}

TEST(Targets, QpsWithFewerPacketsThanPlanesAreEven) {
  EXPECT_GT(Small("many_qps", {"traffic.qps=1000", "traffic.duration=3ms"},
                  "[window]\nfrom = '1ms'\nto = '3ms'\n")
                .window.value_or(WindowResult())
                .jain_index,
            0.99);
}

TEST(Targets, RandomLossCostsLittleMoreThanTheLostPackets) {
  for (const char* rates : kRatesKnownOrNot) {
    EXPECT_GT(Small("loss_1_percent", {"traffic.duration=2ms", rates}).share_of_ideal, 0.95)
        << rates;
    EXPECT_GT(Small("loss_10_percent", {"traffic.duration=2ms", rates}).share_of_ideal, 0.70)
        << rates;
  }
}

TEST(Targets, RandomLossBehindAStandingQueueIsNotTakenForCongestion) {
  // So short a run depends on where its first losses fall, so this takes the median.
  std::vector<double> shares;
  for (uint64_t seed = 1; seed <= 5; ++seed) {
    shares.push_back(Small("loss_1_percent",
                           {"traffic.duration=8ms", "fault.loss=5%", "fabric.ecn=false",
                            "fabric.spines=1", "fabric.spine_gbps=25"},
                           "", seed)
                         .share_of_ideal);
  }
  std::ranges::sort(shares);
  EXPECT_GT(shares[2], 0.90);
}

TEST(Targets, AnIncastIsFullFairAndNearlyLossless) {
  for (const char* name : {"incast", "incast_no_ecn"}) {
    const Result result = Small(name, {"traffic.size=4MiB"});
    EXPECT_GT(result.share_of_ideal, 0.95) << name;
    EXPECT_GT(result.jain_index, 0.98) << name;
    EXPECT_LT(result.dropped, 0.001) << name;
  }
}

TEST(Targets, APermutationGetsPastEcmpCollisions) {
  const Result result =
      Small("permutation", {"fabric.hosts=16", "fabric.hosts_per_leaf=4", "fabric.spines=4",
                            "fabric.planes=2", "traffic.size=24MiB"});
  EXPECT_GT(result.mean_share, 0.90);
  EXPECT_GT(result.slowest_share, 0.80);
}

TEST(Targets, AnOversubscribedLeafIsSharedEvenWithShallowQueuesThatDoNotMark) {
  const Result marking = Small("oversubscribed", {"fabric.planes=2", "traffic.duration=8ms"});
  EXPECT_GT(marking.jain_index, 0.98);
  EXPECT_EQ(marking.dropped, 0);
  const Result dropping =
      Small("oversubscribed_no_ecn", {"fabric.planes=2", "traffic.duration=4ms"});
  EXPECT_GT(dropping.share_of_ideal, 0.95);
  EXPECT_GT(dropping.jain_index, 0.9);
  EXPECT_LT(dropping.dropped, 0.1);
}

TEST(Targets, AShallowQueueDropsNoMoreThanUnderTheBaseline) {
  const auto dropped = [](const std::string& controller) {
    return Small("oversubscribed_no_ecn",
                 {"fabric.planes=2", "traffic.duration=6ms", "congestion_control=" + controller})
        .dropped;
  };
  EXPECT_LE(dropped("telemetry"), dropped("baseline"));
}

TEST(Targets, ALatecomerBehindAQueueThatDoesNotMarkGetsAnEvenShare) {
  const Result result =
      Small("latecomer", {"traffic.0.duration=6ms", "traffic.1.start=2ms", "traffic.1.duration=4ms",
                          "window.from=4500us", "window.to=6ms"});
  EXPECT_GT(result.window.value_or(WindowResult()).jain_index, 0.98);
  EXPECT_GT(result.share_of_ideal, 0.99);
  EXPECT_EQ(result.dropped, 0);
}

TEST(Targets, APolicerIsFollowedWithFewResends) {
  for (const char* change : {"fault.burst=64KiB", "fault.burst=2MiB", "fabric.link_delay=1ms"}) {
    const Result result = Small("policer", {"traffic.duration=1s", change});
    EXPECT_GT(result.share_of_ideal, 0.85) << change;
    EXPECT_LT(result.retransmitted, 0.1) << change;
  }
}

TEST(Targets, SeveralQpsBehindAPolicerDoNotTakeEachOthersLossForRandom) {
  const Result few = Small("policer", {"traffic.duration=8s", "traffic.qps=4", "limit=30s"});
  EXPECT_GT(few.share_of_ideal, 0.95);
  EXPECT_GT(few.jain_index, 0.95);
  EXPECT_LT(few.retransmitted, 0.1);
  // Their first windows alone are 4% of what this run delivers.
  const Result many = Small("policer", {"traffic.duration=4s", "traffic.qps=16", "limit=30s"});
  EXPECT_GT(many.share_of_ideal, 0.95);
  EXPECT_LT(many.retransmitted, 0.15);
}

TEST(Targets, RandomLossBehindAPolicerDoesNotCutTheRateForEver) {
  for (const std::string loss : {"3%", "5%", "10%"}) {
    const Result result = Small("policer", {"traffic.duration=4s"},
                                "[[fault]]\nkind = 'loss'\nloss = '" + loss + "'\n");
    EXPECT_GT(result.share_of_ideal, 0.7) << loss;
  }
}

TEST(Targets, RandomLossOfAThirdIsNotTakenForAPolicerForEver) {
  EXPECT_GT(Small("loss_10_percent", {"fabric.planes=1", "fabric.link_gbps=1",
                                      "traffic.duration=", "traffic.size=8MiB", "fault.loss=30%"})
                .share_of_ideal,
            0.03);
}

TEST(Targets, AStockHostFillsAPathThatHoldsFarMoreThanItsSocket) {
  for (const char* delay : {"distance.delay=10ms", "distance.delay=200ms"}) {
    for (const char* loss : {"", "[[fault]]\nkind = 'loss'\nloss = '1%'\n"}) {
      const bool far = delay == std::string("distance.delay=200ms");
      const Result result = Small("far_site",
                                  {delay, far ? "fabric.spine_gbps=0.03" : "fabric.spine_gbps=0.25",
                                   far ? "traffic.duration=14s" : "traffic.duration=1500ms",
                                   far ? "window.from=6s" : "window.from=600ms",
                                   far ? "window.to=14s" : "window.to=1500ms"},
                                  loss);
      EXPECT_GT(result.window.value_or(WindowResult()).share_of_ideal, 0.95) << delay << loss;
      EXPECT_EQ(result.overflowed, 0) << delay << loss;
    }
  }
}

TEST(Targets, ManyQpsDoNotOverflowTheSocketOfASlowReceiver) {
  const Result result =
      Small("far_site", {"distance.delay=50us", "fabric.spine_gbps=10", "fabric.receive_gbps=2",
                         "traffic.qps=50", "traffic.message_size=64KiB", "traffic.duration=250ms",
                         "window.from=50ms", "window.to=250ms"});
  EXPECT_GT(result.share_of_ideal, 0.95);
  EXPECT_LT(result.overflowed, 0.01);
}

TEST(Targets, ASlowPlaneDoesNotHoldTheOthersBack) {
  EXPECT_GT(Small("slow_plane", {"traffic.duration=2ms"}).share_of_ideal, 0.93);
}

TEST(Targets, AFlappingPlaneIsLeftAndUsedAgainEachTime) {
  const Result result = Small("plane_flaps", {"fabric.link_gbps=10", "fabric.planes=4",
                                              "fault.repeat=4", "traffic.duration=93ms"});
  EXPECT_EQ(result.counters.plane_failures, 4U);
  EXPECT_EQ(result.failover.missed + result.failback.missed, 0U);
  EXPECT_LE(result.failover.worst, 1ms);
  EXPECT_LE(result.failback.worst, 20ms);
}

// Here a packet that waits for a timeout would stop every rank.
TEST(Targets, ARingHardlyNoticesAPlaneDie) {
  const Result result =
      Small("all_reduce", {"fabric.hosts=4", "fabric.hosts_per_leaf=2", "traffic.size=32MiB"},
            "[[fault]]\nkind = 'silent'\nplane = 3\nat = '100us'\n");
  EXPECT_EQ(result.counters.plane_failures, 4U);
  EXPECT_EQ(result.counters.timeout_retransmissions, 0U);
  EXPECT_LT(result.slowest_message, 1ms);
}

TEST(Targets, ARingLeavesALossyPlaneAndGetsAroundADeadSpine) {
  const std::vector<std::string> ring = {"fabric.hosts=4", "fabric.hosts_per_leaf=2",
                                         "traffic.size=32MiB"};
  const Result lossy = Small("ring_lossy_plane", ring);
  EXPECT_EQ(lossy.counters.plane_failures, 4U);
  EXPECT_GT(lossy.share_of_ideal, 0.75);
  const Result spine =
      Small("all_reduce", ring, "[[fault]]\nkind = 'silent'\nplane = 3\nspine = 2\n");
  EXPECT_GT(spine.counters.retransmissions, 0U);
  EXPECT_EQ(spine.counters.timeout_retransmissions, 0U);
  EXPECT_LT(spine.slowest_message, 1ms);
}

TEST(Targets, ManyQpsAreEvenAgainAfterAPlaneHasReturned) {
  const Result result =
      Small("plane_death",
            {"fabric.link_gbps=10", "traffic.qps=200", "traffic.message_size=64KiB", "fault.at=2ms",
             "fault.duration=5ms", "traffic.duration=30ms"},
            "[window]\nfrom = '20ms'\nto = '30ms'\n");
  EXPECT_GT(result.window.value_or(WindowResult()).jain_index, 0.95);
}

TEST(Targets, BurstsAsLargeAsUdpsStillFillAndShareTheLinks) {
  EXPECT_GT(Small("loss_1_percent", {"fabric.burst=15", "traffic.duration=2ms"}).share_of_ideal,
            0.95);
  const Result incast = Small("incast", {"fabric.burst=15", "traffic.size=4MiB"});
  EXPECT_GT(incast.share_of_ideal, 0.95);
  EXPECT_GT(incast.jain_index, 0.98);
  EXPECT_LT(incast.dropped, 0.001);
}

TEST(Targets, SprayingIsNotTakenForLoss) {
  const Result result = Small("spraying", {"fabric.planes=1", "traffic.duration=2ms"});
  EXPECT_GT(result.counters.reorderings, 1000U);
  EXPECT_GT(result.share_of_ideal, 0.95);
  EXPECT_LT(result.spurious, 0.01);
}

TEST(Targets, ALongPathIsFullAfterThirtyRoundTrips) {
  for (const char* rates : kRatesKnownOrNot) {
    const Result result = Small(
        "distance_100km", {"fabric.planes=1", "traffic.duration=35ms", "window.to=35ms", rates});
    EXPECT_GT(result.window.value_or(WindowResult()).share_of_ideal, 0.90) << rates;
  }
}

TEST(Targets, TenTimesTheRttStillGetsAThird) {
  for (const char* rates : kRatesKnownOrNot) {
    const Result result = Small("two_rtts", {"fabric.planes=2", "traffic.duration=12ms",
                                             "window.from=4ms", "window.to=12ms", rates});
    EXPECT_GT(result.window.value_or(WindowResult()).least_fraction, 1.0 / 3) << rates;
  }
}

TEST(Targets, CollectivesRunNearTheIdeal) {
  for (const char* name : {"all_reduce", "all_to_all"}) {
    const Result result = Small(name, {"fabric.hosts=8", "fabric.hosts_per_leaf=4",
                                       "fabric.spines=4", "fabric.planes=2", "traffic.size=32MiB"});
    EXPECT_GT(result.share_of_ideal, 0.85) << name;
  }
}

}  // namespace
}  // namespace metaroce::scenario
