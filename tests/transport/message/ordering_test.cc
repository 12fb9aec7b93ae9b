// Chapter 3: unordered queues, both fences, and RC ordering.

#include <chrono>
#include <vector>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

// Delays each packet of the first message.
void DelayFirstMessage(SimPair& pair) {
  pair.Watch([first = pair.a.qp.address().first_msn](const Seen& seen, SimPacket& packet) {
    if (seen.is_data() && seen.from_host == 0 && seen.data.meth.msn.value() == first)
      packet.extra_delay = 500us;
  });
}

TEST(Unordered, EachQueueCompletesAsItsOwnModeSaysAndSendsStillMatchInOrder) {
  for (const bool requests : {false, true}) {
    SimPair pair({.qp = {.unordered_requests = requests, .unordered_receives = !requests}});
    Memory source(pair.a.domain, Pattern(16, 1));
    Memory target(pair.b.domain, 16);
    DelayFirstMessage(pair);
    for (const uint64_t id : {0, 1}) {
      ASSERT_OK(pair.b.qp.Receive(target.region.Slice(id * 8, 8), {.id = id}));
      ASSERT_OK(pair.a.qp.Send(source.region.Slice(id * 8, 8), {.id = id}));
    }
    ASSERT_TRUE(pair.Finish(2, 2));
    EXPECT_THAT((requests ? pair.a : pair.b).done, ElementsAre(Succeeded(1), Succeeded(0)));
    EXPECT_THAT((requests ? pair.b : pair.a).done, ElementsAre(Succeeded(0), Succeeded(1)));
    EXPECT_EQ(target.bytes, source.bytes);
  }
}

TEST(Unordered, ACompletionFenceDefersOnlyItsOwnCompletion) {
  SimPair pair({.qp = {.unordered_requests = true, .unordered_receives = true}});
  DelayFirstMessage(pair);
  for (const uint64_t id : {0, 1, 2}) {
    ASSERT_OK(pair.b.qp.Receive({}, {.id = id, .completion_fence = id == 1}));
    ASSERT_OK(pair.a.qp.Send({}, {.id = id, .completion_fence = id == 1}));
  }
  ASSERT_TRUE(pair.Finish(3, 3));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(2), Succeeded(0), Succeeded(1)));
  EXPECT_THAT(pair.b.done, ElementsAre(Succeeded(2), Succeeded(0), Succeeded(1)));
}

TEST(Unordered, ACompletionFreesItsPlaceAtOnce) {
  SimPair pair({.qp = {.send_depth = 2,
                       .receive_depth = 2,
                       .unordered_requests = true,
                       .unordered_receives = true}});
  DelayFirstMessage(pair);
  for (uint64_t id = 0; id < 6; ++id) {
    ASSERT_OK(pair.b.qp.Receive({}, {.id = id}));
    ASSERT_OK(pair.a.qp.Send({}, {.id = id}));
    ASSERT_TRUE(pair.Finish(id, id, 100us));
  }
}

TEST(Fence, DelaysItsRequestAndThoseBehindItEvenIfItIsAnEmptyWrite) {
  for (const size_t fenced_bytes : {0, 8}) {
    SimPair pair;
    Memory local(pair.a.domain, 8);
    Memory first(pair.b.domain, Pattern(8, 1));
    Memory second(pair.b.domain, 8);
    DelayFirstMessage(pair);
    ASSERT_OK(pair.a.qp.Read(local.region, first.region.remote()));
    ASSERT_OK(pair.a.qp.Write(local.region.Slice(0, fenced_bytes), first.region.remote(),
                              {.fence = true}));
    ASSERT_OK(pair.a.qp.Write(local.region, second.region.remote()));
    ASSERT_TRUE(pair.Finish(3));
    EXPECT_EQ(first.bytes, Pattern(8, 1));
    EXPECT_EQ(second.bytes, Pattern(8, 1));
  }
}

PairOptions Reordering(bool rc_ordering) {
  return {.network = {.planes = 4},
          .config = {.faults = {.loss = 0.1, .reorder = 0.3},
                     .transport = {.rc_ordering = rc_ordering}}};
}

// Whether, in any of several tries, a write's last byte or a flag behind it shows before its data.
bool FlagOvertakesData(bool rc_ordering) {
  SimPair pair(Reordering(rc_ordering));
  bool overtook = false;
  for (size_t round = 0; round < 20; ++round) {
    Memory source(pair.a.domain, Pattern(100000, round));
    Memory data(pair.b.domain, 100000);
    Memory flag(pair.b.domain, 1);
    EXPECT_OK(pair.a.qp.Write(source.region, data.region.remote()));
    EXPECT_OK(pair.a.qp.Write(source.region.Slice(0, 1), flag.region.remote()));
    EXPECT_TRUE(pair.network.RunUntil(
        [&] { return !flag.IsZero() || data.bytes.back() != std::byte{0}; }, 10s));
    overtook = overtook || data.bytes != source.bytes;
    EXPECT_TRUE(pair.Finish(2 * round + 2));
    EXPECT_TRUE(data.bytes == source.bytes && !flag.IsZero());
  }
  return overtook;
}

TEST(RcOrdering, AFlagOrALastByteNeverOvertakesItsData) {
  EXPECT_FALSE(FlagOvertakesData(true));
  EXPECT_TRUE(FlagOvertakesData(false));
}

TEST(RcOrdering, AReadSeesTheWriteBeforeIt) {
  SimPair pair(Reordering(true));
  Memory target(pair.b.domain, 50000);
  for (size_t round = 0; round < 20; ++round) {
    Memory source(pair.a.domain, Pattern(50000, round));
    Memory back(pair.a.domain, 50000);
    ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote()));
    ASSERT_OK(pair.a.qp.Read(back.region, target.region.remote()));
    ASSERT_TRUE(pair.Finish(2 * round + 2));
    ASSERT_TRUE(back.bytes == source.bytes);
  }
}

TEST(RcOrdering, HoldsOnlySoMuchAndOutlastsALongStall) {
  // The baseline sends them all before the first refusal comes back.
  constexpr size_t kWrites = 1500;
  SimPair pair({.network = {.delay = 2ms, .queue_bytes = 64 << 20, .ecn_bytes = 64 << 20},
                .config = {.transport = {.rc_ordering = true,
                                         .initial_rtt = 10ms,
                                         .congestion_control = "baseline",
                                         .initial_qwnd_max = 2000}},
                .qp = {.send_depth = 2000}});
  Memory source(pair.a.domain, Pattern(kWrites * 4096, 1));
  Memory target(pair.b.domain, kWrites * 4096);
  ASSERT_OK(pair.a.qp.Send({}));
  for (size_t at = 0; at < source.bytes.size(); at += 4096) {
    ASSERT_OK(
        pair.a.qp.Write(source.region.Slice(at, 4096), target.region.remote().Slice(at, 4096)));
  }
  EXPECT_FALSE(pair.Finish(1, 0, 10s));
  EXPECT_EQ(pair.b.qp.counters().packets_held, 1024U);
  EXPECT_TRUE(target.IsZero());
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_TRUE(pair.Finish(kWrites + 1));
  EXPECT_EQ(pair.b.qp.counters().rnr_cancels_sent, 2U) << "for the receive, and for the room";
  EXPECT_TRUE(target.bytes == source.bytes);
}

TEST(RcOrdering, AWriteThatIsAcknowledgedButHeldIsNotCalledComplete) {
  SimPair pair(
      {.config = {.transport = {.rc_ordering = true}}, .qp = {.unordered_requests = true}});
  Memory source(pair.a.domain, Pattern(8, 1));
  Memory target(pair.b.domain, 8);
  DelayFirstMessage(pair);
  ASSERT_OK(pair.a.qp.Write(source.region, {0, 8, 1}, {.id = 1}));
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote(), {.id = 2}));
  ASSERT_TRUE(pair.Finish(2));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(1, CompletionStatus::kRemoteAccessError),
                                       Ended(2, CompletionStatus::kFlushed)));
  EXPECT_TRUE(target.IsZero());
}

TEST(RcOrdering, RulesOutUnorderedReceives) {
  SimPair pair({.config = {.transport = {.rc_ordering = true}}});
  EXPECT_THAT(pair.a.qp.CreateTag(1, pair.a.cq, {.unordered_receives = true}).status(),
              IsError(absl::StatusCode::kInvalidArgument, "rc_ordering"));
}

}  // namespace
}  // namespace metaroce::test
