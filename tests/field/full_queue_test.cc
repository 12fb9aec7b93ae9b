// A program stops polling one completion queue while its traffic goes on (§5.3.5).

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

constexpr uint32_t kCapacity = 4;
constexpr uint64_t kQueueId = 77;
constexpr uint64_t kMessages = 12;
constexpr size_t kMessageBytes = 5000;

// The parameter is `fail_on_overflow`. Tag 1 of `a` is the one that nobody polls.
class FullQueue : public testing::TestWithParam<bool> {
 protected:
  // One at a time, so that the overflow comes between two of them.
  void SendAll(Tag& from, Tag& to, Memory& source, Memory& target) {
    for (uint64_t id = 0; id < kMessages; ++id) {
      ASSERT_OK(to.Receive(target.region.Slice(id * kMessageBytes, kMessageBytes), {.id = id}));
      ASSERT_OK(from.Send(source.region.Slice(id * kMessageBytes, kMessageBytes), {.id = id}));
      pair.network.RunFor(1ms);
    }
  }

  void ExpectEarlierCompletionsAndThenDataLoss() {
    std::array<Completion, kMessages> batch;
    ASSERT_EQ(stalled_cq.Poll(batch).value(), kCapacity);
    for (uint64_t id = 0; id < kCapacity; ++id) {
      EXPECT_THAT(batch[id], Succeeded(id));
      EXPECT_EQ(batch[id].bytes, kMessageBytes);
    }
    const auto lost = IsError(absl::StatusCode::kDataLoss, "capacity of 4");
    EXPECT_THAT(stalled_cq.Poll(batch).status(), lost);
    EXPECT_THAT(stalled_cq.Wait(1s).status(), lost);
  }

  void ExpectEachEventOnce() {
    std::vector<EventKind> kinds;
    while (const std::optional<AsyncEvent> event = pair.a.device.PollEvent()) {
      EXPECT_EQ(event->qp_number, pair.a.qp.number());
      EXPECT_EQ(event->tag, 1);
      if (GetParam() && event->kind == EventKind::kTagError) continue;
      EXPECT_EQ(event->cq_id, kQueueId);
      EXPECT_THAT(event->cause, IsError(absl::StatusCode::kDataLoss, "overflowed"));
      kinds.push_back(event->kind);
    }
    EXPECT_THAT(kinds,
                ElementsAre(EventKind::kCompletionQueueOverflow, EventKind::kCompletionLost));
  }

  void ExpectOthersUnaffected() {
    QueuePair other_a = pair.a.domain.CreateQueuePair(pair.a.cq).value();
    QueuePair other_b = pair.b.domain.CreateQueuePair(pair.b.cq).value();
    Connect(other_a, other_b);
    Memory source(pair.a.domain, Pattern(kMessageBytes, 2));
    for (QueuePair* qp : {&pair.a.qp, &other_a}) {
      Memory target(pair.b.domain, kMessageBytes);
      pair.a.done.clear();
      ASSERT_OK(qp->Write(source.region, target.region.remote()));
      ASSERT_TRUE(pair.Finish(1));
      EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(0)));
      EXPECT_EQ(target.bytes, source.bytes);
    }
  }

  void ExpectOverflowAlone(const Memory& source, const Memory& target) {
    ExpectEarlierCompletionsAndThenDataLoss();
    ExpectEachEventOnce();
    EXPECT_EQ(stalled.error().ok(), !GetParam());
    // The message whose completion did not fit is the last that a failing tag carries.
    std::vector<std::byte> expected = source.bytes;
    if (GetParam()) expected.resize((kCapacity + 1) * kMessageBytes);
    expected.resize(source.bytes.size());
    EXPECT_TRUE(target.bytes == expected);
    ExpectOthersUnaffected();
  }

  SimPair pair{{.config = {.transport = {.fail_on_overflow = GetParam()}}}};
  CompletionQueue stalled_cq =
      pair.a.device.CreateCompletionQueue({.capacity = kCapacity, .id = kQueueId}).value();
  Tag stalled = pair.a.qp.CreateTag(1, stalled_cq).value();
  Tag peer = pair.b.qp.CreateTag(1, pair.b.cq).value();
};

INSTANTIATE_TEST_SUITE_P(Field, FullQueue, testing::Bool(),
                         [](const auto& test) { return test.param ? "Failing" : "CarryingOn"; });

TEST_P(FullQueue, AStalledSenderKeepsEarlierCompletionsAndHarmsNothingElse) {
  Memory source(pair.a.domain, Pattern(kMessages * kMessageBytes, 1));
  Memory target(pair.b.domain, kMessages * kMessageBytes);
  SendAll(stalled, peer, source, target);
  ExpectOverflowAlone(source, target);
}

TEST_P(FullQueue, AStalledReceiverKeepsEarlierCompletionsAndLeavesNoSenderWaiting) {
  Memory source(pair.b.domain, Pattern(kMessages * kMessageBytes, 1));
  Memory target(pair.a.domain, kMessages * kMessageBytes);
  SendAll(peer, stalled, source, target);
  ASSERT_TRUE(pair.Finish(0, kMessages));
  EXPECT_EQ(pair.b.done.back().ok(), !GetParam());
  ExpectOverflowAlone(source, target);
}

TEST_P(FullQueue, AQueueThatIsExactlyFullLosesNothing) {
  for (uint64_t id = 0; id < kCapacity; ++id) {
    ASSERT_OK(peer.Receive({}));
    ASSERT_OK(stalled.Send({}, {.id = id}));
  }
  pair.network.RunFor(1s);
  std::array<Completion, kMessages> batch;
  EXPECT_EQ(stalled_cq.Poll(batch).value(), kCapacity);
  EXPECT_EQ(stalled_cq.Poll(batch).value(), 0U);
  EXPECT_FALSE(pair.a.device.PollEvent());
}

// Each round fills both work queues, and polls fewer completions than they give.
TEST(CompletionQueueSize, OneAsLargeAsItsQueuesOrLargerNeverOverflows) {
  for (const uint32_t spare : {0, 20}) {
    SimPair pair({.connect = false});
    CompletionQueue cq = pair.a.device.CreateCompletionQueue({.capacity = 24 + spare}).value();
    QueuePair qp =
        pair.a.domain.CreateQueuePair(cq, {.send_depth = 16, .receive_depth = 8}).value();
    Connect(qp, pair.b.qp);
    uint32_t outstanding = 0;
    uint32_t most = 0;
    for (int round = 0; round < 50; ++round) {
      for (; qp.Send({}).ok(); ++outstanding) ASSERT_OK(pair.b.qp.Receive({}));
      for (; qp.Receive({}).ok(); ++outstanding) ASSERT_OK(pair.b.qp.Send({}));
      pair.network.RunFor(1ms);
      most = std::max(most, outstanding);
      std::array<Completion, 4> batch;
      const absl::StatusOr<size_t> polled = cq.Poll(batch);
      ASSERT_OK(polled.status());
      outstanding -= *polled;
    }
    EXPECT_FALSE(pair.a.device.PollEvent());
    EXPECT_EQ(most, 24 + spare) << "the spare room is used";
  }
}

}  // namespace
}  // namespace metaroce::test
