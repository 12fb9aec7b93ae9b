#include "cc/baseline.h"

#include <algorithm>

namespace metaroce::cc {
namespace {

// A plane without a flow gets one as soon as its window would be large enough for selective acks.
constexpr uint32_t kLeastUsefulWindow = 4;

}  // namespace

CongestionParameters ParametersOf(const TransportConfig& config) {
  return {.epsilon = config.epsilon,
          .beta = config.beta,
          .lambda = config.lambda,
          .gamma = config.gamma,
          .omega = config.omega,
          .average_window = config.average_window,
          .fast_start_burst = config.fast_start_burst,
          .initial_qwnd_max = config.initial_qwnd_max};
}

void Baseline::OnAck(const AckSignal& signal, uint32_t qwnd_max, Windows& windows) {
  if (config_.skip_high_rtt) slow_.Assign(signal.flow, signal.high_rtt);
  // Marks are ignored while the rate hint is already shrinking the window (§6.3.4).
  if (windows.qwnd() > qwnd_max && FollowRateHint(signal, qwnd_max, windows)) return;
  if (signal.marked > 0) Decrease(signal.flow, parameters_.beta * signal.marked, windows);
  if (signal.window_limited && signal.delivered > signal.marked) {
    Increase(signal.delivered - signal.marked, qwnd_max, windows);
  }
}

void Baseline::OnLoss(uint32_t flow, uint32_t packets, Windows& windows) {
  if (parameters_.lambda > 0) Decrease(flow, parameters_.lambda * packets, windows);
}

// §6.3.3. Returns false if `fwnd_floor` protects the flow. Its marks must then count, because that
// protection alone could keep any number of flows at the floor.
bool Baseline::FollowRateHint(const AckSignal& signal, uint32_t qwnd_max, Windows& windows) {
  const uint32_t flow = signal.flow;
  const auto is_protected = [&] {
    return windows.qwnd() > flow * config_.fwnd_floor && windows.fwnd(flow) <= config_.fwnd_floor;
  };
  if (windows.fwnd(flow) > 0 && is_protected()) return false;
  if (bootstrapping_ == flow) bootstrapping_.reset();
  for (uint32_t left = signal.delivered;
       left > 0 && windows.qwnd() > qwnd_max && windows.fwnd(flow) > 0 && !is_protected(); --left) {
    fraction_ -= windows.qwnd() > 2 * qwnd_max ? 1 : 0.5;
    if (fraction_ >= 0) continue;
    fraction_ += 1;
    windows.SetFwnd(flow, windows.fwnd(flow) - 1);
    ++counters_.rcn_reductions;
    if (windows.fwnd(flow) == 0) ++counters_.rcn_flows_closed;
  }
  return true;
}

void Baseline::RaiseToMinimum(Windows& windows) {
  for (uint32_t flow = 0; flow < config_.flows && windows.qwnd() < config_.qwnd_min; ++flow) {
    const uint32_t wanted = windows.fwnd(flow) + config_.qwnd_min - windows.qwnd();
    windows.SetFwnd(flow, std::min(wanted, config_.fwnd_max));
  }
}

void Baseline::Increase(uint32_t packets, uint32_t qwnd_max, Windows& windows) {
  if (windows.qwnd() >= qwnd_max) {
    ++counters_.qwnd_max_reached;
    return;
  }
  const double qwnd = windows.qwnd();
  fraction_ =
      std::min(fraction_ + packets * std::min(parameters_.epsilon, qwnd) / qwnd, qwnd_max - qwnd);
  // The margin lets QWND steps of 1/QWND add up to a whole packet in spite of rounding.
  while (fraction_ > 1 - 1e-9) {
    if (!Grow(windows)) {
      fraction_ = 1;
      return;
    }
    fraction_ = std::max(0.0, fraction_ - 1);
  }
}

bool Baseline::Grow(Windows& windows) {
  const std::optional<uint32_t> flow = ChooseFlowToGrow(windows);
  if (flow) windows.SetFwnd(*flow, windows.fwnd(*flow) + 1);
  return flow.has_value();
}

void Baseline::Decrease(uint32_t flow, double amount, Windows& windows) {
  if (bootstrapping_ == flow) bootstrapping_.reset();
  for (fraction_ -= amount; fraction_ < 0; fraction_ += 1) {
    if (windows.qwnd() <= config_.qwnd_min) {
      ++counters_.qwnd_min_reached;
      fraction_ = 0;
      return;
    }
    // A flow whose window is already 0 may still get marks. The next active one is then reduced.
    const uint32_t reduced = windows.active().FirstFromWrapping(flow);
    windows.SetFwnd(reduced, windows.fwnd(reduced) - 1);
  }
}

// The flow to increase next: a new one until it has grown (§7.4.2), or else each in turn.
std::optional<uint32_t> Baseline::ChooseFlowToGrow(Windows& windows) {
  const uint32_t grown = std::min(parameters_.fast_start_burst, config_.fwnd_max);
  if (bootstrapping_ &&
      (windows.fwnd(*bootstrapping_) >= grown || *bootstrapping_ >= config_.flows)) {
    bootstrapping_.reset();
  }
  if (!bootstrapping_) {
    ConsiderNewFlow(windows, windows.qwnd() >= windows.active_count() * config_.fwnd_max);
  }
  if (bootstrapping_) return bootstrapping_;

  for (uint32_t tried = 0; tried < windows.active_count(); ++tried) {
    const uint32_t flow = windows.active().FirstFromWrapping(rotation_);
    rotation_ = flow + 1;
    if (windows.fwnd(flow) < config_.fwnd_max && !slow_.Test(flow) && !unproven_.Test(flow)) {
      return flow;
    }
  }
  return std::nullopt;
}

void Baseline::ConsiderNewFlow(Windows& windows, bool others_full) {
  const uint32_t flow = windows.active().FirstMissing();
  if (flow >= config_.flows) return;
  // Flow numbers below the plane count are each the first on their plane.
  const uint32_t average = flow < planes_ ? std::min(parameters_.average_window, kLeastUsefulWindow)
                                          : parameters_.average_window;
  if (!others_full && average * (windows.active_count() + 1) >= windows.qwnd()) return;
  bootstrapping_ = flow;
  windows.Drain(flow);  // Draining a flow gives it new entropy.
}

}  // namespace metaroce::cc
