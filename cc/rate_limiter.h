#ifndef METAROCE_CC_RATE_LIMITER_H_
#define METAROCE_CC_RATE_LIMITER_H_

#include <algorithm>
#include <chrono>

#include "metaroce/time.h"

namespace metaroce::cc {

// The rate limiter of one QP (§6.2.1). The QP may run ahead of its rate by `slack`. It then waits
// until half of that is left, so that a timer which fires a little late costs nothing.
class RateLimiter {
 public:
  explicit RateLimiter(Duration slack) : slack_(slack) {}

  bool blocked() const { return blocked_until_ != kNever; }
  Time deadline() const { return blocked_until_; }

  // Call after each burst. With a rate of 0 there is no limit.
  void OnSent(Time now, double bits, double gbps) {
    if (gbps <= 0) return;
    if (waived_bits_ > 0) {
      waived_bits_ -= bits;
      return;
    }
    const double nanoseconds = std::min(bits / gbps, static_cast<double>(kLongestWait.count()));
    due_ = std::max(due_, now) + Duration(static_cast<Duration::rep>(nanoseconds));
    if (due_ - now > slack_) blocked_until_ = due_ - slack_ / 2;
  }

  // Ends the present wait, and lets that many bits pass without one.
  void Waive(double bits) {
    waived_bits_ = bits;
    due_ = {};
    blocked_until_ = kNever;
  }

  void HandleTimer(Time now) {
    if (now >= blocked_until_) blocked_until_ = kNever;
  }

 private:
  // Whatever rate a controller sets, acks must keep coming for it to set another.
  static constexpr Duration kLongestWait = std::chrono::milliseconds(100);

  Duration slack_;
  Time due_ = {};  // When all that has been sent would have left at the rate.
  Time blocked_until_ = kNever;
  double waived_bits_ = 0;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_RATE_LIMITER_H_
