#ifndef METAROCE_BASE_STREAK_PREDICTOR_H_
#define METAROCE_BASE_STREAK_PREDICTOR_H_

#include <algorithm>
#include <cstdint>

namespace metaroce {

// Predicts whether the program will do something again, where a right guess saves a little and a
// wrong one costs a lot. It becomes confident after a streak of hits. Each miss while it is
// confident doubles the length of streak that it will ask for after the next miss.
class StreakPredictor {
 public:
  // After `reset_after` hits in a row while confident, a streak of `min_streak` is enough again.
  StreakPredictor(uint32_t min_streak, uint32_t max_streak, uint32_t reset_after)
      : min_streak_(min_streak), max_streak_(max_streak), reset_after_(reset_after) {}

  bool confident() const { return hits_needed_ == 0; }

  void OnHit() {
    if (hits_needed_ > 0) {
      --hits_needed_;
    } else if (++confident_hits_ == reset_after_) {
      streak_ = min_streak_;
    }
  }

  void OnMiss() {
    const bool was_confident = confident();
    hits_needed_ = streak_;
    if (was_confident) streak_ = std::min(2 * streak_, max_streak_);
    confident_hits_ = 0;
  }

 private:
  uint32_t min_streak_;
  uint32_t max_streak_;
  uint32_t reset_after_;
  uint32_t streak_ = min_streak_;
  uint32_t hits_needed_ = min_streak_;
  uint32_t confident_hits_ = 0;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_STREAK_PREDICTOR_H_
