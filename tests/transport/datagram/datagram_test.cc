#include <algorithm>
#include <chrono>
#include <numeric>
#include <vector>

#include "base/net/ip_address.h"
#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using absl::StatusCode;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using enum CompletionStatus;

constexpr uint32_t kQKey = 0x11111111;
constexpr size_t kSlot = kGrhBytes + 1024;

// A datagram QP on each host.
struct DatagramPair : SimPair {
  explicit DatagramPair(const PairOptions& options = {})
      : SimPair(options),
        from(a.domain.CreateDatagramQueuePair(a.cq, options.qp).value()),
        to(b.domain.CreateDatagramQueuePair(b.cq, options.qp).value()) {
    to.Accept(kQKey);
  }

  Destination destination() const {
    return {.host = b.device.endpoints()[0].host, .qp_number = to.number(), .q_key = kQKey};
  }

  // Message i has its number as its id and immediate, and bytes of its own.
  void SendEach(uint32_t count) {
    for (uint32_t i = 0; i < count; ++i) {
      EXPECT_OK(from.Send(source.region.Slice(i, 1024), destination(), {.id = i, .immediate = i}));
    }
  }
  void ReceiveEach(uint32_t count) {
    for (uint32_t i = 0; i < count; ++i) {
      EXPECT_OK(to.Receive(target.region.Slice(i * kSlot, kSlot), {.id = i}));
    }
  }
  // The numbers of the messages that have arrived, each of which must have the right bytes.
  std::vector<uint32_t> Arrived() {
    b.Collect();
    std::vector<uint32_t> numbers;
    for (const Completion& done : b.done) {
      numbers.push_back(done.immediate.value_or(0));
      EXPECT_TRUE(
          std::ranges::equal(std::span(source.bytes).subspan(numbers.back(), 1024),
                             std::span(target.bytes).subspan(done.id * kSlot + kGrhBytes, 1024)));
    }
    return numbers;
  }

  Memory source{a.domain, Pattern(8192, 1)};
  Memory target{b.domain, 1000 * kSlot};
  DatagramQueuePair from;
  DatagramQueuePair to;
};

std::vector<uint32_t> UpTo(uint32_t count) {
  std::vector<uint32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

bool IsDatagram(const Seen& seen) {
  return seen.is_control() && seen.control.control.type == wire::ControlType::kDatagram;
}

TEST(Datagram, ArrivesBehindItsGrhWithItsSenderAndImmediate) {
  DatagramPair pair;
  pair.Watch();
  pair.ReceiveEach(1);
  const LocalBuffer whole = pair.source.region;
  Destination to = pair.destination();
  to.dscp = 46;
  ASSERT_OK(pair.from.Send({whole.Slice(0, 2), whole.Slice(2, 3)}, to,
                           {.id = 7, .immediate = 9, .solicited = true}));
  ASSERT_TRUE(pair.Finish(1, 1));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(7)));
  const Completion& done = pair.b.done[0];
  EXPECT_EQ(done.bytes, kGrhBytes + 5);
  EXPECT_EQ(done.qp_number, pair.to.number());
  EXPECT_EQ(done.source_qp_number, pair.from.number());
  EXPECT_EQ(done.immediate, 9);
  EXPECT_TRUE(done.solicited);
  const std::span<const std::byte> bytes = pair.target.bytes;
  EXPECT_TRUE(
      std::ranges::equal(bytes.subspan(kGrhBytes, 5), std::span(pair.source.bytes).first(5)));
  EXPECT_EQ(bytes[kGrhBytes + 5], std::byte{0});
  const IpAddress sender = pair.a.device.endpoints()[0].host;
  const size_t size = IsIpv4(sender) ? 4 : 16;
  EXPECT_TRUE(std::ranges::equal(bytes.subspan(kGrhBytes - 2 * size, size),
                                 std::as_bytes(std::span(sender).last(size))));
  ASSERT_TRUE(IsDatagram(pair.seen[0]));
  EXPECT_EQ(pair.seen[0].route.traffic_class >> 2, 46);
  EXPECT_EQ(pair.a.device.counters().planes[0].bytes_sent, 5);
  EXPECT_EQ(pair.b.device.counters().planes[0].bytes_received, 5);
}

TEST(Datagram, ItsCqDoesNotShrinkBelowTheCompletionsThatAreDue) {
  DatagramPair pair;
  pair.SendEach(6);
  ASSERT_OK(pair.from.Send({}, pair.destination(), {.signalled = false}));
  EXPECT_THAT(pair.a.cq.Resize(5), IsError(StatusCode::kInvalidArgument, "from 6"));
  EXPECT_OK(pair.a.device.CreateCompletionQueue().value().Resize(1));
  ASSERT_OK(pair.a.cq.Resize(6));
  pair.network.RunFor(2s);
  EXPECT_TRUE(pair.Finish(6));
}

TEST(Datagram, AllArriveOnceAndInOrderThroughLossReorderingAndDuplication) {
  for (uint64_t seed = 1; seed <= 20; ++seed) {
    SCOPED_TRACE(seed);
    DatagramPair pair({.network = {.seed = seed},
                       .config = {.faults = {.loss = 0.05, .reorder = 0.05, .duplicate = 0.05}}});
    pair.ReceiveEach(600);
    pair.SendEach(500);
    ASSERT_TRUE(pair.Finish(500, 500));
    pair.network.RunFor(2s);
    EXPECT_EQ(pair.Arrived(), UpTo(500));
    for (uint32_t i = 0; i < 500; ++i) ASSERT_THAT(pair.a.done[i], Succeeded(i));
  }
}

TEST(Datagram, ASenderDoesNotOverrunASlowReceiversSocket) {
  DatagramPair pair({.network = {.receive_capacity_bytes = 100'000, .receive_gbps = 1}});
  pair.ReceiveEach(1000);
  pair.SendEach(1000);
  ASSERT_TRUE(pair.Finish(1000, 1000));
  EXPECT_EQ(pair.a.device.counters().retransmissions, 0);
}

TEST(Datagram, SharesASlowLinkWithAConnection) {
  DatagramPair pair({.config = {.link_gbps = 0.1}});
  const Memory local(pair.a.domain, 1'000'000);
  const Memory remote(pair.b.domain, 1'000'000);
  pair.ReceiveEach(1000);
  pair.SendEach(1000);
  ASSERT_OK(pair.a.qp.Write(local.region, remote.region.remote()));
  // Each alone would take 80 ms.
  pair.network.RunFor(80ms);
  const Counters counters = pair.b.device.counters();
  const uint64_t of_datagrams = counters.datagrams_received * 1024;
  EXPECT_LT(counters.planes[0].bytes_received, 1'100'000);
  EXPECT_GT(of_datagrams, 100'000);
  EXPECT_GT(counters.planes[0].bytes_received - of_datagrams, 100'000);
  EXPECT_TRUE(pair.Finish(1001, 1000, 120ms));
}

TEST(Datagram, AnAbortFlushesTheSendsThatDoNotLeave) {
  DatagramPair pair;
  pair.ReceiveEach(1000);
  pair.SendEach(1000);
  pair.from.Abort();
  pair.network.RunFor(1s);
  ASSERT_EQ(pair.a.Collect(), 1000);
  const auto succeeded = static_cast<uint32_t>(std::ranges::count_if(pair.a.done, &Completion::ok));
  EXPECT_EQ(pair.Arrived(), UpTo(succeeded));
  EXPECT_THAT(pair.a.done.back(), Ended(999, kFlushed));
}

TEST(Datagram, OneWithTheWrongKeyDoesNotConfirmAnEarlierOneThatWasLost) {
  DatagramPair pair;
  pair.Watch([&](const Seen&, SimPacket& packet) { packet.drop = pair.seen.size() == 1; });
  Destination wrong_key = pair.destination();
  ++wrong_key.q_key;
  pair.ReceiveEach(2);
  pair.SendEach(1);
  ASSERT_OK(pair.from.Send({}, wrong_key));
  ASSERT_TRUE(pair.Finish(2, 1));
  EXPECT_THAT(pair.Arrived(), ElementsAre(0));
}

TEST(Datagram, AllArriveOverALongLossyPath) {
  DatagramPair pair({.network = {.delay = 50ms}, .config = {.faults = {.loss = 0.01}}});
  pair.ReceiveEach(300);
  pair.SendEach(300);
  ASSERT_TRUE(pair.Finish(300, 300));
  EXPECT_EQ(pair.Arrived(), UpTo(300));
  EXPECT_LT(pair.a.device.counters().retransmissions, 300);
}

TEST(Datagram, IsSentOnlyOnceIfResendingIsOff) {
  DatagramPair pair({.config = {.transport = {.resend_datagrams = false}}});
  pair.Watch([&](const Seen&, SimPacket& packet) { packet.drop = pair.seen.size() == 2; });
  pair.ReceiveEach(3);
  pair.SendEach(3);
  ASSERT_TRUE(pair.Finish(3, 2));
  pair.network.RunFor(2s);
  EXPECT_THAT(pair.Arrived(), ElementsAre(0, 2));
  EXPECT_EQ(pair.seen.size(), 3);
}

TEST(Datagram, OneThatNobodyTakesSucceedsAtOnceAndNeverComesLater) {
  DatagramPair pair;
  Destination wrong_key = pair.destination();
  ++wrong_key.q_key;
  Destination connected = pair.destination();
  connected.qp_number = pair.b.qp.number();
  DatagramQueuePair closed = pair.b.domain.CreateDatagramQueuePair(pair.b.cq).value();
  const Destination not_accepting = {.host = connected.host, .qp_number = closed.number()};
  ASSERT_OK(closed.Receive(pair.target.region));
  ASSERT_OK(pair.b.qp.Receive(pair.target.region));

  ASSERT_OK(pair.from.Send({}, pair.destination()));
  ASSERT_TRUE(pair.Finish(1, 0, 1ms));
  pair.ReceiveEach(1);
  for (const Destination& to : {wrong_key, connected, not_accepting})
    ASSERT_OK(pair.from.Send({}, to));
  ASSERT_TRUE(pair.Finish(4, 0, 1ms));
  pair.network.RunFor(2s);
  EXPECT_THAT(pair.a.done, Each(Succeeded(0)));
  EXPECT_EQ(pair.b.Collect(), 0);
  EXPECT_EQ(pair.b.device.counters().datagrams_dropped, 3);
  EXPECT_TRUE(pair.target.IsZero());
}

TEST(Datagram, WaitsAMomentForAReceiverThatHasJustRunOut) {
  DatagramPair pair;
  pair.ReceiveEach(1);
  pair.SendEach(4);
  pair.network.RunFor(50ms);
  ASSERT_OK(pair.to.Receive(pair.target.region.Slice(kSlot, kSlot), {.id = 1}));
  ASSERT_TRUE(pair.Finish(4, 2, 200ms));
  EXPECT_THAT(pair.Arrived(), ElementsAre(0, 1));
  EXPECT_EQ(pair.b.device.counters().datagrams_dropped, 2);
}

TEST(Datagram, ASilentPeerDelaysSendsOnceAndIsServedAgainWhenItAnswers) {
  DatagramPair pair;
  int to_drop = 1'000'000;
  pair.Watch([&](const Seen& seen, SimPacket& packet) {
    packet.drop = IsDatagram(seen) && to_drop-- > 0;
  });
  pair.ReceiveEach(10);
  pair.SendEach(100);
  ASSERT_TRUE(pair.Finish(100, 0, 300ms));
  pair.SendEach(1);
  ASSERT_TRUE(pair.Finish(101, 0, 1ms));
  EXPECT_EQ(pair.a.device.counters().datagrams_unconfirmed, 101);

  to_drop = 0;
  pair.SendEach(1);
  pair.network.RunFor(1ms);
  to_drop = 2;
  pair.SendEach(3);
  ASSERT_TRUE(pair.Finish(105, 4));
  EXPECT_THAT(pair.Arrived(), ElementsAre(0, 0, 1, 2));
}

TEST(Datagram, BothEndsGoOnAfterForgettingAnIdleStream) {
  DatagramPair pair;
  pair.ReceiveEach(4);
  pair.SendEach(2);
  pair.network.RunFor(1min);
  pair.SendEach(2);
  ASSERT_TRUE(pair.Finish(4, 4));
  EXPECT_THAT(pair.Arrived(), ElementsAre(0, 1, 0, 1));
}

TEST(Datagram, WhatWasPostedLeavesWhenItsQpIsDestroyed) {
  DatagramPair pair;
  pair.ReceiveEach(50);
  pair.SendEach(50);
  pair.from = pair.a.domain.CreateDatagramQueuePair(pair.a.cq).value();
  ASSERT_TRUE(pair.Finish(0, 50));
  EXPECT_EQ(pair.Arrived(), UpTo(50));
  EXPECT_EQ(pair.a.Collect(), 0);
}

TEST(Datagram, AShortReceiveFailsAloneAndIsNotWritten) {
  DatagramPair pair;
  Memory small(pair.b.domain, kSlot - 1);
  ASSERT_OK(pair.to.Receive(small.region, {.id = 5}));
  pair.ReceiveEach(1);
  pair.SendEach(2);
  ASSERT_TRUE(pair.Finish(2, 2));
  EXPECT_THAT(pair.b.done, ElementsAre(Ended(5, kLocalLengthError), Succeeded(0)));
  EXPECT_THAT(CauseOf(pair.b.done[0]), HasSubstr("needs a receive of 1064"));
  EXPECT_TRUE(small.IsZero());
}

TEST(Datagram, AReceiveWithoutARegionFailsTheQp) {
  DatagramPair pair;
  Memory constant(pair.b.domain, kSlot, Access::kLocalRead);
  ASSERT_OK(pair.to.Receive(constant.region, {.id = 5, .defer_errors = true}));
  pair.ReceiveEach(1);
  pair.SendEach(2);
  ASSERT_TRUE(pair.Finish(2, 2));
  pair.to.ResumeSending();
  ASSERT_OK(pair.to.Send({}, pair.destination(), {.id = 6}));
  ASSERT_TRUE(pair.Finish(2, 3));
  EXPECT_THAT(pair.b.done,
              ElementsAre(Ended(5, kLocalProtectionError), Ended(0, kFlushed), Ended(6, kFlushed)));
  EXPECT_EQ(pair.b.device.PollEvent().value_or(AsyncEvent()).status, kLocalProtectionError);
  EXPECT_TRUE(constant.IsZero());
}

TEST(Datagram, AFailedSendFlushesLaterOnesUntilSendingIsResumed) {
  DatagramPair pair;
  const Memory large(pair.a.domain, pair.a.device.max_mtu() + 1);
  EXPECT_THAT(pair.from.Send(large.region, pair.destination()),
              IsError(StatusCode::kInvalidArgument, "over the MTU"));
  pair.ReceiveEach(3);
  pair.SendEach(1);
  ASSERT_OK(pair.from.Send(large.region, pair.destination(), {.id = 8, .defer_errors = true}));
  ASSERT_OK(pair.from.Send({}, pair.destination(), {.id = 9, .signalled = false}));
  ASSERT_TRUE(pair.Finish(3, 1));
  EXPECT_TRUE(pair.from.sending_stopped());
  pair.from.ResumeSending();
  pair.SendEach(1);
  ASSERT_TRUE(pair.Finish(4, 2));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(0), Ended(8, kLocalLengthError),
                                       Ended(9, kFlushed), Succeeded(0)));
  EXPECT_THAT(pair.Arrived(), ElementsAre(0, 0));
}

TEST(Datagram, RefusesWhatCannotBeSentAndAFullQueue) {
  DatagramPair pair({.qp = {.send_depth = 2}});
  Destination no_plane = pair.destination();
  no_plane.plane = 1;
  EXPECT_THAT(pair.from.Send({}, no_plane), IsError(StatusCode::kInvalidArgument, "plane"));
  EXPECT_THAT(pair.from.Send({}, pair.destination(), {.invalidate_key = 1}),
              IsError(StatusCode::kInvalidArgument, "invalidate"));
  pair.SendEach(2);
  EXPECT_EQ(pair.from.send_room(), 0);
  EXPECT_THAT(pair.from.Send({}, pair.destination()),
              IsError(StatusCode::kResourceExhausted, "send_depth"));
}

TEST(Datagram, QpsShareTheirNumbersWithConnections) {
  DatagramPair pair;
  const uint32_t number = pair.from.number();
  EXPECT_THAT(pair.a.domain.CreateQueuePair(pair.a.cq, {.number = number}).status(),
              IsError(StatusCode::kAlreadyExists, "still exists"));
  EXPECT_THAT(
      pair.a.domain.CreateDatagramQueuePair(pair.a.cq, {.number = pair.a.qp.number()}).status(),
      IsError(StatusCode::kAlreadyExists, "still exists"));
  // The new QP's stream must not pass for a repeat of the old one's.
  pair.ReceiveEach(2);
  pair.SendEach(1);
  ASSERT_TRUE(pair.Finish(1, 1));
  pair.from = pair.a.domain.CreateDatagramQueuePair(pair.a.cq).value();
  pair.from = pair.a.domain.CreateDatagramQueuePair(pair.a.cq, {.number = number}).value();
  pair.SendEach(1);
  ASSERT_TRUE(pair.Finish(2, 2));
  EXPECT_EQ(pair.b.done[1].source_qp_number, number);
}

TEST(Datagram, TakesReceivesFromASharedQueue) {
  DatagramPair pair;
  SharedReceiveQueue shared = pair.b.domain.CreateSharedReceiveQueue().value();
  pair.to = pair.b.domain.CreateDatagramQueuePair(pair.b.cq, {.shared_receives = &shared}).value();
  pair.to.Accept(kQKey);
  for (size_t i = 0; i < 2; ++i) {
    ASSERT_OK(shared.Receive(pair.target.region.Slice(i * kSlot, kSlot), {.id = i}));
  }
  pair.SendEach(3);
  ASSERT_TRUE(pair.Finish(3, 2));
  EXPECT_THAT(pair.Arrived(), ElementsAre(0, 1));
}

}  // namespace
}  // namespace metaroce::test
