#ifndef METAROCE_TRANSPORT_FLOW_RTT_ESTIMATOR_H_
#define METAROCE_TRANSPORT_FLOW_RTT_ESTIMATOR_H_

#include <algorithm>
#include <chrono>

#include "metaroce/config.h"
#include "metaroce/time.h"

namespace metaroce::transport {

// How much later than usual a packet may be on a path with that round trip, however steady it has
// been. On a short path that is a round trip. On a long one, a host's `pause` or a small share of
// the round trip is enough, and more would only delay recovery.
constexpr Duration Slack(Duration rtt, Duration pause) {
  return std::max(std::min(rtt, pause), rtt / 8);
}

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

  // Replaces the guess with a round trip that is no sample, such as that of a NAK.
  void Guess(Duration round_trip) {
    if (measured_) return;
    smoothed_ = latest_ = round_trip;
    deviation_ = round_trip / 2;
  }

  // These two take what is known of the path from elsewhere.
  void LimitDeviation(Duration at_most) { deviation_ = std::min(deviation_, at_most); }
  void LimitLatest(Duration at_most) { latest_ = std::min(latest_, at_most); }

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
  Duration latest() const { return latest_; }

  // The time after which an ack is overdue.
  Duration Overdue(const TransportConfig& config) const {
    return smoothed_ + std::max(4 * deviation_, Slack(smoothed_, config.min_rto));
  }

  // §4.5.2. The deviation of a steady path tends to zero, hence the slack.
  Duration Rto(const TransportConfig& config) const {
    const Duration margin = std::max(4 * deviation_, 2 * Slack(smoothed_, config.min_rto));
    const Duration expected = smoothed_ + margin + config.rto_offset;
    return std::min(MaxRto(config), std::max({config.min_rto, expected, latest_}));
  }

  // The limit of the RTO and its backoff. It goes by the latest sample, so that the long sample of
  // a paused peer counts only until the next.
  Duration MaxRto(const TransportConfig& config) const {
    return std::max(config.max_rto, 2 * latest_);
  }

  // §4.2.3, without its limit of twice MaxRTO. See WrapGuard.
  Duration MaxAckAge(const TransportConfig& config) const {
    return config.max_ack_age * (smoothed_ + deviation_);
  }

 private:
  Duration smoothed_;
  Duration deviation_;
  Duration latest_ = Duration::zero();
  bool measured_ = false;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_FLOW_RTT_ESTIMATOR_H_
