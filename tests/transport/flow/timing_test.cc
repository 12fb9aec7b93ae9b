#include <chrono>
#include <vector>

#include "gmock/gmock.h"
#include "transport/flow/ack_delay.h"
#include "transport/flow/flow_timer.h"
#include "transport/flow/reorder_window.h"
#include "transport/flow/rtt_estimator.h"
#include "transport/flow/wrap_guard.h"

namespace metaroce::transport {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

TEST(RttEstimator, LetsAcksInAgainAfterASampleOfZero) {
  const TransportConfig config;
  RttEstimator rtt(config.initial_rtt);
  rtt.Update(Duration::zero(), config.flow_rtt_gain);
  for (int acks = 0; acks < 16; ++acks) rtt.WidenDeviation(config.max_rto);
  EXPECT_GT(rtt.MaxAckAge(config), std::chrono::milliseconds(1));
}

TEST(RttEstimator, StartsFromItsFirstSampleAndThenSmooths) {
  RttEstimator rtt(1ms);
  rtt.Update(80us, 0.125);
  EXPECT_EQ(rtt.smoothed(), 80us);
  EXPECT_EQ(rtt.deviation(), 40us);
  rtt.Update(160us, 0.125);
  EXPECT_EQ(rtt.smoothed(), 90us);
  EXPECT_EQ(rtt.deviation(), 50us);
}

TEST(RttEstimator, BoundsTheRto) {
  RttEstimator rtt(1ms);
  rtt.Update(100us, 0.125);
  EXPECT_EQ(rtt.Rto({.min_rto = 10us, .rto_offset = 7us}), 307us);
  EXPECT_EQ(rtt.Rto({.min_rto = 2ms}), 2ms);
  EXPECT_EQ(rtt.Rto({.min_rto = 10us, .max_rto = 200us}), 200us);
}

TEST(WrapGuard, AdmitsRecentEchoesAndNoneFromHalfTheFsnSpaceAgo) {
  for (const uint32_t burst : {1, 15, 255, 256}) {
    WrapGuard guard;
    const auto time_of = [&](int64_t packet) { return Time(1s) + packet / burst * 1us; };
    for (int64_t sent = burst; sent < 200'000; sent += burst) {
      guard.OnSent(time_of(sent - 1), wire::Fsn() + sent);
      ASSERT_TRUE(guard.Admits(time_of(sent - 15'000)));
      ASSERT_TRUE(sent < 32'768 || !guard.Admits(time_of(sent - 32'768)));
    }
  }
}

TEST(ReorderWindow, IsASmallShareOfALongRoundTrip) {
  ReorderWindow window;
  window.OnReordering(Time(1s), 15us, /*rtt=*/400ms);
  EXPECT_LT(window.At(Time(1s)), 51ms);
}

TEST(ReorderWindow, OpensOnReorderingWithinBoundsAndClosesAfterAWhile) {
  const Time now = Time(1s);
  ReorderWindow window;
  EXPECT_EQ(window.At(now), 0us);
  window.OnReordering(now, 15us, /*rtt=*/20us);
  EXPECT_EQ(window.At(now), 30us);
  window.OnReordering(now, 1us, 20us);
  EXPECT_EQ(window.At(now), 30us) << "a milder case is no reason to shrink";
  window.OnReordering(now, 1s, 20us);
  EXPECT_LT(window.At(now + 50ms), 81us);
  EXPECT_GT(window.At(now + 50ms), 30us);
  EXPECT_EQ(window.At(now + 1s), 0us);
}

class FlowTimerTest : public testing::Test {
 protected:
  FlowTimerTest() { rtt.Update(20us, 0.125); }

  // The waits of a packet that is never acknowledged.
  std::vector<Duration> Waits(int count, bool suspect_loss) {
    std::vector<Duration> waits;
    for (int i = 0; i < count; ++i) {
      timer.OnSend(now, i == 0, rtt, suspect_loss);
      waits.push_back(timer.deadline() - now);
      now = timer.deadline();
      timer.Expire(now);
    }
    return waits;
  }

  TransportConfig config = {.max_rto = 10ms, .ack_delay = 40us};
  RttEstimator rtt{1ms};
  FlowTimer timer{config};
  Time now = Time(1s);
};

TEST_F(FlowTimerTest, BacksOffAfterItsLinearRetries) {
  EXPECT_THAT(Waits(7, false), ElementsAre(2ms, 2ms, 2ms, 4ms, 8ms, 10ms, 10ms));
  EXPECT_EQ(timer.stalled_for(), 38ms);
}

TEST_F(FlowTimerTest, ProbesFirstWhileLossIsSuspected) {
  EXPECT_THAT(Waits(7, true), ElementsAre(100us, 200us, 400us, 800us, 1600us, 2ms, 2ms));
  EXPECT_EQ(timer.timeouts(), 2U);
}

TEST_F(FlowTimerTest, AnAckNeverPutsTheDeadlineOff) {
  timer.OnSend(now, true, rtt, false);
  rtt.Update(9ms, 1);
  timer.OnProgress(now + 1ms, true, rtt, false);
  EXPECT_EQ(timer.deadline(), now + 2ms);
}

TEST_F(FlowTimerTest, DoesNotBlameThePeerForOurOwnPause) {
  timer.OnSend(now, true, rtt, false);
  timer.Expire(now + 1h);
  EXPECT_EQ(timer.stalled_for(), 20ms);
}

TEST(AckDelay, WaitsOnlyAfterPromptRepliesAndLearnsFromMisses) {
  AckDelay delay(50us);
  Time now = Time(1s);
  const auto replies_until_it_waits = [&] {
    int replies = 0;
    for (; !delay.OnSmallMessage(now += 1ms); ++replies) delay.OnDataSent(now + 5us);
    return replies;
  };
  for (int i = 0; i < 10; ++i) {
    ASSERT_FALSE(delay.OnSmallMessage(now += 1ms));
    delay.OnDataSent(now + 51us);
  }
  EXPECT_EQ(replies_until_it_waits(), 2);
  for (const int penalty : {2, 4, 8}) {
    delay.OnExpired();
    EXPECT_EQ(replies_until_it_waits(), penalty);
  }
}

}  // namespace
}  // namespace metaroce::transport
