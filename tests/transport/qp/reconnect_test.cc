// A connection that has the QP numbers, and perhaps the first MSN and CSN, of an earlier one.

#include <chrono>

#include "tests/support/contact.h"
#include "tests/support/scripted_peer.h"
#include "tests/support/writes.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using enum CompletionStatus;

// The parameter says whether the ends call Discover().
class ReconnectTest : public testing::TestWithParam<bool> {
 protected:
  void Join(Host& host, const Host& peer) {
    ASSERT_OK(GetParam() ? host.qp.Discover(ContactOf(peer.qp.address()))
                         : host.qp.Connect(peer.qp.address()));
  }
  void JoinBoth() {
    Join(pair.a, pair.b);
    Join(pair.b, pair.a);
  }
  // Leaves the packets of a first write on their way for 5 ms.
  void SendOldWrite() {
    pair.Watch([&](const Seen& seen, SimPacket& packet) {
      packet.extra_delay = seen.is_data() ? delay : 0ms;
    });
    JoinBoth();
    ASSERT_OK(pair.a.qp.Write(old_bytes.region, untouched.region.remote()));
    pair.network.RunFor(1ms);
    ASSERT_FALSE(pair.SeenData().empty());
  }
  // Its packets arrive behind the old ones.
  void ExpectNewWriteAlone() {
    ASSERT_OK(pair.a.qp.Write(new_bytes.region, target.region.remote()));
    ASSERT_TRUE(pair.Finish(1));
    EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(0)));
    EXPECT_TRUE(target.bytes == new_bytes.bytes);
    EXPECT_TRUE(untouched.IsZero());
  }

  SimPair pair{{.qp = {.first_sent = FirstMessage()}, .connect = false}};
  Memory old_bytes{pair.a.domain, Pattern(6000, 1)};
  Memory new_bytes{pair.a.domain, Pattern(16384, 2)};
  Memory untouched{pair.b.domain, 6000};
  Memory target{pair.b.domain, 16384};
  Duration delay = 5ms;
};

TEST_P(ReconnectTest, TakesNoPacketOfTheConnectionBefore) {
  SendOldWrite();
  Remake(pair.a);
  Remake(pair.b);
  JoinBoth();
  ExpectNewWriteAlone();
}

TEST_P(ReconnectTest, TakesNoneFromAPeerThatHasYetToReset) {
  SendOldWrite();
  Remake(pair.b);
  ASSERT_OK(pair.b.qp.Discover(ContactOf(pair.a.qp.address())));
  pair.network.RunFor(50ms);
  Remake(pair.a);
  Join(pair.a, pair.b);
  ExpectNewWriteAlone();
}

TEST_P(ReconnectTest, ARequestForAConnectionThatWasResetFailsSoon) {
  SendOldWrite();
  Remake(pair.b);
  Join(pair.b, pair.a);
  ASSERT_TRUE(pair.Finish(1, 0, 200ms));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, kPeerNotReady)));
  EXPECT_THAT(CauseOf(pair.a.done[0]), HasSubstr("reset or destroyed"));
  EXPECT_TRUE(untouched.IsZero());
}

TEST_P(ReconnectTest, TheOldConnectionStillAcknowledgesWhatItTook) {
  JoinBoth();
  bool lose_acks = true;
  pair.Watch(
      [&](const Seen& seen, SimPacket& packet) { packet.drop = lose_acks && seen.is_ack(); });
  ASSERT_OK(pair.a.qp.Write(new_bytes.region.Slice(0, 8), target.region.remote()));
  pair.network.RunFor(1ms);
  Remake(pair.b);
  pair.network.RunFor(1ms);
  lose_acks = false;
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(0)));
}

INSTANTIATE_TEST_SUITE_P(Ways, ReconnectTest, testing::Bool());

TEST(Reconnect, AnUnusedQpFollowsItsPeerThoughEveryHelloOfTheNewOneIsLostAtFirst) {
  SimPair pair({.qp = {.first_sent = FirstMessage()}, .connect = false});
  DiscoverEachOther(pair);
  pair.network.RunFor(1ms);
  pair.Watch([](const Seen&, SimPacket& packet) { packet.drop = true; });
  Remake(pair.b);
  ASSERT_OK(pair.b.qp.Discover(ContactOf(pair.a.qp.address(), {0}, 1024)));
  pair.network.RunFor(1ms);
  pair.Watch();
  TimeAWrite(pair, 10'000);
  EXPECT_EQ(pair.a.qp.mtu(), 1024);
}

TEST(Reconnect, FirstDataWaitsForAPeerThatExpectsIt) {
  for (const bool peer_resets : {true, false}) {
    SimPair pair({.qp = {.first_sent = FirstMessage()}, .connect = false});
    ASSERT_OK(pair.b.qp.Discover(ContactOf(pair.a.qp.address())));
    for (int i = 0; i < 4; ++i) ASSERT_OK(pair.b.qp.Receive({}));
    // The peer's old connection would take this for its third message.
    Remake(pair.a, {2, 2});
    ASSERT_OK(pair.a.qp.Discover(ContactOf(pair.b.qp.address())));
    ASSERT_OK(pair.a.qp.Send({}));
    EXPECT_FALSE(pair.Finish(1, 0, 1s));
    if (peer_resets) {
      Remake(pair.b);
      ASSERT_OK(pair.b.qp.Receive({}));
      ASSERT_OK(pair.b.qp.Discover(ContactOf(pair.a.qp.address())));
    }
    ASSERT_TRUE(pair.Finish(1, peer_resets ? 1 : 0, 2min));
    EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, peer_resets ? kSuccess : kPeerNotReady)));
    if (peer_resets) continue;
    EXPECT_THAT(CauseOf(pair.a.done[0]), HasSubstr("rq_psn"));
  }
}

class ReconnectToAnotherImplementation : public testing::Test {
 protected:
  ReconnectToAnotherImplementation() {
    Remake(peer.host);
    EXPECT_OK(peer.host.qp.Connect(peer.address()));
  }

  // The first packet of flow 0.
  wire::DataPacket Write(uint16_t msn, const Memory& to) {
    wire::DataPacket packet = peer.Write(msn, to.region.remote(), bytes);
    packet.meth.fsn = {};
    return packet;
  }

  ScriptedPeer peer;
  std::vector<std::byte> bytes = Pattern(8, 1);
  Memory untouched{peer.host.domain, 8};
  Memory target{peer.host.domain, 8};
};

TEST_F(ReconnectToAnotherImplementation, WaitsOutWhatWasUnderWay) {
  peer.Run(190ms);
  EXPECT_EQ(peer.Ask(Write(0, untouched)).status, wire::AckStatus::kHrnr);
  peer.Run(10ms);
  EXPECT_EQ(peer.Ask(Write(0, target)).status, wire::AckStatus::kInOrder);
  EXPECT_TRUE(target.bytes == bytes && untouched.IsZero());
}

TEST_F(ReconnectToAnotherImplementation, TakesNothingBeforeTheFirstMessageOrOlderThanIt) {
  wire::DataPacket old = Write(1, untouched);
  peer.Run(1s);
  EXPECT_EQ(peer.Ask(old).status, wire::AckStatus::kHrnr);
  EXPECT_EQ(peer.Ask(Write(0, target)).status, wire::AckStatus::kInOrder);
  ++old.meth.fsn;
  peer.Send(old);
  EXPECT_THAT(peer.Run(), IsEmpty());
  EXPECT_TRUE(target.bytes == bytes && untouched.IsZero());

  wire::DataPacket next = Write(1, target);
  ++next.meth.fsn;
  EXPECT_EQ(peer.Ask(next).cumulative_fsn, next.meth.fsn);
}

// ---- What stays of a connection that has closed

// Returns the first end of a further connection, on which the other has taken a message whose ack
// was lost, and has then been destroyed.
QueuePair LeaveLingering(SimPair& pair, const Memory& source, const Memory& target) {
  const QueuePairOptions options = {.transport =
                                        TransportConfig{.ack_timeout = kEndlessAckTimeout}};
  QueuePair sender = pair.a.domain.CreateQueuePair(pair.a.cq, options).value();
  QueuePair receiver = pair.b.domain.CreateQueuePair(pair.b.cq, options).value();
  Connect(sender, receiver);
  EXPECT_OK(sender.Write(source.region, target.region.remote()));
  pair.network.RunFor(20us);
  return sender;
}

TEST(Linger, IsBoundedInTimeAndInCountWhateverTheTimeout) {
  for (const int others : {0, 200, 300}) {
    SimPair pair;
    const Memory source(pair.a.domain, 8);
    const Memory target(pair.b.domain, 8);
    bool lose_acks = true;
    pair.Watch(
        [&](const Seen& seen, SimPacket& packet) { packet.drop = lose_acks && seen.is_ack(); });
    const QueuePair first = LeaveLingering(pair, source, target);
    for (int i = 0; i < others; ++i) LeaveLingering(pair, source, target);
    if (others == 0) pair.network.RunFor(121s);
    lose_acks = false;
    ASSERT_TRUE(pair.Finish(1));
    EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, others == 200 ? kSuccess : kPeerNotReady)));
  }
}

}  // namespace
}  // namespace metaroce::test
