// QueuePairOptions::best_effort.

#include <chrono>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

PairOptions BestEffortPair(double loss = 0) {
  return {.network = {.planes = 4},
          .config = {.faults = {.loss = loss, .reorder = loss}},
          .qp = {.fails_whole = true, .best_effort = true}};
}

TEST(BestEffort, AMessageWaitsForAReceiveThatComesSoon) {
  SimPair pair(BestEffortPair());
  for (size_t i = 0; i < 4; ++i) ASSERT_OK(pair.a.qp.Send({}));
  for (size_t i = 0; i < 4; ++i) {
    pair.network.RunFor(80ms);
    ASSERT_OK(pair.b.qp.Receive({}));
    ASSERT_TRUE(pair.Finish(i + 1, i + 1));
  }
  EXPECT_EQ(pair.b.device.counters().datagrams_dropped, 0U);
}

TEST(BestEffort, MessagesWithoutAReceiveAreDroppedUntilOneIsPosted) {
  for (const double loss : {0.0, 0.1}) {
    SimPair pair(BestEffortPair(loss));
    Memory source(pair.a.domain, Pattern(50000, 1));
    Memory target(pair.b.domain, 50000);
    for (size_t round = 1; round <= 2; ++round) {
      for (int i = 0; i < 50; ++i) ASSERT_OK(pair.a.qp.Send(source.region.Slice(1, i * 1000)));
      ASSERT_TRUE(pair.Finish(round * 51 - 1, 0, 2s));
      ASSERT_OK(pair.b.qp.Receive(target.region, {.id = round}));
      ASSERT_OK(pair.a.qp.Send(source.region));
      ASSERT_TRUE(pair.Finish(round * 51, round));
    }
    EXPECT_THAT(pair.a.done, testing::Each(Succeeded(0)));
    EXPECT_THAT(pair.b.done, ElementsAre(Succeeded(1), Succeeded(2)));
    EXPECT_TRUE(target.bytes == source.bytes);
    EXPECT_EQ(pair.b.device.counters().datagrams_dropped, 100U);
  }
}

TEST(BestEffort, ARefusedRequestSucceedsAndThoseBeforeItStillLand) {
  SimPair pair(BestEffortPair(0.1));
  Memory source(pair.a.domain, Pattern(500000, 1));
  Memory target(pair.b.domain, 500000);
  RemoteBuffer bad = target.region.remote();
  bad.key ^= 0x100;
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote(), {.id = 1}));
  ASSERT_OK(pair.a.qp.Write(source.region, bad, {.id = 2}));
  ASSERT_OK(pair.a.qp.Send(source.region, {.id = 3, .signalled = false}));
  ASSERT_OK(pair.a.qp.Send({}, {.id = 4}));
  ASSERT_TRUE(pair.Finish(3));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(1), Succeeded(2), Succeeded(4)));
  EXPECT_TRUE(target.bytes == source.bytes);
}

TEST(BestEffort, ReceivesOutlastThePeerUntilAbort) {
  SimPair pair(BestEffortPair());
  pair.Watch([](const Seen&, SimPacket& packet) { packet.drop = true; });
  ASSERT_OK(pair.a.qp.Receive({}, {.id = 1}));
  ASSERT_OK(pair.a.qp.Send({}, {.id = 2}));
  ASSERT_TRUE(pair.Finish(1, 0, 10min));
  ASSERT_OK(pair.a.qp.Send({}, {.id = 3}));
  pair.a.qp.Abort();
  ASSERT_OK(pair.a.qp.Send({}, {.id = 4}));
  pair.a.Collect();
  EXPECT_THAT(pair.a.done,
              ElementsAre(Succeeded(2), Succeeded(3), Ended(1, CompletionStatus::kFlushed),
                          Ended(4, CompletionStatus::kFlushed)));
}

TEST(BestEffort, DiscardingHidesNoMistakeOfOurOwn) {
  SimPair pair(BestEffortPair());
  Memory source(pair.a.domain, 8);
  LocalBuffer bad = source.region.local();
  bad.key ^= 0x100;
  ASSERT_OK(pair.a.qp.Write(source.region, {0, 8, 0x1234}, {.id = 1}));
  ASSERT_OK(pair.a.qp.Send(bad, {.id = 2, .defer_errors = true}));
  ASSERT_OK(pair.a.qp.Send({}, {.id = 3}));
  ASSERT_TRUE(pair.Finish(3));
  EXPECT_THAT(pair.a.done,
              ElementsAre(Succeeded(1), Ended(2, CompletionStatus::kLocalProtectionError),
                          Ended(3, CompletionStatus::kFlushed)));
}

TEST(BestEffort, ItRefusesWhatCouldNotSucceedWithoutThePeer) {
  SimPair pair(BestEffortPair());
  Memory local(pair.a.domain, 8);
  Memory remote(pair.b.domain, 8);
  const auto refused = IsError(absl::StatusCode::kInvalidArgument, "best_effort");
  EXPECT_THAT(pair.a.qp.Read(local.region, remote.region.remote()), refused);
  EXPECT_THAT(pair.a.qp.FetchAdd(local.region.local(), remote.region.remote(), 1), refused);
  EXPECT_THAT(pair.a.qp.CompareSwap(local.region.local(), remote.region.remote(), 0, 1), refused);
}

TEST(BestEffort, WindowsStillChangeWhileItDiscards) {
  SimPair pair(BestEffortPair());
  Memory memory(pair.a.domain, 8, kAnyAccess | Access::kBindWindows);
  const MemoryWindow window = *pair.a.domain.CreateWindow(WindowType::kType2);
  ASSERT_OK(pair.a.qp.Write(memory.region, {0, 8, 0x1234}, {.id = 1}));
  ASSERT_OK(pair.a.qp.Bind({window.key(), memory.region.local(), 0, Access::kRemoteWrite},
                           {.id = 2, .fence = true}));
  ASSERT_TRUE(pair.Finish(2));
  EXPECT_TRUE(memory.region.has_windows());
  ASSERT_OK(pair.a.qp.Invalidate(window.key(), {.id = 3}));
  ASSERT_TRUE(pair.Finish(3));
  EXPECT_FALSE(memory.region.has_windows());
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(1), Succeeded(2), Succeeded(3)));
}

}  // namespace
}  // namespace metaroce::test
