// How the outbound half uses flows, planes, timers and windows.

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "tests/support/scripted_peer.h"
#include "tests/support/sim_pair.h"
#include "tests/support/writes.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

TEST(Sender, SpraysEvenlyOverSixteenPlanesWithAPathForEachFlow) {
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

TEST(Sender, FillsTheLinksOfOneAndOfFourPlanes) {
  for (const size_t planes : {1, 4}) {
    SimPair pair({.network = {.planes = planes}});
    EXPECT_GT(Gbps(64 << 20, TimeAWrite(pair, 64 << 20)), 0.93 * 100 * planes);
  }
}

TEST(Sender, UsesAllOfAWindowThatIsNoWholeNumberOfBursts) {
  for (uint32_t window = 4; window <= 12; ++window) {
    SimPair pair({.network = {.delay = 50us},
                  .config = {.transport = {.flows = 1, .qwnd_min = window, .fwnd_max = window}}});
    EXPECT_LT(TimeAWrite(pair, size_t{100} * window * 4096), 110 * 105us)
        << "a window of " << window;
  }
}

TEST(Sender, KeepsEveryPlaneInUseUnderRandomLoss) {
  SimPair pair({.network = {.planes = 8}, .config = {.faults = {.loss = 0.01}}});
  TimeAWrite(pair, 64 << 20);
  const Counters counters = pair.b.device.counters();
  for (size_t plane = 0; plane < 8; ++plane)
    EXPECT_GT(counters.planes[plane].bytes_received, 4U << 20);
}

TEST(Sender, MarksDataAsEcnCapableAndUsesTheConfiguredClasses) {
  SimPair pair({.config = {.transport = {.data_dscp = 26, .ack_dscp = 48}}});
  pair.Watch();
  TimeAWrite(pair, 100000);
  for (const Seen& seen : pair.seen) {
    EXPECT_EQ(seen.route.traffic_class, seen.is_ack() ? 48 << 2 : 26 << 2 | kEcnCapable);
  }
}

TEST(Sender, MarksKeepTheQueueFromOverflowing) {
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

TEST(Sender, ResendsAHoleOnItsOwnPathWithoutATimeout) {
  SimPair pair;
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    packet.drop = seen.is_data() && seen.data.meth.posn == 2 && !seen.data.meth.retransmission;
  });
  EXPECT_LT(TimeAWrite(pair, 40000), 100us);

  const std::vector<Seen> data = pair.SeenData();
  ASSERT_EQ(data.size(), 11U);
  const wire::Meth& again = data[10].data.meth;
  EXPECT_TRUE(again.retransmission && again.ack_request && !again.timeout);
  EXPECT_EQ(again.fsn, data[2].data.meth.fsn);
  EXPECT_EQ(again.timestamp, wire::Timestamp(data[10].time));
  EXPECT_EQ(data[10].route, data[2].route);
  EXPECT_EQ(pair.b.device.counters().necessary_retransmissions_received, 1U);
}

TEST(Sender, ATimeoutChangesEntropyAndTheAckFollows) {
  SimPair pair;
  pair.Watch([&](const Seen& seen, SimPacket& packet) {
    packet.drop = seen.is_ack() && seen.route.entropy == pair.seen[0].route.entropy;
  });
  TimeAWrite(pair, 8);

  const std::vector<Seen> data = pair.SeenData();
  ASSERT_EQ(data.size(), 2U);
  EXPECT_TRUE(data[1].data.meth.retransmission && data[1].data.meth.timeout);
  EXPECT_EQ(data[1].data.meth.fsn, data[0].data.meth.fsn);
  EXPECT_EQ(data[1].data.base.flow, data[0].data.base.flow);
  EXPECT_NE(data[1].route.entropy, data[0].route.entropy);
  EXPECT_EQ(pair.a.device.counters().entropy_changes, 1U);
  EXPECT_EQ(pair.b.device.counters().spurious_retransmissions_received, 1U);
}

TEST(Sender, AfterALossProbesTheTailWellBeforeTheTimeout) {
  SimPair pair;
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    packet.drop = seen.is_data() && !seen.data.meth.retransmission;
  });
  EXPECT_GT(TimeAWrite(pair, 8), 2ms);
  EXPECT_LT(TimeAWrite(pair, 8), 200us);
  EXPECT_EQ(pair.a.device.counters().tail_probes, 1U);
}

TEST(Sender, FinishesOnTheOnePlaneThatWorks) {
  for (const size_t size : {8, 4 << 20}) {
    SimPair pair({.network = {.planes = 16}, .config = {.faults = {.loss = 1, .planes = 0xffdf}}});
    TimeAWrite(pair, size);
    EXPECT_EQ(pair.b.device.counters().planes[5].bytes_received, size);
  }
}

TEST(Sender, APausedPeerCostsFewRetransmissionsAndNoError) {
  SimPair pair({.network = {.planes = 4}});
  TimeAWrite(pair, 1 << 20);
  Memory source(pair.a.domain, Pattern(4 << 20, 1));
  Memory target(pair.b.domain, 4 << 20);
  pair.network.SetPaused(1, true);
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote()));
  pair.network.RunFor(3ms);
  const uint32_t flows = pair.a.qp.send_state().active_flows;
  pair.network.SetPaused(1, false);
  ASSERT_TRUE(pair.Finish(2));
  EXPECT_TRUE(target.bytes == source.bytes);
  EXPECT_LE(pair.a.device.counters().retransmissions, 2 * flows);
}

TEST(Sender, GoesOnAtOnceAfterALongPauseOfThePeer) {
  SimPair pair({.network = {.planes = 4}});
  TimeAWrite(pair, 1 << 20);
  Memory source(pair.a.domain, Pattern(4 << 20, 1));
  Memory target(pair.b.domain, 4 << 20);
  pair.network.SetPaused(1, true);
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote()));
  pair.network.RunFor(50ms);
  pair.network.SetPaused(1, false);
  ASSERT_TRUE(pair.Finish(2, 0, 2ms));
  EXPECT_GT(pair.a.device.counters().acks_too_old, 0U);
  EXPECT_TRUE(target.bytes == source.bytes);
}

TEST(Sender, OurOwnLongPauseIsNotADeadPeer) {
  SimPair pair;
  Memory source(pair.a.domain, Pattern(100000, 1));
  Memory target(pair.b.domain, 100000);
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote()));
  pair.network.SetPaused(0, true);
  pair.network.RunFor(60s);
  pair.network.SetPaused(0, false);
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(0)));
}

TEST(Sender, AnAckThatWaitedForUsCountsThoughItsSenderIsGone) {
  for (const Duration pause : {5ms, 3000ms, 60000ms}) {
    SimPair pair;
    for (int i = 0; i < 50; ++i) TimeAWrite(pair, 8);
    ASSERT_OK(pair.b.qp.Receive({}));
    ASSERT_OK(pair.a.qp.Send({}));
    pair.network.SetPaused(0, true);
    pair.network.RunFor(pause);
    pair.network.SetPaused(1, true);
    pair.network.SetPaused(0, false);
    ASSERT_TRUE(pair.Finish(51));
    EXPECT_THAT(pair.a.done.back(), Succeeded(0));
  }
}

TEST(Sender, FollowsALastingRiseOfTheRoundTrip) {
  for (const Duration delay : {1ms, 30ms}) {
    SimPair pair;
    for (int i = 0; i < 50; ++i) TimeAWrite(pair, 8);
    pair.Watch([&](const Seen& seen, SimPacket& packet) {
      packet.extra_delay = seen.is_ack() ? delay : 0ms;
    });
    for (int i = 0; i < 400; ++i) TimeAWrite(pair, 8);
    const Counters before = pair.a.device.counters();
    EXPECT_GT(before.acks_too_old, 0U);
    for (int i = 0; i < 50; ++i) EXPECT_LT(TimeAWrite(pair, 8), delay + 20us);
    EXPECT_EQ(pair.a.device.counters().acks_too_old, before.acks_too_old);
  }
}

TEST(Sender, NamesMaxRtoWhenEveryAckIsOlderThanItAllows) {
  for (const Duration max_rto : {100ms, 500ms}) {
    SimPair pair({.config = {.transport = {.max_rto = max_rto, .timeout = 4s}}});
    pair.Watch([](const Seen& seen, SimPacket& packet) {
      packet.extra_delay = seen.is_ack() ? 600ms : 0ms;
    });
    Memory source(pair.a.domain, Pattern(8, 1));
    Memory target(pair.b.domain, 8);
    ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote()));
    ASSERT_TRUE(pair.Finish(1));
    if (max_rto == 500ms) {
      EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(0)));
    } else {
      EXPECT_THAT(CauseOf(pair.a.done[0]), testing::HasSubstr("raise max_rto"));
    }
  }
}

TEST(Sender, AllQpsTogetherKeepWithinWhatThePeerCanBuffer) {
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

TEST(Sender, AQpWhosePeerIsNotReadyDoesNotStarveItsSiblings) {
  SimPair pair({.network = {.receive_capacity_bytes = 40 * 4096}});
  QueuePair early = pair.a.domain.CreateQueuePair(pair.a.cq).value();
  QueuePair absent = pair.b.domain.CreateQueuePair(pair.b.cq).value();
  ASSERT_OK(early.Connect(absent.address()));
  Memory source(pair.a.domain, 1 << 20);
  ASSERT_OK(early.Send(source.region));
  EXPECT_LT(TimeAWrite(pair, 1 << 20), 1ms);
}

TEST(Sender, MovesOffTheFlowsThatThePeerDoesNotHave) {
  SimPair pair({.config = {.transport = {.receive_flows = 3, .fast_start_burst = 4}}});
  TimeAWrite(pair, 2 << 20);
  EXPECT_GT(pair.a.device.counters().flow_naks_received, 0U);
  pair.Watch();
  TimeAWrite(pair, 16 << 20);
  for (const Seen& seen : pair.SeenData()) ASSERT_LT(seen.data.base.flow, 3);
}

TEST(Sender, AsksForAnAckWhenALostRegionCutsABurstShort) {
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

TEST(Sender, SmallPostsGatherOnlyBehindDataInFlight) {
  SimPair pair;
  TimeAWrite(pair, 4 << 20);
  Memory memory(pair.a.domain, 8);
  Memory target(pair.b.domain, 8);
  pair.Watch();
  for (int i = 0; i < 6; ++i) ASSERT_OK(pair.a.qp.Write(memory.region, target.region.remote()));
  EXPECT_EQ(pair.seen.size(), 4U);
  EXPECT_TRUE(pair.Finish(7));
}

class ScriptedAckTest : public testing::Test {
 protected:
  ScriptedAckTest() {
    peer.network.RunFor(1ms);
    EXPECT_OK(peer.host.qp.Send(memory.region));
    sent = peer.Run();
  }

  void ExpectDiscarded(const wire::AckPacket& ack, uint64_t Counters::* counter) {
    const uint64_t before = peer.host.device.counters().*counter;
    peer.Send(ack);
    EXPECT_THAT(peer.Run(), IsEmpty());
    EXPECT_EQ(peer.host.Collect(), 0U);
    EXPECT_EQ(peer.host.device.counters().*counter, before + 1);
  }

  ScriptedPeer peer;
  Memory memory{peer.host.domain, 3 * 4096};
  std::vector<Seen> sent;
};

TEST_F(ScriptedAckTest, AsksForAnAckOnAFlowsFirstPacketAndWhenOutOfData) {
  ASSERT_EQ(sent.size(), 3U);
  EXPECT_TRUE(sent[0].data.meth.ack_request);
  EXPECT_FALSE(sent[1].data.meth.ack_request);
  EXPECT_TRUE(sent[2].data.meth.ack_request);
  EXPECT_EQ(sent[1].opcode, wire::Opcode::kSend);
  EXPECT_EQ(sent[2].opcode, wire::Opcode::kSendLast);
}

TEST_F(ScriptedAckTest, DiscardsAcksThatCannotBeTrue) {
  const wire::AckPacket good = peer.AckOf(sent[2]);
  wire::AckPacket ack = good;
  ack.cumulative_fsn = ack.max_fsn = wire::Fsn(3);
  ExpectDiscarded(ack, &Counters::acks_of_unsent_data);
  ack = good;
  ack.base.flow = 9;
  ExpectDiscarded(ack, &Counters::acks_of_unsent_data);
  ack = good;
  ack.max_fsn = wire::Fsn(1);
  ExpectDiscarded(ack, &Counters::acks_malformed);
  ack = good;
  ack.base.source_qp = 5;
  ExpectDiscarded(ack, &Counters::wrong_source_qp);
  ack = good;
  ack.echo = wire::Timestamp(SimOptions().start - 1us);  // From before the connection.
  ExpectDiscarded(ack, &Counters::acks_too_old);

  peer.Send(good);
  peer.Run();
  EXPECT_EQ(peer.host.Collect(), 1U);
}

TEST_F(ScriptedAckTest, TreatsAnUnknownStatusAsANak) {
  wire::AckPacket nak = peer.AckOf(sent[0]);
  nak.status = static_cast<wire::AckStatus>(0x65);
  peer.Send(nak);
  EXPECT_THAT(peer.Run(1s), IsEmpty());
  peer.host.Collect();
  EXPECT_THAT(peer.host.done, ElementsAre(Ended(0, CompletionStatus::kRemoteOperationError)));
}

}  // namespace
}  // namespace metaroce::test
