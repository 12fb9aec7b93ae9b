// Memory that goes away while it is registered: each kind of access, and each way for it to go.

#include <algorithm>
#include <chrono>
#include <string>
#include <utility>

#include "memory_pair.h"
#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr auto kLocalError = CompletionStatus::kLocalProtectionError;
constexpr auto kAccessError = CompletionStatus::kRemoteAccessError;

// Of a region of `a` and one of `b`, a test loses the second half of one. Requests begin 3 packets
// or so before that, so that a train runs into it.
class LostMemory : public testing::TestWithParam<Loss>, protected ManualPair {
 protected:
  static constexpr size_t kHalf = 4 * Mapping::kPage;
  static constexpr size_t kStart = 13'000;
  static constexpr size_t kLength = 2 * kHalf - kStart;
  static constexpr std::byte kOld{0x11};
  static constexpr std::byte kLater{0x22};

  void SetUp() override {
    if (MapsAgain(GetParam()) && !HasUserfaultfd()) GTEST_SKIP() << kNoUserfaultfd;
    std::ranges::fill(at_a_.bytes(), kOld);
    std::ranges::fill(at_b_.bytes(), kOld);
    // It takes the queue pair out of fast start.
    ASSERT_OK(a.qp.Write(local_, remote_));
    ASSERT_THAT(Next(a), Succeeded(0));
  }

  // What was mapped later has been neither written nor read.
  void TearDown() override {
    if (lost_ == nullptr) return;
    EXPECT_TRUE((lost_ == &at_a_ ? at_b_ : at_a_).IsAll(kOld, 0, 2 * kHalf));
    EXPECT_TRUE(!MapsAgain(GetParam()) || lost_->IsAll(kLater, kHalf, 2 * kHalf));
  }

  void LoseHalf(Mapping& mapping) {
    lost_ = &mapping;
    mapping.Lose(kHalf);
    if (MapsAgain(GetParam())) std::ranges::fill(mapping.bytes().subspan(kHalf), kLater);
  }

  // A packet straddles the two.
  std::vector<LocalBuffer> TwoParts(const MemoryRegion& region) const {
    return {region.Slice(0, 100), region.Slice(kHalf, 100)};
  }

  // Eight messages that travel as one run. The first five lie in the first half of both regions.
  void PostRun(Operation operation) {
    std::vector<WorkRequest> list;
    for (size_t i = 0; i < 8; ++i) {
      const size_t offset = kHalf - 5 * 8 + i * 8;
      list.push_back({operation, local_.Slice(offset, 8), remote_.Slice(offset, 8), {.id = i}});
      ASSERT_OK(b.qp.Receive(target_.Slice(offset, 8), {.id = i}));
    }
    ASSERT_OK(a.qp.Post(list));
  }

  void ExpectFiveThen(Host& host, CompletionStatus status) {
    for (uint64_t id = 0; id < 5; ++id) EXPECT_THAT(Next(host), Succeeded(id));
    EXPECT_THAT(Next(host), Ended(5, status));
    EXPECT_THAT(Next(host), Ended(6, CompletionStatus::kFlushed));
  }

  Mapping at_a_{2 * kHalf, GetParam()};
  Mapping at_b_{2 * kHalf, GetParam()};
  Mapping* lost_ = nullptr;
  MemoryRegion local_ = RegisterAll(a, at_a_);
  MemoryRegion target_ = RegisterAll(b, at_b_);
  RemoteBuffer remote_ = target_.remote();
};

TEST_P(LostMemory, FailsAWriteIntoIt) {
  LoseHalf(at_b_);
  ASSERT_OK(a.qp.Write(local_.Slice(0, kLength), remote_.Slice(kStart, kLength)));
  EXPECT_THAT(Next(a), Ended(0, kAccessError));
  EXPECT_THAT(std::string(b.device.PollEvent().value().cause.message()), HasSubstr("unmapped"));
}

TEST_P(LostMemory, FailsAWriteFromIt) {
  LoseHalf(at_a_);
  ASSERT_OK(a.qp.Write(local_.Slice(kStart, kLength), remote_));
  const Completion failed = Next(a);
  EXPECT_THAT(failed, Ended(0, kLocalError));
  EXPECT_THAT(CauseOf(failed), HasSubstr("unmapped"));
}

TEST_P(LostMemory, FailsTheFirstWriteOfARunThatIsIntoIt) {
  LoseHalf(at_b_);
  PostRun(Operation::kWrite);
  ExpectFiveThen(a, kAccessError);
}

TEST_P(LostMemory, FailsTheFirstWriteOfARunThatIsFromIt) {
  LoseHalf(at_a_);
  PostRun(Operation::kWrite);
  ExpectFiveThen(a, kLocalError);
}

TEST_P(LostMemory, FailsTheFirstReceiveOfARunThatIsIntoIt) {
  LoseHalf(at_b_);
  PostRun(Operation::kSend);
  ExpectFiveThen(b, kLocalError);
}

TEST_P(LostMemory, FailsASendThatGathersFromIt) {
  LoseHalf(at_a_);
  ASSERT_OK(b.qp.Receive(target_));
  ASSERT_OK(a.qp.Send(TwoParts(local_)));
  EXPECT_THAT(Next(a), Ended(0, kLocalError));
}

TEST_P(LostMemory, FailsAReceiveIntoIt) {
  LoseHalf(at_b_);
  ASSERT_OK(b.qp.Receive(target_.Slice(kStart, kLength)));
  ASSERT_OK(a.qp.Send(local_.Slice(0, kLength)));
  EXPECT_THAT(Next(b), Ended(0, kLocalError));
  EXPECT_THAT(Next(a), Ended(0, CompletionStatus::kRemoteOperationError));
}

TEST_P(LostMemory, FailsAReceiveThatScattersIntoIt) {
  LoseHalf(at_b_);
  ASSERT_OK(b.qp.Receive(TwoParts(target_)));
  ASSERT_OK(a.qp.Send(local_.Slice(0, 200)));
  EXPECT_THAT(Next(b), Ended(0, kLocalError));
}

TEST_P(LostMemory, FailsAReadOfIt) {
  LoseHalf(at_b_);
  ASSERT_OK(a.qp.Read(local_.Slice(0, kLength), remote_.Slice(kStart, kLength)));
  EXPECT_THAT(Next(a), Ended(0, kAccessError));
}

TEST_P(LostMemory, FailsAReadIntoIt) {
  LoseHalf(at_a_);
  ASSERT_OK(a.qp.Read(local_.Slice(kStart, kLength), remote_));
  EXPECT_THAT(Next(a), Ended(0, kLocalError));
}

TEST_P(LostMemory, FailsAFetchAddOnIt) {
  LoseHalf(at_b_);
  ASSERT_OK(a.qp.FetchAdd(local_.Slice(0, 8), remote_.Slice(kHalf, 8), 1));
  EXPECT_THAT(Next(a), Ended(0, kAccessError));
}

TEST_P(LostMemory, FailsACompareSwapOnIt) {
  LoseHalf(at_b_);
  ASSERT_OK(a.qp.CompareSwap(local_.Slice(0, 8), remote_.Slice(kHalf, 8), 0x2222222222222222, 1));
  EXPECT_THAT(Next(a), Ended(0, kAccessError));
}

TEST_P(LostMemory, FailsAnAtomicWhoseResultGoesThere) {
  LoseHalf(at_a_);
  ASSERT_OK(a.qp.FetchAdd(local_.Slice(kHalf, 8), remote_.Slice(0, 8), 0));
  EXPECT_THAT(Next(a), Ended(0, kLocalError));
}

TEST_P(LostMemory, LeavesTheRestOfItsRegionInUse) {
  at_b_.Lose(kHalf);
  EXPECT_EQ(Write(remote_.Slice(kHalf - 1, 2)), kAccessError);
  EXPECT_EQ(Write(remote_.Slice(0, kHalf), kLater), CompletionStatus::kSuccess);
  EXPECT_TRUE(at_b_.IsAll(kLater, 0, kHalf));
}

INSTANTIATE_TEST_SUITE_P(Each, LostMemory, testing::ValuesIn(kLosses),
                         [](const auto& test) { return NameOf(test.param); });

// These need a packet lost at the right time.
class LostMemoryInFlight : public testing::Test {
 protected:
  static PairOptions Options() {
    PairOptions options;
    options.config.transport.rc_ordering = true;
    return options;
  }

  // The first data packet from `host` is lost, and then the memory goes.
  void LoseAPacketAndThenTheMemory(size_t host) {
    pair_.Watch([this, host](const Seen& seen, SimPacket& packet) {
      if (!seen.is_data() || seen.from_host != host || std::exchange(lost_, true)) return;
      packet.drop = true;
      mapping_.Lose();
    });
  }

  SimPair pair_{Options()};
  Mapping mapping_{Mapping::kPage, Loss::kProtect};
  bool lost_ = false;
};

TEST_F(LostMemoryInFlight, FailsAWriteThatMustBeSentAgain) {
  const MemoryRegion source = RegisterAll(pair_.a, mapping_);
  const Memory target(pair_.b.domain, 100);
  LoseAPacketAndThenTheMemory(0);
  ASSERT_OK(pair_.a.qp.Write(source.Slice(0, 100), target.region.remote()));
  ASSERT_TRUE(pair_.Finish(1));
  EXPECT_THAT(pair_.a.done, ElementsAre(Ended(0, kLocalError)));
  EXPECT_EQ(pair_.SeenData().size(), 1U);
}

TEST_F(LostMemoryInFlight, FailsAReadWhoseResponseMustBeSentAgain) {
  const MemoryRegion source = RegisterAll(pair_.b, mapping_);
  const Memory into(pair_.a.domain, 100);
  LoseAPacketAndThenTheMemory(1);
  ASSERT_OK(pair_.a.qp.Read(into.region, source.remote()));
  ASSERT_TRUE(pair_.Finish(1));
  EXPECT_THAT(pair_.a.done, ElementsAre(Ended(0, kAccessError)));
}

TEST_F(LostMemoryInFlight, FailsNothingOnceAReadHasAllItsBytes) {
  const MemoryRegion source = RegisterAll(pair_.b, mapping_);
  const Memory into(pair_.a.domain, 100);
  pair_.Watch([&](const Seen& seen, SimPacket& packet) {
    if (!seen.is_ack() || seen.from_host != 0 || std::exchange(lost_, true)) return;
    packet.drop = true;
    mapping_.Lose();
  });
  ASSERT_OK(pair_.a.qp.Read(into.region, source.remote()));
  ASSERT_FALSE(pair_.Finish(2, 0, std::chrono::seconds(1)));
  EXPECT_THAT(pair_.a.done, ElementsAre(Succeeded(0)));
  EXPECT_TRUE(pair_.SeenData().back().data.meth.retransmission);
  EXPECT_OK(pair_.b.qp.error());
}

TEST_F(LostMemoryInFlight, FailsAWriteWhoseLastPacketWaitedForItsTurn) {
  const Memory source(pair_.a.domain, Pattern(8, 1));
  const Memory first(pair_.b.domain, 8);
  const MemoryRegion second = RegisterAll(pair_.b, mapping_);
  LoseAPacketAndThenTheMemory(0);
  ASSERT_OK(pair_.a.qp.Write(source.region, first.region.remote(), {.id = 1}));
  ASSERT_OK(pair_.a.qp.Write(source.region, second.remote(), {.id = 2}));
  ASSERT_TRUE(pair_.Finish(2));
  EXPECT_THAT(pair_.a.done, ElementsAre(Succeeded(1), Ended(2, kAccessError)));
}

TEST_F(LostMemoryInFlight, FailsAnInlineWriteFromIt) {
  const Memory target(pair_.b.domain, Pattern(8, 1));
  mapping_.Lose();
  ASSERT_OK(pair_.a.qp.Write(LocalBuffer{mapping_.data(), 8}, target.region.remote(),
                             {.inline_data = true}));
  ASSERT_TRUE(pair_.Finish(1));
  EXPECT_THAT(pair_.a.done, ElementsAre(Ended(0, kLocalError)));
  EXPECT_EQ(target.bytes, Pattern(8, 1));
}

}  // namespace
}  // namespace metaroce::test
