#ifndef METAROCE_BASE_CLOCK_H_
#define METAROCE_BASE_CLOCK_H_

#include <chrono>
#include <cstdint>

#include "metaroce/time.h"

namespace metaroce {

inline Time Now() { return std::chrono::steady_clock::now(); }

inline double Seconds(Duration duration) { return std::chrono::duration<double>(duration).count(); }

// Rates over no time at all are 0.
inline double PerSecond(uint64_t count, Duration elapsed) {
  return elapsed > Duration::zero() ? static_cast<double>(count) / Seconds(elapsed) : 0;
}

inline double Gbps(uint64_t bytes, Duration elapsed) { return PerSecond(bytes, elapsed) * 8e-9; }

}  // namespace metaroce

#endif  // METAROCE_BASE_CLOCK_H_
