#ifndef METAROCE_LIB_CORE_TAKEOVER_H_
#define METAROCE_LIB_CORE_TAKEOVER_H_

#include <algorithm>
#include <atomic>
#include <chrono>
#include <utility>

#include "metaroce/time.h"

namespace metaroce::internal {

// When a shard's thread takes over from a caller that has stopped polling.
//
// Moving a timer that is due before the kernel's next tick costs a virtual machine 4 to 20 µs. So a
// poll moves the time only if, going by the caller's recent pauses, the next poll could be too
// late.
class Takeover {
 public:
  // The rest of a millisecond is for the thread to wake.
  static constexpr Duration kDelay = std::chrono::microseconds(900);

  // Any thread may call this.
  Time at() const { return at_.load(std::memory_order_relaxed); }

  // Returns whether at() has moved, to kDelay from `now`. It needs the shard's lock.
  bool OnPoll(Time now) {
    const Duration pause = now - std::exchange(last_poll_, now);
    recent_pause_ = std::clamp(pause, recent_pause_, kLongestPause);
    if (at() - now > recent_pause_ + kMargin) return false;
    at_.store(now + kDelay, std::memory_order_relaxed);
    recent_pause_ -= recent_pause_ / 8;
    return true;
  }

 private:
  static constexpr Duration kMargin = std::chrono::microseconds(100);
  // To allow for longer ones, nearly every poll would have to move the timer.
  static constexpr Duration kLongestPause = std::chrono::microseconds(500);

  std::atomic<Time> at_ = Time();
  Time last_poll_ = {};
  Duration recent_pause_ = {};  // The longest, fading with each move.
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_TAKEOVER_H_
