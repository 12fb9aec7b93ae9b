// Rate hints in both directions (§6.3, §8.2.1, §8.5.8).

#include <chrono>
#include <deque>
#include <utility>
#include <vector>

#include "cc/congestion_control.h"
#include "cc/rate_advisor.h"
#include "tests/support/scripted_peer.h"
#include "tests/support/writes.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;

// At this MTU, a packet each microsecond is 1 Gbit/s.
constexpr uint32_t kGigabitMtu = 125;

class RateAdvisorTest : public testing::Test {
 protected:
  RateAdvisorTest() { advisor.SetLinkGbps(100); }

  // `senders` QPs take turns to deliver `gbps` in all, and the device keeps up unless `busy`.
  void Run(Duration duration, size_t senders, uint32_t gbps, bool marked = false,
           bool busy = false) {
    for (const Time end = now + duration; now < end; now += 1us) {
      advisor.OnBurst(now, false);
      for (uint32_t i = 0; i < gbps; ++i) {
        advisor.OnData(entries[turn++ % senders], true, kGigabitMtu, marked);
      }
      if (!busy) advisor.OnBurst(now, true);
    }
  }

  cc::ReceiveLoad load;
  cc::RateAdvisor advisor{load, 0};
  std::vector<cc::RateAdvisor::SenderEntry> entries{256};
  size_t turn = 0;
  Time now = Time(1s);
};

TEST_F(RateAdvisorTest, SharesTheLinkAmongSendersInWholeGigabitsRoundedUp) {
  EXPECT_EQ(advisor.Hint(), 100);
  for (const auto& [senders, hint] : {std::pair(1, 100), {3, 34}, {256, 1}, {4, 25}}) {
    Run(2ms, senders, 100);
    EXPECT_EQ(advisor.Hint(), hint);
  }
}

TEST_F(RateAdvisorTest, ShardsShareTheLinkAmongAllTheirSendersWhileThoseSend) {
  cc::RateAdvisor other(load, 1);
  other.SetLinkGbps(100);
  std::array<cc::RateAdvisor::SenderEntry, 3> of_other;
  for (int microseconds = 0; microseconds < 3000; ++microseconds) {
    other.OnBurst(now, false);
    for (size_t i = 0; i < 75; ++i) other.OnData(of_other[i % 3], true, kGigabitMtu, false);
    other.OnBurst(now, true);
    Run(1us, 1, 25);
  }
  EXPECT_EQ(advisor.Hint(), 25);
  EXPECT_EQ(other.Hint(), 25);

  Run(1ms, 1, 100);
  EXPECT_EQ(advisor.Hint(), 100);
}

TEST_F(RateAdvisorTest, ASenderStopsCountingWhenItSaysSoOrFallsSilent) {
  Run(2ms, 4, 100);
  for (int repeat = 0; repeat < 2; ++repeat) advisor.OnData(entries[3], false, kGigabitMtu, false);
  EXPECT_EQ(advisor.Hint(), 34);
  advisor.OnBurst(now, true);
  advisor.OnBurst(now + 1ms, true);
  EXPECT_EQ(advisor.Hint(), 100);
}

TEST_F(RateAdvisorTest, OffersWhatSendersLeaveUnusedUntilThereAreMarks) {
  Run(3ms, 4, 40);
  EXPECT_EQ(advisor.Hint(), 100);
  Run(3ms, 4, 40, /*marked=*/true);
  EXPECT_EQ(advisor.Hint(), 25);
}

TEST_F(RateAdvisorTest, AsksForNoMoreThanTheDeviceIsSeenToProcessAndForgetsThat) {
  Run(3ms, 1, 10, false, /*busy=*/true);
  EXPECT_NEAR(advisor.Hint(), 10, 1);
  Run(300ms, 1, 1);
  EXPECT_EQ(advisor.Hint(), 100);
}

TEST_F(RateAdvisorTest, OnePauseDoesNotLowerTheDrainRate) {
  Run(3ms, 1, 10, false, /*busy=*/true);
  now += 20ms;
  Run(1ms, 1, 10, false, /*busy=*/true);
  EXPECT_NEAR(advisor.Hint(), 10, 1);
}

TEST_F(RateAdvisorTest, SaysNothingUntilItKnowsARateAndNoMoreThanTheFieldHolds) {
  advisor.SetLinkGbps(0);
  Run(3ms, 2, 10);
  EXPECT_EQ(advisor.Hint(), 0);
  Run(3ms, 2, 10, false, /*busy=*/true);
  EXPECT_NEAR(advisor.Hint(), 5, 1);

  cc::RateAdvisor fast(load, 0);
  fast.SetLinkGbps(1e6);
  EXPECT_EQ(fast.Hint(), UINT16_MAX);
}

// One flow with a window of 100, on a path of 100 us.
class HintedWindowTest : public testing::Test {
 protected:
  HintedWindowTest() {
    control.OnSent(0, 100);
    Ack(0, 0, 100us);
  }

  void Ack(uint32_t delivered, uint32_t gbps, Duration rtt) {
    control.OnAck({}, {.delivered = delivered, .target_gbps = gbps}, {rtt, {rtt}, {rtt}}, true, 1);
  }

  TransportConfig config = {.mtu = kGigabitMtu, .qwnd_min = 5, .omega = 0us};
  Counters counters;
  cc::CongestionControl control{config, {.link_gbps = 8}, counters};
};

TEST_F(HintedWindowTest, QwndMaxIsTheLatestHintTimesTheRttAndZeroIsNoHint) {
  EXPECT_EQ(control.qwnd_max(), config.flows * config.fwnd_max);
  Ack(0, 3, 100us);
  EXPECT_EQ(control.qwnd_max(), 300U);
  Ack(0, 0, 50us);
  EXPECT_EQ(control.qwnd_max(), 150U);
}

TEST_F(HintedWindowTest, QwndMaxIsWithinOurOwnCapacityAndNeverUnderQwndMin) {
  Ack(0, 400, 100us);
  EXPECT_EQ(control.qwnd_max(), 800U);
  control.SetLinkGbps(2);
  EXPECT_EQ(control.qwnd_max(), 200U);
  Ack(0, 1, 1us);
  EXPECT_EQ(control.qwnd_max(), 5U);
}

TEST_F(HintedWindowTest, AHintCutsOnlyByWhatItsAckDelivered) {
  Ack(0, 0, 10us);
  Ack(4, 1, 10us);
  EXPECT_EQ(control.qwnd_max(), 10U);
  EXPECT_EQ(control.windows().qwnd(), 96U);
}

TEST_F(HintedWindowTest, AnAcksOwnRttCountsOnlyAfterItsReduction) {
  Ack(4, 1, 10us);
  EXPECT_EQ(control.windows().qwnd(), 100U) << "a fast flow is not punished";
  Ack(4, 1, 1000us);
  EXPECT_EQ(control.windows().qwnd(), 96U) << "a slow flow is not excused";
}

TEST_F(HintedWindowTest, TheDesiredRateIsTheWindowOverTheRttWithinOneAndTheLinkRate) {
  for (const auto& [rtt, gbps] : {std::pair(18us, 5U), {1us, 8U}, {10000us, 1U}}) {
    Ack(0, 0, rtt);
    EXPECT_EQ(control.DesiredGbps(101), gbps);
    EXPECT_EQ(control.DesiredGbps(100), 0U) << "the end is within a window";
  }
  EXPECT_EQ(cc::CongestionControl(config, {.link_gbps = 8}, counters).DesiredGbps(101), 8U)
      << "in fast start";
}

TEST(RateHints, DataAsksForARateUntilTheLastWindow) {
  SimPair pair({.network = {.planes = 2}});
  pair.Watch();
  TimeAWrite(pair, 16 << 20);
  const std::vector<Seen> data = pair.SeenData();
  EXPECT_EQ(data.front().data.meth.rate_hint_gbps, 200U);
  for (size_t i = 0; i < data.size() / 2; ++i) {
    ASSERT_THAT(data[i].data.meth.rate_hint_gbps, testing::AllOf(testing::Ge(1), testing::Le(200)));
  }
  EXPECT_GT(data[data.size() / 2].data.meth.rate_hint_gbps, 150U);
  EXPECT_EQ(data[data.size() - 16].data.meth.rate_hint_gbps, 0U);
}

TEST(RateHints, AcksOfferTheRateOfThePortsInService) {
  SimPair pair({.network = {.planes = 4, .link_gbps = 25}});
  const auto hint = [&] {
    TimeAWrite(pair, 1 << 20);
    return pair.a.qp.send_state().target_gbps;
  };
  EXPECT_EQ(hint(), 100U);
  ASSERT_OK(pair.b.device.Drain(0));
  EXPECT_EQ(hint(), 75U);
  ASSERT_OK(pair.network.ChangeLinks({.plane = 1, .host = 1}, {.carrier = false}));
  EXPECT_EQ(hint(), 50U);
  ASSERT_OK(pair.network.ChangeLinks({.plane = 2, .host = 1}, {.gbps = 10}));
  EXPECT_EQ(hint(), 35U);
}

TEST(RateHints, AreZeroWhileTheRateIsUnknownUnlessOneIsConfigured) {
  for (const uint32_t gbps : {0, 40}) {
    SimPair pair({.network = {.hide_link_rates = true}, .config = {.link_gbps = 1.0 * gbps}});
    TimeAWrite(pair, 8 << 20);
    EXPECT_EQ(pair.a.qp.send_state().target_gbps, gbps);
  }
}

TEST(RateHints, ASlowSenderIsNotMistakenForASlowReceiver) {
  SimPair pair;
  ASSERT_OK(pair.network.ChangeLinks({.host = 0}, {.gbps = 10}));
  TimeAWrite(pair, 8 << 20);
  EXPECT_EQ(pair.a.qp.send_state().target_gbps, 100U);
}

TEST(RateHints, AnIncastIsToldItsSharesAndTheLastSenderGetsAll) {
  SimPair pair;
  std::deque<Host> hosts;
  std::deque<Stream> streams;
  while (streams.size() < 4) {
    streams.emplace_back(hosts.emplace_back(pair.network.AddDevice(UnderTest(Config())).value()),
                         pair.b);
    streams.back().Refill();
  }
  pair.network.RunFor(10ms);  // Many cycles of the baseline's increase and decrease.
  for (const Stream& stream : streams) {
    EXPECT_NEAR(Gbps(stream.receiver.counters().planes[0].bytes_received, 10ms), 25, 2);
    EXPECT_EQ(stream.sender.send_state().target_gbps, 25U);
  }
  while (streams.size() > 1) streams.pop_back();
  streams[0].Run(pair.network, 1ms);
  EXPECT_EQ(streams[0].sender.send_state().target_gbps, 100U);
}

// Only the hint limits the sender: the peer's ports report a lower rate than they carry.
TEST(RateHints, TheBaselineConvergesOnGammaTimesTheHintFromAboveAndBelow) {
  for (const double gamma : {1.0, 1.5, 2.0}) {
    for (const uint32_t initial : {8, 240}) {
      const TransportConfig config = {.congestion_control = "baseline",
                                      .epsilon = 4,
                                      .initial_qwnd_max = initial,
                                      .gamma = gamma,
                                      .omega = 0us};
      SimNetwork network({.delay = 50us});
      Host a(network.AddDevice({.transport = config}).value());
      Host b(network.AddDevice({.link_gbps = 20}).value());
      Stream stream(a, b);
      stream.Run(network, 6ms);
      EXPECT_NEAR(stream.RunForGbps(network, 2ms), 20 * gamma, 2 * gamma) << "from " << initial;
      if (initial == 240) {
        EXPECT_GT(a.device.counters().rcn_reductions, 100U);
      }
    }
  }
}

TEST(RateHints, OmegaAddsItsTimesWorthToTheWindow) {
  SimNetwork network({.delay = 50us});
  const TransportConfig config = {.congestion_control = "baseline", .omega = 100us};
  Host a(network.AddDevice({.transport = config}).value());
  Host b(network.AddDevice({.link_gbps = 10}).value());
  Stream stream(a, b);
  stream.Run(network, 3ms);
  EXPECT_NEAR(stream.RunForGbps(network, 2ms), 20, 2);
}

TEST(RateHints, ComeWithAnRnrCancelButNotWithANak) {
  ScriptedPeer peer;
  ASSERT_OK(peer.host.qp.Send({}));
  wire::AckPacket nak = peer.AckOf(peer.Run().at(0));
  nak.status = wire::AckStatus::kHrnr;
  nak.backoff = 1ms;
  nak.rate_hint_gbps = 3;
  peer.Send(nak);
  peer.Run();
  EXPECT_EQ(peer.host.qp.send_state().target_gbps, 0U);

  wire::RnrCancelPacket cancel = {.base = nak.base, .flows_available = 255, .rate_hint_gbps = 7};
  cancel.base.opcode = wire::Opcode::kRnrCancel;
  peer.Send(cancel);
  peer.Run();
  EXPECT_EQ(peer.host.qp.send_state().target_gbps, 7U);
}

}  // namespace
}  // namespace metaroce::test
