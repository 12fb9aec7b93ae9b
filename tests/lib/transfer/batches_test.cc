#include <algorithm>
#include <atomic>
#include <cstring>
#include <deque>
#include <memory>
#include <thread>

#include "base/random.h"
#include "fixture.h"
#include "tests/support/log.h"
#include "tests/support/mapping.h"

namespace metaroce::transfer {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

BatchOptions OneBlock(uint64_t local, uint64_t remote, uint64_t size) {
  return {.blocks = {{{local, remote, size}}}};
}

Config LossyConfig() {
  Config config = ConfigForReusedBytes();
  config.faults = {.loss = 0.02, .reorder = 0.05, .duplicate = 0.01, .corrupt = 0.005};
  return config;
}

TEST(TransferBatches, WritesAndReadsAWholeBuffer) {
  const Bytes data = Pattern(9 * kMiB + 13, 1);
  Bytes cache(data.size());
  Bytes copy(data.size());
  Pair pair;
  ASSERT_OK(pair.server.Expose("kv", cache, kWritable));

  const Batch write = pair.peer.Write(data, "kv");
  EXPECT_EQ(write.bytes_total(), data.size());
  ASSERT_OK(Result(write));
  EXPECT_TRUE(write.done());
  EXPECT_EQ(write.bytes_moved(), data.size());
  ASSERT_OK(Result(pair.peer.Read("kv", copy)));
  EXPECT_TRUE(copy == data);
}

TEST(TransferBatches, ScattersMoreBlocksThanAnyQueueHolds) {
  constexpr uint64_t kBlocks = 20000;
  constexpr uint64_t kSize = 24;
  const Bytes data = Pattern(kBlocks * kSize, 2);
  Bytes cache(2 * data.size());
  Bytes expected = cache;
  Bytes copy(data.size());
  std::vector<Block> blocks;
  for (uint64_t i = 0; i < kBlocks; ++i) {
    blocks.push_back({i * kSize, i * 7919 % kBlocks * 2 * kSize, kSize});
    std::memcpy(&expected[blocks.back().remote], &data[i * kSize], kSize);
  }
  Pair pair;
  ASSERT_OK(pair.server.Expose("kv", cache, kWritable));
  ASSERT_OK(Result(pair.peer.Write(data, "kv", {.blocks = blocks})));
  ASSERT_OK(Result(pair.peer.Read("kv", copy, {.blocks = blocks})));
  ASSERT_OK(pair.server.Withdraw("kv"));
  EXPECT_TRUE(cache == expected);
  EXPECT_TRUE(copy == data);
}

TEST(TransferBatches, NoBlocksMoveNothingButStillNeedTheBuffer) {
  const Bytes data = Pattern(100, 3);
  Bytes cache(100);
  Pair pair;
  ASSERT_OK(pair.server.Expose("kv", cache, kWritable));
  ASSERT_OK(pair.server.Expose("empty", {}));
  ASSERT_OK(
      Result(pair.peer.Write(data, "kv", {.blocks = std::vector<Block>(), .notify = "none"})));
  EXPECT_EQ(NextMessage(pair.server), "none");
  EXPECT_EQ(cache, Bytes(100));
  EXPECT_OK(Result(pair.peer.Read("empty", {})));
  EXPECT_THAT(Result(pair.peer.Read("other", {})), IsError(StatusCode::kNotFound, "\"other\""));
}

TEST(TransferBatches, AMistakeNamesItsCauseAndMovesNothing) {
  const Bytes data = Pattern(1000, 4);
  Bytes cache(500);
  Bytes fixed(500);
  Pair pair;
  ASSERT_OK(pair.server.Expose("kv", cache, kWritable));
  ASSERT_OK(pair.server.Expose("weights", fixed));
  const auto write = [&](std::string_view name, std::vector<Block> blocks) {
    return Result(pair.peer.Write(data, name, {.blocks = std::move(blocks), .notify = "wrong"}));
  };

  EXPECT_THAT(
      write("kv", {{0, 0, 8}, {8, 493, 8}}),
      IsError(StatusCode::kOutOfRange,
              "block 1 (local 8, remote 493, size 8) ends beyond the buffer, which has 500"));
  EXPECT_THAT(write("kv", {{0, 0, 8}, {993, 8, 8}}),
              IsError(StatusCode::kOutOfRange, "beyond the local memory, which has 1000"));
  EXPECT_THAT(write("kv", {{0, 0, 8}, {100, 7, 8}}),
              IsError(StatusCode::kInvalidArgument, "overlap"));
  EXPECT_THAT(write("weights", {{0, 0, 8}}), IsError(StatusCode::kPermissionDenied, "read-only"));
  EXPECT_THAT(write("KV", {{0, 0, 8}}),
              IsError(StatusCode::kNotFound, "there is \"kv\", \"weights\""));
  EXPECT_THAT(write("", {}), IsError(StatusCode::kInvalidArgument, "name"));
  EXPECT_THAT(Result(pair.peer.Write(data, "kv")),
              IsError(StatusCode::kOutOfRange, "has 1000 bytes, and the buffer only 500"));
  EXPECT_THAT(Result(pair.peer.Read("kv", data)),
              IsError(StatusCode::kInvalidArgument, "read-only"));
  EXPECT_THAT(pair.server.Expose("kv", data, kWritable),
              IsError(StatusCode::kInvalidArgument, "read-only"));

  ASSERT_OK(Result(pair.peer.Notify("right")));
  EXPECT_EQ(NextMessage(pair.server), "right");
  EXPECT_EQ(cache, Bytes(500));
  EXPECT_EQ(fixed, Bytes(500));
}

TEST(TransferBatches, OneMayComeBeforeANewEndpointHasExposedItsBuffer) {
  const Bytes weights = Pattern(100, 14);
  Bytes copy(weights.size());
  // It starts again if a busy machine has used up the 2 s.
  ASSERT_TRUE(test::Eventually([&] {
    const auto start = std::chrono::steady_clock::now();
    Pair pair;
    const Batch early = pair.peer.Read("w", copy);
    const Batch wrong = pair.peer.Read("never", {});
    // Its answer comes after the peer has seen both.
    EXPECT_OK(pair.peer.List().status());
    EXPECT_OK(pair.server.Expose("w", weights));
    if (std::chrono::steady_clock::now() - start >= std::chrono::seconds(2)) return false;
    EXPECT_OK(Result(early));
    EXPECT_THAT(Result(wrong), IsError(StatusCode::kNotFound, "has not been exposed"));
    return true;
  }));
  EXPECT_EQ(copy, weights);
}

TEST(TransferBatches, OneThatSucceedsNeverStraddlesAReplacement) {
  const auto filled = [](int value) { return std::make_shared<Bytes>(3 * kMiB, std::byte(value)); };
  Bytes copy(3 * kMiB);
  Random random(5);
  Pair pair;
  ASSERT_OK(pair.server.Expose("w", filled(0)));
  for (int round = 1; round < 100; ++round) {
    const auto next = filled(round);
    const Batch batch = pair.peer.Read("w", copy);
    std::this_thread::sleep_for(std::chrono::microseconds(random.Below(1000)));
    ASSERT_OK(pair.server.Expose("w", next));
    if (const absl::Status result = Result(batch); result.ok()) {
      ASSERT_EQ(std::memcmp(copy.data(), &copy[1], copy.size() - 1), 0) << round;
    } else {
      EXPECT_THAT(result, IsError(StatusCode::kAborted, "replaced during the batch"));
    }
  }
}

TEST(TransferBatches, ListsReplacesAndWithdraws) {
  const Bytes first = Pattern(100, 5);
  const Bytes second = Pattern(200, 6);
  Bytes copy(100);
  Bytes longer(200);
  Pair pair;
  ASSERT_OK(pair.server.Expose("w", first));
  ASSERT_OK(pair.server.Expose("a", longer, kWritable));
  EXPECT_THAT(pair.peer.List().value(),
              ElementsAre(BufferInfo{"a", 200, true}, BufferInfo{"w", 100, false}));
  ASSERT_OK(Result(pair.peer.Read("w", copy)));

  ASSERT_OK(pair.server.Expose("w", second));
  ASSERT_OK(Result(pair.peer.Read("w", longer)));
  EXPECT_EQ(longer, second);

  ASSERT_OK(pair.server.Withdraw("w"));
  EXPECT_THAT(Result(pair.peer.Read("w", copy)), IsError(StatusCode::kNotFound, "withdrawn"));
  EXPECT_THAT(pair.server.Withdraw("w"), IsError(StatusCode::kNotFound, "\"w\""));
  EXPECT_THAT(pair.server.buffers(), ElementsAre(BufferInfo{"a", 200, true}));
}

// Under loss, the news of the replacement often comes after the request that it refuses.
TEST(TransferBatches, ABatchAfterAReplacementReachesTheNewBuffer) {
  Bytes copy(5000);
  Config config = TestConfig();
  config.faults.loss = 0.1;
  Pair pair(config);
  for (uint64_t round = 0; round < 100; ++round) {
    const auto weights = std::make_shared<const Bytes>(Pattern(copy.size(), round));
    ASSERT_OK(pair.server.Expose("w", weights));
    ASSERT_OK(Result(pair.peer.Read("w", copy)));
    ASSERT_TRUE(copy == *weights) << round;
  }
}

TEST(TransferBatches, AWithdrawalFailsOnlyTheBatchesOfThatBuffer) {
  const Bytes data = Pattern(kMiB, 7);
  Bytes doomed(kMiB);
  Bytes kept(8 * data.size());
  Pair pair(LossyConfig());
  ASSERT_OK(pair.server.Expose("doomed", doomed, kWritable));
  ASSERT_OK(pair.server.Expose("kept", kept, kWritable));

  std::vector<Batch> others;
  const auto write_kept = [&](size_t count) {
    for (; count > 0; --count) {
      others.push_back(pair.peer.Write(data, "kept", OneBlock(0, others.size() * kMiB, kMiB)));
    }
  };
  write_kept(4);
  const Batch batch = pair.peer.Write(data, "doomed", {Endless().blocks, "never"});
  write_kept(4);
  ASSERT_TRUE(test::Eventually([&] { return batch.bytes_moved() > 0; }));
  ASSERT_OK(pair.server.Withdraw("doomed"));
  doomed = Bytes();

  EXPECT_THAT(Result(batch), IsError(StatusCode::kAborted, "withdrawn during the batch"));
  for (const Batch& other : others) EXPECT_OK(Result(other));
  pair.peer.Notify("kept");
  EXPECT_EQ(NextMessage(pair.server), "kept");
  for (size_t at = 0; at < kept.size(); at += kMiB) {
    EXPECT_TRUE(std::equal(data.begin(), data.end(), kept.begin() + at)) << at;
  }
}

TEST(TransferBatches, MemoryThatIsGoneAtEitherEndFailsThatBatchAlone) {
  test::Mapping theirs(kMiB, test::Loss::kProtect);
  test::Mapping ours(kMiB, test::Loss::kProtect);
  const Bytes data = Pattern(kMiB, 8);
  Bytes cache(kMiB);
  Bytes spare(kMiB);
  Pair pair(LossyConfig());
  ASSERT_OK(pair.server.Expose("lost", theirs.bytes(), kWritable));
  ASSERT_OK(pair.server.Expose("kv", cache, kWritable));
  ASSERT_OK(pair.server.Expose("spare", spare, kWritable));
  theirs.Lose(kMiB / 2);
  ours.Lose(kMiB / 2);
  for (int round = 0; round < 5; ++round) {
    Bytes copy(kMiB);
    Bytes unused(kMiB);
    const Batch write = pair.peer.Write(data, "kv");
    const Batch to_lost = pair.peer.Write(data, "lost");
    const Batch from_ours = pair.peer.Write(ours.bytes(), "spare");
    const Batch read = pair.peer.Read("kv", copy);
    const Batch from_lost = pair.peer.Read("lost", unused);
    EXPECT_THAT(Result(to_lost),
                IsError(StatusCode::kAborted, "unmapped or protected at the peer"));
    EXPECT_THAT(Result(from_lost),
                IsError(StatusCode::kAborted, "unmapped or protected at the peer"));
    EXPECT_THAT(Result(from_ours), IsError(StatusCode::kAborted, "write to \"spare\""));
    EXPECT_OK(Result(write));
    EXPECT_OK(Result(read));
    EXPECT_TRUE(copy == data);
  }
}

// Nothing waits until the end, so the result is right only if batches that share bytes take turns,
// and if those that share a QP with a failing one are carried out in full.
TEST(TransferBatches, RandomBatchesTakeEffectInTheOrderOfTheCalls) {
  constexpr size_t kBytes = 2 * kMiB;
  test::Mapping lost(kBytes, test::Loss::kProtect);
  const Bytes unchanging(kBytes);
  Bytes local = Pattern(kBytes, 9);
  Bytes remote = Pattern(kBytes, 10);
  Bytes model_local = local;
  Bytes model_remote = remote;
  Pair pair(LossyConfig());
  ASSERT_OK(pair.server.Expose("kv", remote, kWritable));
  ASSERT_OK(pair.server.Expose("lost", lost.bytes(), kWritable));
  lost.Lose();

  Random random(4);
  std::deque<std::pair<Batch, bool>> batches;
  for (int round = 0; round < 400; ++round) {
    const uint64_t size = 1 + random.Below(uint64_t{2} << random.Below(19));
    const uint64_t here = random.Below(kBytes - size);
    const uint64_t there = random.Below(kBytes - size);
    const BatchOptions block = OneBlock(here, there, size);
    if (random.Chance(0.1)) {
      batches.emplace_back(pair.peer.Write(unchanging, "lost", block), false);
    } else if (random.Chance(0.5)) {
      batches.emplace_back(pair.peer.Write(local, "kv", block), true);
      std::memcpy(&model_remote[there], &model_local[here], size);
    } else {
      batches.emplace_back(pair.peer.Read("kv", local, block), true);
      std::memcpy(&model_local[here], &model_remote[there], size);
    }
  }
  for (const auto& [batch, succeeds] : batches) {
    const absl::Status result = Result(batch);
    EXPECT_EQ(result.ok(), succeeds) << result;
  }
  ASSERT_OK(pair.server.Withdraw("kv"));
  EXPECT_TRUE(local == model_local);
  EXPECT_TRUE(remote == model_remote);
}

TEST(TransferBatches, HoldsOwnedMemoryJustAsLongAsItIsExposedOrInUse) {
  Pair pair;
  auto cache = std::make_shared<Bytes>(8 * kMiB);
  auto data = std::make_shared<Bytes>(Pattern(cache->size(), 11));
  const std::weak_ptr<Bytes> weak_cache = cache;
  const std::weak_ptr<Bytes> weak_data = data;
  ASSERT_OK(pair.server.Expose("kv", std::exchange(cache, nullptr), kWritable));
  const Batch batch = pair.peer.Write(std::exchange(data, nullptr), "kv", {.notify = "done"});
  ASSERT_OK(Result(batch));
  EXPECT_TRUE(weak_data.expired());
  EXPECT_EQ(NextMessage(pair.server), "done");
  ASSERT_FALSE(weak_cache.expired());
  EXPECT_TRUE(*weak_cache.lock() == Pattern(8 * kMiB, 11));
  ASSERT_OK(pair.server.Expose("kv", {}));
  EXPECT_TRUE(weak_cache.expired());
}

TEST(TransferBatches, DroppingAHandleWaitsIfTheMemoryHasNoOwner) {
  const Bytes weights = Pattern(8 * kMiB, 12);
  Bytes copy(weights.size());
  Pair pair;
  ASSERT_OK(pair.server.Expose("w", weights));
  pair.peer.Read("w", copy);
  EXPECT_TRUE(copy == weights);
}

TEST(TransferBatches, LogsOnlyAFailureThatNobodyWaitedFor) {
  const test::CapturedLog log;
  Pair pair;
  EXPECT_FALSE(Result(pair.peer.Read("seen", {})).ok());
  pair.peer.Read("unseen", {});
  pair.peer.Read("unseen", {});
  // It returns only when the thread that ended those has let go of them.
  pair.peer.Close();
  const std::vector<std::string> lines = test::CapturedLog::Lines();
  EXPECT_THAT(lines, testing::Contains(HasSubstr("read from \"unseen\"")).Times(1));
  EXPECT_THAT(lines, testing::Not(testing::Contains(HasSubstr("\"seen\""))));
}

TEST(TransferBatches, CallsBackOnceWhetherItHasEndedOrNot) {
  const Bytes weights = Pattern(4 * kMiB, 13);
  Bytes copy(weights.size());
  std::atomic<int> calls = 0;
  Pair pair;
  ASSERT_OK(pair.server.Expose("w", weights));
  const Batch batch = pair.peer.Read("w", copy);
  batch.OnDone([&] { ++calls; });
  ASSERT_TRUE(test::Eventually([&] { return calls == 1; }));
  EXPECT_TRUE(batch.done());
  batch.OnDone([&] { ++calls; });
  EXPECT_EQ(calls, 2);
}

TEST(TransferBatches, ThreadsShareAPeerWhileBuffersComeAndGo) {
  constexpr size_t kThreads = 3;
  constexpr size_t kPart = 300'000;
  Bytes cache(kThreads * kPart);
  Pair pair(ConfigForReusedBytes());
  ASSERT_OK(pair.server.Expose("kv", cache, kWritable));
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (size_t thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      for (uint64_t round = 0; round < 20; ++round) {
        const Bytes data = Pattern(kPart, thread * 100 + round);
        Bytes copy(kPart);
        EXPECT_OK(pair.server.Expose("other", std::make_shared<Bytes>(10)));
        const Batch write = pair.peer.Write(data, "kv", OneBlock(0, thread * kPart, kPart));
        EXPECT_OK(Result(pair.peer.Read("kv", copy, OneBlock(0, thread * kPart, kPart))));
        EXPECT_TRUE(copy == data);
      }
    });
  }
}

}  // namespace
}  // namespace metaroce::transfer
