#ifndef METAROCE_TRANSPORT_FLOW_LOSS_SUSPICION_H_
#define METAROCE_TRANSPORT_FLOW_LOSS_SUSPICION_H_

#include <algorithm>
#include <chrono>
#include <utility>

#include "metaroce/time.h"

namespace metaroce::transport {

// Decides whether a QP's flows send tail probes (§4.7). On a path without loss every probe would be
// spurious, so they are enabled only for a second, or 64 round trips if that is longer, after each
// sign of loss.
//
// One such sign is a flow that gets no ack while later packets of other flows do, which a
// descheduled peer would not explain. This class also schedules the check for such flows.
class LossSuspicion {
 public:
  bool active(Time now) const { return now < until_; }
  // Call on a sign of loss. Returns whether the suspicion was not active before.
  bool Raise(Time now, Duration rtt) {
    check_at_ = kNever;
    return now >=
           std::exchange(until_, now + std::max<Duration>(std::chrono::seconds(1), 64 * rtt));
  }

  void OnAck(Time now, Time echoed, Duration rtt, bool more_in_flight) {
    latest_echo_ = std::max(latest_echo_, echoed);
    if (more_in_flight && !active(now)) CheckBy(now + 2 * rtt);
  }
  // Whether a packet that was sent later than `sent` has been acknowledged, on any flow.
  bool WasOvertaken(Time sent) const { return sent < latest_echo_; }

  Time deadline() const { return check_at_; }
  void CheckBy(Time time) { check_at_ = std::min(check_at_, time); }
  // Whether the check is due. If so, it is not due again until CheckBy() schedules it.
  bool TakeDueCheck(Time now) {
    return now >= check_at_ && std::exchange(check_at_, kNever) != kNever;
  }

 private:
  Time until_ = {};
  Time latest_echo_ = {};
  Time check_at_ = kNever;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_FLOW_LOSS_SUSPICION_H_
