#include "base/streak_predictor.h"

#include <gtest/gtest.h>

namespace metaroce {
namespace {

int TimesUntilTrusted(Habit& habit) {
  int times = 0;
  for (; !habit.trusted(); ++times) habit.OnKept();
  return times;
}

TEST(Habit, AsksForMoreProofAfterEachMistakeAndForgivesInTime) {
  Habit habit(/*least_proof=*/2, /*most_proof=*/8, /*forgiven_after=*/5);
  for (const int proof : {2, 2, 4, 8, 8}) {
    EXPECT_EQ(TimesUntilTrusted(habit), proof);
    habit.OnBroken();
  }
  TimesUntilTrusted(habit);
  for (int i = 0; i < 5; ++i) habit.OnKept();
  habit.OnBroken();
  EXPECT_EQ(TimesUntilTrusted(habit), 2);
}

}  // namespace
}  // namespace metaroce
