#ifndef METAROCE_BASE_RANDOM_H_
#define METAROCE_BASE_RANDOM_H_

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

}  // namespace metaroce

#endif  // METAROCE_BASE_RANDOM_H_
