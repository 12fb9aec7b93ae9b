#ifndef METAROCE_PROVIDERS_SIM_POLICER_H_
#define METAROCE_PROVIDERS_SIM_POLICER_H_

#include <algorithm>
#include <cstddef>
#include <utility>

#include "metaroce/sim.h"
#include "metaroce/time.h"

namespace metaroce::sim {

// A token bucket, which starts full.
class Policer {
 public:
  explicit Policer(const SimPolicer& options)
      : gbps_(options.gbps),
        depth_bits_(options.burst_bytes != 0 ? 8 * static_cast<double>(options.burst_bytes)
                                             : gbps_ * kDefaultBurstNanoseconds),
        bits_(depth_bits_) {}

  double gbps() const { return gbps_; }

  // A full bucket admits a frame that is larger than itself, and owes the rest.
  bool Admits(Time now, size_t bytes) {
    const Duration elapsed = now - std::min(now, std::exchange(filled_at_, now));
    bits_ = std::min(depth_bits_, bits_ + gbps_ * static_cast<double>(elapsed.count()));
    const double frame_bits = 8 * static_cast<double>(bytes);
    if (bits_ < std::min(frame_bits, depth_bits_)) return false;
    bits_ -= frame_bits;
    return true;
  }

 private:
  static constexpr double kDefaultBurstNanoseconds = 10e6;

  double gbps_;
  double depth_bits_;
  double bits_;
  Time filled_at_ = kNever;
};

}  // namespace metaroce::sim

#endif  // METAROCE_PROVIDERS_SIM_POLICER_H_
