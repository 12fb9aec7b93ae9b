// Control calls beside traffic on other shards. ThreadSanitizer checks these too.

#include <atomic>
#include <cstring>
#include <optional>
#include <thread>
#include <vector>

#include "sharded_device.h"
#include "tests/support/stat.h"

namespace metaroce::test {
namespace {

constexpr size_t kMessageBytes = 40'000;

// Threads that each send messages on a shard of their own, and check them, until it is destroyed.
class Traffic {
 public:
  Traffic(ShardedDevice& host, std::initializer_list<uint32_t> shards)
      : source_(host.domain, Pattern(kMessageBytes, 1)) {
    for (const uint32_t shard : shards) threads_.emplace_back([&, shard] { Run(host, shard); });
  }
  ~Traffic() {
    stop_ = true;
    for (std::thread& thread : threads_) thread.join();
  }

 private:
  void Run(ShardedDevice& host, uint32_t shard) {
    Loop loop(host, shard);
    Memory target(host.domain, kMessageBytes);
    do {
      std::ranges::fill(target.bytes, std::byte{0});
      ASSERT_OK(loop.to.Receive(target.region));
      ASSERT_OK(loop.from.Send(source_.region));
      ASSERT_TRUE(Next(loop.cq).ok() && Next(loop.cq).ok());
      ASSERT_TRUE(target.bytes == source_.bytes);
    } while (!stop_);
  }

  const Memory source_;
  std::atomic<bool> stop_ = false;
  std::vector<std::thread> threads_;
};

TEST(ShardThreads, RegisteringResettingAndDestroyingLeaveOtherShardsUndisturbed) {
  ShardedDevice host({.planes = {"2"}});
  const Traffic traffic(host, {0, 1});
  for (uint32_t round = 0; round < 40; ++round) {
    const Memory source(host.domain, Pattern(kMessageBytes, round));
    const Memory target(host.domain, kMessageBytes);
    Loop loop(host, round);
    ASSERT_OK(loop.from.Write(source.region, target.region.remote(), {.signalled = false}));
    ASSERT_OK(loop.from.Reset());
    ASSERT_OK(loop.to.Reset());
    for (std::array<Completion, 4> flushed; loop.cq.Poll(flushed).value() > 0;) {
    }
    Connect(loop.from, loop.to);
    ASSERT_EQ(loop.Write(source, target.region.remote()), CompletionStatus::kSuccess);
    ASSERT_TRUE(target.bytes == source.bytes);
    ASSERT_OK(round % 2 == 0 ? host.device.Drain(1) : host.device.Restore(1));
    ASSERT_GT(host.device.counters().data_packets_sent, round);
    ASSERT_THAT(AnswerTo(StatSockets().at(0), "stat\n"), testing::EndsWith("\nend\n"));
  }
}

TEST(ShardThreads, NoShardWritesToARegionOnceItIsDeregistered) {
  ShardedDevice host;
  const Memory source(host.domain, std::vector(4 << 20, std::byte{1}));
  std::vector<std::byte> bytes(4 << 20);
  for (int round = 0; round < 10; ++round) {
    std::optional<MemoryRegion> target = host.domain.Register(bytes, kAnyAccess).value();
    std::array<Loop, 2> loops = {Loop(host, 0), Loop(host, 1)};
    // Each writes a half of its own, from its shard's thread.
    const size_t half = bytes.size() / 2;
    for (size_t i = 0; i < loops.size(); ++i) {
      for (int request = 0; request < 8; ++request) {
        ASSERT_OK(loops[i].from.Write(source.region.Slice(0, half),
                                      target->remote().Slice(i * half, half)));
      }
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200 * round));
    target.reset();
    std::ranges::fill(bytes, std::byte{0});
    for (Loop& loop : loops) {
      for (int request = 0; request < 8; ++request) Next(loop.cq);
    }
    ASSERT_TRUE(bytes == std::vector<std::byte>(bytes.size()));
  }
}

TEST(ShardThreads, EveryMessageFromSeveralShardsReachesOneSharedQueueOnce) {
  constexpr uint32_t kSenders = 3;
  constexpr uint32_t kEach = 300;
  constexpr uint32_t kDepth = 8;
  ShardedDevice host;
  CompletionQueue receives = host.Cq(kSenders);
  SharedReceiveQueue shared = host.domain.CreateSharedReceiveQueue({.depth = kDepth}).value();
  const Memory slots(host.domain, kDepth * sizeof(uint32_t));
  const auto post = [&](uint64_t slot) {
    return shared.Receive(slots.region.Slice(slot * sizeof(uint32_t), sizeof(uint32_t)),
                          {.id = slot});
  };
  for (uint32_t slot = 0; slot < kDepth; ++slot) ASSERT_OK(post(slot));

  std::vector<std::jthread> senders;
  senders.reserve(kSenders);
  for (uint32_t shard = 0; shard < kSenders; ++shard) {
    senders.emplace_back([&, shard] {
      CompletionQueue cq = host.Cq(shard);
      QueuePair from = host.Qp(cq);
      QueuePair to = host.Qp(
          cq, {.receive_cq = &receives, .shared_receives = &shared, .slots_until_polled = true});
      Connect(from, to);
      Memory value(host.domain, sizeof(uint32_t));
      for (uint32_t number = shard * kEach; number < (shard + 1) * kEach; ++number) {
        std::memcpy(value.bytes.data(), &number, sizeof(number));
        ASSERT_OK(from.Send(value.region));
        ASSERT_TRUE(Next(cq).ok());
      }
    });
  }
  std::vector<int> seen(kSenders * kEach);
  for (size_t i = 0; i < seen.size(); ++i) {
    const Completion completion = Next(receives);
    ASSERT_TRUE(completion.ok());
    uint32_t number = 0;
    std::memcpy(&number, &slots.bytes[completion.id * sizeof(number)], sizeof(number));
    ++seen.at(number);
    ASSERT_OK(post(completion.id));
  }
  EXPECT_THAT(seen, testing::Each(1));
}

// The event of a refused write shows who drove the target's shard. Its thread does so if the caller
// loses its core for a millisecond, so one success in many tries is enough.
TEST(ShardThreads, ACallerThatTurnsToAnotherQueueGoesOnDrivingTheShardThatItPolled) {
  std::atomic<bool> driven_by_caller = false;
  ShardedDevice host(
      {}, {.on_event = [&, caller = std::this_thread::get_id()](const AsyncEvent& event) {
        if (event.kind == EventKind::kTagError && std::this_thread::get_id() == caller) {
          driven_by_caller = true;
        }
      }});
  const Memory memory(host.domain, 8, Access::kLocalRead);
  CompletionQueue requests = host.Cq(0);
  CompletionQueue other = host.Cq(1);
  for (int tries = 0; tries < 200 && !driven_by_caller; ++tries) {
    QueuePair from = host.Qp(requests);
    QueuePair to = host.Qp(other);
    Connect(from, to);
    std::array<Completion, 1> done;
    ASSERT_EQ(other.Poll(done).value(), 0U);
    ASSERT_OK(from.Write(memory.region, memory.region.remote()));
    while (requests.Poll(done).value() == 0) {
    }
  }
  EXPECT_TRUE(driven_by_caller);
}

TEST(ShardThreads, NoTwoCallbacksOfADeviceRunAtOnce) {
  std::atomic<int> running = 0;
  std::atomic<int> calls = 0;
  const auto callback = [&] {
    EXPECT_EQ(++running, 1);
    std::this_thread::sleep_for(std::chrono::microseconds(200));
    --running;
    ++calls;
  };
  ShardedDevice host({}, {.on_event = [&](const AsyncEvent& /*unused*/) { callback(); }});
  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (uint32_t shard = 0; shard < 3; ++shard) {
    threads.emplace_back([&, shard] {
      for (int round = 0; round < 20; ++round) {
        // The second completion overflows it, which is an event.
        CompletionQueue cq =
            host.device
                .CreateCompletionQueue({.capacity = 1, .on_notification = callback, .shard = shard})
                .value();
        QueuePair qp = host.Qp(cq, {.slots_until_polled = true});
        cq.RequestNotification();
        ASSERT_OK(qp.Receive({}));
        ASSERT_OK(qp.Receive({}));
        qp.Abort();
      }
    });
  }
  threads.clear();
  EXPECT_GE(calls, 3 * 20 * 2);
}

}  // namespace
}  // namespace metaroce::test
