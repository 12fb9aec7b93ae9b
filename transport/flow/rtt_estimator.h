#ifndef METAROCE_TRANSPORT_FLOW_RTT_ESTIMATOR_H_
#define METAROCE_TRANSPORT_FLOW_RTT_ESTIMATOR_H_

#include <algorithm>
#include <chrono>

#include "metaroce/config.h"
#include "metaroce/time.h"

namespace metaroce::transport {

// The smoothed round trip of a flow or a QP, and the limits that follow from it (§4.5).
class RttEstimator {
 public:
  // `guess` is used until the first sample.
  explicit RttEstimator(Duration guess) : smoothed_(guess), deviation_(guess / 2) {}

  void Update(Duration sample, double gain) {
    if (measured_) {
      deviation_ += (std::chrono::abs(sample - smoothed_) - deviation_) / 4;
      smoothed_ += std::chrono::duration_cast<Duration>((sample - smoothed_) * gain);
    } else {
      smoothed_ = sample;
      deviation_ = sample / 2;
    }
    latest_ = sample;
    measured_ = true;
  }

  // An ack that is too old is discarded with its RTT sample (§4.2.3), so after a lasting rise in
  // RTT every ack would be too old for ever. Each such ack therefore doubles the deviation, which
  // raises the age limit until one is accepted.
  void WidenDeviation(Duration at_most) {
    // `smoothed_` can be zero: with a coarse clock, or if the timestamp wrapped during a pause.
    deviation_ = std::min(2 * deviation_ + std::max(smoothed_, Duration(1)), at_most);
  }

  bool measured() const { return measured_; }
  Duration smoothed() const { return smoothed_; }
  Duration deviation() const { return deviation_; }

  // §4.5.2.
  Duration Rto(const TransportConfig& config) const {
    const Duration expected = smoothed_ + 4 * deviation_ + config.rto_offset;
    return std::min(config.max_rto, std::max({config.min_rto, expected, latest_}));
  }

  // §4.2.3: an ack older than this might date from before the FSNs wrapped.
  Duration MaxAckAge(const TransportConfig& config) const {
    return std::min(2 * config.max_rto, config.max_ack_age * (smoothed_ + deviation_));
  }

 private:
  Duration smoothed_;
  Duration deviation_;
  Duration latest_ = Duration::zero();
  bool measured_ = false;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_FLOW_RTT_ESTIMATOR_H_
