// What acks and timers make a QP resend, and when it gives up on its peer.

#include <chrono>
#include <vector>

#include "tests/support/scripted_peer.h"
#include "tests/support/sim_pair.h"
#include "tests/support/writes.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

TEST(Recovery, ResendsAHoleOnItsOwnPathWithoutATimeout) {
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

TEST(Recovery, ATimeoutChangesEntropyAndTheAckFollows) {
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

TEST(Recovery, AfterALossProbesTheTailWellBeforeTheTimeout) {
  SimPair pair;
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    packet.drop = seen.is_data() && !seen.data.meth.retransmission;
  });
  EXPECT_GT(TimeAWrite(pair, 8), 2ms);
  EXPECT_LT(TimeAWrite(pair, 8), 200us);
  EXPECT_EQ(pair.a.device.counters().tail_probes, 1U);
}

TEST(Recovery, FinishesOnTheOnePlaneThatWorks) {
  for (const size_t size : {8, 4 << 20}) {
    SimPair pair({.network = {.planes = 16}, .config = {.faults = {.loss = 1, .planes = 0xffdf}}});
    TimeAWrite(pair, size);
    EXPECT_EQ(pair.b.device.counters().planes[5].bytes_received, size);
  }
}

TEST(Recovery, APausedPeerCostsFewRetransmissionsAndNoError) {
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

TEST(Recovery, GoesOnAtOnceAfterALongPauseOfThePeer) {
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

TEST(Recovery, OurOwnLongPauseIsNotADeadPeer) {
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

TEST(Recovery, AnAckThatWaitedForUsCountsThoughItsSenderIsGone) {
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

TEST(Recovery, FollowsALastingRiseOfTheRoundTrip) {
  for (const Duration delay : {1ms, 30ms}) {
    SimPair pair;
    for (int i = 0; i < 50; ++i) TimeAWrite(pair, 8);
    pair.Watch([&](const Seen& seen, SimPacket& packet) {
      packet.extra_delay = seen.is_ack() ? delay : 0ms;
    });
    // An ack ages only while we are seen not to have it.
    ASSERT_OK(pair.b.qp.Receive({}));
    ASSERT_OK(pair.a.qp.Send({}));
    pair.network.RunFor(delay);
    pair.a.device.Progress();
    ASSERT_TRUE(pair.Finish(51));
    for (int i = 0; i < 400; ++i) TimeAWrite(pair, 8);
    const Counters before = pair.a.device.counters();
    EXPECT_GT(before.acks_too_old, 0U);
    for (int i = 0; i < 50; ++i) EXPECT_LT(TimeAWrite(pair, 8), delay + 20us);
    EXPECT_EQ(pair.a.device.counters().acks_too_old, before.acks_too_old);
  }
}

TEST(Recovery, MovesOffTheFlowsThatThePeerDoesNotHave) {
  SimPair pair({.config = {.transport = {.receive_flows = 3, .fast_start_burst = 4}}});
  TimeAWrite(pair, 2 << 20);
  EXPECT_GT(pair.a.device.counters().flow_naks_received, 0U);
  pair.Watch();
  TimeAWrite(pair, 16 << 20);
  for (const Seen& seen : pair.SeenData()) ASSERT_LT(seen.data.base.flow, 3);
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
