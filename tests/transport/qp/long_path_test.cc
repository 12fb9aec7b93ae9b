// With default settings, timers follow round trips of up to seconds.

#include <algorithm>
#include <chrono>
#include <memory>
#include <utility>

#include "tests/support/contact.h"
#include "tests/support/sim_pair.h"
#include "tests/support/writes.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFar = 400ms;

// The timeouts are those of verbs, which are the shortest defaults.
PairOptions Apart(Duration rtt, size_t planes = 1) {
  return {.network = {.planes = planes, .delay = rtt / 2},
          .config = {.transport = {.timeout = 4s, .hrnr_timeout = 1s}}};
}

void WriteSmall(SimPair& pair, int times) {
  for (int i = 0; i < times; ++i) TimeAWrite(pair, 8);
}

class LossCounter : public CongestionController {
 public:
  explicit LossCounter(uint32_t& losses) : losses_(losses) {}
  void Evaluate(CongestionContext& qp) override { losses_ += qp.signals().recent.retransmissions; }

 private:
  uint32_t& losses_;
};

PairOptions CountingLosses(PairOptions options, uint32_t& losses) {
  options.config.transport.congestion_control = "counter";
  options.controllers["counter"] = [&losses] { return std::make_unique<LossCounter>(losses); };
  return options;
}

TEST(LongPath, AFirstFlightCostsFewResendsAndNoneFollow) {
  for (const Duration rtt : {5ms, 20ms, 150ms, 400ms, 1000ms, 3000ms}) {
    SimPair pair(Apart(rtt, 4));
    TimeAWrite(pair, 400'000);
    const uint64_t resent = pair.a.qp.counters().retransmissions;
    EXPECT_LE(resent, 7 + rtt / TransportConfig().max_rto);
    for (int i = 0; i < 30; ++i) TimeAWrite(pair, 40'000);
    EXPECT_EQ(pair.a.qp.counters().retransmissions, resent);
    EXPECT_EQ(pair.a.qp.counters().acks_too_old, 0U);
    EXPECT_LT(std::chrono::abs(pair.a.qp.send_state().min_rtt - rtt), 1ms);
  }
}

TEST(LongPath, CongestionControlHearsOfATimeoutOnlyIfSomethingWasLost) {
  for (const Duration rtt : {Duration(10us), kFar}) {
    for (const uint32_t lost : {0, 1}) {
      uint32_t losses = 0;
      SimPair pair(CountingLosses(Apart(rtt), losses));
      pair.Watch([&](const Seen&, SimPacket& packet) { packet.drop = pair.seen.size() == lost; });
      TimeAWrite(pair, 8);
      TimeAWrite(pair, 2 << 20);
      EXPECT_EQ(losses, lost);
    }
  }
}

TEST(LongPath, AWholeFirstFlightLostOnAShortPathCostsOneTimeout) {
  SimPair pair({.network = {.planes = 4}});
  const Time start = pair.network.now();
  pair.Watch([&](const Seen& seen, SimPacket& packet) { packet.drop = seen.time < start + 1ms; });
  EXPECT_LT(TimeAWrite(pair, 400'000), 3500us);
}

TEST(LongPath, AHostsShortPauseCausesNoResendHoweverSteadyThePath) {
  for (const Duration rtt : {3ms, 20ms, 400ms}) {
    SimPair pair(Apart(rtt));
    WriteSmall(pair, 60);
    const uint64_t resent = pair.a.qp.counters().retransmissions;
    pair.Watch([](const Seen& seen, SimPacket& packet) {
      packet.extra_delay = seen.is_ack() ? 1900us : 0us;
    });
    WriteSmall(pair, 1);
    EXPECT_EQ(pair.a.qp.counters().retransmissions, resent);
  }
}

TEST(LongPath, EachLostTailAckOrResendCostsLittleMoreThanARoundTrip) {
  for (const bool acks : {false, true}) {
    for (const int lost : {1, 2, 3}) {
      SimPair pair(Apart(kFar));
      WriteSmall(pair, 60);
      int left = lost;
      pair.Watch([&](const Seen& seen, SimPacket& packet) {
        packet.drop = (acks ? seen.is_ack() : seen.is_data()) && left-- > 0;
      });
      EXPECT_LT(TimeAWrite(pair, 8), kFar * (1 + 1.3 * lost));
      left = 1;
      EXPECT_LT(TimeAWrite(pair, 8), kFar * 2.15) << "by a tail probe";
    }
  }
}

TEST(LongPath, RandomLossCausesFewNeedlessResends) {
  PairOptions options = Apart(kFar, 2);
  options.config.faults.loss = 0.01;
  SimPair pair(options);
  WriteSmall(pair, 1);
  const uint64_t needless = pair.b.qp.counters().spurious_retransmissions_received;
  TimeAWrite(pair, 8 << 20);
  const Counters received = pair.b.qp.counters();
  EXPECT_GT(received.necessary_retransmissions_received, 10U);
  EXPECT_LT(received.spurious_retransmissions_received - needless, 8U) << "for lost acks";
  EXPECT_EQ(pair.a.qp.counters().plane_failures, 0U);
}

TEST(LongPath, EveryPlaneIsUsedAndOnlyOneThatDiesIsGivenUp) {
  SimPair pair(Apart(kFar, 8));
  TimeAWrite(pair, 8 << 20);
  EXPECT_EQ(pair.a.qp.counters().plane_failures, 0U);
  for (size_t plane = 0; plane < 8; ++plane) {
    EXPECT_GT(pair.b.qp.counters().planes[plane].packets_received, 64U) << plane;
  }
  ASSERT_OK(pair.network.ChangeLinks({.plane = 3}, {.silent = true}));
  for (const Time end = pair.network.now() + 16 * kFar; pair.network.now() < end;) {
    TimeAWrite(pair, 1 << 20);
  }
  EXPECT_EQ(pair.a.qp.send_state().planes, 0b1111'0111);
}

TEST(LongPath, AQueueThatSuddenlyHoldsSecondsFailsNothingAndIsSoonForgotten) {
  for (const Duration queue : {600ms, 3900ms}) {
    SimPair pair(Apart(10us));
    WriteSmall(pair, 50);
    Duration delay = queue;
    int to_drop = 0;
    pair.Watch([&](const Seen& seen, SimPacket& packet) {
      if (!seen.is_data()) return;
      packet.extra_delay = delay;
      packet.drop = to_drop-- > 0;
    });
    WriteSmall(pair, 30);  // Each flow learns for itself.
    const uint64_t resent = pair.a.qp.counters().retransmissions;
    WriteSmall(pair, 20);
    EXPECT_EQ(pair.a.qp.counters().retransmissions, resent);
    to_drop = 2;
    WriteSmall(pair, 1);

    delay = 0s;
    WriteSmall(pair, 1);
    to_drop = 1;
    EXPECT_LT(TimeAWrite(pair, 8), TransportConfig().max_rto + 1ms);
  }
}

TEST(LongPath, APauseOfThePeerAtTheStartIsNotTakenForDistance) {
  SimPair pair(Apart(10us));
  pair.network.SetPaused(1, true);
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Send({}));
  pair.network.RunFor(3s);
  pair.network.SetPaused(1, false);
  ASSERT_TRUE(pair.Finish(1));
  pair.Watch([&](const Seen&, SimPacket& packet) { packet.drop = pair.seen.size() == 1; });
  EXPECT_LT(TimeAWrite(pair, 8), 201ms);
}

TEST(LongPath, ASilentPeerStillFailsTheQp) {
  SimPair pair(Apart(kFar));
  WriteSmall(pair, 20);
  ASSERT_OK(pair.network.ChangeLinks({}, {.silent = true}));
  ASSERT_OK(pair.a.qp.Send({}));
  ASSERT_TRUE(pair.Finish(21, 0, 18 * kFar));
  EXPECT_THAT(pair.a.done.back(), Ended(0, CompletionStatus::kPeerUnreachable));
}

TEST(LongPath, OneLongerThanTheTimestampSpansStillDelivers) {
  for (const Duration rtt : {4300ms, 5000ms, 12000ms}) {
    SimPair pair({.network = {.delay = rtt / 2}, .config = {.faults = {.loss = 0.02}}});
    MoveEachWay(pair, 40'000, 10min);
  }
}

TEST(LongPath, DiscoveryFindsAPeerOfOurs) {
  for (const Duration rtt : {400ms, 1000ms, 3000ms}) {
    PairOptions options = Apart(rtt, 2);
    options.connect = false;
    SimPair pair(options);
    DiscoverEachOther(pair);
    EXPECT_LT(TimeAWrite(pair, 8), 3 * rtt + 200ms);
    EXPECT_EQ(pair.a.qp.counters().peers_discovered, 1U);
    EXPECT_EQ(pair.a.qp.counters().discovery_timeouts, 0U);
  }
}

TEST(LongPath, DiscoveryRecognisesAnotherImplementation) {
  for (const Duration rtt : {400ms, 3000ms}) {
    PairOptions options = Apart(rtt);
    options.connect = false;
    SimPair pair(options);
    pair.Watch([](const Seen& seen, SimPacket& packet) { packet.drop = seen.is_control(); });
    DiscoverEachOther(pair);
    EXPECT_LT(TimeAWrite(pair, 8), 2 * rtt + 1s);
    EXPECT_EQ(pair.a.qp.counters().discovery_timeouts, 1U);
  }
}

TEST(LongPath, APeerThatIsNotReadyIsAskedOnceARoundTrip) {
  PairOptions options = Apart(kFar);
  options.connect = false;
  options.config.transport.hrnr_timeout = 1min;
  SimPair pair(options);
  ASSERT_OK(pair.a.qp.Connect(pair.b.qp.address()));
  ASSERT_OK(pair.a.qp.Send({}));
  pair.network.RunFor(2 * kFar);
  const uint64_t timeouts = pair.a.qp.counters().timeout_retransmissions;
  pair.network.RunFor(10 * kFar);
  EXPECT_EQ(pair.a.qp.counters().timeout_retransmissions, timeouts);

  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.b.qp.Connect(pair.a.qp.address()));
  ASSERT_TRUE(pair.Finish(1, 1, 2 * kFar));
  EXPECT_THAT(pair.a.done.back(), Succeeded(0));
}

TEST(LongPath, AReadOutlastsATimeoutOfAFewRoundTrips) {
  SimPair pair({.network = {.delay = kFar / 2}, .config = {.transport = {.timeout = 2 * kFar}}});
  WriteSmall(pair, 1);
  Memory source(pair.b.domain, Pattern(8, 1));
  Memory target(pair.a.domain, 8);
  const Time outage_ends = pair.network.now() + 3 * kFar;
  pair.Watch([&](const Seen& seen, SimPacket& packet) {
    packet.drop = !seen.is_ack() && seen.from_host == 1 && seen.time < outage_ends;
  });
  ASSERT_OK(pair.b.qp.Adjust({.ack_timeout = 1s}));
  ASSERT_OK(pair.a.qp.Read(target.region, source.region.remote()));
  ASSERT_TRUE(pair.Finish(2));
  EXPECT_THAT(pair.a.done.back(), Succeeded(0));
}

TEST(LongPath, AKeepaliveGivesAPeerAllOfHrnrTimeoutToConnect) {
  PairOptions options = Apart(2s);
  options.connect = false;
  options.config.transport.keepalive = 10ms;
  SimPair pair(options);
  ASSERT_OK(pair.a.qp.Connect(pair.b.qp.address()));
  pair.network.RunFor(1500ms);
  ASSERT_OK(pair.b.qp.Connect(pair.a.qp.address()));
  pair.network.RunFor(5s);
  EXPECT_OK(pair.a.qp.error());
}

TEST(LongPath, ReadsAndLateReceivesWork) {
  for (const Duration rtt : {400ms, 3000ms}) {
    SimPair pair(Apart(rtt));
    Memory source(pair.b.domain, Pattern(100'000, 1));
    Memory target(pair.a.domain, 100'000);
    ASSERT_OK(pair.a.qp.Read(target.region, source.region.remote()));
    ASSERT_OK(pair.a.qp.Send({}));
    pair.network.RunFor(5 * rtt);
    ASSERT_OK(pair.b.qp.Receive({}));
    ASSERT_TRUE(pair.Finish(2, 1, 3 * rtt));
    EXPECT_THAT(pair.a.done, testing::Each(Succeeded(0)));
    EXPECT_TRUE(target.bytes == source.bytes);
  }
}

}  // namespace
}  // namespace metaroce::test
