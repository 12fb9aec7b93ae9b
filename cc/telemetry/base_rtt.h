#ifndef METAROCE_CC_TELEMETRY_BASE_RTT_H_
#define METAROCE_CC_TELEMETRY_BASE_RTT_H_

#include <algorithm>
#include <chrono>

#include "metaroce/congestion.h"

namespace metaroce::cc {

// A QP's round trip with empty queues. It is the lowest sample, but a path can also get longer, and
// that looks like a queue which never empties. So the value expires after a long time without a
// short queue, and the lowest sample of the next Drain replaces it.
class BaseRtt {
 public:
  Duration value() const { return value_; }
  // Whether the last round lowered it by more than noise.
  bool fell() const { return fell_; }
  bool Expired(const QueuePairSignals& signals) const {
    return signals.now - confirmed_ > std::max(kLifetime, kLifetimeRounds * signals.smoothed_rtt);
  }

  void OnRound(const QueuePairSignals& signals) {
    if (value_ == Duration::max()) Replace(signals.now, signals.recent_min_rtt);
    fell_ = value_ - signals.recent_min_rtt > value_ / 16;
    value_ = std::min(value_, signals.recent_min_rtt);
  }
  void Confirm(Time now) { confirmed_ = now; }
  void Replace(Time now, Duration rtt) {
    value_ = rtt;
    confirmed_ = now;
  }

 private:
  // It is long, because what replaces the value may include others' queues.
  static constexpr Duration kLifetime = std::chrono::seconds(1);
  static constexpr int kLifetimeRounds = 128;

  Duration value_ = Duration::max();
  Time confirmed_ = {};
  bool fell_ = false;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_TELEMETRY_BASE_RTT_H_
