#include "transport/flow/flow_timer.h"

namespace metaroce::transport {

void FlowTimer::OnSend(Time now, bool first, const RttEstimator& rtt, bool suspect_loss) {
  if (first) {
    timeouts_ = probes_ = 0;
    ForgetStall(now);
  }
  last_sent_ = now;
  if (first || event_ != Event::kResume) Arm(kNever, rtt, suspect_loss);
}

void FlowTimer::OnProgress(Time now, bool una_advanced, const RttEstimator& rtt,
                           bool suspect_loss) {
  timeouts_ = probes_ = 0;
  if (una_advanced) ForgetStall(now);
  if (event_ != Event::kResume) Arm(deadline_, rtt, suspect_loss);
}

void FlowTimer::Arm(Time at_latest, const RttEstimator& rtt, bool suspect_loss) {
  Duration wait = rtt.Rto(config_);
  if (timeouts_ > config_.rto_linear_retries) {
    const uint32_t doublings = std::min(timeouts_ - config_.rto_linear_retries, 20U);
    wait = std::min(rtt.MaxRto(config_), wait * (1 << doublings));
  }
  Event event = Event::kTimeout;
  if (suspect_loss && config_.tail_probe && timeouts_ == 0 && probes_ < kMaxProbes) {
    const Duration probe = ProbeWait(rtt) * (1 << probes_);
    if (probe < wait) {
      wait = probe;
      event = Event::kTailProbe;
    }
  }
  if (last_sent_ + wait >= at_latest) return;
  deadline_ = last_sent_ + wait;
  wait_ = wait;
  event_ = event;
}

void FlowTimer::Pause(Time now, Time until) {
  timeouts_ = probes_ = 0;
  ForgetStall(now);
  deadline_ = until;
  event_ = Event::kResume;
}

void FlowTimer::Resume(Time now) {
  if (event_ == Event::kResume) Expire(now);
}

FlowTimer::Event FlowTimer::Expire(Time now) {
  const Event event = event_;
  const Duration longest = std::max(config_.max_rto, wait_);
  deadline_ = now + longest;  // In case nothing turns out to need sending.
  event_ = Event::kTimeout;
  if (event == Event::kTailProbe) ++probes_;
  if (event == Event::kTimeout) {
    ++timeouts_;
    // Time in which this process did not run, and so did not retry, is not the peer's fault.
    stalled_for_ += std::min(now - stall_counted_until_, 2 * longest);
    stall_counted_until_ = now;
  }
  return event;
}

}  // namespace metaroce::transport
