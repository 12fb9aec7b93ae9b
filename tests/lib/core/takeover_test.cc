#include "lib/core/takeover.h"

#include <chrono>

#include "gtest/gtest.h"

namespace metaroce::internal {
namespace {

using namespace std::chrono_literals;

// A caller on a clock of its own.
struct Caller {
  void PollAfter(Duration pause) {
    now += pause;
    if (now >= takeover.at()) ++late;
    const Time before = takeover.at();
    const bool moved = takeover.OnPoll(now);
    ASSERT_EQ(takeover.at(), moved ? now + Takeover::kDelay : before);
    ASSERT_GT(takeover.at(), now);
    ASSERT_LT(takeover.at() - now, 1ms);
    if (moved) ++moves;
  }
  void Spin(Duration time) {
    for (const Time end = now + time; now < end;) ASSERT_NO_FATAL_FAILURE(PollAfter(1us));
  }

  Takeover takeover;
  Time now = Time() + 1h;
  int moves = 0;
  int late = -1;  // The first poll finds the thread driving.
};

TEST(Takeover, StaysWithinAMillisecondHoweverLongTheCallerHasPolled) {
  Caller caller;
  caller.Spin(200ms);
  EXPECT_EQ(caller.late, 0);
}

TEST(Takeover, IsSeldomMovedForACallerThatHasStoppedPausing) {
  Caller caller;
  caller.PollAfter(1s);
  caller.Spin(20ms);
  caller.moves = 0;
  caller.Spin(100ms);
  EXPECT_LE(caller.moves, 130);
}

TEST(Takeover, NeverComesForACallerThatKeepsPausingForUpToHalfAMillisecond) {
  for (Duration pause = 20us; pause <= 500us; pause += 60us) {
    for (const Duration spin : {1us, 70us, 330us, 1000us}) {
      Caller caller;
      for (int i = 0; i < 20; ++i) {
        caller.Spin(spin);
        caller.PollAfter(pause);
      }
      EXPECT_EQ(caller.late, 0) << pause.count() << " ns after each " << spin.count();
    }
  }
}

}  // namespace
}  // namespace metaroce::internal
