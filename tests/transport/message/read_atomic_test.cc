// The requests that draw a response.

#include <chrono>
#include <cstring>
#include <optional>
#include <vector>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using wire::Opcode;
using enum CompletionStatus;

constexpr Faults kHostile = {.loss = 0.1, .reorder = 0.1, .duplicate = 0.1, .corrupt = 0.02};

uint64_t WordAt(const Memory& memory, size_t index = 0) {
  uint64_t word = 0;
  std::memcpy(&word, &memory.bytes.at(index * 8), sizeof(word));
  return word;
}

void Delay(SimPair& pair, Opcode opcode, Duration delay) {
  pair.Watch([=](const Seen& seen, SimPacket& packet) {
    if (seen.opcode == opcode) packet.extra_delay = delay;
  });
}

TEST(Read, IsExactAtEverySizeUnderFaults) {
  SimPair pair({.network = {.planes = 4}, .config = {.faults = kHostile}});
  Memory source(pair.b.domain, Pattern(1 << 20, 1));
  for (const size_t size : {0, 1, 3, 4095, 4096, 4097, 8192, 1 << 20}) {
    Memory into(pair.a.domain, size + 8);
    ASSERT_OK(pair.a.qp.Read(into.region.Slice(0, size), source.region.remote(), {.id = size}));
    ASSERT_TRUE(pair.Finish(pair.a.done.size() + 1));
    EXPECT_THAT(pair.a.done.back(), Succeeded(size));
    EXPECT_EQ(pair.a.done.back().bytes, size);
    std::vector<std::byte> image(source.bytes.begin(), source.bytes.begin() + size);
    image.resize(size + 8);
    EXPECT_TRUE(into.bytes == image) << size;
  }
  EXPECT_EQ(pair.b.Collect(), 0U);
}

TEST(Read, CompletesInOrderThoughResponsesDoNot) {
  SimPair pair;
  Memory source(pair.b.domain, Pattern(200, 1));
  Memory into(pair.a.domain, 200);
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    if (seen.opcode == Opcode::kReadResponse && seen.payload_bytes == 120)
      packet.extra_delay = 300us;
  });
  ASSERT_OK(pair.a.qp.Read(into.region.Slice(0, 120), source.region.remote(), {.id = 1}));
  ASSERT_OK(
      pair.a.qp.Read(into.region.Slice(120, 80), source.region.remote().Slice(120, 80), {.id = 2}));
  EXPECT_FALSE(pair.Finish(1, 0, 200us));
  EXPECT_EQ(into.bytes.back(), source.bytes.back());
  ASSERT_TRUE(pair.Finish(2));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(1), Succeeded(2)));
}

TEST(Read, WithImmediateCompletesAReceiveOnlyOnceTheResponseIsAcknowledged) {
  SimPair pair;
  Memory source(pair.b.domain, Pattern(5000, 1));
  Memory into(pair.a.domain, 5000);
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    if (seen.is_ack() && seen.from_host == 0) packet.extra_delay = 500us;
  });
  ASSERT_OK(pair.a.qp.Read(into.region, source.region.remote(), {.immediate = 9}));
  ASSERT_OK(pair.a.qp.Send({}));
  pair.network.RunFor(100us);
  EXPECT_TRUE(into.IsZero()) << "it needs a receive";
  ASSERT_OK(pair.b.qp.Receive({}, {.id = 1}));
  ASSERT_OK(pair.b.qp.Receive({}, {.id = 2}));
  ASSERT_TRUE(pair.Finish(2));
  EXPECT_EQ(pair.b.Collect(), 0U);
  ASSERT_TRUE(pair.Finish(2, 2));
  EXPECT_THAT(pair.b.done, ElementsAre(Succeeded(1), Succeeded(2)));
  EXPECT_EQ(pair.b.done[0].operation, Operation::kReceiveRead);
  EXPECT_EQ(pair.b.done[0].immediate, 9U);
  EXPECT_EQ(pair.b.done[0].bytes, 5000U);
}

TEST(Read, ALongOneIsSplitAndItsImmediateComesAfterAllOfIt) {
  SimPair pair({.config = {.transport = {.mtu = 256}}});
  Memory source(pair.b.domain, Pattern((1 << 24) + 300, 1));
  Memory into(pair.a.domain, source.bytes.size());
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    if (seen.opcode == Opcode::kReadRequest) packet.extra_delay = 200us;
  });
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Read(into.region, source.region.remote(), {.immediate = 1}));
  ASSERT_TRUE(pair.Finish(0, 1));
  EXPECT_TRUE(into.bytes == source.bytes);
}

TEST(Read, AnEmptyOneConfirmsThatEarlierWritesHaveLanded) {
  SimPair pair({.qp = {.unordered_requests = true}});
  Memory source(pair.a.domain, Pattern(8, 1));
  Memory target(pair.b.domain, 8);
  Delay(pair, Opcode::kWrite, 500us);
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote(), {.signalled = false}));
  ASSERT_OK(pair.a.qp.Read({}, {}));
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_EQ(target.bytes, source.bytes);
}

TEST(Read, NoMoreAreOutstandingThanEitherEndAllows) {
  for (const TransportConfig& config : {TransportConfig{.max_reads = 3}, {.max_responses = 3}}) {
    SimPair pair({.config = {.transport = config}});
    Memory source(pair.b.domain, 8);
    Memory into(pair.a.domain, 8);
    Tag tag = pair.a.qp.CreateTag(1, pair.a.cq).value();
    const Tag peer = pair.b.qp.CreateTag(1, pair.b.cq).value();
    pair.Watch();
    for (int i = 0; i < 10; ++i)
      ASSERT_OK((i % 2 == 0 ? tag : pair.a.qp).Read(into.region, source.region.remote()));
    EXPECT_EQ(pair.SeenData().size(), 3U);
    ASSERT_TRUE(pair.Finish(10));
    EXPECT_THAT(pair.a.done, Each(Succeeded(0)));
  }
}

TEST(Read, BothEndsRecoverFromOneReadTooManyAtOnce) {
  SimPair pair(
      {.config = {.faults = {.loss = 0.3}, .transport = {.max_responses = 1, .flows = 1}}});
  Memory a(pair.a.domain, Pattern(20000, 1));
  Memory b(pair.b.domain, Pattern(20000, 1));
  for (int i = 0; i < 100; ++i) {
    ASSERT_OK(pair.a.qp.Read(a.region, b.region.remote()));
    ASSERT_OK(pair.b.qp.Read(b.region, a.region.remote()));
  }
  ASSERT_TRUE(pair.Finish(100, 100));
  EXPECT_THAT(pair.a.done, Each(Succeeded(0)));
  EXPECT_THAT(pair.b.done, Each(Succeeded(0)));
  EXPECT_GT(pair.a.qp.counters().hrnr_received, 0U);
}

TEST(Read, NeedsItsPermission) {
  SimPair pair;
  Memory source(pair.b.domain, Pattern(8, 1), Access::kRemoteWrite | Access::kRemoteAtomic);
  Memory into(pair.a.domain, 8);
  ASSERT_OK(pair.a.qp.Read(into.region, source.region.remote()));
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, kRemoteAccessError)));
  EXPECT_TRUE(into.IsZero());
}

TEST(Read, TheRegionMayGoAsSoonAsTheReaderHasFinished) {
  SimPair pair;
  Memory into(pair.a.domain, 5000);
  bool drop = true;
  pair.Watch([&](const Seen& seen, SimPacket& packet) {
    packet.drop = drop && seen.is_ack() && seen.from_host == 0;
  });
  {
    Memory source(pair.b.domain, Pattern(5000, 1));
    ASSERT_OK(pair.a.qp.Read(into.region, source.region.remote()));
    ASSERT_TRUE(pair.Finish(1));
  }
  drop = false;
  pair.network.RunFor(10s);
  EXPECT_GT(pair.b.qp.counters().retransmissions, 0U);
  EXPECT_OK(pair.b.qp.error());
  EXPECT_EQ(into.bytes, Pattern(5000, 1));
}

TEST(Read, FailsAtBothEndsIfTheRegionGoesSooner) {
  SimPair pair;
  Memory into(pair.a.domain, 8 << 20);
  {
    Memory source(pair.b.domain, 8 << 20);
    ASSERT_OK(pair.a.qp.Read(into.region, source.region.remote()));
    pair.network.RunFor(100us);
  }
  ASSERT_TRUE(pair.Finish(1, 0, 1ms));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, kRemoteAccessError)));
  pair.network.RunFor(10s);
  EXPECT_EQ(pair.b.device.PollEvent().value().kind, EventKind::kTagError);
  EXPECT_FALSE(pair.b.device.PollEvent()) << "the QP lives on";
}

TEST(Read, WhoseOwnRegionGoesWritesNoMore) {
  SimPair pair;
  Memory source(pair.b.domain, Pattern(100000, 1));
  Memory into(pair.a.domain, 100000);
  ASSERT_OK(pair.a.qp.Read(pair.a.domain.Register(into.bytes)->local(), source.region.remote()));
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, kLocalProtectionError)));
  EXPECT_TRUE(into.IsZero());
}

TEST(Read, DoesNotHangWhenThePeerDiesOrClosesAfterAcknowledgingIt) {
  for (const bool dies : {true, false}) {
    SimPair pair;
    Memory source(pair.b.domain, 8);
    Memory into(pair.a.domain, 8);
    pair.Watch([](const Seen& seen, SimPacket& packet) {
      packet.drop = seen.opcode == Opcode::kReadResponse;
    });
    ASSERT_OK(pair.a.qp.Read(into.region, source.region.remote()));
    pair.network.RunFor(1ms);
    dies ? pair.network.SetPaused(1, true) : pair.b.qp.Abort();
    ASSERT_TRUE(pair.Finish(1, 0, dies ? 120500ms : 300ms));
    EXPECT_THAT(pair.a.done,
                ElementsAre(Ended(0, dies ? kPeerUnreachable : kRemoteOperationError)));
    EXPECT_THAT(CauseOf(pair.a.done[0]), HasSubstr(pair.b.device.planes()[0]));
  }
}

TEST(Atomic, EachIsAppliedOnceAndInOrderUnderFaults) {
  constexpr size_t kCount = 500;
  SimPair pair({.network = {.planes = 4}, .config = {.faults = kHostile}});
  Memory counter(pair.b.domain, 8);
  Memory originals(pair.a.domain, kCount * 8);
  for (size_t i = 0; i < kCount; ++i) {
    ASSERT_OK(
        pair.a.qp.FetchAdd(originals.region.Slice(i * 8, 8), counter.region.remote(), 0x100000001));
  }
  ASSERT_TRUE(pair.Finish(kCount));
  pair.network.RunFor(1s);
  for (size_t i = 0; i < kCount; ++i) ASSERT_EQ(WordAt(originals, i), i * 0x100000001);
  EXPECT_EQ(WordAt(counter), kCount * 0x100000001);
}

TEST(Atomic, CompareSwapSwapsOnlyOnAMatchAndReturnsWhatWasThere) {
  SimPair pair;
  Memory word(pair.b.domain, 8);
  Memory originals(pair.a.domain, Pattern(16, 1));
  ASSERT_OK(pair.a.qp.CompareSwap(originals.region.Slice(0, 8), word.region.remote(), 0, 7));
  ASSERT_OK(pair.a.qp.CompareSwap(originals.region.Slice(8, 8), word.region.remote(), 0, 9));
  ASSERT_TRUE(pair.Finish(2));
  EXPECT_EQ(pair.a.done[0].operation, Operation::kCompareSwap);
  EXPECT_THAT((std::vector{WordAt(originals, 0), WordAt(originals, 1), WordAt(word)}),
              ElementsAre(0, 7, 7));
}

TEST(Atomic, WaitsForEarlierWritesEvenOnAnUnorderedTag) {
  SimPair pair({.qp = {.unordered_requests = true, .unordered_receives = true}});
  Memory local(pair.a.domain, Pattern(16, 1));
  Memory data(pair.b.domain, 8);
  Memory flag(pair.b.domain, 8);
  Delay(pair, Opcode::kWrite, 500us);
  ASSERT_OK(pair.a.qp.Write(local.region.Slice(0, 8), data.region.remote()));
  ASSERT_OK(pair.a.qp.FetchAdd(local.region.Slice(8, 8), flag.region.remote(), 1));
  ASSERT_TRUE(pair.network.RunUntil([&] { return !flag.IsZero(); }, 1s));
  EXPECT_FALSE(data.IsZero());
}

TEST(Atomic, WhoseRegionGoesWhileItWaitsFailsInsteadOfHanging) {
  SimPair pair;
  Memory local(pair.a.domain, 16);
  Memory data(pair.b.domain, 8);
  std::optional<Memory> flag(std::in_place, pair.b.domain, 8);
  Delay(pair, Opcode::kWrite, 500us);
  ASSERT_OK(pair.a.qp.Write(local.region.Slice(0, 8), data.region.remote(), {.id = 1}));
  ASSERT_OK(pair.a.qp.FetchAdd(local.region.Slice(8, 8), flag->region.remote(), 1, {.id = 2}));
  pair.network.RunFor(100us);
  flag.reset();
  ASSERT_TRUE(pair.Finish(2, 0, 1s));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(1), Ended(2, kRemoteOperationError)));
}

TEST(Atomic, NeedsItsPermissionAndAnAlignedWord) {
  SimPair pair;
  Memory original(pair.a.domain, 8);
  Memory word(pair.b.domain, 16, Access::kRemoteWrite | Access::kRemoteRead);
  EXPECT_THAT(pair.a.qp.FetchAdd(original.region, word.region.remote().Slice(4, 8), 1),
              IsError(absl::StatusCode::kInvalidArgument, "aligned"));
  EXPECT_THAT(pair.a.qp.FetchAdd({}, word.region.remote(), 1),
              IsError(absl::StatusCode::kInvalidArgument, "8 bytes"));
  ASSERT_OK(pair.a.qp.FetchAdd(original.region, word.region.remote(), 1));
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, kRemoteAccessError)));
  EXPECT_TRUE(word.IsZero());
}

TEST(Read, OneWhoseBytesHaveAllComeSucceedsThoughItsAckNeverDoes) {
  SimPair pair;
  Memory source(pair.b.domain, Pattern(10000, 1));
  Memory into(pair.a.domain, 10000);
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    packet.drop = seen.is_ack() && seen.from_host == 1;
  });
  ASSERT_OK(pair.a.qp.Read(into.region, source.region.remote(), {.id = 1}));
  ASSERT_TRUE(pair.network.RunUntil([&] { return into.bytes == source.bytes; }, 1s));
  pair.a.qp.Abort();
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_THAT(pair.a.done[0], Succeeded(1));
}

}  // namespace
}  // namespace metaroce::test
