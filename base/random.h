#ifndef METAROCE_BASE_RANDOM_H_
#define METAROCE_BASE_RANDOM_H_

#include <unistd.h>

#include <chrono>
#include <cstdint>

namespace metaroce {

// SplitMix64. Unlike the standard distributions it gives the same values with every compiler, so a
// seed replays anywhere. It is predictable, and so not for keys.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t Next() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }

  // In [0, bound), which must not be empty.
  uint64_t Below(uint64_t bound) { return Next() % bound; }

  bool Chance(double probability) {
    return static_cast<double>(Next() >> 11) * 0x1p-53 < probability;
  }

 private:
  uint64_t state_;
};

// From the system, for what must differ between runs and processes. It falls back on the clock if
// the system has no randomness to give, and so is not for keys either.
inline uint64_t SystemRandom() {
  uint64_t number = Random(std::chrono::steady_clock::now().time_since_epoch().count()).Next();
  [[maybe_unused]] const int failed = getentropy(&number, sizeof(number));
  return number;
}

}  // namespace metaroce

#endif  // METAROCE_BASE_RANDOM_H_
