#ifndef METAROCE_BASE_STREAK_PREDICTOR_H_
#define METAROCE_BASE_STREAK_PREDICTOR_H_

#include <algorithm>
#include <cstdint>

namespace metaroce {

// Learns whether the program can be counted on to do something, where that saves a little each time
// it does and costs a lot when it does not. It takes a number of times in a row to gain trust, and
// that number doubles each time trust proves wrong.
class Habit {
 public:
  // Once trust has proved right `forgiven_after` times in a row, the least proof will do again.
  Habit(uint32_t least_proof, uint32_t most_proof, uint32_t forgiven_after)
      : least_proof_(least_proof), most_proof_(most_proof), forgiven_after_(forgiven_after) {}

  bool trusted() const { return doubt_ == 0; }

  void OnKept() {
    if (doubt_ > 0) {
      --doubt_;
    } else if (++successes_ == forgiven_after_) {
      proof_ = least_proof_;
    }
  }

  void OnBroken() {
    const bool was_trusted = trusted();
    doubt_ = proof_;
    if (was_trusted) proof_ = std::min(2 * proof_, most_proof_);
    successes_ = 0;
  }

 private:
  uint32_t least_proof_;
  uint32_t most_proof_;
  uint32_t forgiven_after_;
  uint32_t proof_ = least_proof_;
  uint32_t doubt_ = least_proof_;
  uint32_t successes_ = 0;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_STREAK_PREDICTOR_H_
