#ifndef METAROCE_TRANSPORT_PATH_ENTROPY_H_
#define METAROCE_TRANSPORT_PATH_ENTROPY_H_

#include <array>
#include <cstdint>

#include "metaroce/address.h"

namespace metaroce::transport {

// The device-wide entropy counter of §7.1. There is one for each plane, so that a plane's flows use
// every value before one repeats.
class EntropyCounter {
 public:
  explicit EntropyCounter(uint32_t values) : values_(values) {}

  uint32_t values() const { return values_; }

  uint16_t Next(uint8_t plane) {
    const uint32_t value = next_[plane];
    next_[plane] = (value + 1) % values_;
    return static_cast<uint16_t>(value);
  }

 private:
  uint32_t values_;
  std::array<uint32_t, kMaxPlanes> next_ = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_PATH_ENTROPY_H_
