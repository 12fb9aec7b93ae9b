#ifndef METAROCE_CC_SEND_RATE_H_
#define METAROCE_CC_SEND_RATE_H_

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>

#include "metaroce/time.h"

namespace metaroce::cc {

// A device's recent sending rate. Being descheduled makes one sample far too low, so the estimate
// rises at once but falls gradually.
class SendRate {
 public:
  // What the present period has sent so far already counts.
  double gbps() const {
    return std::max(gbps_, 8 * static_cast<double>(bytes_) / static_cast<double>(kPeriod.count()));
  }

  void OnSent(Time now, uint64_t bytes) {
    if (const Duration age = now - since_; age >= kPeriod) {
      const double sample = 8 * static_cast<double>(bytes_) / static_cast<double>(age.count());
      gbps_ = std::max(sample, gbps_ * std::pow(kDecay, age / kPeriod));
      since_ = now;
      bytes_ = 0;
    }
    bytes_ += bytes;
  }

 private:
  static constexpr Duration kPeriod = std::chrono::milliseconds(4);
  static constexpr double kDecay = 0.75;  // In each period.

  Time since_ = {};
  uint64_t bytes_ = 0;
  double gbps_ = 0;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_SEND_RATE_H_
