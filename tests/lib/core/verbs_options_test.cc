// The options that make a queue pair behave as verbs programs expect.

#include <chrono>
#include <utility>
#include <vector>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using absl::StatusCode;
using testing::ElementsAre;
using testing::HasSubstr;
using enum CompletionStatus;

TEST(DeferErrors, FailsTheRequestAfterThoseBeforeItAndFlushesTheRest) {
  SimPair pair;
  Memory source(pair.a.domain, Pattern(64, 1));
  Memory target(pair.b.domain, 64);
  LocalBuffer bad = source.region;
  ++bad.key;
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote(), {.id = 1}));
  ASSERT_OK(pair.a.qp.Write(bad, target.region.remote(),
                            {.id = 2, .signalled = false, .defer_errors = true}));
  ASSERT_OK(pair.a.qp.Send(bad, {.id = 3, .defer_errors = true}));
  ASSERT_TRUE(pair.Finish(3));
  EXPECT_THAT(pair.a.done,
              ElementsAre(Succeeded(1), Ended(2, kLocalProtectionError), Ended(3, kFlushed)));
  EXPECT_THAT(CauseOf(pair.a.done[1]), HasSubstr("names no region"));
}

TEST(DeferErrors, AMisalignedAtomicFailsThePeersQpAfterEarlierRequestsHaveFinished) {
  for (const bool loses_nak : {false, true}) {
    SimPair pair;
    Memory source(pair.a.domain, Pattern(64, 1));
    Memory target(pair.b.domain, 128);
    bool lost_write = false;
    bool lost_nak = !loses_nak;
    pair.Watch([&](const Seen& seen, SimPacket& packet) {
      if (seen.opcode == wire::Opcode::kWrite) packet.drop = !std::exchange(lost_write, true);
      if (seen.is_ack() && !seen.ack.describes_flow()) packet.drop = !std::exchange(lost_nak, true);
    });
    const RemoteBuffer remote = target.region.remote();
    ASSERT_OK(pair.a.qp.Write(source.region, remote, {.id = 1}));
    ASSERT_OK(pair.a.qp.FetchAdd(source.region.Slice(0, 8), remote.Slice(4, 8), 1,
                                 {.id = 2, .defer_errors = true}));
    ASSERT_OK(pair.a.qp.Write(source.region, remote.Slice(64, 64), {.id = 3}));
    ASSERT_TRUE(pair.Finish(3));
    EXPECT_THAT(pair.a.done,
                ElementsAre(Succeeded(1), Ended(2, kRemoteInvalidRequest), Ended(3, kFlushed)));
    const AsyncEvent event = pair.b.device.PollEvent().value_or(AsyncEvent());
    EXPECT_EQ(event.status, kRemoteInvalidRequest);
    EXPECT_EQ(event.kind, EventKind::kQueuePairError);
    std::vector<std::byte> expected = source.bytes;
    expected.resize(128);
    EXPECT_EQ(target.bytes, expected);
  }
}

TEST(DeferErrors, ThePeerJudgesAReadOrAtomicBeforeItsLocalBufferIsJudged) {
  for (const bool atomic : {false, true}) {
    for (const bool bad_remote_key : {false, true}) {
      SimPair pair;
      Memory constant(pair.a.domain, atomic ? 8 : 100'000, Access::kLocalRead);
      Memory source(pair.b.domain, Pattern(100'000, 1));
      RemoteBuffer remote = source.region.remote();
      remote.key += bad_remote_key ? 1 : 0;
      const RequestOptions options = {.id = 1, .defer_errors = true};
      ASSERT_OK(atomic ? pair.a.qp.FetchAdd(constant.region, remote, 0, options)
                       : pair.a.qp.Read(constant.region, remote, options));
      ASSERT_OK(pair.a.qp.Write(constant.region, source.region.remote(), {.id = 2}));
      ASSERT_TRUE(pair.Finish(2));
      pair.network.RunFor(1s);
      EXPECT_THAT(pair.a.done,
                  ElementsAre(Ended(1, bad_remote_key ? kRemoteAccessError : kLocalProtectionError),
                              Ended(2, kFlushed)));
      EXPECT_TRUE(constant.IsZero());
      EXPECT_EQ(source.bytes, Pattern(100'000, 1));
      EXPECT_EQ(pair.b.qp.error().ok(), !bad_remote_key);
    }
  }
}

TEST(DeferErrors, AWriteWithImmediateThatIsRefusedFailsItsReceive) {
  for (const bool defers : {false, true}) {
    SimPair pair;
    Memory source(pair.a.domain, 64);
    for (const uint64_t id : {1, 2, 3}) {
      ASSERT_OK(pair.b.qp.Receive({}, {.id = id, .defer_errors = defers}));
    }
    ASSERT_OK(pair.a.qp.Send({}));
    ASSERT_OK(pair.a.qp.Write(source.region, {0, 64, 1}, {.immediate = 5}));
    ASSERT_TRUE(pair.Finish(2, 3));
    EXPECT_THAT(pair.b.done,
                ElementsAre(Succeeded(1), Ended(2, defers ? kRemoteAccessError : kFlushed),
                            Ended(3, kFlushed)));
  }
}

TEST(DeferErrors, AnEmptySendSucceedsIntoABadReceive) {
  SimPair pair;
  Memory constant(pair.b.domain, 64, Access::kLocalRead);
  ASSERT_OK(pair.b.qp.Receive(constant.region, {.defer_errors = true}));
  ASSERT_OK(pair.a.qp.Send({}));
  ASSERT_TRUE(pair.Finish(1, 1));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(0)));
  EXPECT_THAT(pair.b.done, ElementsAre(Succeeded(0)));
}

TEST(SharedReceives, OfAnotherDomainAreJudgedByTheirOwn) {
  SimPair pair({.connect = false});
  ProtectionDomain other = pair.b.device.CreateProtectionDomain();
  SharedReceiveQueue shared = other.CreateSharedReceiveQueue().value();
  pair.b.qp = pair.b.domain.CreateQueuePair(pair.b.cq, {.shared_receives = &shared}).value();
  Connect(pair.a.qp, pair.b.qp);
  const Memory source(pair.a.domain, Pattern(64, 1));
  const Memory right(other, 64);
  const Memory wrong(pair.b.domain, 64);
  ASSERT_OK(shared.Receive(right.region, {.id = 1}));
  ASSERT_OK(shared.Receive(wrong.region, {.id = 2, .defer_errors = true}));
  // Destroying a region that was in use has every buffer checked again.
  ASSERT_OK(shared.Receive(Memory(other, 64).region.local()));
  ASSERT_OK(pair.a.qp.Send(source.region));
  ASSERT_OK(pair.a.qp.Send(source.region));
  ASSERT_TRUE(pair.Finish(2, 2));
  EXPECT_THAT(pair.b.done, ElementsAre(Succeeded(1), Ended(2, kLocalProtectionError)));
  EXPECT_EQ(right.bytes, source.bytes);
  EXPECT_TRUE(wrong.IsZero());
}

TEST(Timestamps, SayWhenACompletionWasAddedAndNotWhenItWasPolled) {
  SimPair pair({.connect = false});
  pair.a.cq = pair.a.device.CreateCompletionQueue({.timestamps = true}).value();
  pair.a.qp = pair.a.domain.CreateQueuePair(pair.a.cq).value();
  Connect(pair.a.qp, pair.b.qp);
  ASSERT_OK(pair.b.qp.Receive({}));
  const Time posted = pair.network.now();
  ASSERT_OK(pair.a.qp.Send({}));
  pair.network.RunFor(1s);
  ASSERT_TRUE(pair.Finish(1, 1));
  EXPECT_GT(pair.a.done[0].time, posted);
  EXPECT_LT(pair.a.done[0].time, posted + 1ms);
  EXPECT_EQ(pair.b.done[0].time, Time());
}

TEST(DeferErrors, ABadReceiveFailsWhenItsMessageComesAndIsNeverWritten) {
  SimPair pair;
  Memory source(pair.a.domain, Pattern(64, 1));
  Memory constant(pair.b.domain, 64, Access::kLocalRead);
  ASSERT_OK(pair.b.qp.Receive(constant.region, {.defer_errors = true}));
  EXPECT_EQ(pair.b.Collect(), 0);
  ASSERT_OK(pair.a.qp.Send(source.region));
  ASSERT_TRUE(pair.Finish(1, 1));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, kRemoteOperationError)));
  EXPECT_THAT(pair.b.done, ElementsAre(Ended(0, kLocalProtectionError)));
  EXPECT_TRUE(constant.IsZero());
}

TEST(FailsWhole, OneBadWriteFlushesBothQueuesAtBothEndsWithOneEventEach) {
  SimPair pair({.qp = {.fails_whole = true}});
  Memory source(pair.a.domain, 64);
  ASSERT_OK(pair.a.qp.Receive({}, {.id = 1}));
  ASSERT_OK(pair.b.qp.Receive({}, {.id = 2}));
  ASSERT_OK(pair.a.qp.Write(source.region, {0, 64, 1}, {.id = 3}));
  ASSERT_TRUE(pair.Finish(2, 1));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(3, kRemoteAccessError), Ended(1, kFlushed)));
  ASSERT_OK(pair.b.qp.Send({}, {.id = 4}));
  ASSERT_TRUE(pair.Finish(2, 2));
  EXPECT_THAT(pair.b.done, ElementsAre(Ended(2, kFlushed), Ended(4, kFlushed)));

  for (Host* host : {&pair.a, &pair.b}) {
    const AsyncEvent event = host->device.PollEvent().value_or(AsyncEvent());
    EXPECT_EQ(event.kind, EventKind::kTagError);
    EXPECT_EQ(event.status, kRemoteAccessError);
    EXPECT_EQ(event.in_completion, host == &pair.a);
    EXPECT_FALSE(host->device.PollEvent());
  }
}

TEST(AbortTag, LeavesTheOtherTagsRunningAndRaisesNoEvent) {
  SimPair pair({.qp = {.fails_whole = true}});
  Tag tag = pair.a.qp.CreateTag(1, pair.a.cq, {.fails_whole = true}).value();
  ASSERT_OK(tag.Receive({}, {.id = 1}));
  tag.AbortTag();
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Send({}, {.id = 2}));
  ASSERT_TRUE(pair.Finish(2));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(1, kFlushed), Succeeded(2)));
  EXPECT_FALSE(pair.a.device.PollEvent());
}

TEST(Adjust, RemoteAccessOverrulesTheRegion) {
  SimPair pair;
  Memory local(pair.a.domain, Pattern(64, 1));
  Memory target(pair.b.domain, 64);
  ASSERT_OK(pair.b.qp.Adjust({.remote_access = Access::kRemoteRead}));
  ASSERT_OK(pair.a.qp.Read(local.region.Slice(0, 8), target.region.remote(), {.id = 1}));
  ASSERT_OK(pair.a.qp.Write(local.region, target.region.remote(), {.id = 2}));
  ASSERT_TRUE(pair.Finish(2));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(1), Ended(2, kRemoteInvalidRequest)));
  EXPECT_TRUE(target.IsZero());
}

TEST(Adjust, HoldsFromBeforeOrAfterConnectAndRefusesWhatIsOutOfRange) {
  SimPair pair({.connect = false});
  ASSERT_OK(pair.a.qp.Adjust({.brnr_timeout = 20ms}));
  Connect(pair.a.qp, pair.b.qp);
  ASSERT_OK(pair.a.qp.Adjust({.max_reads = 3}));
  EXPECT_THAT(pair.a.qp.Adjust({.max_reads = 0}),
              IsError(StatusCode::kInvalidArgument, "max_reads"));
  EXPECT_EQ(pair.a.qp.config().max_reads, 3);
  ASSERT_OK(pair.a.qp.Send({}));
  ASSERT_TRUE(pair.Finish(1, 0, 25ms));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, kPeerHasNoReceive)));
}

TEST(FirstNumbers, CanBeSetLateAndAreThoseOnTheWire) {
  SimPair pair({.connect = false});
  ASSERT_OK(pair.b.qp.SetFirstReceived({.msn = 0xffff, .csn = 0x12}));
  Connect(pair.a.qp, pair.b.qp);
  ASSERT_OK(pair.a.qp.SetFirstSent({.msn = 0xffff, .csn = 0x12}));
  pair.Watch();
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Send({}));
  ASSERT_TRUE(pair.Finish(1, 1));
  EXPECT_THAT(pair.b.done, ElementsAre(Succeeded(0)));
  EXPECT_EQ(pair.SeenData()[0].data.meth.msn, wire::Msn(0xffff));
  EXPECT_EQ(pair.SeenData()[0].data.meth.csn, wire::Csn(0x12));
  EXPECT_THAT(pair.a.qp.SetFirstSent({}), IsError(StatusCode::kFailedPrecondition, "posted"));
  EXPECT_THAT(pair.b.qp.SetFirstReceived({}),
              IsError(StatusCode::kFailedPrecondition, "connected"));
}

TEST(Number, OfADestroyedQpCanBeTakenAtOnce) {
  SimPair pair;
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Send({}));
  ASSERT_TRUE(pair.Finish(1, 1));
  const auto renew = [](Host& host) {
    const uint32_t number = host.qp.number();
    EXPECT_THAT(host.domain.CreateQueuePair(host.cq, {.number = number}).status(),
                IsError(StatusCode::kAlreadyExists, "still exists"));
    host.qp = host.domain.CreateQueuePair(host.cq).value();
    host.qp = host.domain.CreateQueuePair(host.cq, {.number = number}).value();
    EXPECT_EQ(host.qp.number(), number);
  };
  renew(pair.a);
  renew(pair.b);
  Connect(pair.a.qp, pair.b.qp);
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Send({}));
  ASSERT_TRUE(pair.Finish(2, 2));
  EXPECT_THAT(pair.b.done, testing::Each(Succeeded(0)));
  EXPECT_THAT(pair.a.domain.CreateQueuePair(pair.a.cq, {.number = 1 << 24}).status(),
              IsError(StatusCode::kInvalidArgument, "not a QP number"));
}

TEST(RegisterAt, PeersUseTheOtherAddressAndOnlyThat) {
  SimPair pair;
  Memory source(pair.a.domain, Pattern(16, 1));
  std::vector<std::byte> bytes(64);
  const MemoryRegion region = pair.b.domain.RegisterAt(bytes.data(), 64, kAnyAccess, 0).value();
  EXPECT_EQ(region.remote().address, 0);
  ASSERT_OK(pair.a.qp.Write(source.region, region.remote().Slice(48, 16)));
  ASSERT_OK(pair.a.qp.Write(source.region,
                            region.remote().Slice(reinterpret_cast<uintptr_t>(bytes.data()), 16)));
  ASSERT_TRUE(pair.Finish(2));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(0), Ended(0, kRemoteAccessError)));
  EXPECT_TRUE(std::equal(source.bytes.begin(), source.bytes.end(), bytes.begin() + 48));
  EXPECT_THAT(pair.b.domain.RegisterAt(bytes.data(), 64, kAnyAccess, 4).status(),
              IsError(StatusCode::kInvalidArgument, "aligned"));
}

TEST(Solicited, ReachesTheReceiveOfEachKindAndSizeAndChangesNoByte) {
  SimPair pair({.config = {.faults = {.loss = 0.1, .reorder = 0.2}}});
  Memory local(pair.a.domain, Pattern(3 * 4096, 1));
  Memory remote(pair.b.domain, 3 * 4096);
  for (const size_t size : {0, 1, 4, 4092, 4093, 4096, 4097, 3 * 4096}) {
    for (const bool solicited : {true, false}) {
      const RequestOptions options = {.immediate = 1, .fence = true, .solicited = solicited};
      const LocalBuffer bytes = local.region.Slice(0, size);
      for (int i = 0; i < 3; ++i) ASSERT_OK(pair.b.qp.Receive(remote.region.Slice(0, size)));
      ASSERT_OK(pair.a.qp.Send(bytes, options));
      ASSERT_OK(pair.a.qp.Write(bytes, remote.region.remote(), options));
      ASSERT_OK(pair.a.qp.Read(bytes, remote.region.remote(), options));
      ASSERT_TRUE(pair.Finish(3, 3));
      const bool no_room_to_say = size > 4092 && size <= 4096;
      EXPECT_EQ(pair.b.done[0].solicited, solicited) << size;
      EXPECT_EQ(pair.b.done[1].solicited, solicited || no_room_to_say) << size;
      EXPECT_EQ(pair.b.done[2].solicited, solicited) << size;
      for (const Completion& done : pair.b.done) EXPECT_EQ(done.bytes, size);
      pair.a.done.clear();
      pair.b.done.clear();
    }
  }
  EXPECT_TRUE(local.bytes == Pattern(3 * 4096, 1) && remote.bytes == local.bytes);
}

TEST(Notification, ComesOnceForTheNextCompletionOfTheKindAskedFor) {
  SimPair pair({.connect = false});
  int calls = 0;
  CompletionQueue cq =
      pair.b.device.CreateCompletionQueue({.on_notification = [&] { ++calls; }}).value();
  QueuePair qp = pair.b.domain.CreateQueuePair(cq).value();
  Connect(pair.a.qp, qp);
  const auto calls_after_send = [&](bool solicited) {
    EXPECT_OK(qp.Receive({}));
    EXPECT_OK(pair.a.qp.Send({}, {.solicited = solicited}));
    pair.network.RunFor(1ms);
    return calls;
  };
  EXPECT_EQ(calls_after_send(true), 0);
  cq.RequestNotification(Notify::kSolicited);
  EXPECT_EQ(calls_after_send(false), 0);
  EXPECT_EQ(calls_after_send(true), 1);
  EXPECT_EQ(calls_after_send(true), 1);
  cq.RequestNotification();
  cq.RequestNotification(Notify::kSolicited);
  EXPECT_EQ(calls_after_send(false), 2);

  cq.RequestNotification(Notify::kSolicited);
  ASSERT_OK(qp.Receive({}));
  qp.Abort();
  EXPECT_EQ(calls, 3);
  EXPECT_THAT(cq.Resize(5), IsError(StatusCode::kInvalidArgument, "from 6"));
  EXPECT_OK(cq.Resize(6));
  ASSERT_OK(qp.Receive({}));
  EXPECT_EQ(pair.b.device.PollEvent().value_or(AsyncEvent()).kind,
            EventKind::kCompletionQueueOverflow);
}

TEST(Discard, DropsOneQpsCompletionsAndFreesTheirSlots) {
  SimPair pair({.connect = false});
  SharedReceiveQueue shared = pair.b.domain.CreateSharedReceiveQueue({.depth = 4}).value();
  const QueuePairOptions options = {.shared_receives = &shared, .slots_until_polled = true};
  QueuePair kept = pair.b.domain.CreateQueuePair(pair.b.cq, options).value();
  QueuePair dropped = pair.b.domain.CreateQueuePair(pair.b.cq, options).value();
  QueuePair other = pair.a.domain.CreateQueuePair(pair.a.cq).value();
  Connect(pair.a.qp, kept);
  Connect(other, dropped);
  for (uint64_t id = 0; id < 4; ++id) {
    ASSERT_OK(shared.Receive({}, {.id = id}));
    ASSERT_OK((id % 2 == 0 ? pair.a.qp : other).Send({}));
    pair.network.RunFor(10ms);
  }
  pair.b.cq.Discard(kept.number(), 1);
  EXPECT_EQ(shared.Receive({}).code(), StatusCode::kResourceExhausted);
  pair.b.cq.Discard(dropped.number());
  for (int i = 0; i < 2; ++i) EXPECT_OK(shared.Receive({}));
  EXPECT_EQ(shared.Receive({}).code(), StatusCode::kResourceExhausted);
  ASSERT_TRUE(pair.Finish(4, 2));
  EXPECT_THAT(pair.b.done, ElementsAre(Succeeded(0), Succeeded(2)));
}

TEST(SharedLimit, RaisesOneEventWhenTooFewReceivesAreLeft) {
  SimPair pair({.connect = false});
  SharedReceiveQueue shared = pair.b.domain.CreateSharedReceiveQueue({.depth = 3, .id = 9}).value();
  QueuePair qp = pair.b.domain.CreateQueuePair(pair.b.cq, {.shared_receives = &shared}).value();
  Connect(pair.a.qp, qp);
  ASSERT_OK(shared.Resize(4));
  for (int i = 0; i < 4; ++i) ASSERT_OK(shared.Receive({}));
  EXPECT_THAT(shared.Resize(3), IsError(StatusCode::kInvalidArgument, "from 4"));
  shared.SetLimit(3);
  for (size_t sent = 1; sent <= 4; ++sent) {
    ASSERT_OK(pair.a.qp.Send({}));
    ASSERT_TRUE(pair.Finish(sent));
    EXPECT_EQ(pair.b.device.PollEvent().value_or(AsyncEvent()).srq_id, sent == 2 ? 9 : 0);
  }
}

}  // namespace
}  // namespace metaroce::test
