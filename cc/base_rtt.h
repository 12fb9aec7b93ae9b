#ifndef METAROCE_CC_BASE_RTT_H_
#define METAROCE_CC_BASE_RTT_H_

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "metaroce/congestion.h"

namespace metaroce::cc {

// A QP's round trip with empty queues. It is the lowest sample, but a path can also get longer, and
// that looks like a queue which never drains. So after a long time without a short queue, it asks
// the QP to drain its own packets from the queues, and takes the lowest sample of that probe.
class BaseRtt {
 public:
  Duration value() const { return value_; }
  // Whether the QP should keep no packets queued in the coming round.
  bool probing() const { return probe_rounds_ > 0; }

  // Call once a round.
  void Update(const QueuePairSignals& signals, bool queue_was_short) {
    if (value_ == Duration::max()) confirmed_ = signals.now;
    value_ = std::min(value_, signals.recent_min_rtt);
    if (probing()) {
      probed_ = std::min(probed_, signals.recent_min_rtt);
      if (--probe_rounds_ == 0) value_ = probed_;
      confirmed_ = signals.now;
    } else if (queue_was_short) {
      confirmed_ = signals.now;
    } else if (signals.now - confirmed_ >
               std::max(kProbeInterval, kProbeIntervalRounds * signals.smoothed_rtt)) {
      probe_rounds_ = kProbeRounds;
      probed_ = Duration::max();
    }
  }

 private:
  // The time between probes. It is long, because a probe mistakes other QPs' queues for path delay.
  static constexpr Duration kProbeInterval = std::chrono::seconds(1);
  static constexpr int kProbeIntervalRounds = 128;
  // One round to drain the queue, one to send through it, and one for those packets' acks.
  static constexpr uint32_t kProbeRounds = 3;

  Duration value_ = Duration::max();
  Duration probed_ = Duration::max();
  Time confirmed_ = {};
  uint32_t probe_rounds_ = 0;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_BASE_RTT_H_
