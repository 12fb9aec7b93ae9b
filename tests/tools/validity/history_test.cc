#include <array>
#include <chrono>

#include "base/random.h"
#include "tests/tools/validity/fixture.h"
#include "transport/wire/datagram.h"

namespace metaroce::validity {
namespace {

using wire::AckStatus;
using wire::Opcode;
using Flows = CheckerTest;
using Messages = CheckerTest;
using Acks = CheckerTest;
using Control = CheckerTest;
using Checking = CheckerTest;

TEST_F(Flows, UseTheirFsnsInTurn) {
  EXPECT_EQ(Show(Request(Opcode::kSendLast, 1)), Rule::kFsnSequence);
  Restart({});
  SendMessages(2);
  EXPECT_EQ(Show(Request(Opcode::kSendLast, 3)), Rule::kFsnSequence);
}

TEST_F(Flows, MarkRetransmissionsAndNothingElse) {
  wire::DataPacket packet = Request(Opcode::kSendLast, 0);
  EXPECT_EQ(Show(Again(packet)), Rule::kRetransmissionBit);
  EXPECT_EQ(Show(packet), Rule::kRetransmissionBit);
  packet.meth.timeout = true;
  EXPECT_EQ(Show(packet), Rule::kTimeoutImpliesRetransmission);
  EXPECT_EQ(Show(Again(packet)), kValid);
  EXPECT_EQ(Show(Ack(0, AckStatus::kHrnr)), kValid);
  EXPECT_EQ(Show(packet), kValid);
}

TEST_F(Flows, RetransmitTheSamePacket) {
  const wire::DataPacket packet = Request(Opcode::kWrite, 0, 0, 8, 8);
  ASSERT_EQ(Show(packet), kValid);
  // The opcode, tag, POSN, MSN and address.
  for (const size_t at : {0, 16, 19, 23, 39}) {
    EXPECT_EQ(ShowWithBits(Again(packet), at, 1), Rule::kFsnBinding) << at;
  }
  EXPECT_EQ(Show(Again(Request(Opcode::kWrite, 0, 0, 4, 8))), Rule::kFsnBinding);
}

TEST_F(Flows, StampRetransmissionsAfresh) {
  SendMessages(1);
  now_ += std::chrono::milliseconds(1);
  wire::DataPacket packet = Again(Request(Opcode::kSendLast, 0));
  EXPECT_EQ(Show(packet), Rule::kRetransmissionTime);
  packet.meth.timestamp = wire::Timestamp(now_);
  EXPECT_EQ(Show(packet), kValid);
}

TEST_F(Flows, RebindAPacketOnlyOnceItIsRefused) {
  SendMessages(1);
  ASSERT_EQ(Show(Refusal(-1)), kValid);
  EXPECT_EQ(Show(Request(Opcode::kSendLast, 1)), kValid);
  EXPECT_EQ(Show(Request(Opcode::kSendLast, 2)), Rule::kOneFsnAtATime);
}

TEST_F(Messages, KeepTheirHeaders) {
  ASSERT_EQ(Show(Request(Opcode::kWriteImmediate, 0, 0, kMtu, 9 * kMtu)), kValid);
  EXPECT_EQ(Show(Request(Opcode::kWrite, 1, 1, kMtu, 9 * kMtu)), Rule::kSameMessage);
  EXPECT_EQ(ShowWithBits(Request(Opcode::kWriteImmediate, 2, 2, kMtu, 9 * kMtu), 21, 1),
            Rule::kSameMessage);
  EXPECT_EQ(Show(Request(Opcode::kWriteImmediate, 3, 3, kMtu, 8 * kMtu)), Rule::kSameReth);
}

TEST_F(Messages, FillAWriteExactly) {
  constexpr uint32_t kLength = kMtu + 8;
  EXPECT_EQ(Show(Request(Opcode::kWrite, 0, 0, kMtu - 4, kLength)), Rule::kPacketSize);
  EXPECT_EQ(Show(Request(Opcode::kWrite, 1, 0, kLength, kLength)), Rule::kPacketSize);
  EXPECT_EQ(Show(Request(Opcode::kWrite, 2, 1, 4, kLength)), Rule::kMessageLength);
  EXPECT_EQ(Show(Request(Opcode::kWrite, 3, 1, 12, kLength)), Rule::kMessageLength);
  EXPECT_EQ(Show(Request(Opcode::kWrite, 4, 2, 8, kLength)), Rule::kMessageLength);
  EXPECT_EQ(Show(Request(Opcode::kWrite, 5, 1, 8, kLength)), kValid);
}

TEST_F(Messages, MayHidePaddingUnlessItIsStrict) {
  EXPECT_EQ(Show(Request(Opcode::kWrite, 0, 0, 8, 5)), kValid);
  Restart({.strict_padding = true});
  EXPECT_EQ(Show(Request(Opcode::kWrite, 0, 0, 8, 5)), Rule::kMessageLength);
}

TEST_F(Messages, TeachTheMtu) {
  Restart({}, 0);
  EXPECT_EQ(Show(Request(Opcode::kWrite, 0, 0, 300, 2000)), Rule::kPacketSize);
  EXPECT_EQ(Show(Request(Opcode::kWrite, 1, 0, 512, 2000)), kValid);
  EXPECT_EQ(Show(Request(Opcode::kWrite, 2, 1, 256, 2000)), Rule::kPacketSize);
  Restart({}, 0);
  EXPECT_EQ(Show(Request(Opcode::kWrite, 0, 0, 1416, 2000)), kValid);
  EXPECT_EQ(Show(Request(Opcode::kWrite, 1, 1, 584, 2000)), kValid);
  Restart({}, 0);
  EXPECT_EQ(Show(Request(Opcode::kSend, 0, 0, 512)), kValid);
  EXPECT_EQ(Show(Request(Opcode::kSendLast, 1, 1, 1024)), Rule::kPacketSize);
}

TEST_F(Messages, CarryTheImmediateLast) {
  EXPECT_EQ(Show(Request(Opcode::kWriteImmediatePresent, 0, 0, kMtu, 2 * kMtu)),
            Rule::kImmediateLast);
  EXPECT_EQ(Show(Request(Opcode::kWriteImmediate, 1, 1, kMtu, 2 * kMtu)), Rule::kImmediateLast);
}

TEST_F(Messages, EndASendOnce) {
  ASSERT_EQ(Show(Request(Opcode::kSendImmediatePresent, 0, 2, kMtu)), kValid);
  EXPECT_EQ(Show(Request(Opcode::kSendLast, 1, 1, kMtu)), Rule::kLastPacket);
  EXPECT_EQ(Show(Request(Opcode::kSend, 2, 0, 8)), Rule::kPacketSize);
  EXPECT_EQ(Show(Request(Opcode::kSend, 3, 3, kMtu)), Rule::kLastPacket);
}

TEST_F(Messages, AreAnsweredUnderTheirOwnMsn) {
  EXPECT_EQ(Show(Response(Opcode::kReadResponse, 0, 0, 8)), Rule::kResponseMsn);
  ASSERT_EQ(Show(Request(Opcode::kReadRequest, 0, 0, 0, 8)), kValid);
  EXPECT_EQ(Show(Response(Opcode::kAtomicAck, 1)), Rule::kResponseMsn);
  EXPECT_EQ(Show(Response(Opcode::kReadResponse, 2, 0, 4)), Rule::kMessageLength);
  EXPECT_EQ(Show(Response(Opcode::kReadResponse, 3, 0, 8)), kValid);
}

TEST_F(Messages, AreAnsweredWithEmptyPacketsOnceTheRegionHasGone) {
  ASSERT_EQ(Show(Request(Opcode::kReadRequest, 0, 0, 0, 3 * kMtu)), kValid);
  ASSERT_EQ(Show(Response(Opcode::kReadResponse, 0, 0, kMtu)), kValid);
  EXPECT_EQ(Show(Again(Response(Opcode::kReadResponse, 0, 0, 0))), kValid);
  EXPECT_EQ(Show(Response(Opcode::kReadResponse, 1, 1, 0)), kValid);
  EXPECT_EQ(Show(Response(Opcode::kReadResponse, 2, 2, kMtu)), Rule::kPacketSize);
  EXPECT_EQ(Show(Response(Opcode::kReadResponse, 3, 3, 0)), Rule::kPacketSize);
}

TEST_F(Acks, AnswerWhatWasSent) {
  EXPECT_EQ(Show(Ack(0)), Rule::kSwappedQps);
  SendMessages(1);
  EXPECT_EQ(ShowWithBits(Ack(0), 7, 0x40), Rule::kSwappedQps);
  EXPECT_EQ(ShowWithBits(Ack(0), 3, 1), Rule::kAckOfSent);
  EXPECT_EQ(Show(Ack(1)), Rule::kAckOfSent);
  EXPECT_EQ(Show(Refusal(0)), Rule::kAckOfSent);
  EXPECT_EQ(ShowWithBits(Ack(0), 31, 1), Rule::kEchoTimestamp);
}

TEST_F(Acks, NeverGoBack) {
  SendMessages(3);
  wire::AckPacket ack = Ack(1);
  ack.cdmsn = wire::Msn(101);
  ASSERT_EQ(Show(ack), kValid);
  EXPECT_EQ(Show(Ack(0)), Rule::kCumulativeFsn);
  EXPECT_EQ(Show(Ack(1)), Rule::kCdmsn);
  ack.cdmsn = wire::Msn(103);
  EXPECT_EQ(Show(ack), Rule::kCdmsn);
}

TEST_F(Acks, PassARefusalOnlyAfterUnaHas) {
  for (const uint16_t una : {0, 1}) {
    Restart({});
    SendMessages(1);
    ASSERT_EQ(Show(Refusal(-1)), kValid);
    wire::DataPacket packet = Request(Opcode::kSendLast, 1);
    packet.meth.una = wire::Fsn(una);
    ASSERT_EQ(Show(packet), kValid);
    EXPECT_EQ(Show(Ack(1)), una == 0 ? Rule::kRefusalStands : kValid);
  }
}

TEST_F(Acks, NameTheOffendingPacket) {
  SendMessages(2);
  EXPECT_EQ(Show(Ack(0, AckStatus::kAddressInvalid)), kValid);
  EXPECT_EQ(ShowWithBits(Ack(0, AckStatus::kAddressInvalid), 13, 1), Rule::kNakFields);
  EXPECT_EQ(ShowWithBits(Ack(0, AckStatus::kAddressInvalid), 17, 1), Rule::kNakFields);
  EXPECT_EQ(Show(Ack(1, AckStatus::kHrnr)), Rule::kNakFields);
  EXPECT_EQ(Show(Ack(2, AckStatus::kHrnr)), Rule::kNakFields);
}

TEST_F(Acks, MayBlameALaterMessageForItsMemoryOnlyBetweenWireNumbers) {
  for (const uint32_t top : {0U, 1U << 24}) {
    const auto show = [&](size_t host, auto packet) {
      packet.base.source_qp |= top;
      packet.base.destination_qp |= top;
      return ShowBytes(host, BytesOf(packet));
    };
    ASSERT_EQ(show(0, Request(Opcode::kSendLast, 0)), kValid);
    const auto blame = [&](AckStatus status, int later_by) {
      wire::AckPacket nak = Ack(0, status);
      nak.cdmsn = nak.cdmsn + later_by;
      return show(1, nak);
    };
    EXPECT_EQ(blame(AckStatus::kAddressInvalid, 1), top != 0 ? kValid : Rule::kNakFields);
    EXPECT_EQ(blame(AckStatus::kInvalidRequest, 1), Rule::kNakFields);
    EXPECT_EQ(blame(AckStatus::kAddressInvalid, -1), Rule::kNakFields);
  }
}

TEST_F(Control, CancelsOnlyATagInUse) {
  EXPECT_EQ(Show(Cancel()), kValid);
  EXPECT_EQ(ShowWithBits(Cancel(), 13, 1), Rule::kCancelTag);
}

TEST_F(Control, EchoesTheRequest) {
  EXPECT_EQ(Show(Pong()), Rule::kSwappedQps);
  const auto with_payload = [](Bytes& bytes) { bytes.resize(32, std::byte{7}); };
  ASSERT_EQ(Show(Ping()), kValid);
  EXPECT_EQ(Show(Pong()), kValid);
  // The flow, ID, timestamp and tag.
  for (const size_t at : {3, 15, 19, 20}) {
    EXPECT_EQ(ShowWithBits(Pong(), at, 1), Rule::kEchoRepeats) << at;
  }
  EXPECT_EQ(ShowEdited(Pong(), with_payload), Rule::kEchoRepeats);
  ASSERT_EQ(ShowEdited(Ping(), with_payload), kValid);
  EXPECT_EQ(ShowEdited(Pong(), with_payload), kValid);
}

TEST_F(Control, ExcusesTheAnswerToARequestThatItHasForgotten) {
  ASSERT_EQ(ShowWithBits(Ping(), 20, 1), kValid);
  for (int i = 0; i < 1024; ++i) ASSERT_EQ(Show(Ping()), kValid);
  EXPECT_EQ(ShowWithBits(Pong(), 20, 1), kValid);
}

TEST_F(Checking, FollowsWrapsInBoundedMemory) {
  SendMessages(70'000);
  EXPECT_EQ(checker_->totals().fsn_wraps, 1);
  EXPECT_EQ(checker_->totals().msn_wraps, 1);
  EXPECT_EQ(checker_->totals().csn_wraps, 1);
  EXPECT_LT(checker_->records(), 20'000);
}

TEST_F(Checking, TakesUpAnIncompleteCaptureAnywhere) {
  Restart({.complete = false});
  EXPECT_EQ(Show(Ack(500)), kValid);
  EXPECT_EQ(Show(Again(Request(Opcode::kWrite, 510, 4, kMtu, 9 * kMtu))), kValid);
  EXPECT_EQ(Show(Request(Opcode::kWrite, 512, 6, kMtu, 9 * kMtu)), kValid);
  EXPECT_EQ(Show(Again(Request(Opcode::kWrite, 511, 5, kMtu, 9 * kMtu))), kValid);
  EXPECT_EQ(Show(Again(Request(Opcode::kWrite, 512, 7, kMtu, 9 * kMtu))), Rule::kFsnBinding);
}

TEST_F(Checking, KeepsToItsLimitWhateverComes) {
  Restart({.max_records = 50'000});
  Random random(1);
  for (int i = 0; i < 20'000; ++i) {
    const auto garble = [&](Bytes& bytes) {
      for (int n = 0; n < 3; ++n) {
        const size_t at = random.Below(bytes.size());
        bytes[at] = static_cast<std::byte>(random.Next());
      }
    };
    ShowEdited(Request(Opcode::kWrite, i, 0, 8, 8), garble);
    ShowEdited(Refusal(i - 1), garble);
    ASSERT_LT(checker_->records(), 65'000);
  }
}

TEST_F(Checking, NamesTheRuleAndThePacket) {
  const Bytes bytes = BytesOf(Request(Opcode::kSendLast, 7));
  EXPECT_EQ(checker_->Check(now_, 0, 1, bytes).value().ToString(),
            "broken rule: a flow uses its FSNs in turn, from zero (§2.5); FSN 0 was next");
  EXPECT_EQ(Summarize(bytes),
            "QP 10>11 flow 0 opcode 0xc4 FSN 7 UNA 0 tag 0 MSN 100 CSN 0 POSN 0, 0 bytes");
}

TEST_F(Checking, NamesDatagramsAndReceipts) {
  std::array<std::byte, wire::kDatagramHeaderBytes> header = {};
  wire::EncodeDatagramHeader({.stream = 0x1a, .sequence = 2, .q_key = 0x3b}, header);
  EXPECT_EQ(Summarize(BytesOf(
                wire::ControlPacket{.control = {wire::ControlType::kDatagram}, .payload = header})),
            "QP 0>0 flow 0 opcode 0xdf datagram 2 of stream 0x1a Q_Key 0x3b, 0 bytes");
  const auto receipt = wire::EncodeReceipt({.stream = 0x1a, .next = 3, .gap = true});
  EXPECT_EQ(Summarize(BytesOf(
                wire::ControlPacket{.control = {wire::ControlType::kReceipt}, .payload = receipt})),
            "QP 0>0 flow 0 opcode 0xdf receipt of stream 0x1a next 3 gap");
}

}  // namespace
}  // namespace metaroce::validity
