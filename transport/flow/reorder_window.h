#ifndef METAROCE_TRANSPORT_FLOW_REORDER_WINDOW_H_
#define METAROCE_TRANSPORT_FLOW_REORDER_WINDOW_H_

#include <algorithm>
#include <chrono>

#include "metaroce/time.h"
#include "transport/flow/rtt_estimator.h"

namespace metaroce::transport {

// For SackMode::kAdaptive (§4.6.1): by how much a packet may be overtaken before it counts as lost.
// It is zero until the network is seen to reorder a flow, and again after a while without that.
class ReorderWindow {
 public:
  Duration At(Time now) const { return now < until_ ? window_ : Duration::zero(); }

  // A packet arrived after one that was sent `overtaken_by` later. The window is twice that, since
  // the next may be later still, and is capped so that one outlier cannot delay recovery for long.
  void OnReordering(Time now, Duration overtaken_by, Duration rtt) {
    const Duration least = Slack(rtt, std::chrono::milliseconds(2));
    window_ =
        std::clamp(std::max(At(now), 2 * overtaken_by), least + Duration(1), 4 * rtt + Duration(1));
    until_ = now + std::max<Duration>(std::chrono::milliseconds(100), 64 * rtt);
  }

 private:
  Duration window_ = Duration::zero();
  Time until_ = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_FLOW_REORDER_WINDOW_H_
