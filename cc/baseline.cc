#include "cc/baseline.h"

#include <algorithm>

namespace metaroce::cc {
namespace {

// A plane that has no flow gets one as soon as selective acks could work on it.
constexpr uint32_t kLeastUsefulWindow = 4;

}  // namespace

void Baseline::OnAck(const AckSignal& signal, Windows& windows) {
  if (config_.skip_high_rtt) slow_.Assign(signal.flow, signal.high_rtt);
  if (signal.marked > 0) Decrease(signal.flow, config_.beta * signal.marked, windows);
  if (signal.window_limited && signal.delivered > signal.marked) {
    Increase(signal.delivered - signal.marked, windows);
  }
}

void Baseline::OnLoss(uint32_t flow, uint32_t packets, Windows& windows) {
  Decrease(flow, config_.lambda * packets, windows);
}

void Baseline::RaiseToMinimum(Windows& windows) {
  for (uint32_t flow = 0; flow < config_.flows && windows.qwnd() < config_.qwnd_min; ++flow) {
    const uint32_t wanted = windows.fwnd(flow) + config_.qwnd_min - windows.qwnd();
    windows.SetFwnd(flow, std::min(wanted, config_.fwnd_max));
  }
}

void Baseline::Increase(uint32_t packets, Windows& windows) {
  if (windows.qwnd() >= config_.flows * config_.fwnd_max) {
    ++counters_.qwnd_max_reached;
    return;
  }
  const double qwnd = windows.qwnd();
  fraction_ += packets * std::min(config_.epsilon, qwnd) / qwnd;
  // The margin lets QWND steps of 1/QWND add up to a whole packet in spite of rounding.
  while (fraction_ > 1 - 1e-9) {
    const std::optional<uint32_t> flow = ChooseClaimant(windows);
    if (!flow) {
      fraction_ = 1;
      return;
    }
    windows.SetFwnd(*flow, windows.fwnd(*flow) + 1);
    fraction_ = std::max(0.0, fraction_ - 1);
  }
}

void Baseline::Decrease(uint32_t flow, double amount, Windows& windows) {
  if (bootstrapping_ == flow) bootstrapping_.reset();
  for (fraction_ -= amount; fraction_ < 0; fraction_ += 1) {
    if (windows.qwnd() <= config_.qwnd_min) {
      ++counters_.qwnd_min_reached;
      fraction_ = 0;
      return;
    }
    // Signals still come from a flow that has already given up its whole window.
    const uint32_t payer = windows.active().FirstFromWrapping(flow);
    windows.SetFwnd(payer, windows.fwnd(payer) - 1);
  }
}

std::optional<uint32_t> Baseline::ChooseClaimant(const Windows& windows) {
  const uint32_t grown = std::min(config_.fast_start_burst, config_.fwnd_max);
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

void Baseline::ConsiderNewFlow(const Windows& windows, bool others_full) {
  const uint32_t flow = windows.active().FirstMissing();
  if (flow >= config_.flows) return;
  // Flow numbers below the plane count are each the first on their plane.
  const uint32_t average = flow < planes_ ? std::min(config_.average_window, kLeastUsefulWindow)
                                          : config_.average_window;
  if (others_full || average * (windows.active_count() + 1) < windows.qwnd()) bootstrapping_ = flow;
}

}  // namespace metaroce::cc
