#include "cc/congestion_control.h"

#include <chrono>
#include <vector>

#include "base/random.h"
#include "gmock/gmock.h"

namespace metaroce::cc {
namespace {

using std::chrono::microseconds;
using testing::ElementsAre;

const Bitset256 kAll = Bitset256::Below(Bitset256::kSize);
constexpr uint32_t kNoLimit = 10000;
constexpr Smoothed kSmoothed = {microseconds(10)};
constexpr RttSample kRtt = {kSmoothed.rtt, kSmoothed, kSmoothed};

std::vector<uint32_t> Fwnds(const Windows& windows, uint32_t count) {
  std::vector<uint32_t> fwnds;
  fwnds.reserve(count);
  for (uint32_t flow = 0; flow < count; ++flow) fwnds.push_back(windows.fwnd(flow));
  return fwnds;
}

TEST(Windows, RotatesAfterABurstAndNotBefore) {
  Windows windows(15);
  windows.SetFwnd(0, 60);
  windows.SetFwnd(3, 60);
  EXPECT_EQ(windows.NextTurn(kAll)->flow, 0U);
  windows.OnSent(14);
  EXPECT_EQ(windows.NextTurn(kAll)->flow, 0U);
  windows.OnSent(1);
  EXPECT_EQ(windows.NextTurn(kAll)->flow, 3U);
  windows.OnSent(15);
  EXPECT_EQ(windows.NextTurn(kAll)->flow, 0U);
}

TEST(Windows, WaitsForAnAckRatherThanSendASmallRemainder) {
  Windows windows(15);
  windows.SetFwnd(0, 45);
  windows.SetUse(0, 34, 200);
  EXPECT_FALSE(windows.NextTurn(kAll));
  windows.SetUse(0, 33, 200);
  EXPECT_EQ(windows.NextTurn(kAll)->packets, 12U) << "three quarters of a burst";
  windows.SetUse(0, 1, 0);
  EXPECT_FALSE(windows.NextTurn(kAll)) << "the tracker is full";
}

TEST(Windows, UsesAllOfAnOddWindowThatIsSmallerThanABurst) {
  Windows windows(44);
  windows.SetFwnd(0, 33);
  EXPECT_EQ(windows.NextTurn(kAll).value_or(Turn()).full_packets, 17U);
  windows.SetUse(0, 17, 200);
  EXPECT_EQ(windows.NextTurn(kAll).value_or(Turn()).packets, 16U);
}

TEST(Windows, GivesTurnsOnlyToEligibleFlowsAndMakesUpForThoseMissed) {
  Windows windows(4);
  for (uint32_t flow = 0; flow < 4; ++flow) windows.SetFwnd(flow, 60);
  Bitset256 odd;
  odd.Set(1);
  odd.Set(3);
  std::vector<uint32_t> turns(4);
  // The order in which two paced ports stop being busy.
  for (int round = 0; round < 8; ++round) {
    for (const Bitset256& eligible : {odd, ~odd}) {
      const uint32_t flow = windows.NextTurn(eligible)->flow;
      ASSERT_TRUE(eligible.Test(flow));
      windows.OnSent(4);
      ++turns[flow];
    }
  }
  EXPECT_THAT(turns, testing::Each(4));
  EXPECT_FALSE(windows.NextTurn(~Bitset256::Below(4)));
}

TEST(Windows, ADrainingFlowGetsNoTurnUntilItIsEmptyAndHandedOut) {
  Windows windows(4);
  windows.SetFwnd(0, 20);
  windows.SetUse(0, 1, 200);
  windows.Drain(0);
  EXPECT_FALSE(windows.TakeDrained().any());
  windows.SetUse(0, 0, 200);
  EXPECT_FALSE(windows.NextTurn(kAll));
  EXPECT_EQ(windows.TakeDrained(), Bitset256::Below(1));
  EXPECT_TRUE(windows.NextTurn(kAll));
  EXPECT_FALSE(windows.draining());
}

TEST(Windows, WithWholeBurstsLeavesTheEndOfAWindowUnused) {
  Windows windows(15);
  windows.SetWholeBursts(true);
  windows.SetFwnd(0, 44);
  EXPECT_EQ(windows.NextTurn(kAll).value_or(Turn()).full_packets, 15U);
  windows.SetUse(0, 30, 200);
  EXPECT_FALSE(windows.NextTurn(kAll));
}

class BaselineTest : public testing::Test {
 protected:
  void Open(std::initializer_list<uint32_t> fwnds) {
    uint32_t flow = 0;
    for (const uint32_t fwnd : fwnds) windows.SetFwnd(flow++, fwnd);
  }
  void AckOneWindow() {
    for (uint32_t n = windows.qwnd(); n > 0; --n)
      baseline.OnAck({0, 1, 0, true}, qwnd_max, windows);
  }

  TransportConfig config;
  Counters counters;
  Windows windows{15};
  CongestionParameters parameters = ParametersOf(config);
  uint32_t qwnd_max = kNoLimit;
  Baseline baseline{config, parameters, 1, counters};
};

TEST_F(BaselineTest, GainsEpsilonPacketsForEachWindowOfAcks) {
  Open({10});
  AckOneWindow();
  EXPECT_EQ(windows.qwnd(), 11U);
  parameters.epsilon = 3;
  baseline.OnAck({0, 11, 0, true}, qwnd_max, windows);
  EXPECT_EQ(windows.qwnd(), 14U);
}

TEST_F(BaselineTest, GainsAtMostAPacketForEachAck) {
  parameters.epsilon = 100;
  Open({4});
  baseline.OnAck({0, 1, 0, true}, qwnd_max, windows);
  EXPECT_EQ(windows.qwnd(), 5U);
}

TEST_F(BaselineTest, DoesNotGrowAWindowThatIsNotTheLimit) {
  Open({10});
  baseline.OnAck({0, 100, 0, false}, qwnd_max, windows);
  EXPECT_EQ(windows.qwnd() + baseline.fraction(), 10);
}

TEST_F(BaselineTest, TakesBetaForEachMarkFromTheMarkedFlow) {
  Open({10, 10});
  baseline.OnAck({1, 5, 5, true}, qwnd_max, windows);
  EXPECT_THAT(Fwnds(windows, 2), ElementsAre(10, 7));
  EXPECT_EQ(baseline.fraction(), 0.5);
}

TEST_F(BaselineTest, TakesLambdaForEachLossAndDeactivatesAnEmptyFlow) {
  Open({10, 2});
  baseline.OnLoss(1, 3, windows);
  EXPECT_THAT(Fwnds(windows, 2), ElementsAre(9, 0));
  EXPECT_EQ(windows.active_count(), 1U);
}

TEST_F(BaselineTest, StopsAtQwndMin) {
  config.qwnd_min = 3;
  Open({5});
  baseline.OnLoss(0, 50, windows);
  EXPECT_EQ(windows.qwnd(), 3U);
  EXPECT_EQ(counters.qwnd_min_reached, 1U);
}

TEST_F(BaselineTest, StopsWhenEveryFlowIsAtFwndMax) {
  config.flows = 2;
  config.fwnd_max = 8;
  qwnd_max = 16;
  Open({8});
  for (int round = 0; round < 20; ++round) AckOneWindow();
  EXPECT_THAT(Fwnds(windows, 3), ElementsAre(8, 8, 0));
  EXPECT_GT(counters.qwnd_max_reached, 0U);
}

// The example of §7.4.2: a QWND of 50 wants a fourth flow at an average of 12.
TEST_F(BaselineTest, BootstrapsTheLowestFreeFlowUpToTheFastStartBurst) {
  parameters.average_window = 12;
  parameters.fast_start_burst = 4;
  Open({20, 0, 15, 15});
  for (int round = 0; round < 4; ++round) AckOneWindow();
  EXPECT_THAT(Fwnds(windows, 5), ElementsAre(20, 4, 15, 15, 0));
  AckOneWindow();
  EXPECT_THAT(Fwnds(windows, 5), ElementsAre(21, 4, 15, 15, 0));
}

TEST_F(BaselineTest, CanKeepIncreasesFromASlowFlow) {
  config.skip_high_rtt = true;
  Open({10, 10});
  baseline.OnAck({1, 0, 0, true, /*high_rtt=*/true}, qwnd_max, windows);
  for (int round = 0; round < 4; ++round) AckOneWindow();
  EXPECT_THAT(Fwnds(windows, 2), ElementsAre(14, 10));
}

TEST_F(BaselineTest, AMarkEndsABootstrap) {
  parameters.average_window = 12;
  Open({30});
  for (int round = 0; round < 3; ++round) AckOneWindow();
  ASSERT_THAT(Fwnds(windows, 2), ElementsAre(30, 3));
  baseline.OnAck({1, 2, 2, true}, qwnd_max, windows);
  for (int round = 0; round < 2; ++round) AckOneWindow();
  EXPECT_THAT(Fwnds(windows, 2), ElementsAre(31, 3));
}

TEST_F(BaselineTest, GivesAnIdlePlaneAFlowLongBeforeTheAverageCallsForOne) {
  Baseline on_two_planes(config, parameters, 2, counters);
  Open({9});
  ASSERT_TRUE(on_two_planes.Grow(windows));
  EXPECT_EQ(windows.fwnd(1), 1U);
  EXPECT_EQ(windows.TakeDrained().FirstFrom(0), 1U) << "it is to get new entropy";
}

TEST_F(BaselineTest, DoesNotGrowPastQwndMax) {
  qwnd_max = 12;
  parameters.epsilon = 100;
  Open({10});
  for (int round = 0; round < 3; ++round) AckOneWindow();
  EXPECT_EQ(windows.qwnd() + baseline.fraction(), 12);
  EXPECT_GT(counters.qwnd_max_reached, 0U);
  EXPECT_EQ(counters.rcn_reductions, 0U);
}

// Figure 6.5.
TEST_F(BaselineTest, AboveQwndMaxEachAckTakesAPacketThenHalfOfOneThenNothing) {
  qwnd_max = 10;
  Open({23});
  std::vector<double> qwnds;
  for (int ack = 0; ack < 7; ++ack) {
    baseline.OnAck({0, 1, 0, true}, qwnd_max, windows);
    qwnds.push_back(windows.qwnd() + baseline.fraction());
  }
  EXPECT_THAT(qwnds, ElementsAre(22, 21, 20, 19.5, 19, 18.5, 18));
  baseline.OnAck({0, 100, 0, true}, qwnd_max, windows);
  EXPECT_EQ(windows.qwnd(), 10U);
  EXPECT_EQ(counters.rcn_reductions, 13U);
}

TEST_F(BaselineTest, IgnoresMarksWhileARateHintBringsTheWindowDown) {
  qwnd_max = 20;
  Open({15, 15});
  baseline.OnAck({1, 2, 2, true}, qwnd_max, windows);
  EXPECT_THAT(Fwnds(windows, 2), ElementsAre(15, 14));
  EXPECT_EQ(baseline.fraction(), 0);
}

// The example of §6.3.3.
TEST_F(BaselineTest, ARateHintSparesLowFlowsAtTheFloorAndClosesHighOnes) {
  qwnd_max = 8;
  Open({2, 2, 2, 2, 0, 2});
  for (uint32_t flow = 0; flow < 4; ++flow) baseline.OnAck({flow, 8, 0, true}, qwnd_max, windows);
  EXPECT_EQ(windows.qwnd(), 10U);
  baseline.OnAck({5, 8, 0, true}, qwnd_max, windows);
  EXPECT_THAT(Fwnds(windows, 6), ElementsAre(2, 2, 2, 2, 0, 0));
  EXPECT_EQ(counters.rcn_flows_closed, 1U);
}

TEST_F(BaselineTest, ARateHintStopsAtTheConfiguredFloorThoughMarksDoNot) {
  qwnd_max = 2;
  config.fwnd_floor = 5;
  Open({20});
  baseline.OnAck({0, 100, 0, true}, qwnd_max, windows);
  EXPECT_EQ(windows.qwnd(), 5U);
  baseline.OnAck({0, 2, 2, true}, qwnd_max, windows);
  EXPECT_EQ(windows.qwnd(), 4U);
}

class FastStartTest : public testing::Test {
 protected:
  // Sends packets one by one, and returns the flow of each.
  std::vector<uint32_t> Send(CongestionControl& cc, int packets, Time now = {}) {
    std::vector<uint32_t> flows;
    for (; packets > 0 && cc.in_fast_start(); --packets) {
      const std::optional<Turn> turn = cc.NextTurn(now, false, kAll);
      if (!turn || !cc.in_fast_start()) break;
      cc.OnSent(turn->flow, 1);
      flows.push_back(turn->flow);
    }
    return flows;
  }

  TransportConfig config = {.flows = 8, .initial_rtt = microseconds(10), .fast_start_burst = 4};
  Counters counters;
};

TEST_F(FastStartTest, FillsEachFlowToTheBurstAndThenRotatesAsInFigure6Point2) {
  CongestionControl cc(config, {}, counters);
  const std::vector<uint32_t> flows = Send(cc, 42);
  for (uint32_t posn = 0; posn < 42; ++posn)
    EXPECT_EQ(flows[posn], posn < 32 ? posn / 4 : posn % 8);
  EXPECT_THAT(Fwnds(cc.windows(), 8), ElementsAre(6, 6, 5, 5, 5, 5, 5, 5));
}

TEST_F(FastStartTest, BeginsOnEveryPlaneFirst) {
  CongestionControl cc(config, {.planes = 4}, counters);
  EXPECT_THAT(Send(cc, 8), ElementsAre(0, 1, 2, 3, 0, 0, 0, 1));
}

TEST_F(FastStartTest, EndsAtQwndMax) {
  config.initial_qwnd_max = 10;
  CongestionControl cc(config, {}, counters);
  EXPECT_EQ(Send(cc, 100).size(), 10U);
  EXPECT_FALSE(cc.in_fast_start());
}

TEST_F(FastStartTest, EndsOnAnAckOnlyIfDataWaitsOrItReportsAMark) {
  for (const bool marked : {false, true}) {
    CongestionControl cc(config, {}, counters);
    Send(cc, 6);
    cc.OnAck({}, {0, 1}, kRtt, /*data_pending=*/false, 0);
    EXPECT_TRUE(cc.in_fast_start());
    cc.OnAck({}, {0, 1, marked ? 1U : 0U}, kRtt, /*data_pending=*/!marked, 0);
    EXPECT_FALSE(cc.in_fast_start());
  }
}

TEST_F(FastStartTest, EndsAfterARoundTripWithoutFeedbackButNotAfterIdleTime) {
  CongestionControl cc(config, {}, counters);
  const Time later = Time(std::chrono::seconds(1));
  ASSERT_TRUE(cc.NextTurn(later, /*idle=*/true, kAll));
  EXPECT_EQ(Send(cc, 1, later + microseconds(10)).size(), 1U);
  EXPECT_EQ(Send(cc, 1, later + microseconds(11)).size(), 0U);
  EXPECT_EQ(cc.windows().qwnd(), config.qwnd_min);
}

TEST(CongestionControl, KeepsItsBoundsUnderRandomSignals) {
  const TransportConfig config = {.flows = 12, .epsilon = 20, .qwnd_min = 3, .fwnd_max = 16};
  Counters counters;
  CongestionControl cc(config, {.planes = 4, .burst = 4}, counters);
  cc.OnSent(0, 1);
  Random random(3);
  for (int step = 0; step < 20000; ++step) {
    const uint32_t flow = random.Below(config.flows);
    const bool congested = step / 1000 % 2 == 0;
    if (congested && random.Chance(0.5)) {
      for (uint64_t lost = random.Below(3); lost > 0; --lost) cc.OnLoss(flow, false);
    } else {
      cc.OnAck({}, {flow, 4, congested ? static_cast<uint32_t>(random.Below(5)) : 0, true}, kRtt,
               true, 1);
    }
    uint32_t sum = 0;
    for (const uint32_t fwnd : Fwnds(cc.windows(), config.flows)) {
      ASSERT_LE(fwnd, config.fwnd_max);
      sum += fwnd;
    }
    ASSERT_EQ(sum, cc.windows().qwnd());
    ASSERT_GE(sum, config.qwnd_min);
  }
  EXPECT_GT(counters.qwnd_min_reached, 0U);
  EXPECT_GT(counters.qwnd_max_reached, 0U);
}

}  // namespace
}  // namespace metaroce::cc
