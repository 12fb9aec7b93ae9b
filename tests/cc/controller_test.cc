// The programmable interface (§6.2): what a controller sees, and what it can do.

#include <chrono>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "cc/congestion_control.h"
#include "cc/telemetry/flow_balancer.h"
#include "tests/support/writes.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using Step = std::function<void(CongestionContext&)>;

class Puppet final : public CongestionController {
 public:
  Puppet(Step start, Step evaluate) : start_(std::move(start)), evaluate_(std::move(evaluate)) {}

  void Start(CongestionContext& qp) override {
    if (start_) start_(qp);
  }
  void Evaluate(CongestionContext& qp) override { evaluate_(qp); }

 private:
  Step start_;
  Step evaluate_;
};

auto Fields(const AckTally& t) {
  return std::tuple(t.delivered, t.marked, t.retransmissions, t.timeouts, t.mean_rtt);
}

// Three flows with windows of 10, out of fast start, whose acks the test makes up.
class ControlsTest : public testing::Test {
 protected:
  static constexpr cc::Smoothed kQpRtt = {20us, 3us};
  static constexpr cc::Smoothed kFlowRtt = {25us, 4us};

  ControlsTest() {
    for (uint32_t flow = 0; flow < 3; ++flow) control.OnSent(flow, 10);
    for (uint32_t flow = 0; flow < 3; ++flow) Ack({flow});
  }

  void Ack(const cc::AckSignal& signal, Duration sample = 20us) {
    control.OnAck(now, signal, {sample, kFlowRtt, kQpRtt}, true, /*unsent=*/77);
  }
  // Ends the round, and runs `step` as the controller.
  void Evaluate(Step step) {
    next = std::move(step);
    now += kQpRtt.rtt;
    Ack({});
    ASSERT_FALSE(next) << "the controller was not called";
  }
  std::vector<uint32_t> Fwnds() const {
    std::vector<uint32_t> fwnds(config.flows);
    for (uint32_t flow = 0; flow < config.flows; ++flow) fwnds[flow] = control.windows().fwnd(flow);
    return fwnds;
  }

  TransportConfig config = {.flows = 4, .qwnd_min = 3, .fwnd_max = 32, .initial_qwnd_max = 30};
  Counters counters;
  ControllerCounters controller_counters = {};
  Time now = Time(1s);
  Step next;
  cc::CongestionControl control{
      config,
      {.planes = 2,
       .burst = 4,
       .link_gbps = 100,
       .now = now,
       .controller = std::make_unique<Puppet>(
           nullptr, [this](CongestionContext& qp) { std::exchange(next, nullptr)(qp); }),
       .controller_counters = &controller_counters},
      counters};
};

TEST_F(ControlsTest, ShowsWhatTheRoundsAcksSaidAndThenStartsAfresh) {
  Ack({.flow = 1, .delivered = 3, .marked = 1, .window_limited = true}, 10us);
  Ack({.flow = 2, .delivered = 1}, 50us);
  control.OnLoss(1, /*timeout=*/false);
  control.OnLoss(2, /*timeout=*/true);
  Evaluate([&](CongestionContext& qp) {
    const QueuePairSignals& signals = qp.signals();
    EXPECT_EQ(Fields(signals.recent), Fields({4, 1, 2, 1, 20us}));
    EXPECT_EQ(Fields(qp.flow(0).recent), Fields({}));
    EXPECT_EQ(Fields(qp.flow(1).recent), Fields({3, 1, 1, 0, 10us}));
    EXPECT_EQ(Fields(qp.flow(2).recent), Fields({1, 0, 1, 1, 50us}));
    EXPECT_EQ(signals.recent_min_rtt, 10us);
    EXPECT_TRUE(signals.window_limited);
  });
  now += 5us;
  Evaluate([&](CongestionContext& qp) {
    const QueuePairSignals& signals = qp.signals();
    EXPECT_EQ(Fields(signals.recent), Fields({}));
    EXPECT_EQ(Fields(qp.flow(1).recent), Fields({}));
    EXPECT_EQ(signals.recent_min_rtt, 20us);
    EXPECT_EQ(signals.min_rtt, 10us);
    EXPECT_FALSE(signals.window_limited);
    EXPECT_EQ(signals.now, now);
    EXPECT_EQ(signals.elapsed, 25us);
  });
}

TEST_F(ControlsTest, ShowsTheWindowsTheRoundTripsAndTheRates) {
  control.SetUse(1, 7, 200);
  control.SetUse(2, 2, 200);
  Ack({.flow = 1, .delivered = 1, .marked = 1, .target_gbps = 40});
  Evaluate([&](CongestionContext& qp) {
    const QueuePairSignals& s = qp.signals();
    EXPECT_EQ(std::tuple(s.qwnd, s.qwnd_fraction, s.in_flight), std::tuple(29U, 0.5, 9U));
    EXPECT_EQ(s.qwnd_max, 36U) << "40 Gbit/s for 30 us";
    EXPECT_EQ(s.packets_to_send, 77U);
    EXPECT_EQ(std::tuple(s.smoothed_rtt, s.rtt_deviation), std::tuple(20us, 3us));
    EXPECT_EQ(std::tuple(s.target_gbps, s.link_gbps), std::tuple(40U, 100.0));
    EXPECT_EQ(std::tuple(s.planes, s.mtu, s.burst), std::tuple(2U, 4096U, 4U));
    EXPECT_EQ(qp.config(), config);

    EXPECT_EQ(qp.flow_count(), 3U);
    EXPECT_EQ(std::tuple(qp.flow(1).fwnd, qp.flow(1).in_flight), std::tuple(9U, 7U));
    EXPECT_EQ(std::tuple(qp.smoothed_rtt(1), qp.rtt_deviation(1)), std::tuple(25us, 4us));
    EXPECT_EQ(qp.flow(UINT32_MAX).fwnd, 0U);
    EXPECT_EQ(std::tuple(qp.smoothed_rtt(3), qp.rtt_deviation(3)), std::tuple(20us, 3us));
  });
}

TEST_F(ControlsTest, ANewFlowThatIsClosedAgainGetsNoMoreIncreases) {
  Evaluate([](CongestionContext& qp) {
    qp.parameters().average_window = 1;
    qp.SetQwnd(31);
    EXPECT_EQ(qp.flow(3).fwnd, 1U);
    qp.parameters().average_window = 30;
    qp.SetFwnd(3, 0);
    qp.SetQwnd(31);
    EXPECT_EQ(qp.flow(3).fwnd, 0U);
    EXPECT_EQ(qp.signals().qwnd, 31U);
  });
}

TEST_F(ControlsTest, TelemetryPlansFewerAndLargerFlowsForSmallMessages) {
  for (const auto& [small_burst, average_window] : {std::pair(0U, 15U), std::pair(100U, 23U)}) {
    control.SetSmallBurst(small_burst);
    uint32_t planned = 0;
    Evaluate([&](CongestionContext& qp) {
      qp.parameters().whole_bursts = true;
      cc::FlowBalancer::PlanFlows(qp, /*qwnd=*/96);
      planned = qp.parameters().average_window;
    });
    EXPECT_EQ(planned, average_window);
  }
}

TEST(Controller, SeesASmallBurstOnlyWhileSmallMessagesGoInRuns) {
  uint32_t seen = 0;
  const auto make = [&] {
    return std::make_unique<Puppet>(
        nullptr, [&](CongestionContext& qp) { seen = qp.signals().small_burst; });
  };
  SimPair pair({.network = {.burst = 16},
                .config = {.transport = {.congestion_control = "puppet"}},
                .controllers = {{"puppet", make}}});
  Memory source(pair.a.domain, 4096);
  Memory target(pair.b.domain, 4096);
  for (const auto& [size, small_burst] : {std::pair(8U, 16U), std::pair(4096U, 0U)}) {
    const WorkRequest write = {Operation::kWrite, source.region.Slice(0, size),
                               target.region.remote()};
    ASSERT_OK(pair.a.qp.Post(std::vector(1000, write)));
    ASSERT_TRUE(pair.Finish(pair.a.done.size() + 1000));
    EXPECT_EQ(seen, small_burst);
  }
}

TEST_F(ControlsTest, SetFwndKeepsWithinTheConfiguredBounds) {
  Evaluate([](CongestionContext& qp) {
    qp.SetFwnd(0, 0);
    qp.SetFwnd(3, UINT32_MAX);
    qp.SetFwnd(4, 5);
    qp.SetFwnd(UINT32_MAX, 5);
    qp.Reroute(UINT32_MAX);
    EXPECT_EQ(qp.signals().qwnd, 52U);
  });
  EXPECT_THAT(Fwnds(), ElementsAre(0, 10, 10, 32));
  EXPECT_EQ(control.TakeDrained().FirstFrom(0), 3U) << "a flow that starts gets new entropy";

  Evaluate([](CongestionContext& qp) {
    for (uint32_t flow = 0; flow < 4; ++flow) qp.SetFwnd(flow, 0);
  });
  EXPECT_THAT(Fwnds(), ElementsAre(0, 0, 0, 3));
}

TEST_F(ControlsTest, SetQwndTakesInProportionAndKeepsWithinTheConfiguredBounds) {
  Evaluate([](CongestionContext& qp) {
    qp.SetFwnd(0, 30);
    qp.SetQwnd(25);
  });
  EXPECT_THAT(Fwnds(), ElementsAre(15, 5, 5, 0));
  for (const auto& [asked, got] :
       {std::pair(0U, 3U), {41U, 41U}, {40U, 40U}, {UINT32_MAX, 4U * 32}, {7U, 7U}}) {
    Evaluate([packets = asked](CongestionContext& qp) { qp.SetQwnd(packets); });
    EXPECT_EQ(control.windows().qwnd(), got);
    EXPECT_THAT(Fwnds(), testing::Each(testing::Le(config.fwnd_max)));
  }
}

TEST_F(ControlsTest, NeitherCallRaisesQwndAboveWhatTheRateHintAllows) {
  control.OnRateHint(40);
  Evaluate([](CongestionContext& qp) {
    qp.SetFwnd(3, 20);
    EXPECT_EQ(qp.signals().qwnd, qp.signals().qwnd_max);
    qp.SetQwnd(100);
  });
  EXPECT_THAT(Fwnds(), ElementsAre(10, 10, 10, 6));
}

TEST_F(ControlsTest, MoveFwndKeepsQwndAndStopsAtFwndMax) {
  Evaluate([](CongestionContext& qp) { qp.MoveFwnd(0, 3); });
  EXPECT_THAT(Fwnds(), ElementsAre(0, 10, 10, 10));
  Evaluate([](CongestionContext& qp) {
    qp.SetFwnd(1, 28);
    qp.MoveFwnd(2, 1);
    qp.MoveFwnd(3, 3);
    qp.MoveFwnd(3, 4);
  });
  EXPECT_THAT(Fwnds(), ElementsAre(0, 32, 6, 10));
}

TEST_F(ControlsTest, AnAckAboveMaxGrowthRttRaisesNoWindow) {
  Evaluate([](CongestionContext& qp) {
    qp.parameters().epsilon = 30;
    qp.parameters().max_growth_rtt = 25us;
  });
  Ack({.delivered = 2, .window_limited = true}, 26us);
  EXPECT_EQ(control.windows().qwnd(), 30U);
  Ack({.delivered = 2, .window_limited = true}, 25us);
  EXPECT_EQ(control.windows().qwnd(), 32U);
}

TEST_F(ControlsTest, IgnoresTheLossOfPacketsSentBeforeTheGivenTime) {
  Evaluate([&](CongestionContext& qp) { qp.parameters().ignore_losses_before = now; });
  control.OnLoss(0, /*timeout=*/false, now - 1ns);
  control.OnLoss(1, /*timeout=*/false, now);
  EXPECT_THAT(Fwnds(), ElementsAre(10, 9, 10, 0));
  Evaluate([](CongestionContext& qp) { EXPECT_EQ(qp.signals().recent.retransmissions, 1U); });
}

TEST_F(ControlsTest, WithFastFlowsFirstASlowOneSendsOnlyIfNoOtherCan) {
  Evaluate([](CongestionContext& qp) { qp.parameters().fast_flows_first = true; });
  Ack({0}, 25us);
  const auto next_flow = [&](const Bitset256& eligible) {
    return control.NextTurn(now, /*idle=*/false, eligible).value_or(cc::Turn{9}).flow;
  };
  EXPECT_EQ(next_flow(Bitset256::Below(1)), 0U);
  EXPECT_EQ(next_flow(Bitset256::Below(3)), 1U);
}

TEST_F(ControlsTest, TheBaselineFollowsTheParameters) {
  Evaluate([](CongestionContext& qp) {
    EXPECT_EQ(qp.parameters().beta, qp.config().beta);
    qp.parameters().epsilon = 6;
    qp.parameters().beta = 2;
    qp.parameters().lambda = 3;
    qp.parameters().gamma = 1.5;
    qp.parameters().omega = 80us;
  });
  Ack({.delivered = 30, .window_limited = true});
  EXPECT_EQ(control.windows().qwnd(), 36U);
  Ack({.delivered = 2, .marked = 2});
  EXPECT_EQ(control.windows().qwnd(), 32U);
  control.OnLoss(0, false);
  EXPECT_EQ(control.windows().qwnd(), 29U);
  control.OnRateHint(10);
  EXPECT_EQ(control.qwnd_max(), 45U) << "15 Gbit/s for 100 us";
}

TEST_F(ControlsTest, ZeroOrNonsenseTurnsEachReactionOff) {
  for (const double value : {0.0, -1.0, std::numeric_limits<double>::quiet_NaN()}) {
    Evaluate([&](CongestionContext& qp) {
      qp.parameters().epsilon = qp.parameters().beta = qp.parameters().lambda = value;
    });
    Ack({.delivered = 300, .marked = 15, .window_limited = true});
    control.OnLoss(0, true);
    EXPECT_THAT(Fwnds(), ElementsAre(10, 10, 10, 0));
  }
}

TEST_F(ControlsTest, HugeParametersLeaveTheWindowWithinItsBounds) {
  constexpr double kHuge = std::numeric_limits<double>::infinity();
  Evaluate([](CongestionContext& qp) {
    qp.parameters() = {kHuge, kHuge, kHuge, kHuge, Duration::max(), UINT32_MAX, 0, 0};
  });
  Ack({.delivered = 256, .window_limited = true, .target_gbps = 1});
  EXPECT_EQ(control.windows().qwnd(), 4U * 32);
  Ack({.delivered = 1, .marked = 1});
  EXPECT_EQ(control.windows().qwnd(), 3U);
}

// Only `a` sends data, so only its controller is evaluated.
PairOptions Controlled(const Step& start, const Step& evaluate, size_t planes = 1) {
  return {.network = {.planes = planes},
          .config = {.transport = {.congestion_control = "puppet"}},
          .controllers = {{"puppet", [=] { return std::make_unique<Puppet>(start, evaluate); }}}};
}

TEST(Controller, IsCalledOnceARoundTripAndExportsCountersThatAgreeWithTheDevices) {
  PairOptions options = Controlled(nullptr, [](CongestionContext& qp) {
    const QueuePairSignals& signals = qp.signals();
    EXPECT_GE(signals.elapsed, signals.smoothed_rtt);
    qp.counters()[0] += signals.recent.delivered;
    qp.counters()[1] += signals.recent.marked;
    qp.counters()[kControllerCounters - 1] += signals.recent.retransmissions;
  });
  SimPair pair(options);
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    if (!seen.is_data() || seen.data.meth.retransmission) return;
    if (seen.data.meth.posn % 100 == 50) packet.drop = true;
    if (seen.data.meth.posn % 100 == 25) packet.datagram.route.traffic_class |= kEcnCongested;
  });
  TimeAWrite(pair, 1000 * 4096);
  pair.network.RunFor(1ms);
  TimeAWrite(pair, 8);  // Its ack closes the last round.

  const ControllerCounters exported = pair.a.device.controller_counters();
  EXPECT_THAT((std::vector{exported[0], exported[1], exported.back()}), ElementsAre(1001, 10, 10));
  EXPECT_THAT(pair.b.device.controller_counters(), testing::Each(0));
}

TEST(Controller, StartShapesFastStartButSetsNoWindows) {
  SimPair pair(Controlled(
      [](CongestionContext& qp) {
        qp.parameters().initial_qwnd_max = 6;
        qp.parameters().fast_start_burst = 2;
        qp.SetQwnd(100);
        qp.SetFwnd(7, 100);
      },
      [](CongestionContext&) {}));
  pair.network.SetPaused(1, true);
  Stream stream(pair.a, pair.b);
  stream.Run(pair.network, 100us);
  const SendState state = stream.sender.send_state();
  EXPECT_EQ(std::tuple(state.qwnd, state.in_flight, state.active_flows), std::tuple(6U, 6U, 3U));
}

TEST(Controller, TheRateLimiterHoldsNewAndResentPacketsToItsRateInSmallBursts) {
  const auto limit = [](CongestionContext& qp) {
    qp.parameters().rate_limit_gbps = 2;
    qp.parameters().max_burst = 2;
    qp.parameters().lambda = 0;
  };
  PairOptions options = Controlled(limit, limit);
  options.config.faults.loss = 0.1;
  SimPair pair(options);
  Stream stream(pair.a, pair.b);
  stream.Run(pair.network, 1ms);
  pair.Watch();
  stream.Run(pair.network, 20ms);
  const std::vector<Seen> sent = pair.SeenData();
  // The faults take a tenth before the network sees them.
  EXPECT_NEAR(Gbps(sent.size() * 4096, 20ms), 1.8, 0.05);
  std::map<Time, size_t> at_once;
  for (const Seen& seen : sent) EXPECT_LE(++at_once[seen.time], 2U);
}

TEST(Controller, AtALowRateABurstOfSmallPacketsIsShortToo) {
  const auto limit = [](CongestionContext& qp) {
    qp.parameters().rate_limit_gbps = 0.1;
    qp.parameters().max_burst = 2;
  };
  PairOptions options = Controlled(limit, limit);
  options.network.burst = 16;
  SimPair pair(options);
  TimeAWrite(pair, 1 << 20);
  Memory ours(pair.a.domain, 64);
  Memory theirs(pair.b.domain, 64);
  pair.Watch();
  for (int i = 0; i < 100; ++i) {
    ASSERT_OK(pair.a.qp.Write(ours.region, theirs.region.remote(), {.more = i < 99}));
  }
  pair.network.RunFor(100ms);
  std::map<Time, size_t> at_once;
  for (const Seen& seen : pair.SeenData()) EXPECT_LE(++at_once[seen.time], 3U);
  EXPECT_EQ(pair.SeenData().size(), 100U);
}

TEST(Controller, MaxInFlightLimitsAQpWhateverItsWindows) {
  SimPair pair(
      Controlled(nullptr, [](CongestionContext& qp) { qp.parameters().max_in_flight = 8; }));
  Stream stream(pair.a, pair.b);
  stream.Run(pair.network, 1ms);
  for (int i = 0; i < 20; ++i) {
    stream.Run(pair.network, 3us);
    EXPECT_THAT(stream.sender.send_state().in_flight,
                testing::AllOf(testing::Gt(0), testing::Le(8)));
  }
  EXPECT_GT(stream.sender.send_state().qwnd, 16U);
}

TEST(Controller, EachQpHasItsOwnWhoseWindowSetsItsRate) {
  PairOptions options;
  uint32_t made = 0;
  options.controllers["fixed"] = [&] {
    return std::make_unique<Puppet>(nullptr, [window = 4 * ++made](CongestionContext& qp) {
      qp.parameters().epsilon = 0;
      qp.SetQwnd(window);
    });
  };
  SimPair pair(options);
  ASSERT_EQ(made, 0U);
  const QueuePairOptions fixed = {.transport = TransportConfig{.congestion_control = "fixed"}};
  for (const uint32_t window : {4U, 12U}) {
    Stream stream(pair.a, pair.b, fixed);
    stream.Run(pair.network, 200us);
    const double gbps = stream.RunForGbps(pair.network, 1ms);
    const SendState state = stream.sender.send_state();
    EXPECT_EQ(state.qwnd, window);
    EXPECT_NEAR(gbps, Gbps(uint64_t{window} * 4096, state.smoothed_rtt), gbps / 5);
  }
}

TEST(Controller, AReroutedFlowKeepsItsPlaneAndItsFsnsAndResendsNothing) {
  SimPair pair(Controlled(nullptr, [](CongestionContext& qp) { qp.Reroute(1); }, 2));
  // Paths differ in length, so a careless change would reorder the flow.
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    packet.extra_delay = seen.is_data() ? seen.route.entropy % 3 * 10us : 0us;
  });
  TimeAWrite(pair, 16 << 20);

  std::map<uint16_t, std::set<uint16_t>> entropies;
  std::set<uint8_t> planes;
  wire::Fsn next;
  for (const Seen& seen : pair.SeenData()) {
    entropies[seen.data.base.flow].insert(seen.route.entropy);
    if (seen.data.base.flow != 1) continue;
    planes.insert(seen.route.plane);
    ASSERT_EQ(seen.data.meth.fsn, std::exchange(next, next + 1));
  }
  EXPECT_EQ(entropies[0].size(), 1U);
  EXPECT_GT(entropies[1].size(), 3U);
  EXPECT_EQ(planes.size(), 1U);
  EXPECT_EQ(pair.a.device.counters().retransmissions, 0U);
}

TEST(Controller, AFlowThatStartsAgainHasNewEntropyAndGoesOnFromItsLastFsn) {
  uint32_t window = 8;
  SimPair pair(Controlled(nullptr, [&](CongestionContext& qp) {
    qp.parameters().epsilon = 0;
    qp.SetFwnd(1, window);
  }));
  const auto packets_of_flow_one = [&](uint32_t fwnd) {
    window = fwnd;
    pair.seen.clear();
    TimeAWrite(pair, 4 << 20);
    std::vector<Seen> data = pair.SeenData();
    std::erase_if(data, [](const Seen& seen) { return seen.data.base.flow != 1; });
    return data;
  };
  pair.Watch();
  std::vector<Seen> before = packets_of_flow_one(8);
  for (const Seen& seen : packets_of_flow_one(0)) before.push_back(seen);
  ASSERT_THAT(packets_of_flow_one(0), testing::IsEmpty());
  const Seen again = packets_of_flow_one(8).at(0);
  EXPECT_EQ(again.data.meth.fsn, before.at(before.size() - 1).data.meth.fsn + 1);
  EXPECT_NE(again.route.entropy, before.back().route.entropy);
  EXPECT_EQ(pair.a.device.counters().retransmissions, 0U);
}

TEST(Controller, CountsNoPacketsOfFailedRequestsOrResponsesAsStillToSend) {
  uint64_t to_send = UINT64_MAX;
  SimPair pair(
      Controlled(nullptr, [&](CongestionContext& qp) { to_send = qp.signals().packets_to_send; }));
  Memory ours(pair.a.domain, 8 << 20);
  Memory theirs(pair.b.domain, 8 << 20);
  RemoteBuffer wrong = theirs.region.remote();
  ++wrong.key;
  std::vector<Tag> at_a;
  std::vector<Tag> at_b;
  for (uint8_t number = 1; number <= 3; ++number) {
    at_a.push_back(pair.a.qp.CreateTag(number, pair.a.cq).value());
    at_b.push_back(pair.b.qp.CreateTag(number, pair.b.cq).value());
  }
  // One tag is refused, one is destroyed amid its requests, and one amid a response.
  for (int i = 0; i < 3; ++i) {
    ASSERT_OK(at_a[0].Write(ours.region, wrong));
    ASSERT_OK(at_a[1].Write(ours.region, theirs.region.remote()));
    ASSERT_OK(at_b[2].Read(theirs.region, ours.region.remote()));
  }
  pair.network.RunFor(200us);
  EXPECT_THAT(to_send, testing::AllOf(testing::Gt(4 * 2048), testing::Lt(6 * 2048)));
  ASSERT_OK(at_a[0].Write(ours.region, wrong));
  at_a.clear();
  pair.network.RunFor(1ms);
  pair.a.Collect();
  pair.a.done.clear();

  TimeAWrite(pair, 1 << 20);
  pair.network.RunFor(1ms);
  TimeAWrite(pair, 8);
  EXPECT_EQ(to_send, 0U);
}

TEST(Controller, AnUnknownNameIsRefusedWithTheKnownOnes) {
  const TransportConfig config = {.congestion_control = "cubic"};
  const auto refused = IsError(absl::StatusCode::kInvalidArgument, "baseline, puppet, telemetry");
  const PairOptions options = Controlled(nullptr, nullptr);
  SimPair pair(options);
  EXPECT_THAT(pair.network.AddDevice({.transport = config}, options.controllers).status(), refused);
  EXPECT_THAT(pair.a.domain.CreateQueuePair(pair.a.cq, {.transport = config}).status(), refused);
  const Config with_profile = {
      .profiles = {{"far", {.settings = {{"congestion_control", "cubic"}}}}}};
  EXPECT_THAT(pair.network.AddDevice(with_profile, options.controllers).status(), refused);
  EXPECT_THAT(pair.network.AddDevice({.transport = config}, {{"cubic", nullptr}}).status(),
              IsError(absl::StatusCode::kInvalidArgument, "cubic"));
}

TEST(Controller, AFactoryThatMakesNoneLeavesTheBaseline) {
  SimPair none({.config = {.transport = {.congestion_control = "none"}},
                .controllers = {{"none", [] { return nullptr; }}}});
  SimPair baseline({.config = {.transport = {.congestion_control = "baseline"}}});
  EXPECT_EQ(TimeAWrite(none, 4 << 20), TimeAWrite(baseline, 4 << 20));
  EXPECT_EQ(none.a.qp.send_state().qwnd, baseline.a.qp.send_state().qwnd);
}

}  // namespace
}  // namespace metaroce::test
