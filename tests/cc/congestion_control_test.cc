#include "cc/congestion_control.h"

#include <chrono>
#include <vector>

#include "base/random.h"
#include "gmock/gmock.h"

namespace metaroce::cc {
namespace {

using std::chrono::microseconds;
using testing::ElementsAre;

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
  EXPECT_EQ(windows.NextTurn().flow, 0U);
  windows.OnSent(14);
  EXPECT_EQ(windows.NextTurn().flow, 0U);
  windows.OnSent(1);
  EXPECT_EQ(windows.NextTurn().flow, 3U);
  windows.OnSent(15);
  EXPECT_EQ(windows.NextTurn().flow, 0U);
}

TEST(Windows, WaitsForAnAckRatherThanSendASliver) {
  Windows windows(15);
  windows.SetFwnd(0, 40);
  windows.SetUse(0, 26, 200);
  EXPECT_FALSE(windows.HasTurn());
  windows.SetUse(0, 25, 200);
  EXPECT_EQ(windows.NextTurn().packets, 15U);
  windows.SetUse(0, 1, 0);
  EXPECT_FALSE(windows.HasTurn()) << "the tracker is full";
}

class BaselineTest : public testing::Test {
 protected:
  void Open(std::initializer_list<uint32_t> fwnds) {
    uint32_t flow = 0;
    for (const uint32_t fwnd : fwnds) windows.SetFwnd(flow++, fwnd);
  }
  void AckOneWindow() {
    for (uint32_t n = windows.qwnd(); n > 0; --n) baseline.OnAck({0, 1, 0, true}, windows);
  }

  TransportConfig config;
  Counters counters;
  Windows windows{15};
  Baseline baseline{config, 1, counters};
};

TEST_F(BaselineTest, GainsEpsilonPacketsForEachWindowOfAcks) {
  Open({10});
  AckOneWindow();
  EXPECT_EQ(windows.qwnd(), 11U);
  config.epsilon = 3;
  baseline.OnAck({0, 11, 0, true}, windows);
  EXPECT_EQ(windows.qwnd(), 14U);
}

TEST_F(BaselineTest, GainsAtMostAPacketForEachAck) {
  config.epsilon = 100;
  Open({4});
  baseline.OnAck({0, 1, 0, true}, windows);
  EXPECT_EQ(windows.qwnd(), 5U);
}

TEST_F(BaselineTest, DoesNotGrowAWindowThatIsNotTheLimit) {
  Open({10});
  baseline.OnAck({0, 100, 0, false}, windows);
  EXPECT_EQ(windows.qwnd() + baseline.fraction(), 10);
}

TEST_F(BaselineTest, TakesBetaForEachMarkFromTheMarkedFlow) {
  Open({10, 10});
  baseline.OnAck({1, 5, 5, true}, windows);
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
  Open({8});
  for (int round = 0; round < 20; ++round) AckOneWindow();
  EXPECT_THAT(Fwnds(windows, 3), ElementsAre(8, 8, 0));
  EXPECT_GT(counters.qwnd_max_reached, 0U);
}

// The example of §7.4.2: a QWND of 50 wants a fourth flow at an average of 12.
TEST_F(BaselineTest, BootstrapsTheLowestFreeFlowUpToTheFastStartBurst) {
  config.average_window = 12;
  config.fast_start_burst = 4;
  Open({20, 0, 15, 15});
  for (int round = 0; round < 4; ++round) AckOneWindow();
  EXPECT_THAT(Fwnds(windows, 5), ElementsAre(20, 4, 15, 15, 0));
  AckOneWindow();
  EXPECT_THAT(Fwnds(windows, 5), ElementsAre(21, 4, 15, 15, 0));
}

TEST_F(BaselineTest, CanKeepIncreasesFromASlowFlow) {
  config.skip_high_rtt = true;
  Open({10, 10});
  baseline.OnAck({1, 0, 0, true, /*high_rtt=*/true}, windows);
  for (int round = 0; round < 4; ++round) AckOneWindow();
  EXPECT_THAT(Fwnds(windows, 2), ElementsAre(14, 10));
}

class FastStartTest : public testing::Test {
 protected:
  // Sends packets one by one, and returns the flow of each.
  std::vector<uint32_t> Send(CongestionControl& cc, int packets, Time now = {}) {
    std::vector<uint32_t> flows;
    for (; packets > 0 && cc.in_fast_start(); --packets) {
      const std::optional<Turn> turn = cc.NextTurn(now, microseconds(10), false);
      if (!turn || !cc.in_fast_start()) break;
      cc.OnSent(turn->flow, 1);
      flows.push_back(turn->flow);
    }
    return flows;
  }

  TransportConfig config = {.flows = 8, .fast_start_burst = 4};
  Counters counters;
};

TEST_F(FastStartTest, FillsEachFlowToTheBurstAndThenRotatesAsInFigure6Point2) {
  CongestionControl cc(config, 1, 1, counters);
  const std::vector<uint32_t> flows = Send(cc, 42);
  for (uint32_t posn = 0; posn < 42; ++posn)
    EXPECT_EQ(flows[posn], posn < 32 ? posn / 4 : posn % 8);
  EXPECT_THAT(Fwnds(cc.windows(), 8), ElementsAre(6, 6, 5, 5, 5, 5, 5, 5));
}

TEST_F(FastStartTest, BeginsOnEveryPlaneFirst) {
  CongestionControl cc(config, 4, 1, counters);
  EXPECT_THAT(Send(cc, 8), ElementsAre(0, 1, 2, 3, 0, 0, 0, 1));
}

TEST_F(FastStartTest, EndsAtQwndMax) {
  config.initial_qwnd_max = 10;
  CongestionControl cc(config, 1, 1, counters);
  EXPECT_EQ(Send(cc, 100).size(), 10U);
  EXPECT_FALSE(cc.in_fast_start());
}

TEST_F(FastStartTest, EndsOnAnAckOnlyIfDataWaitsOrItReportsAMark) {
  for (const bool marked : {false, true}) {
    CongestionControl cc(config, 1, 1, counters);
    Send(cc, 6);
    cc.OnAck({0, 1}, /*data_pending=*/false);
    EXPECT_TRUE(cc.in_fast_start());
    cc.OnAck({0, 1, marked ? 1U : 0U}, /*data_pending=*/!marked);
    EXPECT_FALSE(cc.in_fast_start());
  }
}

TEST_F(FastStartTest, EndsAfterARoundTripWithoutFeedbackButNotAfterIdleTime) {
  CongestionControl cc(config, 1, 1, counters);
  const Time later = Time(std::chrono::seconds(1));
  ASSERT_TRUE(cc.NextTurn(later, microseconds(10), /*idle=*/true));
  EXPECT_EQ(Send(cc, 1, later + microseconds(10)).size(), 1U);
  EXPECT_EQ(Send(cc, 1, later + microseconds(11)).size(), 0U);
  EXPECT_EQ(cc.windows().qwnd(), config.qwnd_min);
}

TEST(CongestionControl, KeepsItsBoundsUnderRandomSignals) {
  const TransportConfig config = {.flows = 12, .epsilon = 20, .qwnd_min = 3, .fwnd_max = 16};
  Counters counters;
  CongestionControl cc(config, 4, 4, counters);
  cc.OnSent(0, 1);
  Random random(3);
  for (int step = 0; step < 20000; ++step) {
    const uint32_t flow = random.Below(config.flows);
    const bool congested = step / 1000 % 2 == 0;
    if (congested && random.Chance(0.5)) {
      cc.OnLoss(flow, random.Below(3));
    } else {
      cc.OnAck({flow, 4, congested ? static_cast<uint32_t>(random.Below(5)) : 0, true}, true);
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
