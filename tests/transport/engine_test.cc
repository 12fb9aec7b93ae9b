// How the engine shares its ports among QPs (§7.2), and how QPs cope with reordered packets.

#include <chrono>
#include <deque>
#include <vector>

#include "base/random.h"
#include "tests/support/writes.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;

// Windows too wide to be the limit, so that the ports alone decide.
TransportConfig WideOpen(uint32_t flows = 16) {
  return {.flows = flows, .congestion_control = "baseline", .qwnd_min = 128, .fwnd_max = 64};
}

TEST(Pacing, QpsShareAPortEquallyHoweverManyFlowsTheyHave) {
  for (const size_t planes : {1, 2}) {
    SimPair pair({.network = {.planes = planes, .link_gbps = 25}});
    std::deque<Stream> streams;
    for (const uint32_t flows : {2, 2, 16, 128}) {
      const QueuePairOptions options = {.transport = WideOpen(flows)};
      streams.emplace_back(pair.a, pair.b, options).Refill();
    }
    pair.network.RunFor(2ms);
    for (Stream& stream : streams) {
      EXPECT_NEAR(stream.RunForGbps(pair.network, 2ms), 6.2 * planes, 0.6 * planes);
    }
  }
}

TEST(Pacing, ASmallMessagePassesTheBulkOfAnotherQp) {
  SimPair pair({.network = {.link_gbps = 10}});
  Stream stream(pair.a, pair.b);
  stream.Run(pair.network, 100us);
  // The 240 packets of a fast start would take 800 us.
  for (int i = 0; i < 20; ++i) EXPECT_LT(TimeAWrite(pair, 8), 100us);
}

TEST(Pacing, ASlowPortDelaysNeitherTheOthersNorOtherQps) {
  SimPair pair({.network = {.planes = 2, .link_gbps = 40}});
  ASSERT_OK(pair.network.ChangeLinks({.plane = 0}, {.gbps = 2}));
  {
    Stream both(pair.a, pair.b, {.transport = WideOpen(2)});
    both.Run(pair.network, 4ms);
    const std::vector<uint64_t> bytes = both.Run(pair.network, 2ms);
    EXPECT_GT(Gbps(bytes[0], 2ms), 1.8);
    EXPECT_GT(Gbps(bytes[1], 2ms), 36);
  }
  const auto on_plane = [](size_t plane) {
    TransportConfig config = WideOpen();
    config.wiring = {};
    config.wiring[plane] = 1U << plane;
    return QueuePairOptions{.transport = config};
  };
  Stream slow(pair.a, pair.b, on_plane(0));
  Stream fast(pair.a, pair.b, on_plane(1));
  slow.Refill();
  fast.Run(pair.network, 2ms);
  EXPECT_GT(fast.RunForGbps(pair.network, 2ms), 36);
  EXPECT_GT(slow.RunForGbps(pair.network, 2ms), 1.8);
}

TEST(Pacing, AConfiguredLinkRateIsKept) {
  SimNetwork network;
  Host a(network.AddDevice(UnderTest(Config{.link_gbps = 5})).value());
  Host b(network.AddDevice().value());
  Stream stream(a, b);
  stream.Run(network, 1ms);
  EXPECT_NEAR(stream.RunForGbps(network, 4ms), 4.9, 0.1);
  EXPECT_EQ(a.device.plane_states().at(0).gbps, 5);
}

TEST(Pacing, AQpMayGoWhileItWaitsForAPort) {
  SimPair pair({.network = {.planes = 2, .link_gbps = 1}, .config = {.transport = WideOpen()}});
  Stream stays(pair.a, pair.b);
  stays.Refill();
  for (int i = 0; i < 5; ++i) Stream(pair.a, pair.b).Run(pair.network, 100us);
  EXPECT_GT(stays.RunForGbps(pair.network, 10ms), 1.8);
}

// Each data packet is late by up to 10 us, as if it had taken any of many spines.
void Spray(SimPair& pair, Random& random, double loss = 0) {
  pair.Watch([&random, loss](const Seen& seen, SimPacket& packet) {
    if (!seen.is_data()) return;
    packet.extra_delay = Duration(random.Below(10000));
    packet.drop = random.Chance(loss);
  });
}

// Loses one packet of ten, and returns how long after it the next try left.
Duration TimeARecovery(SimPair& pair) {
  pair.seen.clear();
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    packet.drop = seen.is_data() && seen.data.meth.posn == 2 && !seen.data.meth.retransmission;
  });
  TimeAWrite(pair, 10 * 4096);
  std::vector<Time> times;
  for (const Seen& seen : pair.SeenData()) {
    if (seen.data.meth.posn == 2) times.push_back(seen.time);
  }
  return times.at(1) - times.at(0);
}

TEST(AdaptiveSack, StopsResendingWhatIsOnlyLate) {
  for (const SackMode sack : {SackMode::kAdaptive, SackMode::kImmediate}) {
    SimPair pair({.config = {.transport = {.sack = sack}}});
    Random random(1);
    Spray(pair, random);
    TimeAWrite(pair, 4000 * 4096);
    const Counters counters = pair.a.device.counters();
    EXPECT_GT(counters.reorderings, 100U);
    if (sack == SackMode::kAdaptive) {
      EXPECT_LT(counters.retransmissions, 40U);
    } else {
      EXPECT_GT(counters.retransmissions, 200U);
    }
  }
}

TEST(AdaptiveSack, StillRecoversRealLossWithoutTimeouts) {
  SimPair pair;
  Random random(2);
  Spray(pair, random, 0.01);
  TimeAWrite(pair, 4000 * 4096);
  const Counters received = pair.b.device.counters();
  EXPECT_GT(received.necessary_retransmissions_received, 25U);
  EXPECT_LT(received.spurious_retransmissions_received, 80U);
  EXPECT_EQ(pair.a.device.counters().timeout_retransmissions, 0U);
}

TEST(AdaptiveSack, WaitsOnlyForAsLongAsTheNetworkKeepsReordering) {
  SimPair pair({.config = {.transport = {.flows = 1}}});
  EXPECT_LT(TimeARecovery(pair), 15us);
  Random random(3);
  Spray(pair, random);
  TimeAWrite(pair, 1 << 20);
  EXPECT_THAT(TimeARecovery(pair), testing::AllOf(testing::Gt(20us), testing::Lt(500us)));
  pair.network.RunFor(1s);
  EXPECT_LT(TimeARecovery(pair), 15us);
}

TEST(AdaptiveSack, LearnsNothingFromLossOrFromAChangeOfPath) {
  SimPair pair({.network = {.planes = 2, .link_gbps = 10}});
  // What leaves on the fast plane after the drain overtakes what is still on the slow one.
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    if (seen.is_data() && seen.route.plane == 0) packet.extra_delay = 100us;
    packet.drop = seen.is_data() && seen.data.meth.posn == 40 && !seen.data.meth.retransmission;
  });
  Stream stream(pair.a, pair.b);
  stream.Run(pair.network, 3ms);
  ASSERT_OK(pair.a.device.Drain(0));
  stream.Run(pair.network, 1ms);
  ASSERT_OK(pair.a.device.Restore(0));
  stream.Run(pair.network, 2ms);
  const Counters counters = pair.a.device.counters();
  EXPECT_GT(counters.plane_changes, 1U);
  EXPECT_GT(counters.sack_retransmissions, 0U);
  EXPECT_EQ(counters.reorderings, 0U);
}

}  // namespace
}  // namespace metaroce::test
