#ifndef METAROCE_CC_BASE_RTT_H_
#define METAROCE_CC_BASE_RTT_H_

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "metaroce/congestion.h"

namespace metaroce::cc {

// A QP's round trip with empty queues. It is the least sample, but a path can also get longer, and
// that looks like a queue which never drains. So after a long time with no short queue it asks for
// ours to be emptied, and starts afresh from what it then sees.
class BaseRtt {
 public:
  Duration value() const { return value_; }
  // Whether the QP should keep no packets queued in the coming round.
  bool probing() const { return probe_rounds_ > 0; }

  // Once a round.
  void Update(const QueuePairSignals& signals, bool queue_was_short) {
    if (value_ == Duration::max()) confirmed_ = signals.now;
    value_ = std::min(value_, signals.recent_min_rtt);
    if (probing()) {
      probed_ = std::min(probed_, signals.recent_min_rtt);
      if (--probe_rounds_ == 0) value_ = probed_;
      confirmed_ = signals.now;
    } else if (queue_was_short) {
      confirmed_ = signals.now;
    } else if (signals.now - confirmed_ > std::max(kLife, kLifeRounds * signals.smoothed_rtt)) {
      probe_rounds_ = kProbeRounds;
      probed_ = Duration::max();
    }
  }

 private:
  // Long, because a probe takes the queues of other QPs for part of the path.
  static constexpr Duration kLife = std::chrono::seconds(1);
  static constexpr int kLifeRounds = 128;
  // One to drain the queue, one to send through it, and one for the acks of that.
  static constexpr uint32_t kProbeRounds = 3;

  Duration value_ = Duration::max();
  Duration probed_ = Duration::max();
  Time confirmed_ = {};
  uint32_t probe_rounds_ = 0;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_BASE_RTT_H_
