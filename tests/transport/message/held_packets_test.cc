// §4.2.2 with rc_ordering: nothing succeeds at the requester while it is only held at the target.

#include <chrono>
#include <optional>
#include <vector>

#include "tests/support/scripted_peer.h"
#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using wire::AckStatus;

Config RcOrdering() { return {.transport = {.rc_ordering = true}}; }

// The first message is late, and the target holds the write behind it.
class HeldWrite : public testing::Test {
 protected:
  void SetUp() override {
    pair.Watch([this](const Seen& seen, SimPacket& packet) {
      const bool first = seen.is_data() && seen.from_host == 0 &&
                         seen.data.meth.msn.value() == first_msn && first_is_late;
      const bool nak = seen.is_ack() && !seen.ack.describes_flow();
      packet.drop = first || (nak && naks_to_lose-- > 0);
    });
  }

  void HoldFlag() {
    ASSERT_OK(pair.a.qp.Write(source.region, flag.region.remote(), {.id = 2}));
    ASSERT_OK(pair.a.qp.Write(source.region, behind.region.remote(), {.id = 3}));
    ASSERT_TRUE(pair.network.RunUntil([&] { return pair.b.qp.counters().packets_held == 2; }, 1s));
    pair.network.RunFor(100us);
  }

  void ExpectOnlyTheFirstToSucceed() {
    first_is_late = false;
    ASSERT_TRUE(pair.Finish(3));
    EXPECT_THAT(pair.a.done,
                ElementsAre(Succeeded(1), Ended(2, CompletionStatus::kRemoteAccessError),
                            Ended(3, CompletionStatus::kFlushed)));
    EXPECT_TRUE(flag.IsZero() && behind.IsZero());
  }

  void DestroyFlagsRegion() { const MemoryRegion gone = std::move(flag.region); }

  SimPair pair{{.config = RcOrdering()}};
  uint16_t first_msn = pair.a.qp.address().first_msn;
  bool first_is_late = true;
  int naks_to_lose = 0;
  Memory source{pair.a.domain, Pattern(8, 1)};
  Memory data{pair.b.domain, 8};
  Memory flag{pair.b.domain, 8};
  Memory behind{pair.b.domain, 8};
};

TEST_F(HeldWrite, FailsIfItsRegionIsDestroyed) {
  ASSERT_OK(pair.a.qp.Write(source.region, data.region.remote(), {.id = 1}));
  HoldFlag();
  DestroyFlagsRegion();
  ExpectOnlyTheFirstToSucceed();
  EXPECT_EQ(data.bytes, source.bytes);
}

TEST_F(HeldWrite, FailsThoughTheFirstNaksAreLost) {
  naks_to_lose = 3;
  ASSERT_OK(pair.a.qp.Read(source.region, data.region.remote(), {.id = 1}));
  HoldFlag();
  DestroyFlagsRegion();
  ExpectOnlyTheFirstToSucceed();
}

TEST_F(HeldWrite, DoesNotSucceedWithTheReadBeforeItIfNoNakGetsThrough) {
  naks_to_lose = 1000;
  Memory into(pair.a.domain, 8);
  ASSERT_OK(pair.a.qp.Read(into.region, data.region.remote(), {.id = 1}));
  HoldFlag();
  DestroyFlagsRegion();
  data.bytes[0] = std::byte{1};
  first_is_late = false;
  ASSERT_TRUE(pair.network.RunUntil([&] { return !into.IsZero(); }, 1s));
  pair.a.qp.Abort();
  ASSERT_TRUE(pair.Finish(3));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(1), Ended(2, CompletionStatus::kFlushed),
                                       Ended(3, CompletionStatus::kFlushed)));
}

TEST_F(HeldWrite, FailsIfTheSendBeforeItInvalidatesItsKey) {
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Send({}, {.id = 1, .invalidate_key = flag.region.remote().key}));
  HoldFlag();
  ExpectOnlyTheFirstToSucceed();
}

TEST_F(HeldWrite, IsFlushedIfTheTargetStops) {
  ASSERT_OK(pair.a.qp.Write(source.region, data.region.remote(), {.id = 1}));
  HoldFlag();
  pair.b.qp.AbortTag();
  first_is_late = false;
  ASSERT_TRUE(pair.Finish(3));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(1, CompletionStatus::kRemoteOperationError),
                                       Ended(2, CompletionStatus::kFlushed),
                                       Ended(3, CompletionStatus::kFlushed)));
}

// The atomic runs on the ack of the read's response, and an ack cannot be answered with a NAK.
TEST(HeldPackets, AWriteBehindAWaitingAtomicDoesNotSucceedOnceItsRegionIsGone) {
  SimPair pair({.config = RcOrdering()});
  Memory local(pair.a.domain, Pattern(24, 1));
  Memory word(pair.b.domain, 8);
  Memory flag(pair.b.domain, 8);
  bool lose_responses = true;
  pair.Watch([&](const Seen& seen, SimPacket& packet) {
    packet.drop = lose_responses && seen.opcode == wire::Opcode::kReadResponse;
  });
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Read(local.region.Slice(0, 8), word.region.remote(), {.immediate = 1}));
  ASSERT_OK(pair.a.qp.FetchAdd(local.region.Slice(8, 8), word.region.remote(), 1));
  ASSERT_OK(pair.a.qp.Write(local.region.Slice(16, 8), flag.region.remote(), {.id = 3}));
  ASSERT_TRUE(pair.network.RunUntil([&] { return pair.b.qp.counters().packets_held == 1; }, 1s));
  {
    const MemoryRegion gone = std::move(flag.region);
  }
  lose_responses = false;
  ASSERT_TRUE(pair.Finish(3));
  EXPECT_THAT(pair.a.done[2], Ended(3, CompletionStatus::kFlushed));
}

TEST(HeldPackets, AWriteThatOnlyLacksRoomOutlastsTheWaitForAReceive) {
  constexpr size_t kWrites = 1100;
  SimPair pair({.config = {.transport = {.rc_ordering = true}}, .qp = {.send_depth = 2000}});
  ASSERT_OK(pair.a.qp.Adjust({.brnr_timeout = 10ms}));
  Memory source(pair.a.domain, Pattern(4096, 1));
  Memory target(pair.b.domain, 4096);
  // Only its own flow stalls behind the first write.
  pair.Watch([&, msn = pair.a.qp.address().first_msn](const Seen& seen, SimPacket& packet) {
    packet.drop = seen.is_data() && seen.data.meth.msn.value() == msn &&
                  seen.time < pair.seen[0].time + 500ms;
  });
  for (size_t i = 0; i < kWrites; ++i) {
    ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote(), {.id = i}));
  }
  ASSERT_TRUE(pair.Finish(kWrites));
  EXPECT_GT(pair.b.qp.counters().hold_overflows, 0U);
  EXPECT_THAT(pair.a.done.back(), Succeeded(kWrites - 1));
}

// Another implementation may complete a write on its ack alone.
class ForeignHeldWrite : public testing::Test {
 protected:
  ScriptedPeer peer{RcOrdering()};
  std::vector<std::byte> bytes = Pattern(8, 1);
  Memory data{peer.host.domain, 8};
  Memory flag{peer.host.domain, 8};
  wire::DataPacket first = peer.Write(0, data.region.remote(), bytes);
  wire::DataPacket second = peer.Write(1, flag.region.remote(), bytes);
};

TEST_F(ForeignHeldWrite, HasItsAckOnlyOnceItIsStored) {
  for (int i = 0; i < 2; ++i) EXPECT_EQ(peer.Ask(second).max_fsn, first.meth.fsn - 1);
  EXPECT_TRUE(flag.IsZero());
  EXPECT_EQ(peer.Ask(first).cumulative_fsn, second.meth.fsn);
  EXPECT_EQ(flag.bytes, bytes);
}

TEST_F(ForeignHeldWrite, DrawsANakIfItsRegionIsDestroyed) {
  peer.Ask(second);
  {
    const MemoryRegion gone = std::move(flag.region);
  }
  const wire::AckPacket ack = peer.Ask(first);
  EXPECT_EQ(ack.status, AckStatus::kInOrder);
  EXPECT_EQ(ack.max_fsn, first.meth.fsn);
  const wire::AckPacket nak = peer.Ask(second);
  EXPECT_EQ(nak.status, AckStatus::kAddressInvalid);
  EXPECT_EQ(nak.cdmsn, second.meth.msn);
}

TEST_F(ForeignHeldWrite, IsRefusedWhileAnEarlierMessageWaitsForAReceive) {
  first.base.opcode = wire::Opcode::kWriteImmediatePresent;
  peer.Ask(second);
  peer.Ask(first);
  const wire::AckPacket ack = peer.Ask(second);
  EXPECT_TRUE(ack.refused.Test(0) && ack.refused.Test(1));

  ASSERT_OK(peer.host.qp.Receive({}));
  peer.Run();
  for (wire::DataPacket* packet : {&second, &first}) {
    packet->meth.fsn = packet->meth.fsn + 2;
    packet->meth.una = wire::Fsn(2);
  }
  peer.Ask(second);
  EXPECT_EQ(peer.Ask(first).cumulative_fsn, second.meth.fsn);
  EXPECT_EQ(flag.bytes, bytes);
}

TEST_F(ForeignHeldWrite, GivesUpItsPlaceInTheWindowAfterATimeout) {
  peer.Ask(second);
  second.meth.retransmission = second.meth.timeout = true;
  EXPECT_TRUE(peer.Ask(second).refused.Test(1));
  peer.Ask(first);
  EXPECT_TRUE(flag.IsZero());
}

TEST(ForeignHeldPackets, ASendThatOvertookAnAtomicStillWins) {
  ScriptedPeer peer(RcOrdering());
  Memory word(peer.host.domain, 8);
  ASSERT_OK(peer.host.qp.Receive(word.region));
  wire::DataPacket atomic = peer.Data(wire::Opcode::kFetchAdd, 0);
  atomic.atomic = {word.region.remote().address, word.region.remote().key, 5};
  const std::vector<std::byte> bytes = Pattern(8, 1);
  peer.Send(peer.Data(wire::Opcode::kSendLast, 1, bytes));
  peer.Send(atomic);
  peer.Run();
  EXPECT_EQ(peer.host.Collect(), 1U);
  EXPECT_EQ(word.bytes, bytes);
}

// One of ours whose address says nothing of that stands in for another implementation.
TEST(ForeignHeldPackets, PipelinedWritesSurviveLossAndAMissingReceive) {
  SimPair pair({.network = {.planes = 2},
                .config = {.faults = {.loss = 0.05, .reorder = 0.1},
                           .transport = {.mtu = 256, .rc_ordering = true}},
                .connect = false});
  const auto foreign = [](const Address& of) {
    return Address{of.provider, of.planes, of.qp_number, of.mtu, of.first_msn, of.first_csn};
  };
  ASSERT_OK(pair.a.qp.Connect(foreign(pair.b.qp.address())));
  ASSERT_OK(pair.b.qp.Connect(foreign(pair.a.qp.address())));
  Memory source(pair.a.domain, Pattern(2000, 1));
  Memory target(pair.b.domain, 1000);
  std::vector<std::byte> expected = target.bytes;
  for (size_t i = 0; i < 200; ++i) {
    const size_t size = i % 2 == 0 ? 8 : 1000 - 4 * i;
    if (i == 100) {
      ASSERT_OK(pair.a.qp.Send({}));
    }
    ASSERT_OK(pair.a.qp.Write(source.region.Slice(i, size), target.region.remote(), {.id = i}));
    std::copy_n(&source.bytes[i], size, expected.begin());
  }
  EXPECT_FALSE(pair.Finish(102, 0, 2 * pair.a.qp.config().timeout));
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_TRUE(pair.Finish(201));
  EXPECT_THAT(pair.a.done.back(), Succeeded(199));
  EXPECT_TRUE(target.bytes == expected);
}

}  // namespace
}  // namespace metaroce::test
