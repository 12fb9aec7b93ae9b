#ifndef METAROCE_BENCH_PERF_METER_H_
#define METAROCE_BENCH_PERF_METER_H_

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "base/clock.h"
#include "metaroce/time.h"

namespace metaroce::bench {

// Times one end's completions, a batch at a time.
class Meter {
 public:
  // The peak is the best rate over a stretch at least this long. Completions come in order, so
  // after a loss they bunch, and a short stretch would show a rate that the network never had.
  static constexpr Duration kPeakWindow = std::chrono::milliseconds(100);

  explicit Meter(Time start) : start_(start), last_(start), window_start_(start) {}

  // A run that fails adds 0, so that its last wait counts as time and as a stall.
  void Add(Time now, uint64_t completions) {
    longest_stall_ = std::max(longest_stall_, now - last_);
    last_ = now;
    in_window_ += completions;
    if (now - window_start_ < kPeakWindow) return;
    peak_per_s_ = std::max(peak_per_s_, PerSecond(in_window_, now - window_start_));
    window_start_ = now;
    in_window_ = 0;
  }

  Time start() const { return start_; }
  Duration elapsed() const { return last_ - start_; }
  Duration longest_stall() const { return longest_stall_; }
  double peak_per_s() const { return peak_per_s_; }

 private:
  Time start_;
  Time last_;
  Duration longest_stall_ = {};
  Time window_start_;
  uint64_t in_window_ = 0;
  double peak_per_s_ = 0;
};

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_METER_H_
