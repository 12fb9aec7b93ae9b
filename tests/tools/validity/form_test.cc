#include "tests/tools/validity/fixture.h"

namespace metaroce::validity {
namespace {

using wire::AckStatus;
using wire::Opcode;
using Form = CheckerTest;

TEST_F(Form, WantsAWholePacketOfOurs) {
  const wire::DataPacket send = Request(Opcode::kSendLast, 0);
  EXPECT_EQ(ShowBytes(0, {}), Rule::kWholeHeaders);
  EXPECT_EQ(ShowWithBits(send, 17, 3), Rule::kWholeHeaders);
  Bytes damaged = BytesOf(send);
  damaged[20] ^= std::byte{1};
  EXPECT_EQ(ShowBytes(0, damaged), Rule::kMcrc);
  EXPECT_EQ(ShowWithBits(send, 0, 0x20), Rule::kOpcode);
  EXPECT_EQ(ShowWithBits(send, 0, 0x01), Rule::kOpcode);
  EXPECT_EQ(ShowWithBits(send, 2, 0x10), Rule::kVersion);
  EXPECT_EQ(ShowEdited(send, [](Bytes& bytes) { bytes.resize(33); }), Rule::kAlignment);
  EXPECT_EQ(Show(send), kValid);
}

TEST_F(Form, FindsEachReservedField) {
  EXPECT_EQ(ShowWithBits(Request(Opcode::kSendLast, 0), 1, 0x80), Rule::kReservedZero);
  EXPECT_EQ(ShowWithBits(Request(Opcode::kSendLast, 0), 17, 0x10), Rule::kReservedZero);
  for (const size_t at : {12, 19, 24, 25}) {
    EXPECT_EQ(ShowWithBits(Ack(0), at, 0x10), Rule::kReservedZero) << at;
  }
  for (const size_t at : {0, 1}) {
    EXPECT_EQ(ShowWithBits(Ack(0, AckStatus::kHrnr), 26 + at, 1), Rule::kReservedZero);
    EXPECT_EQ(ShowWithBits(Cancel(), 16 + at, 1), Rule::kReservedZero);
    EXPECT_EQ(ShowWithBits(Ping(), 24 + at, 1), Rule::kReservedZero);
  }
}

TEST_F(Form, JudgesTheDataHeader) {
  Restart({.link_gbps = 100});
  wire::DataPacket packet = Request(Opcode::kSendLast, 0);
  packet.meth.una = wire::Fsn(1);
  EXPECT_EQ(Show(packet), Rule::kUna);
  packet.meth.una = {};
  packet.meth.rate_hint_gbps = 101;
  EXPECT_EQ(Show(packet), Rule::kDesiredRate);
  packet.meth.rate_hint_gbps = 100;
  EXPECT_EQ(Show(packet), kValid);
}

TEST_F(Form, JudgesPadding) {
  const wire::DataPacket padded = Request(Opcode::kSendLast, 0, 0, 1);
  EXPECT_EQ(ShowWithBits(padded, 35, 1), kValid);
  Restart({.strict_padding = true});
  EXPECT_EQ(ShowWithBits(padded, 35, 1), Rule::kPadding);
  EXPECT_EQ(ShowWithBits(Request(Opcode::kSendLast, 0, 0, 8), 17, 8), Rule::kPadding);
}

TEST_F(Form, AllowsPaddingToTheLeastFrame) {
  Restart({.framing = {.has_mcrc = false, .min_bytes = 46}});
  EXPECT_EQ(Show(Request(Opcode::kSendLast, 0)), kValid);
  EXPECT_EQ(Show(Ack(0, AckStatus::kHrnr)), kValid);
  EXPECT_EQ(Show(Ack(0)), kValid);
}

TEST_F(Form, KnowsWhichOpcodesHaveAPayload) {
  EXPECT_EQ(Show(Request(Opcode::kWrite, 0)), Rule::kWritePayload);
  EXPECT_EQ(Show(Request(Opcode::kWriteImmediate, 0)), Rule::kWritePayload);
  EXPECT_EQ(Show(Request(Opcode::kReadRequest, 0, 0, 4)), Rule::kFixedSize);
  EXPECT_EQ(Show(Request(Opcode::kCompareSwap, 0, 1)), Rule::kFixedSize);
  EXPECT_EQ(Show(Response(Opcode::kAtomicAck, 0, 1)), Rule::kFixedSize);
  wire::DataPacket add = Request(Opcode::kFetchAdd, 0);
  add.atomic.compare = 1;
  EXPECT_EQ(Show(add), Rule::kFetchAddCompare);
  EXPECT_EQ(Show(Request(Opcode::kWriteImmediatePresent, 0)), kValid);
}

TEST_F(Form, JudgesTheAckStatus) {
  EXPECT_EQ(ShowWithBits(Ack(0), 18, 0x02), Rule::kAckStatus);
  EXPECT_EQ(ShowWithBits(Ack(0), 18, 0x64), Rule::kAckStatus);
  EXPECT_EQ(ShowWithBits(Ack(0, AckStatus::kHrnr), 18, 0x10), Rule::kBackoff);
  EXPECT_EQ(ShowWithBits(Refusal(0), 18, 0x10), Rule::kBackoff);
}

TEST_F(Form, WantsTheVectorsThatTheStatusCallsFor) {
  SendMessages(3);
  const auto cut_to = [](size_t size) { return [size](Bytes& bytes) { bytes.resize(size); }; };
  wire::AckPacket sack = Ack(0, AckStatus::kOutOfOrder);
  sack.max_fsn = wire::Fsn(2);
  sack.delivered.Set(1);
  EXPECT_EQ(ShowEdited(sack, cut_to(32)), Rule::kVectorPresence);
  EXPECT_EQ(ShowEdited(sack, cut_to(36)), kValid);
  EXPECT_EQ(ShowEdited(Refusal(0), cut_to(64)), Rule::kVectorPresence);
  EXPECT_EQ(ShowEdited(Ack(0, AckStatus::kHrnr), cut_to(64)), Rule::kVectorPresence);
  EXPECT_EQ(ShowEdited(Ack(0), cut_to(64)), kValid);

  wire::AckPacket both = Refusal(0);
  both.delivered.Set(0);
  EXPECT_EQ(Show(both), Rule::kVectorsDisjoint);
}

TEST_F(Form, WantsMaxFsnToBeTheHighest) {
  wire::AckPacket ack = Ack(5);
  for (const uint16_t max : {4, 6}) {
    ack.max_fsn = wire::Fsn(max);
    EXPECT_EQ(Show(ack), Rule::kMaxFsn);
  }
  ack.status = AckStatus::kOutOfOrder;
  ack.delivered.Set(1);
  for (const uint16_t max : {6, 8}) {
    ack.max_fsn = wire::Fsn(max);
    EXPECT_EQ(Show(ack), Rule::kMaxFsn);
  }
}

TEST_F(Form, JudgesCountsOfFlows) {
  wire::AckPacket nak = Ack(0, AckStatus::kFlowUnsupported);
  nak.rate_hint_gbps = 1;
  EXPECT_EQ(Show(nak), Rule::kFlowCount);
  wire::RnrCancelPacket cancel = Cancel();
  cancel.flows_available = 0;
  EXPECT_EQ(Show(cancel), Rule::kFlowCount);
}

TEST_F(Form, JudgesEchoErrors) {
  EXPECT_EQ(ShowWithBits(Ping(), 21, 1), Rule::kEchoError);
  EXPECT_EQ(ShowWithBits(Pong(), 21, 2), Rule::kEchoError);
  EXPECT_EQ(ShowWithBits(Pong(), 21, 7), Rule::kEchoError);
}

}  // namespace
}  // namespace metaroce::validity
