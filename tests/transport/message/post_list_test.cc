// Tag::Post().

#include <cstring>
#include <vector>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using testing::ElementsAre;
using enum absl::StatusCode;

class PostList : public testing::Test {
 protected:
  // The first eight bytes of each buffer, then the second eight, and so on.
  std::vector<WorkRequest> Writes(size_t count) const {
    std::vector<WorkRequest> list;
    list.reserve(count);
    for (size_t i = 0; i < count; ++i) {
      list.push_back({Operation::kWrite,
                      source_.region.Slice(8 * i, 8),
                      target_.region.remote().Slice(8 * i, 8),
                      {.id = i}});
    }
    return list;
  }

  void ExpectNothingPosted() {
    EXPECT_EQ(pair_.a.qp.send_room(), 8U);
    EXPECT_FALSE(pair_.Finish(1, 0, std::chrono::milliseconds(10)));
    EXPECT_TRUE(target_.IsZero());
  }

  SimPair pair_{{.qp = {.send_depth = 8}}};
  Memory source_{pair_.a.domain, Pattern(128, 1)};
  Memory target_{pair_.b.domain, 128};
};

TEST_F(PostList, TakesEveryKindOfRequestInOrder) {
  Memory results(pair_.a.domain, 24);
  const RemoteBuffer word = target_.region.remote().Slice(64, 8);
  ASSERT_OK(pair_.b.qp.Receive(target_.region.Slice(32, 16)));
  const std::vector<WorkRequest> list = {
      {Operation::kSend, source_.region.Slice(32, 16), {}, {.id = 1}},
      {Operation::kFetchAdd, results.region.Slice(0, 8), word, {.id = 2}, 5},
      {Operation::kCompareSwap, results.region.Slice(8, 8), word, {.id = 3}, 9, 5},
      {Operation::kRead, results.region.Slice(16, 8), word, {.id = 4, .fence = true}}};
  ASSERT_OK(pair_.a.qp.Post(list));
  ASSERT_TRUE(pair_.Finish(4, 1));
  EXPECT_THAT(pair_.a.done, ElementsAre(Succeeded(1), Succeeded(2), Succeeded(3), Succeeded(4)));
  std::vector<uint64_t> words(3);
  std::memcpy(words.data(), results.bytes.data(), 24);
  EXPECT_THAT(words, ElementsAre(0, 5, 9));
  EXPECT_EQ(std::memcmp(&target_.bytes[32], &source_.bytes[32], 16), 0);
}

TEST_F(PostList, ARequestKeepsItsListOfBuffers) {
  std::vector<WorkRequest> list;
  for (size_t at = 0; at < 128; at += 32) {
    const RemoteBuffer to = target_.region.remote().Slice(at, 32);
    const auto part = [&](size_t i) { return source_.region.Slice(at + 8 * i, 8); };
    list.push_back({Operation::kWrite, {part(0), part(1)}, to});
    const std::vector<LocalBuffer> parts = {part(2), part(3)};
    list.push_back({Operation::kWrite, parts, to.Slice(16, 16)});
  }
  ASSERT_OK(pair_.a.qp.Post(list));
  ASSERT_TRUE(pair_.Finish(8));
  EXPECT_EQ(target_.bytes, source_.bytes);
}

TEST_F(PostList, AnEmptyOneDoesNothing) {
  EXPECT_OK(pair_.a.qp.Post({}));
  ExpectNothingPosted();
}

TEST_F(PostList, OneBadRequestRefusesAllAndIsNamed) {
  std::vector<WorkRequest> list = Writes(4);
  list[2].remote.size = 4;
  EXPECT_THAT(pair_.a.qp.Post(list),
              IsError(kInvalidArgument, "index 2 of the list: a write of 8 bytes does not fit"));
  list[2] = {.operation = Operation::kReceive};
  EXPECT_THAT(pair_.a.qp.Post(list), IsError(kInvalidArgument, "the operation must be"));
  list[2] = {.operation = Operation::kBind};
  EXPECT_THAT(pair_.a.qp.Post(list), IsError(kInvalidArgument, "a bind needs a binding"));
  list[2] = {.operation = Operation::kInvalidate, .local = source_.region};
  EXPECT_THAT(pair_.a.qp.Post(list), IsError(kInvalidArgument, "takes no local buffer"));
  ExpectNothingPosted();
}

TEST_F(PostList, ADeferredErrorFailsItsRequestInItsTurn) {
  std::vector<WorkRequest> list = Writes(4);
  list[2].remote.size = 4;
  list[2].options.defer_errors = true;
  ASSERT_OK(pair_.a.qp.Post(list));
  ASSERT_TRUE(pair_.Finish(4));
  EXPECT_THAT(pair_.a.done,
              ElementsAre(Succeeded(0), Succeeded(1), Ended(2, CompletionStatus::kLocalLengthError),
                          Ended(3, CompletionStatus::kFlushed)));
  EXPECT_EQ(target_.bytes[24], std::byte{0});
}

TEST_F(PostList, OneThatDoesNotFitIsRefusedWhole) {
  EXPECT_THAT(pair_.a.qp.Post(Writes(9)), IsError(kInvalidArgument, "can never fit"));
  ExpectNothingPosted();
  ASSERT_OK(pair_.a.qp.Post(Writes(5)));
  EXPECT_THAT(pair_.a.qp.Post(Writes(4)), IsError(kResourceExhausted, "room for 3 of these 4"));
  EXPECT_OK(pair_.a.qp.Post(Writes(3)));
  EXPECT_TRUE(pair_.Finish(8));
}

}  // namespace
}  // namespace metaroce::test
