// What a capture taken anywhere may show of a blameless sender.

#include <chrono>

#include "tests/tools/validity/fixture.h"

namespace metaroce::validity {
namespace {

class Unordered : public CheckerTest {
 protected:
  Unordered() { Restart({.complete = false, .ordered = false}); }

  // Write number `index` of a sender that waits for each ack, with an address of its own.
  static wire::DataPacket Nth(uint32_t index) {
    wire::DataPacket packet = Request(wire::Opcode::kWrite, index, 0, 8, 8);
    packet.meth.una = packet.meth.fsn;
    packet.meth.msn = wire::Msn(index);
    packet.meth.timestamp = wire::Timestamp(index + 1);
    packet.reth.address = index;
    return packet;
  }

  static wire::AckPacket AckOf(const wire::DataPacket& packet) {
    wire::AckPacket ack = Ack(packet.meth.fsn.value());
    ack.cdmsn = packet.meth.msn;
    ack.echo = packet.meth.timestamp;
    return ack;
  }

  void Exchange(const wire::DataPacket& packet) {
    ASSERT_EQ(Show(packet), kValid);
    ASSERT_EQ(Show(AckOf(packet)), kValid);
  }

  void Pause() { now_ += std::chrono::milliseconds(20); }
};

TEST_F(Unordered, PacketsAndAcksMayComeLate) {
  ASSERT_EQ(Show(Nth(1)), kValid);
  EXPECT_EQ(Show(Nth(0)), kValid);
  ASSERT_EQ(Show(AckOf(Nth(1))), kValid);
  EXPECT_EQ(Show(AckOf(Nth(0))), kValid);
  EXPECT_EQ(checker_->totals().overtaken, 2);
}

TEST_F(Unordered, CountsARetransmissionWhoseOriginalItDidNotSee) {
  wire::DataPacket packet = Nth(0);
  packet.meth.retransmission = true;
  EXPECT_EQ(Show(packet), kValid);
  EXPECT_EQ(checker_->totals().retransmissions, 1);
}

TEST_F(Unordered, AnAckThatEchoesALaterPacketMayNotGoBack) {
  for (uint32_t i = 0; i < 3; ++i) Exchange(Nth(i));
  ASSERT_EQ(Show(Nth(3)), kValid);
  wire::AckPacket ack = AckOf(Nth(3));
  ack.cdmsn = wire::Msn(1);
  EXPECT_EQ(Show(ack), Rule::kCdmsn);
  ASSERT_EQ(Show(Nth(4)), kValid);
  ack = AckOf(Nth(4));
  ack.cumulative_fsn = ack.max_fsn = wire::Fsn(1);
  EXPECT_EQ(Show(ack), Rule::kCumulativeFsn);
}

TEST_F(Unordered, AGapMayBeMostOfARoundOfFsns) {
  for (const uint32_t resume : {40'000, 65'536 + 10}) {
    Restart({.complete = false, .ordered = false});
    for (uint32_t i = 0; i < 100; ++i) Exchange(Nth(i));
    for (uint32_t i = resume; i < 65'700; ++i) ASSERT_NO_FATAL_FAILURE(Exchange(Nth(i))) << i;
  }
}

TEST_F(Unordered, MsnsMayComeRoundOnOtherPlanes) {
  for (uint32_t i = 0; i < 100; ++i) Exchange(Nth(i));
  Pause();
  for (uint32_t i = 100; i < 110; ++i) {
    wire::DataPacket packet = Nth(i);
    packet.meth.msn = wire::Msn(i - 90);
    Exchange(packet);
  }
}

TEST_F(Unordered, QpNumbersMayServeAnotherConnection) {
  for (const uint32_t messages : {1, 5, 1}) {
    for (uint32_t i = 0; i < messages; ++i) {
      wire::DataPacket packet = Nth(i);
      packet.reth.key = messages;
      Exchange(packet);
    }
    Pause();
  }
}

TEST_F(Unordered, ARepeatNeedsItsBitOnceTheAcksAreSeenToHoldNoHrnr) {
  Exchange(Nth(0));
  ASSERT_EQ(Show(Nth(1)), kValid);
  EXPECT_EQ(Show(Nth(1)), Rule::kRetransmissionBit);
  Restart({.complete = false, .ordered = false});
  ASSERT_EQ(Show(Nth(1)), kValid);
  EXPECT_EQ(Show(Nth(1)), kValid);
}

TEST_F(Unordered, AnEchoMayAnswerAMissedRequestOfTheSameMoment) {
  ASSERT_EQ(Show(Ping()), kValid);
  EXPECT_EQ(ShowWithBits(Pong(), 20, 1), kValid);
  EXPECT_EQ(ShowEdited(Pong(), [](Bytes& bytes) { bytes.resize(32); }), Rule::kEchoRepeats);
}

}  // namespace
}  // namespace metaroce::validity
