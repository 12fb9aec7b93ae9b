// What the host sends, and how settings and acks change that (chapter 4, §6.1.3, §8.5).

#include <chrono>
#include <numeric>
#include <utility>
#include <vector>

#include "script.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;
using wire::AckStatus;
using wire::Fsn;
using wire::Opcode;

std::vector<Seen> Start(Script& peer, size_t packets) {
  EXPECT_OK(peer.host.qp.Send(peer.Packets(packets)));
  return peer.Run();
}

// The positions of the packets that ask for an ack.
std::vector<size_t> Asking(const std::vector<Seen>& sent) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < sent.size(); ++i) {
    if (sent[i].data.meth.ack_request) positions.push_back(i);
  }
  return positions;
}

TEST(AckRequest, IsOnTheFirstAndLastOfEachFlowsBurstInFastStart) {
  Script peer({.initial_qwnd_max = 6, .fast_start_burst = 3});
  EXPECT_THAT(Asking(Start(peer, 100)), ElementsAre(0, 2, 3, 5));
}

// A batch of the sim provider is four packets.
TEST(AckRequest, EndsEachBatchAndWindowAndIsOnAllOfASmallWindow) {
  for (const uint32_t window : {3U, 8U}) {
    Script peer({.flows = 1, .fwnd_max = window});
    peer.Send(peer.AckOf(Start(peer, 100).at(window - 1)));
    EXPECT_EQ(Asking(peer.Run()),
              (window == 3 ? std::vector<size_t>{0, 1, 2} : std::vector<size_t>{3, 7}));
  }
}

TEST(AckRequest, IsOnAShortPacketThoughMoreFollow) {
  Script peer;
  ASSERT_OK(peer.host.qp.Send(peer.memory.region.Slice(0, Script::kMtu + 1), {.more = true}));
  EXPECT_THAT(Asking(Start(peer, 2)), ElementsAre(0, 1, 3));
}

TEST(Acks, OneThatIsStaleOrTooOldChangesNothing) {
  Script peer({.min_rto = 100ms, .max_ack_age = 4});
  const std::vector<Seen> sent = Start(peer, 3);
  peer.Send(peer.AckOf(sent.at(1)));
  peer.Run();
  peer.Send(peer.AckOf(sent.at(0)));
  peer.Run(10ms);
  ASSERT_OK(peer.host.qp.Send({}));
  peer.Send(peer.AckOf(sent.at(2)));
  peer.Run();

  const Counters c = peer.counters();
  EXPECT_EQ(peer.host.Collect(), 0U);
  EXPECT_EQ(c.acks_received, 3U);
  EXPECT_EQ(c.acks_too_old, 1U);
  EXPECT_EQ(std::accumulate(c.rtt_histogram.begin(), c.rtt_histogram.end(), uint64_t{0}), 1U);
  EXPECT_EQ(c.rtt_histogram[7], 1U) << "a round trip of 64 to 128 us";
}

TEST(Acks, TheCumulativeFsnCountsHoweverShortTheVectors) {
  for (const AckStatus status : {AckStatus::kOutOfOrder, AckStatus::kBrnr}) {
    for (const size_t vector_bytes : {0, 4, 32}) {
      Script peer;
      Start(peer, 1);
      wire::AckPacket ack = peer.AckOf(Start(peer, 2).at(1));
      ack.status = status;
      ack.cumulative_fsn = Fsn(0);
      ack.delivered = Bits({1});
      std::vector<std::byte> bytes = Script::Unsealed(ack);
      bytes.resize(32 + vector_bytes);
      peer.SendSealed(bytes);
      peer.Run();
      EXPECT_EQ(peer.host.Collect(), 1U);
    }
  }
}

TEST(Acks, AFlowNakThatNamesFlowZeroIsIgnored) {
  Script peer({.fast_start_burst = 2});
  const std::vector<Seen> sent = Start(peer, 4);
  wire::AckPacket nak = peer.AckOf(sent.at(0));
  nak.status = AckStatus::kFlowUnsupported;
  nak.rate_hint_gbps = 1;
  peer.Send(nak);
  EXPECT_THAT(peer.Run(), IsEmpty());
  peer.Send(peer.AckOf(sent.at(1)));
  peer.Send(peer.AckOf(sent.at(3)));
  peer.Run();
  peer.host.Collect();
  EXPECT_THAT(peer.host.done, ElementsAre(Succeeded(0)));
}

TEST(Counted, NaksReceivedByCode) {
  for (const auto& [status, counter] :
       {std::pair(AckStatus::kFlowUnsupported, &Counters::flow_naks_received),
        std::pair(AckStatus::kInvalidRequest, &Counters::invalid_request_naks_received),
        std::pair(AckStatus::kAddressInvalid, &Counters::access_naks_received),
        std::pair(AckStatus::kOperationalError, &Counters::operation_naks_received)}) {
    Script peer;
    wire::AckPacket nak = peer.AckOf(Start(peer, 1).at(0));
    nak.status = status;
    peer.Send(nak);
    peer.Run();
    EXPECT_EQ(peer.counters().*counter, 1U);
  }
}

TEST(Counted, RetransmissionsSentByCause) {
  Script peer({.tail_probe = false});
  wire::AckPacket sack = peer.AckOf(Start(peer, 3).at(2));
  sack.status = AckStatus::kOutOfOrder;
  sack.cumulative_fsn = Fsn(0) - 1;
  sack.delivered = Bits({2});
  peer.Send(sack);
  EXPECT_THAT(peer.Run(3ms), SizeIs(3));
  const Counters c = peer.counters();
  EXPECT_THAT((std::vector{c.retransmissions, c.sack_retransmissions, c.timeout_retransmissions}),
              ElementsAre(3, 2, 1));
}

TEST(Timeout, ResendsAsManyAsConfiguredWhateverTheWindow) {
  for (const auto& [setting, expected] : {std::pair(1U, 1), std::pair(3U, 3), std::pair(0U, 8)}) {
    Script peer({.flows = 1, .rto_packets = setting, .fwnd_max = 8});
    ASSERT_THAT(Start(peer, 100), SizeIs(8));
    const std::vector<Seen> again = peer.Run(4ms);
    ASSERT_THAT(again, SizeIs(expected));
    for (const Seen& seen : again) {
      const wire::Meth& meth = seen.data.meth;
      EXPECT_TRUE(meth.retransmission && meth.timeout && meth.ack_request);
    }
  }
}

TEST(Timeout, KeepsItsEntropyForTheConfiguredRetries) {
  Script peer({.entropy_retries = 2});
  const uint16_t entropy = Start(peer, 1).at(0).route.entropy;
  const std::vector<Seen> again = peer.Run(12ms);
  ASSERT_THAT(again, SizeIs(3));
  EXPECT_EQ(again[0].route.entropy, entropy);
  EXPECT_EQ(again[1].route.entropy, entropy);
  EXPECT_NE(again[2].route.entropy, entropy);
  EXPECT_EQ(peer.counters().entropy_changes, 1U);
}

TEST(Start, AFlowWithoutAnAckSendsNoMoreAfterFastStart) {
  Script peer({.flows = 2, .min_rto = 100ms, .initial_qwnd_max = 4, .fast_start_burst = 2});
  std::vector<Seen> sent = Start(peer, 500);
  int on_silent_flow = 0;
  for (int round = 0; round < 20; ++round, sent = peer.Run()) {
    for (const Seen& seen : sent) {
      if (seen.data.base.flow == 0) peer.Send(peer.AckOf(seen));
      if (seen.data.base.flow == 1 && !seen.data.meth.retransmission) ++on_silent_flow;
    }
  }
  EXPECT_EQ(on_silent_flow, 2);
}

TEST(Start, BeginsAgainOnlyAfterTheIdleIntervalAndKeepsTheRtt) {
  for (const Duration idle : {1ms, 20ms}) {
    Script peer({.flows = 1,
                 .tail_probe = false,
                 .initial_rtt = 30ms,
                 .initial_qwnd_max = 12,
                 .fast_start_idle = 10ms});
    wire::AckPacket ack = peer.AckOf(Start(peer, 12).at(11));
    ack.ce_count = 8;
    peer.Send(ack);
    peer.Run(idle);
    const std::vector<Seen> sent = Start(peer, 100);
    EXPECT_THAT(sent, SizeIs(idle > 10ms ? 12 : 8));
    EXPECT_EQ(sent.at(0).data.meth.fsn, Fsn(12));
    EXPECT_THAT(peer.Run(3ms), SizeIs(1)) << "initial_rtt would give a timeout of 90 ms";
  }
}

TEST(Start, OneFlowCanHaveAWindowOf64Or128Or256) {
  for (const uint32_t window : {64U, 128U, 256U}) {
    Script peer({.flows = 1,
                 .congestion_control = "baseline",
                 .fwnd_max = window,
                 .initial_qwnd_max = 1000,
                 .fast_start_burst = 100});
    EXPECT_THAT(Start(peer, 1000), SizeIs(window));
  }
}

TEST(PacketSize, FollowsEachMtuOfTheQp) {
  for (uint32_t mtu = 256; mtu <= 8192; mtu *= 2) {
    SimPair pair({.qp = {.transport = TransportConfig{.mtu = mtu}}});
    Memory source(pair.a.domain, Pattern(16384, mtu));
    Memory target(pair.b.domain, 16384);
    ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote()));
    ASSERT_TRUE(pair.Finish(1));
    EXPECT_TRUE(target.bytes == source.bytes);
    EXPECT_EQ(pair.b.qp.counters().data_packets_received, 16384 / mtu);
  }
}

TEST(Opcodes, SendLastCanBeTurnedOff) {
  Script peer({.send_last = false});
  ASSERT_OK(peer.host.qp.Send(peer.memory.region.Slice(0, Script::kMtu + 1)));
  ASSERT_OK(peer.host.qp.Send({}, {.immediate = 1}));
  const std::vector<Seen> sent = peer.Run();
  ASSERT_THAT(sent, SizeIs(3));
  EXPECT_EQ(sent[1].opcode, Opcode::kSend);
  EXPECT_EQ(sent[2].opcode, Opcode::kSendImmediatePresent);
}

TEST(Opcodes, EachPacketOfAWriteHasTheWholeRethAndOnlyTheLastIsShort) {
  Script peer;
  ASSERT_OK(
      peer.host.qp.Write(peer.memory.region.Slice(0, 517), {0x1000, 600, 7}, {.immediate = 9}));
  const std::vector<Seen> sent = peer.Run();
  ASSERT_THAT(sent, SizeIs(3));
  for (uint16_t posn = 0; posn < 3; ++posn) {
    const Seen& seen = sent[posn];
    EXPECT_EQ(seen.opcode, posn < 2 ? Opcode::kWriteImmediate : Opcode::kWriteImmediatePresent);
    EXPECT_EQ(seen.data.reth, (wire::Reth{0x1000, 7, 517}));
    EXPECT_EQ(seen.data.meth.posn, posn);
    EXPECT_EQ(seen.payload_bytes, posn < 2 ? 256U : 5U);
    EXPECT_EQ(seen.data.meth.padding, posn < 2 ? 0 : 3);
  }
}

}  // namespace
}  // namespace metaroce::test
