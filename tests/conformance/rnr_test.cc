// Receivers that are not ready (§4.10, §8.5.6), packet by packet.

#include <array>
#include <chrono>
#include <set>
#include <utility>
#include <vector>

#include "script.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::IsEmpty;
using testing::SizeIs;
using wire::AckStatus;
using wire::Csn;
using wire::Fsn;
using wire::Opcode;

constexpr Duration kLongBackoff = 163'840us;

// Figure 4.12: the tag and MSN under each of the first eight FSNs. Tag 2 has no receives.
constexpr std::array<std::pair<uint8_t, uint16_t>, 8> kFigureBurst = {
    {{0, 0}, {1, 0}, {2, 0}, {0, 1}, {2, 1}, {1, 1}, {0, 2}, {2, 2}}};

wire::AckPacket ReceiveFigureBurst(Script& peer) {
  wire::AckPacket ack;
  for (const auto& [tag, msn] : kFigureBurst) {
    Tag& receiver = peer.tag(tag);
    if (tag != 2) {
      EXPECT_OK(receiver.Receive({}));
    }
    ack = peer.Ask(peer.Message(tag, msn));
  }
  return ack;
}

TEST(Figures4Point12And13, AsTheReceiver) {
  Script peer;
  const wire::AckPacket frozen = ReceiveFigureBurst(peer);
  EXPECT_EQ(frozen.status, AckStatus::kBrnr);
  EXPECT_EQ(frozen.cumulative_fsn, Fsn(1));
  EXPECT_EQ(frozen.max_fsn, Fsn(7));
  EXPECT_EQ(frozen.delivered, Bits({1, 3, 4}));
  EXPECT_EQ(frozen.refused, Bits({0, 2, 5}));
  EXPECT_EQ(peer.host.Collect(), 5U);
  EXPECT_EQ(peer.counters().brnr_sent, 6U);

  for (uint64_t id = 0; id < 3; ++id) ASSERT_OK(peer.tag(2).Receive({}, {.id = id}));
  peer.Run();
  for (uint16_t msn = 0; msn < 3; ++msn) {
    wire::DataPacket again = peer.Message(2, msn);
    again.meth.una = Fsn(msn == 0 ? 8 : 9);
    const wire::AckPacket ack = peer.Ask(again);
    EXPECT_EQ(ack.status, AckStatus::kInOrder);
    EXPECT_EQ(ack.cumulative_fsn, Fsn(8 + msn));
    EXPECT_EQ(ack.cdmsn, wire::Msn(msn));
    ASSERT_EQ(peer.host.Collect(), 6U + msn);
    EXPECT_THAT(peer.host.done.back(), Succeeded(msn));
    EXPECT_EQ(peer.host.done.back().tag, 2);
  }
}

TEST(Figures4Point12And13, AsAReceiverThatRefusesTheProbeToo) {
  Script peer;
  ReceiveFigureBurst(peer);
  wire::DataPacket probe = peer.Message(2, 0);
  probe.meth.una = Fsn(8);
  const wire::AckPacket ack = peer.Ask(probe);
  EXPECT_EQ(ack.cumulative_fsn, Fsn(7));
  EXPECT_EQ(ack.delivered, Bits({}));
  EXPECT_EQ(ack.refused, Bits({0}));
}

TEST(Figures4Point12And13, AsTheSender) {
  Script peer({.flows = 1});
  const wire::Msn first_msn(peer.host.qp.address().first_msn);
  const auto expect_new = [&](const Seen& seen, int fsn, int una, int tag, int msn) {
    const wire::Meth& meth = seen.data.meth;
    EXPECT_EQ(meth.fsn.value(), fsn);
    EXPECT_EQ(meth.una.value(), una);
    EXPECT_EQ(meth.tag, tag);
    EXPECT_EQ(meth.msn, first_msn + msn);
    EXPECT_FALSE(meth.retransmission || meth.timeout);
  };
  for (const auto& [tag, msn] : kFigureBurst) ASSERT_OK(peer.tag(tag).Send({}));
  const std::vector<Seen> burst = peer.Run();
  ASSERT_THAT(burst, SizeIs(8));
  for (int i = 0; i < 8; ++i) {
    expect_new(burst[i], i, 0, kFigureBurst[i].first, kFigureBurst[i].second);
  }

  wire::AckPacket frozen = peer.RnrOf(burst[7], AckStatus::kBrnr, 640us);
  frozen.cumulative_fsn = Fsn(1);
  frozen.delivered = Bits({1, 3, 4});
  frozen.refused = Bits({0, 2, 5});
  peer.Send(frozen);
  EXPECT_THAT(peer.Run(640us), IsEmpty());
  EXPECT_EQ(peer.host.Collect(), 5U);

  const std::vector<Seen> probe = peer.Run();
  ASSERT_THAT(probe, SizeIs(1));
  expect_new(probe[0], 8, 8, 2, 0);
  peer.Send(peer.AckOf(probe[0]));
  const std::vector<Seen> rest = peer.Run();
  ASSERT_THAT(rest, SizeIs(2));
  expect_new(rest[0], 9, 9, 2, 1);
  expect_new(rest[1], 10, 9, 2, 2);
  peer.Send(peer.AckOf(rest[1]));
  peer.Run();
  EXPECT_EQ(peer.host.Collect(), 8U);
  EXPECT_THAT(peer.host.done, testing::Each(Succeeded(0)));
  EXPECT_EQ(peer.counters().brnr_bits_received, 3U);
  EXPECT_EQ(peer.counters().brnr_probes_sent, 1U);
  EXPECT_EQ(peer.counters().retransmissions, 0U);
}

// Has the host send on tag 0, and refuses the first packet.
void StartHold(Script& peer, AckStatus status, Duration backoff, size_t packets = 1) {
  ASSERT_OK(peer.host.qp.Send(peer.Packets(packets)));
  peer.Send(peer.RnrOf(peer.Run().at(0), status, backoff));
  ASSERT_THAT(peer.Run(), IsEmpty());
}

wire::RnrCancelPacket CancelForTagZero(const Script& peer) {
  return {.base = peer.Header(Opcode::kRnrCancel),
          .flows_available = 255,
          .posted_csn = Csn(peer.host.qp.address().first_csn)};
}

TEST(Hold, StopsRequestsButNotAcksOrResponses) {
  for (const AckStatus status : {AckStatus::kHrnr, AckStatus::kBrnr}) {
    Script peer;
    StartHold(peer, status, kLongBackoff);
    ASSERT_OK(peer.host.qp.Send({}));
    peer.Send(peer.Read(0));
    peer.Send(peer.Increment(1));
    const std::vector<Seen> seen = peer.Run();
    EXPECT_THAT(Only(Opcode::kSendLast, seen), IsEmpty());
    EXPECT_THAT(Only(Opcode::kReadResponse, seen), SizeIs(1));
    EXPECT_THAT(Only(Opcode::kAtomicAck, seen), SizeIs(1));
    const std::vector<Seen> acks = Only(Opcode::kAck, seen);
    ASSERT_FALSE(acks.empty());
    EXPECT_EQ(acks.back().ack.cumulative_fsn, Fsn(1));
  }
}

TEST(Hold, ALostResponseIsResentDuringAnHrnr) {
  Script peer;
  StartHold(peer, AckStatus::kHrnr, 640us);
  peer.Send(peer.Read(0));
  size_t responses = 0;
  for (int step = 0; step < 2000; ++step) {
    for (const Seen& seen : peer.Run()) {
      if (seen.opcode == Opcode::kSendLast) peer.Send(peer.RnrOf(seen, AckStatus::kHrnr, 640us));
      if (seen.opcode == Opcode::kReadResponse) ++responses;
    }
  }
  EXPECT_GT(responses, 1U);
}

TEST(Hold, ResponsesPassAWindowFullOfRefusedRequests) {
  Script peer({.flows = 1, .initial_qwnd_max = 8});
  StartHold(peer, AckStatus::kHrnr, kLongBackoff, /*packets=*/20);
  peer.Send(peer.Read(0));
  EXPECT_THAT(Only(Opcode::kReadResponse, peer.Run()), SizeIs(1));
}

TEST(Hold, OneCancelAfterAnHrnrRestartsEveryTag) {
  Script peer({.qwnd_min = 8});  // Room for all three, once fast start has run out.
  StartHold(peer, AckStatus::kHrnr, kLongBackoff);
  ASSERT_OK(peer.tag(1).Send({}));
  ASSERT_OK(peer.tag(2).Send({}));
  EXPECT_THAT(peer.Run(10ms), IsEmpty());
  EXPECT_EQ(peer.counters().hrnr_received, 1U);

  peer.Send(CancelForTagZero(peer));
  std::set<int> tags;
  for (const Seen& seen : peer.Run()) tags.insert(seen.data.meth.tag);
  EXPECT_THAT(tags, testing::ElementsAre(0, 1, 2));
}

// §8.5.3: a responder with no state may derive the field from UNA.
TEST(Hold, AnHrnrBlocksThoughItNamesNoPacket) {
  Script peer;
  ASSERT_OK(peer.host.qp.Send({}));
  const Seen sent = peer.Run().at(0);
  wire::AckPacket nak = peer.RnrOf(sent, AckStatus::kHrnr, kLongBackoff);
  nak.cumulative_fsn = sent.data.meth.una - 1;
  peer.Send(nak);
  peer.Run();
  ASSERT_OK(peer.host.qp.Send({}));
  EXPECT_EQ(peer.Run(10ms).size(), 0U);
}

TEST(Hold, ANewBackoffReplacesTheOldWhetherLongerOrShorter) {
  for (const AckStatus status : {AckStatus::kHrnr, AckStatus::kBrnr}) {
    for (const auto& [first, second] : {std::pair(160us, 2560us), std::pair(2560us, 160us)}) {
      Script peer;
      ASSERT_OK(peer.host.qp.Send(peer.Packets(2)));
      const std::vector<Seen> sent = peer.Run();
      peer.Send(peer.RnrOf(sent.at(0), status, first));
      peer.Run(20us);
      peer.Send(peer.RnrOf(sent.at(1), status, second));
      EXPECT_THAT(peer.Run(second), IsEmpty());
      EXPECT_THAT(peer.Run(20us), SizeIs(1));
    }
  }
}

TEST(Hold, AnAckWithinARefusedMessageEndsTheBackoffInEitherOrder) {
  for (const uint16_t refused : {0, 1}) {
    SCOPED_TRACE(refused);
    Script peer;
    ASSERT_OK(peer.host.qp.Send(peer.Packets(2)));
    wire::AckPacket ack = peer.RnrOf(peer.Run().at(1), AckStatus::kBrnr, kLongBackoff);
    ack.cumulative_fsn = Fsn(refused) - 1;
    ack.refused = Bits({0});
    ack.delivered = refused == 0 ? Bits({1}) : Bits({});
    peer.Send(ack);
    const std::vector<Seen> again = peer.Run();
    ASSERT_THAT(again, SizeIs(1));
    EXPECT_EQ(again[0].data.meth.fsn, Fsn(2));
    EXPECT_EQ(again[0].data.meth.posn, refused);
  }
}

TEST(Hold, ACancelThatFindsNothingBlockedIsForgotten) {
  for (const AckStatus status : {AckStatus::kHrnr, AckStatus::kBrnr}) {
    Script peer;
    ASSERT_OK(peer.host.qp.Send({}));
    const Seen sent = peer.Run().at(0);
    peer.Send(CancelForTagZero(peer));
    EXPECT_THAT(peer.Run(), IsEmpty());
    peer.Send(peer.RnrOf(sent, status, kLongBackoff));
    EXPECT_THAT(peer.Run(10ms), IsEmpty());
    peer.Send(CancelForTagZero(peer));
    EXPECT_THAT(peer.Run(), SizeIs(1));
    EXPECT_EQ(peer.counters().rnr_cancels_received, 2U);
  }
}

TEST(Cancel, GoesForEachRefusedTagAsItBecomesReady) {
  Script peer({.receive_flows = 7, .brnr_backoff = 320us});
  for (const uint8_t tag : {1, 2}) {
    ASSERT_OK(peer.tag(tag).Receive({}));
    EXPECT_EQ(peer.Ask(peer.Message(tag, 1)).backoff, 320us);
  }
  for (const uint8_t tag : {2, 0, 1}) ASSERT_OK(peer.tag(tag).Receive({}));
  peer.Run();
  ASSERT_THAT(peer.cancels, SizeIs(2));
  for (int i = 0; i < 2; ++i) {
    EXPECT_EQ(peer.cancels[i].tag, 2 - i);
    EXPECT_EQ(peer.cancels[i].posted_csn, Csn(1));
    EXPECT_EQ(peer.cancels[i].flows_available, 7);
  }
}

TEST(Cancel, PromisesOnlyTheNextCsnOfASharedQueue) {
  Script peer;
  SharedReceiveQueue shared = peer.host.domain.CreateSharedReceiveQueue().value();
  peer.tag(1, {.shared_receives = &shared});
  EXPECT_EQ(peer.Ask(peer.Message(1, 2)).status, AckStatus::kBrnr);
  for (int i = 0; i < 5; ++i) ASSERT_OK(shared.Receive({}));
  peer.Run();
  ASSERT_FALSE(peer.cancels.empty());
  for (const wire::RnrCancelPacket& cancel : peer.cancels) EXPECT_EQ(cancel.posted_csn, Csn(0));
}

TEST(Cancel, GoesOnceForTheWholeQpWhenItConnects) {
  Script peer({.hrnr_backoff = 80us}, /*connect=*/false);
  for (const uint8_t tag : {0, 0, 1}) ASSERT_OK(peer.tag(tag).Receive({}));
  for (const uint8_t tag : {0, 1}) {
    const wire::AckPacket nak = peer.Ask(peer.Message(tag, 0));
    EXPECT_EQ(nak.status, AckStatus::kHrnr);
    EXPECT_EQ(nak.backoff, 80us);
  }
  EXPECT_EQ(peer.counters().hrnr_sent, 2U);
  ASSERT_OK(peer.host.qp.Connect(peer.address()));
  peer.Run();
  ASSERT_THAT(peer.cancels, SizeIs(1));
  EXPECT_EQ(peer.cancels[0].tag, 0);
  EXPECT_EQ(peer.cancels[0].posted_csn, Csn(1));
}

TEST(Cancel, FollowsTheCreationOfATagThatWasRefused) {
  Script peer;
  EXPECT_EQ(peer.Ask(peer.Message(5, 0)).status, AckStatus::kBrnr);
  ASSERT_OK(peer.tag(5).Receive({}));
  peer.Run();
  ASSERT_FALSE(peer.cancels.empty());
  EXPECT_EQ(peer.cancels.back().tag, 5);
}

TEST(Cancel, FollowsAnHrnrOnceAResponseHasItsAck) {
  Script peer({.max_responses = 1});
  peer.Send(peer.Read(0));
  const Seen response = Only(Opcode::kReadResponse, peer.Run()).at(0);
  EXPECT_EQ(peer.Ask(peer.Read(1)).status, AckStatus::kHrnr);
  peer.Send(peer.AckOf(response));
  peer.Run();
  ASSERT_THAT(peer.cancels, SizeIs(1));
  EXPECT_EQ(peer.cancels[0].tag, 0);
}

}  // namespace
}  // namespace metaroce::test
