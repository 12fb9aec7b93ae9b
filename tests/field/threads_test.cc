// Every kind of call at once on one connection, over real sockets. It is for ThreadSanitizer, and
// its time limits only turn a hang into a failure.

#include <poll.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <thread>
#include <vector>

#include "tests/support/host.h"
#include "tests/support/under_test.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kPatience = 60s;
constexpr uint32_t kWorkers = 4;
constexpr uint32_t kRounds = 40;
constexpr uint32_t kRequestsPerRound = 6;
constexpr uint32_t kReceivesPerRound = 3;
constexpr uint32_t kReceives = kWorkers * kRounds * kReceivesPerRound;
constexpr size_t kSize = 9000;

Device OpenLossy(uint64_t seed) {
  return Device::Open({.planes = {"2"},
                       .faults = {.loss = 0.01, .reorder = 0.05, .seed = seed},
                       .transport = UnderTest(TransportConfig{.timeout = kPatience})})
      .value();
}

uint64_t WordOf(const Memory& memory, size_t index = 0) {
  uint64_t word = 0;
  std::memcpy(&word, &memory.bytes[index * sizeof(word)], sizeof(word));
  return word;
}

bool ArmAndSleep(CompletionQueue& cq, std::chrono::milliseconds timeout) {
  pollfd ready = {.fd = cq.Arm().value(), .events = POLLIN, .revents = 0};
  return poll(&ready, 1, static_cast<int>(timeout.count())) == 1;
}

template <typename Step>
std::jthread Repeat(Step step) {
  return std::jthread([step](const std::stop_token& stop) {
    while (!stop.stop_requested()) step();
  });
}

// Workers post on `a`, and `b` takes their messages from one shared receive queue.
class Threads : public testing::Test {
 protected:
  Threads() {
    const QueuePairOptions sharing = {.shared_receives = &shared};
    b.qp = b.domain.CreateQueuePair(b.cq, sharing).value();
    for (const uint8_t number : {1, 2}) {
      a_tags.push_back(a.qp.CreateTag(number, a.cq, {.unordered_requests = number == 2}).value());
      b_tags.push_back(b.qp.CreateTag(number, b.cq, sharing).value());
    }
    Connect(a.qp, b.qp);
  }

  // ThreadSanitizer cannot see what a socket orders, but it can see the other device's lock.
  void SynchronizeWithTarget() { b.device.counters(); }

  void PostReceives() {
    for (uint32_t i = 0; i < kReceivesPerRound; ++i) {
      const uint64_t slot = next_slot++;
      ASSERT_OK(shared.Receive(inbox.region.Slice(slot * kSize, kSize), {.id = slot}));
    }
  }

  // Its regions come and go while other threads' packets are being placed.
  void PlayRound(Tag& tag, uint32_t worker, uint32_t round) {
    const uint32_t seed = worker * kRounds + round;
    const Memory source(a.domain, Pattern(kSize, seed));
    const Memory copy(a.domain, kSize);
    const Memory originals(a.domain, 16);
    const Memory target(b.domain, kSize);
    const Memory word(b.domain, 8);
    ASSERT_OK(tag.Write(source.region, target.region.remote(), {.id = worker, .immediate = seed}));
    PostReceives();
    ASSERT_OK(tag.Send({source.region.Slice(0, 1), source.region.Slice(1, kSize - 1)},
                       {.id = worker, .immediate = seed, .more = true}));
    ASSERT_OK(tag.FetchAdd(originals.region.Slice(0, 8), total.region.remote(), 1, {.id = worker}));
    ASSERT_OK(tag.CompareSwap(originals.region.Slice(8, 8), word.region.remote(), 0, seed,
                              {.id = worker}));
    ASSERT_OK(tag.Read(copy.region, target.region.remote(),
                       {.id = worker, .immediate = seed, .fence = true}));
    ASSERT_OK(tag.Ping({.id = worker, .timeout = 20ms}));

    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    for (; completed[worker] < (round + 1) * kRequestsPerRound;
         std::this_thread::sleep_for(100us)) {
      ASSERT_TRUE(std::chrono::steady_clock::now() < deadline);
    }
    SynchronizeWithTarget();
    EXPECT_TRUE(target.bytes == source.bytes && copy.bytes == source.bytes);
    EXPECT_EQ(WordOf(word), seed);
    EXPECT_EQ(WordOf(originals, 1), 0U);
    EXPECT_FALSE(returned.at(WordOf(originals)).exchange(true));
  }

  void Take(const Completion& completion) {
    // A ping is sent only once.
    EXPECT_TRUE(completion.ok() || completion.operation == Operation::kPing) << completion.cause;
    ++completed.at(completion.id);
  }

  void TakeWaiting() {
    std::array<Completion, 2> batch;
    const size_t count = a.cq.Poll(batch).value();
    for (const Completion& completion : std::span(batch).first(count)) Take(completion);
  }

  // Nobody else takes from this queue, so a wake-up that is missed stays missed.
  void TakeReceives() {
    for (uint32_t taken = 0; taken < kReceives;) {
      ASSERT_TRUE(ArmAndSleep(b.cq, kPatience));
      for (b.Collect(); taken < b.done.size(); ++taken) {
        const Completion& completion = b.done[taken];
        ASSERT_OK(completion.cause);
        if (completion.operation != Operation::kReceive) continue;
        const std::vector<std::byte> sent = Pattern(kSize, completion.immediate.value_or(0));
        EXPECT_EQ(std::memcmp(&inbox.bytes[completion.id * kSize], sent.data(), kSize), 0);
      }
    }
  }

  void LookAround() {
    for (Host* host : {&a, &b}) {
      const Memory passing(host->domain, 64);
      const uint64_t of_qp = host->qp.counters().data_packets_sent;
      EXPECT_LE(of_qp, host->device.counters().data_packets_sent);
      EXPECT_OK(host->qp.error());
      EXPECT_FALSE(host->device.PollEvent());
    }
    std::this_thread::sleep_for(200us);
  }

  Host a{OpenLossy(1)};
  Host b{OpenLossy(2)};
  SharedReceiveQueue shared = b.domain.CreateSharedReceiveQueue().value();
  std::vector<Tag> a_tags;
  std::vector<Tag> b_tags;
  Memory inbox{b.domain, kReceives * kSize};
  Memory total{b.domain, 8};
  std::atomic<uint64_t> next_slot = 0;
  std::array<std::atomic<uint32_t>, kWorkers> completed = {};
  std::array<std::atomic<bool>, kWorkers * kRounds> returned = {};
};

TEST_F(Threads, PostEveryOperationWhileOthersPollWaitSleepAndRegister) {
  const std::jthread poller = Repeat([this] {
    TakeWaiting();
    std::this_thread::sleep_for(100us);
  });
  const std::jthread waiter = Repeat([this] {
    if (const absl::StatusOr<Completion> completion = a.cq.Wait(10ms); completion.ok())
      Take(*completion);
  });
  const std::jthread sleeper = Repeat([this] {
    if (ArmAndSleep(a.cq, 10ms)) TakeWaiting();
  });
  const std::jthread onlooker = Repeat([this] { LookAround(); });

  const std::array<Tag*, kWorkers> tags = {&a.qp, &a.qp, &a_tags[0], &a_tags[1]};
  std::array<std::jthread, kWorkers> workers;
  for (uint32_t worker = 0; worker < kWorkers; ++worker) {
    workers[worker] = std::jthread([&, worker] {
      for (uint32_t round = 0; round < kRounds; ++round) {
        ASSERT_NO_FATAL_FAILURE(PlayRound(*tags[worker], worker, round));
      }
    });
  }
  TakeReceives();
  for (std::jthread& worker : workers) worker.join();
  SynchronizeWithTarget();
  EXPECT_EQ(WordOf(total), kWorkers * kRounds);
}

}  // namespace
}  // namespace metaroce::test
