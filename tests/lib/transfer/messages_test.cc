#include <atomic>

#include "fixture.h"

namespace metaroce::transfer {
namespace {

TEST(TransferMessages, ComeInOrderAndAfterAllEarlierData) {
  constexpr size_t kPart = 700'000;
  constexpr size_t kParts = 12;
  const Bytes data = Pattern(kParts * kPart, 1);
  Bytes cache(data.size());
  Config config = TestConfig();
  config.faults = {.loss = 0.03, .reorder = 0.1};
  Pair pair(config);
  ASSERT_OK(pair.server.Expose("kv", cache, kWritable));

  std::vector<Batch> batches;
  for (size_t part = 0; part < kParts; ++part) {
    BatchOptions options = {.blocks = {{{part * kPart, part * kPart, kPart}}}};
    if (part % 2 == 0) options.notify = absl::StrCat(part);
    batches.push_back(pair.peer.Write(data, "kv", options));
    if (part % 2 == 1) batches.push_back(pair.peer.Notify(absl::StrCat(part)));
  }
  for (size_t part = 0; part < kParts; ++part) {
    ASSERT_EQ(NextMessage(pair.server), absl::StrCat(part));
    ASSERT_TRUE(std::equal(data.begin(), data.begin() + (part + 1) * kPart, cache.begin())) << part;
  }
}

TEST(TransferMessages, HaveAnyLengthUpToTheLimit) {
  Pair pair;
  for (const size_t size :
       {size_t{0}, size_t{1}, kMaxInlineBytes, kMaxInlineBytes + 1, kMaxMessageBytes}) {
    const Bytes bytes = Pattern(size, size);
    const std::string message(reinterpret_cast<const char*>(bytes.data()), size);
    ASSERT_OK(Result(pair.peer.Notify(message)));
    EXPECT_TRUE(NextMessage(pair.server) == message) << size;
  }
  EXPECT_THAT(Result(pair.peer.Notify(std::string(kMaxMessageBytes + 1, 'x'))),
              IsError(StatusCode::kInvalidArgument, "at most 1048576 bytes"));
}

TEST(TransferMessages, TheServerAnswersThroughTheSender) {
  const Bytes weights = Pattern(100'000, 2);
  Bytes wanted(weights.size());
  Pair pair;
  ASSERT_OK(pair.client.Expose("here", wanted, kWritable));
  pair.peer.Notify("send them");

  const Message request = pair.server.Wait(kForever).value();
  EXPECT_THAT(pair.server.peers(), testing::ElementsAre(request.peer));
  EXPECT_THAT(request.peer.name(), testing::HasSubstr(absl::StrCat("process ", getpid())));
  ASSERT_OK(Result(request.peer.Write(weights, "here", {.notify = "sent"})));
  const Message answer = pair.client.Wait(kForever).value();
  EXPECT_EQ(answer.peer, pair.peer);
  EXPECT_EQ(answer.data.value(), "sent");
  EXPECT_TRUE(wanted == weights);
}

TEST(TransferMessages, AFullInboxHoldsUpMessagesAndNothingElse) {
  const Bytes weights = Pattern(1000, 3);
  Bytes copy(weights.size());
  Pair pair;
  ASSERT_OK(pair.server.Expose("w", weights));
  const auto numbered = [](int i) { return std::string(kMaxMessageBytes, static_cast<char>(i)); };
  for (int i = 0; i < 64; ++i) pair.peer.Notify(numbered(i));
  ASSERT_OK(Result(pair.peer.WhenFlushed()));

  const Batch held = pair.peer.Notify(numbered(64));
  ASSERT_OK(Result(pair.peer.Read("w", copy)));
  EXPECT_THAT(held.Wait(std::chrono::milliseconds(100)),
              IsError(StatusCode::kDeadlineExceeded, "still going on"));
  const Batch flush = pair.peer.WhenFlushed();
  EXPECT_FALSE(flush.done());
  for (int i = 0; i <= 64; ++i) ASSERT_TRUE(NextMessage(pair.server) == numbered(i)) << i;
  EXPECT_OK(Result(flush));
  EXPECT_OK(held.Wait(Duration::zero()));
}

TEST(TransferMessages, AWaitEndsIfNoneCanCome) {
  Endpoint lonely = OpenClient();
  EXPECT_THAT(lonely.Wait().status(), IsError(StatusCode::kFailedPrecondition, "no peer"));
  lonely.address();
  EXPECT_THAT(lonely.Wait(Duration::zero()).status(), IsError(StatusCode::kDeadlineExceeded, ""));

  Pair pair;
  std::atomic<int> calls = 0;
  pair.client.OnMessage([&] { ++calls; });
  EXPECT_EQ(calls, 0);
  pair.server.Close();
  EXPECT_THAT(pair.client.Wait().status(), IsError(StatusCode::kFailedPrecondition, "no peer"));
  EXPECT_THAT(pair.server.Wait().status(), IsError(StatusCode::kFailedPrecondition, "closed"));
  EXPECT_EQ(calls, 1);
}

// The server's goodbye may be all that tells the client, since many of its acks are lost.
TEST(TransferMessages, OneThatArrivedSucceedsThoughThePeerClosesAtOnce) {
  Endpoint client = OpenClient();
  for (uint64_t seed = 1; seed <= 10; ++seed) {
    Config config = TestConfig();
    config.faults = {.loss = 0.3, .seed = seed};
    Endpoint server = OpenServer(config);
    const Batch batch = ConnectTo(client, server).Notify("last");
    EXPECT_EQ(NextMessage(server), "last");
    server.Close();
    EXPECT_OK(Result(batch));
  }
}

}  // namespace
}  // namespace metaroce::transfer
