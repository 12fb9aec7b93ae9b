// What several shards use together: regions, completion queues and shared receive queues.

#include <array>
#include <chrono>
#include <future>
#include <optional>
#include <thread>

#include "sharded_device.h"
#include "tests/support/mapping.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;

TEST(SharedRegions, DeregisteringTakesARegionFromEveryShardThatHasUsedIt) {
  ShardedDevice host;
  const Memory source(host.domain, Pattern(64, 1));
  std::optional<Memory> target(std::in_place, host.domain, 64);
  const RemoteBuffer remote = target->region.remote();
  Loop one(host, 0);
  Loop two(host, 1);
  Loop three(host, 2);
  ASSERT_EQ(one.Write(source, remote), CompletionStatus::kSuccess);
  ASSERT_EQ(two.Write(source, remote), CompletionStatus::kSuccess);
  target.reset();
  for (Loop* loop : {&one, &two, &three}) {
    EXPECT_EQ(loop->Write(source, remote), CompletionStatus::kRemoteAccessError);
  }
}

TEST(SharedRegions, APeersInvalidationOnOneShardHoldsOnAnother) {
  ShardedDevice host;
  const Memory source(host.domain, Pattern(64, 1));
  const Memory target(host.domain, 64);
  Loop one(host, 0);
  Loop two(host, 1);
  ASSERT_EQ(two.Write(source, target.region.remote()), CompletionStatus::kSuccess);
  ASSERT_OK(one.to.Receive({}));
  ASSERT_OK(one.from.Send({}, {.invalidate_key = target.region.remote().key}));
  ASSERT_TRUE(Next(one.cq).ok() && Next(one.cq).ok());
  EXPECT_EQ(two.Write(source, target.region.remote()), CompletionStatus::kRemoteAccessError);
}

TEST(SharedRegions, NoShardWritesThroughAWindowOnceAnotherHasUnboundIt) {
  ShardedDevice host;
  const Memory source(host.domain, std::vector(1 << 20, std::byte{1}));
  Memory target(host.domain, 1 << 20, Access::kLocalWrite | Access::kBindWindows);
  const MemoryWindow window = host.domain.CreateWindow(WindowType::kType1).value();
  Loop owner(host, 0);
  for (uint32_t round = 0; round < 8; ++round) {
    const uint32_t key = window.key() ^ round;
    ASSERT_OK(owner.to.Bind({key, target.region, 0, Access::kRemoteWrite}));
    ASSERT_TRUE(Next(owner.cq).ok());
    Loop writer(host, 1);
    for (int i = 0; i < 20; ++i) ASSERT_OK(writer.from.Write(source.region, {0, 1 << 20, key}));
    ASSERT_TRUE(Next(writer.cq).ok());
    host.device.HandOver();
    ASSERT_OK(owner.to.Bind({.key = key}));
    ASSERT_TRUE(Next(owner.cq).ok());
    std::ranges::fill(target.bytes, std::byte{0});
    for (int i = 1; i < 20; ++i) Next(writer.cq);
    ASSERT_TRUE(target.IsZero());
  }
}

TEST(SharedRegions, NoShardWritesToWhatIsMappedWhereARegionWas) {
  if (!HasUserfaultfd()) GTEST_SKIP() << kNoUserfaultfd;
  ShardedDevice host;
  Mapping mapping(Mapping::kPage, Loss::kMapOver);
  const MemoryRegion region = host.domain.Register(mapping.bytes(), kAnyAccess).value();
  const Memory source(host.domain, std::vector(mapping.size(), std::byte{1}));
  Loop first(host, 0);
  Loop before(host, 1);
  mapping.Lose();
  Loop after(host, 2);
  for (Loop* loop : {&first, &before, &after}) {
    EXPECT_NE(loop->Write(source, region.remote()), CompletionStatus::kSuccess);
    EXPECT_TRUE(mapping.IsAll(std::byte{0}, 0, mapping.size()));
  }
}

// `ours` is on one shard, and its receives complete on another.
class ReceiveQueueOnAnotherShard : public testing::TestWithParam<Progress> {
 protected:
  ReceiveQueueOnAnotherShard() {
    Connect(ours, theirs);
    EXPECT_OK(ours.Receive(target.region, {.id = 5}));
  }

  ShardedDevice host{{.progress = GetParam()}};
  ShardedDevice peer;
  CompletionQueue sends = host.Cq(0);
  CompletionQueue receives = host.Cq(1);
  CompletionQueue peer_cq = peer.Cq();
  QueuePair ours = host.Qp(sends, {.receive_cq = &receives});
  QueuePair theirs = peer.Qp(peer_cq);
  Memory source{peer.domain, Pattern(100'000, 1)};
  Memory target{host.domain, 100'000};
};

TEST_P(ReceiveQueueOnAnotherShard, IsFilledWhenOnlyItIsPolled) {
  ASSERT_OK(theirs.Send(source.region));
  std::array<Completion, 1> done;
  ASSERT_TRUE(Eventually([&] { return receives.Poll(done).value() == 1; }));
  EXPECT_THAT(done[0], Succeeded(5));
  EXPECT_EQ(target.bytes, source.bytes);
}

TEST_P(ReceiveQueueOnAnotherShard, WakesACallerThatSleepsOnIt) {
  auto waited = std::async(std::launch::async, [&] { return Next(receives); });
  std::this_thread::sleep_for(20ms);
  ASSERT_OK(theirs.Send(source.region));
  ASSERT_EQ(waited.wait_for(kForever / 2), std::future_status::ready);
  EXPECT_THAT(waited.get(), Succeeded(5));
}

INSTANTIATE_TEST_SUITE_P(, ReceiveQueueOnAnotherShard,
                         testing::Values(Progress::kAutomatic, Progress::kManual));

TEST(SharedQueues, ACallerThatSleepsWhileItsQueueIsPlacedIsWokenByTheNewShard) {
  ShardedDevice host;
  Loop occupies_the_first(host, 0);
  CompletionQueue cq = host.Cq();
  auto waited = std::async(std::launch::async, [&] { return Next(cq); });
  std::this_thread::sleep_for(20ms);
  QueuePair from = host.Qp(cq);
  QueuePair to = host.Qp(cq);
  ASSERT_NE(UdpPortOf(from), UdpPortOf(occupies_the_first.from));
  Connect(from, to);
  ASSERT_OK(from.Write({}, {}, {.id = 3}));
  ASSERT_EQ(waited.wait_for(kForever / 2), std::future_status::ready);
  EXPECT_THAT(waited.get(), Succeeded(3));
}

// Each shard has a QP that takes its receives from `shared`, and a peer for it.
class SharedReceivesOfTwoShards : public testing::Test {
 protected:
  struct End {
    End(SharedReceivesOfTwoShards& test, uint32_t shard)
        : cq(test.host.Cq(shard)),
          qp(test.host.Qp(cq, {.shared_receives = &test.shared})),
          sender(test.host.Qp(test.sends)) {
      Connect(qp, sender);
    }
    CompletionQueue cq;
    QueuePair qp;
    QueuePair sender;
  };

  ShardedDevice host;
  SharedReceiveQueue shared = host.domain.CreateSharedReceiveQueue().value();
  CompletionQueue sends = host.Cq(0);
  End own{*this, 0};
  End other{*this, 1};
  Memory source{host.domain, Pattern(64, 1)};
};

TEST_F(SharedReceivesOfTwoShards, APostTellsATagThatWaitsOnTheOtherShard) {
  const Memory target(host.domain, 64);
  ASSERT_OK(other.sender.Send(source.region));
  ASSERT_TRUE(Eventually([&] { return other.qp.counters().brnr_sent > 0; }));
  ASSERT_OK(shared.Receive(target.region, {.id = 9}));
  EXPECT_EQ(other.qp.counters().rnr_cancels_sent, 1U);
  EXPECT_THAT(Next(other.cq), Succeeded(9));
  EXPECT_EQ(target.bytes, source.bytes);
}

TEST_F(SharedReceivesOfTwoShards, TheOtherShardNoticesThatAReceivesRegionHasGone) {
  std::vector<std::byte> bytes(64);
  {
    const MemoryRegion region = host.domain.Register(bytes).value();
    ASSERT_OK(shared.Receive(region, {.id = 9}));
  }
  ASSERT_OK(other.sender.Send(source.region));
  EXPECT_THAT(Next(other.cq), Ended(9, CompletionStatus::kLocalProtectionError));
  EXPECT_EQ(bytes, std::vector<std::byte>(64));
}

}  // namespace
}  // namespace metaroce::test
