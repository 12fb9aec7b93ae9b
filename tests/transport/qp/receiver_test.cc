// What the inbound half does with each kind of packet, including those that we would never send.

#include <chrono>
#include <vector>

#include "tests/support/scripted_peer.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using wire::AckStatus;
using wire::Fsn;
using wire::Opcode;

class ReceiverTest : public testing::Test {
 protected:
  explicit ReceiverTest(const TransportConfig& config = {.mtu = 256})
      : peer({.transport = config}) {}

  // One packet of a write of all of `data` to all of `memory`.
  wire::DataPacket WritePacket(uint16_t posn, uint16_t msn = 0) {
    wire::DataPacket packet =
        peer.Write(msn, memory.region.remote(), std::span(data).subspan(posn * 256, 256));
    packet.meth.posn = posn;
    return packet;
  }
  wire::DataPacket SendPacket(Opcode opcode, uint16_t posn, size_t size) {
    wire::DataPacket packet = peer.Data(opcode, 0, std::span(data).subspan(posn * 256, size));
    packet.meth.posn = posn;
    return packet;
  }
  Counters counters() const { return peer.host.device.counters(); }

  ScriptedPeer peer;
  std::vector<std::byte> data = Pattern(20 * 256, 1);
  Memory memory{peer.host.domain, 20 * 256};
};

TEST_F(ReceiverTest, AcksWhenAskedOutOfOrderOrRepeatedAndOtherwiseNot) {
  std::vector<wire::DataPacket> packets;
  for (uint16_t posn = 0; posn < 4; ++posn) {
    packets.push_back(WritePacket(posn));
    packets.back().meth.ack_request = posn == 1;
    packets.back().meth.timestamp = wire::Timestamp(100U + posn);
  }
  peer.Send(packets[0]);
  EXPECT_THAT(peer.Run(), IsEmpty());
  const wire::AckPacket asked = peer.Ask(packets[1]);
  EXPECT_EQ(asked.base,
            (wire::BaseHeader{Opcode::kAck, 0, ScriptedPeer::kQpNumber, peer.host.qp.number()}));
  EXPECT_EQ(asked.cumulative_fsn, Fsn(1));
  EXPECT_EQ(asked.echo, wire::Timestamp(101U));

  EXPECT_EQ(peer.Ask(packets[3]).status, AckStatus::kOutOfOrder);
  EXPECT_EQ(peer.Ask(packets[0]).max_fsn, Fsn(3));
  const wire::AckPacket filled = peer.Ask(packets[2]);
  EXPECT_EQ(filled.cumulative_fsn, Fsn(3));
  EXPECT_EQ(filled.echo, wire::Timestamp(102U));
}

TEST_F(ReceiverTest, ARepeatNeverWritesAgain) {
  const wire::DataPacket packet =
      peer.Write(0, memory.region.remote().Slice(0, 8), std::span(data).first(8));
  EXPECT_EQ(peer.Ask(packet).cdmsn, wire::Msn(0));
  std::fill(memory.bytes.begin(), memory.bytes.end(), std::byte{0});
  EXPECT_EQ(peer.Ask(packet).cumulative_fsn, Fsn(0));
  EXPECT_TRUE(memory.IsZero());
}

TEST_F(ReceiverTest, AppliesNothingOfAPacketOutsideTheWindow) {
  peer.Ask(WritePacket(0));
  wire::DataPacket far = WritePacket(1);
  far.meth.fsn = Fsn(400);
  far.meth.una = Fsn(50);
  const wire::AckPacket ack = peer.Ask(far);
  EXPECT_EQ(ack.cumulative_fsn, Fsn(0));
  EXPECT_EQ(ack.max_fsn, Fsn(0));
  EXPECT_EQ(memory.bytes[256], std::byte{0});
  EXPECT_EQ(counters().out_of_window_received, 1U);
}

TEST_F(ReceiverTest, ReportsMarksBeforeTheCountWouldPassFifteen) {
  peer.network.SetPaused(0, true);
  for (uint16_t posn = 0; posn < 20; ++posn) peer.Send(WritePacket(posn), kEcnCongested);
  peer.network.RunFor(1ms);
  peer.network.SetPaused(0, false);
  int marks = 0;
  Fsn last = Fsn(0) - 1;
  for (const Seen& seen : peer.Run()) {
    marks += seen.ack.ce_count;
    EXPECT_GT(seen.ack.max_fsn, std::exchange(last, seen.ack.max_fsn))
        << "or the sender discards it";
  }
  EXPECT_EQ(marks, 20);
}

TEST_F(ReceiverTest, KeepsAcksInOrderBehindMoreEchoesThanOneSendHolds) {
  const std::vector<std::byte> payload(8000);
  const wire::ControlPacket ping = {
      .base = {Opcode::kUnreliableControl, 0, peer.host.qp.number(), ScriptedPeer::kQpNumber},
      .payload = payload};
  peer.network.SetPaused(0, true);
  for (int i = 0; i < 12; ++i) peer.Send(ping);
  for (uint16_t posn = 0; posn < 20; ++posn) peer.Send(WritePacket(posn), kEcnCongested);
  peer.network.RunFor(1ms);
  peer.network.SetPaused(0, false);
  std::vector<int> acked;
  for (const Seen& seen : peer.Run()) {
    if (seen.is_ack()) acked.push_back(seen.ack.cumulative_fsn.value());
  }
  EXPECT_THAT(acked, testing::ElementsAre(14, 19));
}

TEST_F(ReceiverTest, AnMsnOutOfRangeDrawsAnHrnrAndLeavesNoTrace) {
  wire::DataPacket stray = WritePacket(0, /*msn=*/30000);
  EXPECT_EQ(peer.Ask(stray).status, AckStatus::kHrnr);
  EXPECT_TRUE(memory.IsZero());
  stray.meth.msn = wire::Msn(0);
  EXPECT_EQ(peer.Ask(stray).status, AckStatus::kInOrder);
}

TEST_F(ReceiverTest, DiscardsAndCountsWhatFailsValidation) {
  std::vector<std::byte> good(400);
  good.resize(wire::Encode(WritePacket(0), {.has_mcrc = false}, good.data()));
  const auto with = [&](size_t offset, int value) {
    std::vector<std::byte> bytes = good;
    bytes[offset] = static_cast<std::byte>(value);
    return bytes;
  };
  peer.SendBytes(good);
  peer.SendSealed(with(0, 0x0a));
  peer.SendSealed(with(2, 0x10));
  peer.SendSealed(with(11, 0x78));
  peer.SendSealed({good.begin(), good.begin() + 40});
  EXPECT_THAT(peer.Run(), IsEmpty());
  EXPECT_TRUE(memory.IsZero());
  const Counters c = counters();
  EXPECT_THAT((std::vector{c.crc_errors, c.wrong_transport, c.wrong_version, c.wrong_source_qp,
                           c.short_packets}),
              testing::Each(1));
}

TEST_F(ReceiverTest, DropsPaddingThatTheSenderDidNotDeclare) {
  const wire::DataPacket write =
      peer.Write(0, memory.region.remote().Slice(0, 5), std::span(data).first(8));
  EXPECT_EQ(peer.Ask(write).status, AckStatus::kInOrder);
  ASSERT_OK(peer.host.qp.Receive(memory.region.Slice(100, 6)));
  EXPECT_EQ(peer.Ask(peer.Data(Opcode::kSendLast, 1, std::span(data).first(8))).status,
            AckStatus::kInOrder);
  ASSERT_EQ(peer.host.Collect(), 1U);
  EXPECT_EQ(peer.host.done[0].bytes, 6U);
  EXPECT_EQ(memory.bytes[5], std::byte{0});
  EXPECT_EQ(memory.bytes[106], std::byte{0});
}

TEST_F(ReceiverTest, RefusesAWriteCutForAnotherMtu) {
  wire::DataPacket packet = WritePacket(1);
  packet.payload = packet.payload.first(128);
  const wire::AckPacket nak = peer.Ask(packet);
  EXPECT_EQ(nak.status, AckStatus::kInvalidRequest);
  EXPECT_EQ(nak.cumulative_fsn, packet.meth.fsn);
  EXPECT_TRUE(memory.IsZero());
}

TEST_F(ReceiverTest, RefusesAPosnBeyondTheWrite) {
  wire::DataPacket packet = WritePacket(2);
  packet.reth.length = 512;
  EXPECT_EQ(peer.Ask(packet).status, AckStatus::kInvalidRequest);
  EXPECT_TRUE(memory.IsZero());
}

TEST_F(ReceiverTest, ARefusedPacketIsNeverAckedByALaterRetry) {
  wire::DataPacket packet = WritePacket(0);
  packet.reth.key ^= 1;
  EXPECT_EQ(peer.Ask(packet).status, AckStatus::kAddressInvalid);
  packet.reth.key ^= 1;
  EXPECT_EQ(peer.Ask(packet).status, AckStatus::kAddressInvalid);
  EXPECT_EQ(peer.Ask(WritePacket(0, /*msn=*/1)).status, AckStatus::kOperationalError);
  EXPECT_TRUE(memory.IsZero());
}

TEST_F(ReceiverTest, AShortPacketDoesNotEndASendByDefault) {
  ASSERT_OK(peer.host.qp.Receive(memory.region));
  EXPECT_EQ(peer.Ask(SendPacket(Opcode::kSend, 0, 100)).status, AckStatus::kInvalidRequest);
  peer.host.Collect();
  EXPECT_THAT(peer.host.done, ElementsAre(Ended(0, CompletionStatus::kFlushed)));
}

TEST_F(ReceiverTest, RefusesASendThatGoesOnPastItsLastPacket) {
  ASSERT_OK(peer.host.qp.Receive(memory.region));
  EXPECT_EQ(peer.Ask(SendPacket(Opcode::kSend, 3, 256)).status, AckStatus::kInOrder);
  EXPECT_EQ(peer.Ask(SendPacket(Opcode::kSendLast, 1, 10)).status, AckStatus::kInvalidRequest);
}

class LenientReceiverTest : public ReceiverTest {
 protected:
  LenientReceiverTest() : ReceiverTest({.mtu = 256, .accept_send_without_last = true}) {}
};

TEST_F(LenientReceiverTest, EndsASendOnAShortPacketOrAFullReceive) {
  ASSERT_OK(peer.host.qp.Receive(memory.region));
  ASSERT_OK(peer.host.qp.Receive(memory.region.Slice(1024, 256)));
  peer.Ask(SendPacket(Opcode::kSend, 1, 100));
  peer.Ask(SendPacket(Opcode::kSend, 0, 256));
  wire::DataPacket second = peer.Data(Opcode::kSend, 1, std::span(data).first(256));
  second.meth.csn = wire::Csn(1);
  peer.Ask(second);
  ASSERT_EQ(peer.host.Collect(), 2U);
  EXPECT_EQ(peer.host.done[0].bytes, 356U);
  EXPECT_EQ(peer.host.done[1].bytes, 256U);
}

TEST_F(ReceiverTest, AnEmptyWriteFailsTheQp) {
  EXPECT_EQ(peer.Ask(peer.Write(0, {}, {})).status, AckStatus::kInvalidRequest);
  EXPECT_EQ(counters().empty_writes_received, 1U);
  EXPECT_THAT(peer.host.qp.error(), IsError(absl::StatusCode::kInvalidArgument, "opcode 0xc6"));
}

TEST_F(ReceiverTest, AReservedOpcodeFailsTheQp) {
  std::vector<std::byte> bytes(64);
  bytes.resize(wire::Encode(peer.Data(Opcode::kSend, 0), {.has_mcrc = false}, bytes.data()));
  bytes[0] = std::byte{0xc5};
  peer.SendSealed(bytes);
  EXPECT_EQ(peer.Run().at(0).ack.status, AckStatus::kInvalidRequest);
  EXPECT_EQ(peer.Ask(WritePacket(0)).status, AckStatus::kOperationalError);
  EXPECT_TRUE(memory.IsZero());
}

TEST_F(ReceiverTest, NamesItsFlowCountToASenderThatExceedsIt) {
  wire::DataPacket packet = WritePacket(0);
  packet.base.flow = 4095;
  const wire::AckPacket nak = peer.Ask(packet);
  EXPECT_EQ(nak.status, AckStatus::kFlowUnsupported);
  EXPECT_EQ(nak.rate_hint_gbps, 256);
}

TEST_F(ReceiverTest, AnswersUnknownPeersWithHrnrAtALimitedRate) {
  wire::DataPacket packet = peer.Data(Opcode::kSendLast, 0);
  packet.base.destination_qp ^= 0x100;
  EXPECT_EQ(peer.Ask(packet).status, AckStatus::kHrnr);
  for (int i = 0; i < 5000; ++i) peer.Send(packet);
  EXPECT_LT(peer.Run(1ms).size(), 300U);
  EXPECT_EQ(counters().unknown_qp, 5001U);
}

TEST_F(ReceiverTest, AnAckLeavesBehindTheReplyOnceTheProgramIsSeenToReply) {
  std::vector<Seen> answers;
  for (uint16_t msn = 0; msn < 4; ++msn) {
    peer.Send(peer.Write(msn, memory.region.remote().Slice(0, 8), std::span(data).first(8)));
    answers = peer.Run(8us);
    ASSERT_OK(peer.host.qp.Send({}));
    for (const Seen& seen : peer.Run()) answers.push_back(seen);
    ASSERT_EQ(answers.size(), 2U);
    EXPECT_EQ(answers[0].is_ack(), msn < 2) << msn;
    EXPECT_EQ(answers[0].route == answers[1].route, msn >= 2) << "one send carries both";
    peer.Send(peer.AckOf(answers[answers[0].is_ack() ? 1 : 0]));
  }
  peer.Send(peer.Write(4, memory.region.remote().Slice(0, 8), std::span(data).first(8)));
  EXPECT_THAT(peer.Run(50us), IsEmpty());
  EXPECT_EQ(peer.Run(20us).size(), 1U) << "with no reply, the ack goes after ack_delay";
}

}  // namespace
}  // namespace metaroce::test
