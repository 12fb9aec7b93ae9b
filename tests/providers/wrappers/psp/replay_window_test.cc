#include "providers/wrappers/psp/replay_window.h"

#include <gtest/gtest.h>

#include <chrono>
#include <set>

#include "base/random.h"

namespace metaroce::psp {
namespace {

TEST(ReplayWindow, AdmitsWhatASetWouldWithinItsSize) {
  constexpr uint64_t kSize = ReplayWindow::kSize;
  Random random(1);
  ReplayWindow window;
  std::set<uint64_t> seen;
  for (int step = 0; step < 50'000; ++step) {
    const uint64_t end = seen.empty() ? 0 : *seen.rbegin() + 1;
    const uint64_t distance = random.Below(random.Chance(0.02) ? 2 * kSize : 200);
    const uint64_t number = random.Chance(0.2) ? end + distance : end - std::min(end, distance);
    const bool is_new = window.IsNew({}, number);
    if (seen.contains(number) || number + kSize < end) {
      ASSERT_FALSE(is_new) << number;
    } else if (number + kSize - 64 >= end) {
      ASSERT_TRUE(is_new) << number;
    }
    if (!is_new) continue;
    window.Add(number);
    seen.insert(number);
  }
}

TEST(ReplayWindow, RefusesWhatWasOvertakenSecondsAgo) {
  using namespace std::chrono_literals;
  for (const Duration step : {1ms, 900ms, 3000ms}) {
    ReplayWindow window;
    Time now = {};
    ASSERT_TRUE(window.IsNew(now, 5));
    window.Add(5);
    EXPECT_TRUE(window.IsNew(now + 999ms, 4));
    for (now += 999ms; now < Time(3s); now += step) window.IsNew(now, 6);
    EXPECT_FALSE(window.IsNew(now, 4));
    EXPECT_TRUE(window.IsNew(now, 6));
  }
}

}  // namespace
}  // namespace metaroce::psp
