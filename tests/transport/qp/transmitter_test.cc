// How new data is spread over flows and planes, and how much of it is sent at a time.

#include <chrono>
#include <deque>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "tests/support/sim_pair.h"
#include "tests/support/writes.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;

TEST(Transmitter, SpraysEvenlyOverSixteenPlanesWithAPathForEachFlow) {
  SimPair pair({.network = {.planes = 16}});
  pair.Watch();
  TimeAWrite(pair, 16 << 20);

  std::map<uint16_t, std::pair<uint8_t, uint16_t>> path_of_flow;
  std::set<std::pair<uint8_t, uint16_t>> paths;
  for (const Seen& seen : pair.SeenData()) {
    const auto path = std::pair(seen.route.plane, seen.route.entropy);
    ASSERT_EQ(path_of_flow.try_emplace(seen.data.base.flow, path).first->second, path);
    paths.insert(path);
  }
  EXPECT_EQ(paths.size(), path_of_flow.size());
  for (const PlaneCounters& plane : pair.b.device.counters().planes) {
    EXPECT_NEAR(plane.bytes_received, 1 << 20, 1 << 18);
  }
}

TEST(Transmitter, FillsTheLinksOfOneAndOfFourPlanes) {
  for (const size_t planes : {1, 4}) {
    SimPair pair({.network = {.planes = planes}});
    EXPECT_GT(Gbps(64 << 20, TimeAWrite(pair, 64 << 20)), 0.93 * 100 * planes);
  }
}

TEST(Transmitter, UsesAllOfAWindowThatIsNoWholeNumberOfBursts) {
  for (uint32_t window = 4; window <= 12; ++window) {
    SimPair pair({.network = {.delay = 50us},
                  .config = {.transport = {.flows = 1, .qwnd_min = window, .fwnd_max = window}}});
    EXPECT_LT(TimeAWrite(pair, size_t{100} * window * 4096), 110 * 105us)
        << "a window of " << window;
  }
}

TEST(Transmitter, KeepsEveryPlaneInUseUnderRandomLoss) {
  SimPair pair({.network = {.planes = 8}, .config = {.faults = {.loss = 0.01}}});
  TimeAWrite(pair, 64 << 20);
  const Counters counters = pair.b.device.counters();
  for (size_t plane = 0; plane < 8; ++plane)
    EXPECT_GT(counters.planes[plane].bytes_received, 4U << 20);
}

TEST(Transmitter, MarksDataAsEcnCapableAndUsesTheConfiguredClasses) {
  SimPair pair({.config = {.transport = {.data_dscp = 26, .ack_dscp = 48}}});
  pair.Watch();
  TimeAWrite(pair, 100000);
  for (const Seen& seen : pair.seen) {
    EXPECT_EQ(seen.route.traffic_class, seen.is_ack() ? 48 << 2 : 26 << 2 | kEcnCapable);
  }
}

TEST(Transmitter, MarksKeepTheQueueFromOverflowing) {
  SimPair pair({.network = {.queue_bytes = 1 << 20, .ecn_bytes = 64 << 10},
                .config = {.transport = {.epsilon = 8, .initial_qwnd_max = 60}}});
  Host c(pair.network.AddDevice(pair.a.device.config()).value());
  QueuePair b_to_c = pair.b.domain.CreateQueuePair(pair.b.cq).value();
  Connect(c.qp, b_to_c);
  Memory source(c.domain, 32 << 20);
  Memory target(pair.b.domain, 32 << 20);
  ASSERT_OK(c.qp.Write(source.region, target.region.remote()));
  const Duration time = TimeAWrite(pair, 32 << 20);

  EXPECT_GT(pair.b.device.counters().cnp_acks_sent, 0U);
  EXPECT_EQ(pair.a.device.counters().retransmissions + c.device.counters().retransmissions, 0U);
  EXPECT_GT(Gbps(32 << 20, time), 40);
}

TEST(Transmitter, AllQpsTogetherKeepWithinWhatThePeerCanBuffer) {
  SimPair pair({.network = {.receive_capacity_bytes = 40 * 4096}});
  Memory source(pair.a.domain, Pattern(1 << 20, 1));
  std::deque<Memory> targets;
  std::vector<QueuePair> qps;
  pair.network.SetPaused(1, true);
  for (int i = 0; i < 20; ++i) {
    qps.push_back(pair.a.domain.CreateQueuePair(pair.a.cq).value());
    qps.push_back(pair.b.domain.CreateQueuePair(pair.b.cq).value());
    Connect(qps[2 * i], qps[2 * i + 1]);
    ASSERT_OK(qps[2 * i].Write(source.region,
                               targets.emplace_back(pair.b.domain, 1 << 20).region.remote()));
  }
  pair.network.RunFor(1ms);
  EXPECT_THAT(pair.a.device.counters().data_packets_sent,
              testing::AllOf(testing::Le(40), testing::Gt(36)))
      << "all of it, short of at most a burst";

  pair.network.SetPaused(1, false);
  ASSERT_TRUE(pair.Finish(20));
  for (const Memory& target : targets) EXPECT_TRUE(target.bytes == source.bytes);
}

TEST(Transmitter, AQpWhosePeerIsNotReadyDoesNotStarveItsSiblings) {
  SimPair pair({.network = {.receive_capacity_bytes = 40 * 4096}});
  QueuePair early = pair.a.domain.CreateQueuePair(pair.a.cq).value();
  QueuePair absent = pair.b.domain.CreateQueuePair(pair.b.cq).value();
  ASSERT_OK(early.Connect(absent.address()));
  Memory source(pair.a.domain, 1 << 20);
  ASSERT_OK(early.Send(source.region));
  EXPECT_LT(TimeAWrite(pair, 1 << 20), 1ms);
}

TEST(Transmitter, AsksForAnAckWhenALostRegionCutsABurstShort) {
  SimPair pair;
  Memory source(pair.a.domain, 2 * 4096);
  Memory target(pair.b.domain, 2 * 4096);
  pair.Watch();
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote(), {.more = true}));
  {
    const Memory gone(pair.a.domain, 8);
    ASSERT_OK(pair.a.qp.Send(gone.region, {.more = true}));
  }
  ASSERT_TRUE(pair.Finish(2));
  ASSERT_EQ(pair.SeenData().size(), 2U);
  EXPECT_TRUE(pair.SeenData()[1].data.meth.ack_request);
}

TEST(Transmitter, SmallPostsGatherOnlyBehindDataInFlight) {
  SimPair pair;
  TimeAWrite(pair, 4 << 20);
  Memory memory(pair.a.domain, 8);
  Memory target(pair.b.domain, 8);
  pair.Watch();
  for (int i = 0; i < 6; ++i) ASSERT_OK(pair.a.qp.Write(memory.region, target.region.remote()));
  EXPECT_EQ(pair.seen.size(), 4U);
  EXPECT_TRUE(pair.Finish(7));
}

}  // namespace
}  // namespace metaroce::test
