// Requests that fail, and what becomes of those around them (chapter 5).

#include <chrono>
#include <functional>
#include <optional>
#include <vector>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using enum CompletionStatus;

struct BadTarget {
  const char* name;
  std::function<RemoteBuffer(Host&, Memory&, std::optional<MemoryRegion>&)> make;
};

RemoteBuffer Keep(std::optional<MemoryRegion>& kept, absl::StatusOr<MemoryRegion> region) {
  return kept.emplace(std::move(region).value()).remote();
}

using BadWriteTest = testing::TestWithParam<BadTarget>;

TEST_P(BadWriteTest, FailsAloneAndTouchesNoMemory) {
  for (const double loss : {0.0, 0.3}) {
    SimPair pair({.network = {.planes = 4}, .config = {.faults = {.loss = loss, .reorder = loss}}});
    Memory source(pair.a.domain, Pattern(100000, 1));
    Memory good(pair.b.domain, 100000);
    Memory victim(pair.b.domain, 100000);
    std::optional<MemoryRegion> kept;
    const RemoteBuffer bad = GetParam().make(pair.b, victim, kept);
    ASSERT_OK(pair.a.qp.Write(source.region, good.region.remote(), {.id = 1}));
    ASSERT_OK(pair.a.qp.Write(source.region, bad, {.id = 2}));
    ASSERT_TRUE(pair.Finish(2));
    ASSERT_OK(pair.a.qp.Write(source.region, victim.region.remote(), {.id = 3}));
    ASSERT_TRUE(pair.Finish(3));
    pair.network.RunFor(10s);

    EXPECT_THAT(pair.a.done,
                ElementsAre(Succeeded(1), Ended(2, kRemoteAccessError), Ended(3, kFlushed)));
    EXPECT_THAT(CauseOf(pair.a.done[1]),
                AllOf(HasSubstr(pair.b.device.planes()[0]), HasSubstr("100000 bytes")));
    EXPECT_EQ(pair.a.qp.error(), pair.a.done[1].cause);
    EXPECT_TRUE(good.bytes == source.bytes);
    EXPECT_TRUE(victim.IsZero());
  }
}

INSTANTIATE_TEST_SUITE_P(
    Targets, BadWriteTest,
    testing::Values(
        BadTarget{"WrongKey",
                  [](Host&, Memory& m, auto&) {
                    RemoteBuffer buffer = m.region.remote();
                    buffer.key ^= 0x10;
                    return buffer;
                  }},
        BadTarget{"OneBytePastTheEnd",
                  [](Host&, Memory& m, auto&) { return m.region.remote().Slice(1, 100000); }},
        BadTarget{"OneByteBeforeTheStart",
                  [](Host&, Memory& m, auto&) { return m.region.remote().Slice(-1, 100000); }},
        BadTarget{"AddressThatWraps",
                  [](Host&, Memory& m, auto&) {
                    return RemoteBuffer{UINT64_MAX - 10, 100000, m.region.remote().key};
                  }},
        BadTarget{"NoRemoteWrite",
                  [](Host& host, Memory& m, auto& kept) {
                    return Keep(kept, host.domain.Register(m.bytes));
                  }},
        BadTarget{"AnotherDomain",
                  [](Host& host, Memory& m, auto& kept) {
                    return Keep(kept,
                                host.device.CreateProtectionDomain().Register(m.bytes, kAnyAccess));
                  }},
        BadTarget{"DestroyedRegion",
                  [](Host& host, Memory& m, auto&) {
                    return host.domain.Register(m.bytes, kAnyAccess)->remote();
                  }}),
    [](const auto& target) { return target.param.name; });

TEST(Errors, ASendTooLongFailsAtBothEndsAndStaysInsideTheReceive) {
  SimPair pair;
  Memory source(pair.a.domain, Pattern(10000, 1));
  Memory target(pair.b.domain, 10000);
  ASSERT_OK(pair.b.qp.Receive(target.region.Slice(0, 9990), {.id = 1}));
  ASSERT_OK(pair.b.qp.Receive({}, {.id = 2}));
  ASSERT_OK(pair.a.qp.Send(source.region, {.id = 3}));
  ASSERT_TRUE(pair.Finish(1, 2));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(3, kRemoteInvalidRequest)));
  EXPECT_THAT(pair.b.done, ElementsAre(Ended(1, kLocalLengthError), Ended(2, kFlushed)));
  EXPECT_THAT(CauseOf(pair.b.done[0]), HasSubstr("10000 bytes to a receive of 9990"));
  for (size_t i = 9990; i < 10000; ++i) EXPECT_EQ(target.bytes[i], std::byte{0});
}

TEST(Errors, ASendOneByteTooLongIsNotMistakenForPadding) {
  SimPair pair;
  Memory source(pair.a.domain, Pattern(8, 1));
  Memory target(pair.b.domain, 7);
  ASSERT_OK(pair.b.qp.Receive(target.region));
  ASSERT_OK(pair.a.qp.Send(source.region));
  ASSERT_TRUE(pair.Finish(1, 1));
  EXPECT_THAT(pair.b.done, ElementsAre(Ended(0, kLocalLengthError)));
}

TEST(Errors, ARequestAcknowledgedBehindAFailureIsCompleteFlushed) {
  SimPair pair;
  Memory memory(pair.a.domain, 8);
  Memory target(pair.b.domain, 8);
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    if (seen.is_data() && seen.data.reth.key == 1) packet.extra_delay = 100us;
  });
  ASSERT_OK(pair.a.qp.Write(memory.region, {0, 8, 1}, {.id = 1}));
  ASSERT_OK(pair.a.qp.Write(memory.region, target.region.remote(), {.id = 2}));
  ASSERT_TRUE(pair.Finish(2));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(1, kRemoteAccessError), Ended(2, kCompleteFlushed)));
}

TEST(Errors, ASourceDestroyedInMidTransferIsNeverReadAgain) {
  SimPair pair({.config = {.faults = {.loss = 0.1}}});
  Memory target(pair.b.domain, 8 << 20);
  {
    Memory source(pair.a.domain, 8 << 20);
    ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote()));
    pair.network.RunFor(50us);
  }
  const uint64_t sent = pair.a.device.counters().data_packets_sent;
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, kLocalProtectionError)));
  EXPECT_EQ(pair.a.device.counters().data_packets_sent, sent);
}

TEST(Errors, AReceiveWhoseRegionIsDestroyedIsNeverWritten) {
  SimPair pair;
  Memory source(pair.a.domain, Pattern(100, 1));
  Memory target(pair.b.domain, 100);
  ASSERT_OK(pair.b.qp.Receive(pair.b.domain.Register(target.bytes)->local()));
  ASSERT_OK(pair.a.qp.Send(source.region));
  ASSERT_TRUE(pair.Finish(1, 1));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, kRemoteOperationError)));
  EXPECT_THAT(pair.b.done, ElementsAre(Ended(0, kLocalProtectionError)));
  EXPECT_TRUE(target.IsZero());
}

TEST(Errors, ASilentPeerIsNamedAfterTheTimeoutAndEverythingIsFlushed) {
  for (const bool heard : {false, true}) {
    SimPair pair({.network = {.planes = 2}});
    ASSERT_OK(pair.b.qp.Receive({}));
    ASSERT_OK(pair.a.qp.Receive({}, {.id = 9}));
    if (heard) {
      ASSERT_OK(pair.a.qp.Send({}));
      ASSERT_TRUE(pair.Finish(1));
      pair.a.done.clear();
    }
    pair.network.SetPaused(1, true);
    ASSERT_OK(pair.a.qp.Send({}, {.id = 1}));
    ASSERT_OK(pair.a.qp.Send({}, {.id = 2}));
    EXPECT_FALSE(pair.Finish(1, 0, 119900ms));
    ASSERT_TRUE(pair.Finish(3, 0, 300ms));
    EXPECT_THAT(pair.a.done,
                ElementsAre(Ended(1, kPeerUnreachable), Ended(2, kFlushed), Ended(9, kFlushed)));
    EXPECT_THAT(CauseOf(pair.a.done[0]),
                AllOf(HasSubstr(heard ? "went silent" : "never answered"),
                      HasSubstr(pair.b.device.planes()[0]), HasSubstr(pair.b.device.planes()[1])));
  }
}

TEST(Errors, ADestroyedQpRefusesNothingUntilItsGraceIsOver) {
  SimPair pair({.config = {.transport = {.close_grace = 50ms}}});
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Send({}, {.id = 1}));
  ASSERT_TRUE(pair.Finish(1, 1));
  pair.b.qp = pair.b.domain.CreateQueuePair(pair.b.cq).value();
  ASSERT_OK(pair.a.qp.Send({}, {.id = 2}));
  EXPECT_FALSE(pair.Finish(2, 1, 49ms));
  ASSERT_TRUE(pair.Finish(2, 1, 100ms));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(1), Ended(2, kRemoteOperationError)));
}

TEST(Errors, ADestroyedQpStillAcksWhatItDeliveredAndRefusesTheRest) {
  SimPair pair;
  bool drop_acks = true;
  pair.Watch(
      [&](const Seen& seen, SimPacket& packet) { packet.drop = drop_acks && seen.is_ack(); });
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Send({}, {.id = 1}));
  ASSERT_TRUE(pair.Finish(0, 1));
  pair.b.qp = pair.b.domain.CreateQueuePair(pair.b.cq).value();
  drop_acks = false;
  ASSERT_OK(pair.a.qp.Send({}, {.id = 2}));
  ASSERT_TRUE(pair.Finish(2));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(1), Ended(2, kRemoteOperationError)));
  EXPECT_EQ(pair.b.Collect(), 1U);
}

TEST(Errors, AnOverflowedCompletionQueueSaysSoAfterWhatItHeld) {
  SimPair pair({.connect = false});
  CompletionQueue small = pair.a.device.CreateCompletionQueue({.capacity = 2}).value();
  pair.a.qp = pair.a.domain.CreateQueuePair(small).value();
  Connect(pair.a.qp, pair.b.qp);
  for (int i = 0; i < 3; ++i) ASSERT_OK(pair.a.qp.Write({}, {}));
  std::vector<Completion> out(4);
  EXPECT_EQ(small.Poll(out).value(), 2U);
  EXPECT_THAT(small.Poll(out).status(), IsError(absl::StatusCode::kDataLoss, "capacity of 2"));
}

}  // namespace
}  // namespace metaroce::test
