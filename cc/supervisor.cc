#include "cc/supervisor.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace metaroce::cc {
namespace {

// Far above any useful value, and low enough that sums of them stay exact.
constexpr double kLargestParameter = 1 << 16;

// NaN counts as zero too.
double InRange(double value) { return value > 0 ? std::min(value, kLargestParameter) : 0; }

void BringInRange(CongestionParameters& parameters) {
  for (double* value : {&parameters.epsilon, &parameters.beta, &parameters.lambda,
                        &parameters.gamma, &parameters.rate_limit_gbps}) {
    *value = InRange(*value);
  }
  parameters.omega = std::clamp<Duration>(parameters.omega, {}, std::chrono::seconds(1));
  parameters.average_window = std::clamp<uint32_t>(parameters.average_window, 1, Bitset256::kSize);
  parameters.max_in_flight = std::max(parameters.max_in_flight, 1U);
  parameters.fast_start_burst = std::max(parameters.fast_start_burst, 1U);
}

}  // namespace

AckTally Supervisor::Tally::Finish() const {
  AckTally tally = counts;
  if (tally.delivered > 0) tally.mean_rtt /= tally.delivered;
  return tally;
}

Supervisor::Flow& Supervisor::FlowAt(uint32_t id) {
  if (id >= flows_.size()) flows_.resize(id + 1);
  return flows_[id];
}

void Supervisor::OnAck(const AckSignal& signal, Duration sample, const Smoothed& flow_rtt) {
  Flow& flow = FlowAt(signal.flow);
  flow.smoothed = flow_rtt;
  for (AckTally* tally : {&flow.recent.counts, &recent_.counts}) {
    tally->delivered += signal.delivered;
    tally->marked += signal.marked;
    tally->mean_rtt += sample * signal.delivered;
  }
  recent_min_rtt_ = std::min(recent_min_rtt_, sample);
  window_limited_ = window_limited_ || signal.window_limited;
}

void Supervisor::OnLoss(uint32_t flow, bool timeout) {
  for (AckTally* tally : {&FlowAt(flow).recent.counts, &recent_.counts}) {
    ++tally->retransmissions;
    if (timeout) ++tally->timeouts;
  }
}

void Supervisor::Start(const QueuePairSignals& signals) {
  may_set_windows_ = false;
  round_began_ = signals.now;
  Call(&CongestionController::Start, signals);
}

void Supervisor::Evaluate(const QueuePairSignals& signals) {
  may_set_windows_ = true;
  Call(&CongestionController::Evaluate, signals);
}

void Supervisor::Call(void (CongestionController::*method)(CongestionContext&),
                      QueuePairSignals signals) {
  signals.elapsed = signals.now - std::exchange(round_began_, signals.now);
  signals.recent = recent_.Finish();
  if (recent_min_rtt_ != Duration::max()) signals.recent_min_rtt = recent_min_rtt_;
  signals.window_limited = window_limited_;
  signals_ = &signals;
  (*controller_.*method)(*this);
  signals_ = nullptr;
  BringInRange(parts_.parameters);
  parts_.windows.SetWholeBursts(parts_.parameters.whole_bursts);
  if (!parts_.parameters.fast_flows_first) parts_.windows.ForgetSlow();
  parts_.windows.LimitBurst(parts_.parameters.max_burst);

  recent_ = {};
  recent_min_rtt_ = Duration::max();
  window_limited_ = false;
  for (Flow& flow : flows_) flow.recent = {};
}

FlowSignals Supervisor::flow(uint32_t id) const {
  return {parts_.windows.fwnd(id), parts_.windows.in_flight(id),
          id < flows_.size() ? flows_[id].recent.Finish() : AckTally()};
}

Smoothed Supervisor::SmoothedOf(uint32_t id) const {
  if (id < flows_.size() && flows_[id].smoothed.rtt > Duration::zero()) return flows_[id].smoothed;
  return {signals_->smoothed_rtt, signals_->rtt_deviation};
}

void Supervisor::SetFwnd(uint32_t id, uint32_t packets) {
  const TransportConfig& config = parts_.config;
  Windows& windows = parts_.windows;
  if (!may_set_windows_ || id >= config.flows) return;
  const uint32_t others = windows.qwnd() - windows.fwnd(id);
  const uint32_t least = config.qwnd_min - std::min(config.qwnd_min, others);
  const uint32_t most = std::max(windows.qwnd(), signals_->qwnd_max) - others;
  packets = std::min({std::max(packets, least), most, config.fwnd_max});
  if (windows.fwnd(id) == 0 && packets > 0) windows.Drain(id);  // New entropy (§7.4.2).
  if (packets == 0) parts_.baseline.OnClosed(id);
  windows.SetFwnd(id, packets);
  signals_->qwnd = windows.qwnd();
}

void Supervisor::SetQwnd(uint32_t packets) {
  if (!may_set_windows_) return;
  Windows& windows = parts_.windows;
  packets = std::max(packets, parts_.config.qwnd_min);
  const uint64_t before = windows.qwnd();
  if (packets < before) {
    // The rounding error carries from flow to flow. It starts at an arbitrary value, or the same
    // flows would always be rounded down.
    uint64_t owed = static_cast<uint64_t>(signals_->now.time_since_epoch().count()) % before;
    windows.active().ForEach([&](size_t id) {
      owed += windows.fwnd(id) * (before - packets);
      windows.SetFwnd(id, windows.fwnd(id) - owed / before);
      owed %= before;
    });
  }
  BringInRange(parts_.parameters);
  while (windows.qwnd() < std::min(packets, signals_->qwnd_max) && parts_.baseline.Grow(windows)) {
  }
  signals_->qwnd = windows.qwnd();
}

void Supervisor::MoveFwnd(uint32_t from, uint32_t to) {
  Windows& windows = parts_.windows;
  if (!may_set_windows_ || from == to || to >= parts_.config.flows) return;
  const uint32_t packets = std::min(windows.fwnd(from), parts_.config.fwnd_max - windows.fwnd(to));
  if (packets == 0) return;
  if (windows.fwnd(to) == 0) windows.Drain(to);
  windows.SetFwnd(from, windows.fwnd(from) - packets);
  windows.SetFwnd(to, windows.fwnd(to) + packets);
}

void Supervisor::Reroute(uint32_t id) {
  if (may_set_windows_ && id < parts_.config.flows) parts_.windows.Drain(id);
}

}  // namespace metaroce::cc
