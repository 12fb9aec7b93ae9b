#ifndef METAROCE_BASE_SPIN_UNTIL_H_
#define METAROCE_BASE_SPIN_UNTIL_H_

#include <chrono>
#include <thread>

#include "metaroce/time.h"

namespace metaroce {

// Waits for what should take microseconds, and returns false if it has not happened within
// `timeout`, or somewhat more. It adds up its sleeps, so a stop of the process does not count.
template <typename Done>
bool SpinUntil(Done done, Duration timeout) {
  constexpr int kYields = 1000;
  constexpr Duration kSleep = std::chrono::microseconds(100);
  for (int tries = 0; !done(); ++tries) {
    if ((tries - kYields) * kSleep >= timeout) return false;
    tries < kYields ? std::this_thread::yield() : std::this_thread::sleep_for(kSleep);
  }
  return true;
}

}  // namespace metaroce

#endif  // METAROCE_BASE_SPIN_UNTIL_H_
