#ifndef METAROCE_TRANSPORT_FLOW_FLOW_TIMER_H_
#define METAROCE_TRANSPORT_FLOW_FLOW_TIMER_H_

#include <algorithm>
#include <cstdint>

#include "metaroce/config.h"
#include "metaroce/time.h"
#include "transport/flow/rtt_estimator.h"

namespace metaroce::transport {

// The one timer of an outbound flow (§4.5.2), which runs from the flow's last transmission.
//
// A software endpoint needs a minimum RTO of many round trips, because either end may be
// descheduled. To recover faster while loss is suspected, a few tail probes (§4.7) come before the
// timeout, each after twice the wait of the one before.
class FlowTimer {
 public:
  enum class Event : uint8_t { kTailProbe, kTimeout, kResume };

  explicit FlowTimer(const TransportConfig& config) : config_(config) {}

  Time deadline() const { return deadline_; }
  Time last_sent() const { return last_sent_; }
  // How long after the last transmission the deadline was set.
  Duration wait() const { return wait_; }
  bool paused() const { return event_ == Event::kResume; }
  // How many in a row, with nothing acknowledged between them.
  uint32_t timeouts() const { return timeouts_; }
  uint32_t probes() const { return probes_; }
  // The time after which the ack of the last transmission is overdue.
  Duration ProbeWait(const RttEstimator& rtt) const {
    const Duration usual = rtt.Overdue(config_);
    return ack_may_wait_ ? usual + config_.ack_delay : usual;
  }
  // How long snd.una has stood still, as of the last timeout.
  Duration stalled_for() const { return stalled_for_; }
  // snd.una has not moved since this time, or an earlier one.
  Time stalled_since() const { return stall_counted_until_ - stalled_for_; }

  // Whether the peer may delay the ack of the flow's last packet until it replies (`ack_delay`).
  void SetAckMayWait(bool may_wait) { ack_may_wait_ = may_wait; }
  // `first` says that nothing else was in flight.
  void OnSend(Time now, bool first, const RttEstimator& rtt, bool suspect_loss);
  // For an ack that newly reports a packet. It can only bring the deadline nearer.
  void OnProgress(Time now, bool una_advanced, const RttEstimator& rtt, bool suspect_loss);
  // For a shorter estimate or a new suspicion. This too can only bring the deadline nearer.
  void Hasten(const RttEstimator& rtt, bool suspect_loss) {
    if (!paused()) Arm(deadline_, rtt, suspect_loss);
  }
  // Replaces a deadline that was set by a guess.
  void Rearm(const RttEstimator& rtt, bool suspect_loss) {
    if (!paused()) Arm(kNever, rtt, suspect_loss);
  }
  // Call at the deadline in place of Expire(), if the ack cannot be expected yet.
  void Postpone(Time until) { deadline_ = until; }
  // The peer has shown that it is reached, so stalled_for() starts again.
  void ForgetStall(Time now) {
    stalled_for_ = Duration::zero();
    stall_counted_until_ = now;
  }
  // For an HRNR: the peer is alive, and asks us to send again at `until`.
  void Pause(Time now, Time until);
  // Ends a pause early. The send that follows sets the next deadline.
  void Resume(Time now);

  // Call at the deadline. Returns what to send, and that send sets the next deadline.
  Event Expire(Time now);

 private:
  static constexpr uint32_t kMaxProbes = 6;

  void Arm(Time at_latest, const RttEstimator& rtt, bool suspect_loss);

  const TransportConfig& config_;
  Time deadline_ = kNever;
  Event event_ = Event::kTimeout;
  bool ack_may_wait_ = true;
  uint32_t timeouts_ = 0;
  uint32_t probes_ = 0;
  Time last_sent_ = {};
  Duration wait_ = Duration::zero();
  Duration stalled_for_ = Duration::zero();
  Time stall_counted_until_ = {};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_FLOW_FLOW_TIMER_H_
