#ifndef METAROCE_TIME_H_
#define METAROCE_TIME_H_

#include <chrono>

namespace metaroce {

using Duration = std::chrono::nanoseconds;

// An instant on a device's clock: the steady clock, or a simulation's.
using Time = std::chrono::time_point<std::chrono::steady_clock, Duration>;

// The deadline that never comes.
inline constexpr Time kNever = Time::max();

}  // namespace metaroce

#endif  // METAROCE_TIME_H_
