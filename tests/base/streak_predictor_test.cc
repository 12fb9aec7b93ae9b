#include "base/streak_predictor.h"

#include <gtest/gtest.h>

namespace metaroce {
namespace {

int HitsUntilConfident(StreakPredictor& predictor) {
  int times = 0;
  for (; !predictor.confident(); ++times) predictor.OnHit();
  return times;
}

TEST(StreakPredictor, NeedsALongerStreakAfterEachMissUntilALongRunOfHits) {
  StreakPredictor predictor(/*min_streak=*/2, /*max_streak=*/8, /*reset_after=*/5);
  for (const int streak : {2, 2, 4, 8, 8}) {
    EXPECT_EQ(HitsUntilConfident(predictor), streak);
    predictor.OnMiss();
  }
  HitsUntilConfident(predictor);
  for (int i = 0; i < 5; ++i) predictor.OnHit();
  predictor.OnMiss();
  EXPECT_EQ(HitsUntilConfident(predictor), 2);
}

}  // namespace
}  // namespace metaroce
