#ifndef METAROCE_TRANSPORT_FLOW_LOSS_SUSPICION_H_
#define METAROCE_TRANSPORT_FLOW_LOSS_SUSPICION_H_

#include <algorithm>
#include <chrono>
#include <utility>

#include "metaroce/time.h"

namespace metaroce::transport {

// Whether a QP's flows should probe their tails (§4.7). On a clean path probes would only ever be
// spurious, so they are on for a while after each sign of loss.
//
// One such sign is a flow that stays silent though later packets of other flows are answered, which
// a descheduled peer does not explain. This also says when to look for those.
class LossSuspicion {
 public:
  bool active(Time now) const { return now < until_; }
  // Returns whether it is new.
  bool Raise(Time now) {
    look_at_ = kNever;
    return now >= std::exchange(until_, now + std::chrono::seconds(1));
  }

  void OnAck(Time now, Time echoed, Duration rtt, bool more_in_flight) {
    latest_echo_ = std::max(latest_echo_, echoed);
    if (more_in_flight && !active(now)) LookBy(now + 2 * rtt);
  }
  bool WasOvertaken(Time sent) const { return sent < latest_echo_; }

  Time deadline() const { return look_at_; }
  void LookBy(Time time) { look_at_ = std::min(look_at_, time); }
  // Whether it is time to look. It then is not again until LookBy() says so.
  bool TakeLook(Time now) { return now >= look_at_ && std::exchange(look_at_, kNever) != kNever; }

 private:
  Time until_ = {};
  Time latest_echo_ = {};
  Time look_at_ = kNever;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_FLOW_LOSS_SUSPICION_H_
