#include "cc/congestion_control.h"

#include <utility>

namespace metaroce::cc {

std::optional<Turn> CongestionControl::NextTurn(Time now, Duration rtt, bool idle) {
  const Duration rested = now - std::exchange(last_turn_, now);
  if (idle && config_.fast_start_idle > Duration::zero() && rested >= config_.fast_start_idle) {
    windows_.active().ForEach([&](size_t flow) { windows_.SetFwnd(flow, 0); });
    fast_start_.emplace(config_, planes_);
  }
  if (fast_start_) {
    // The limit of one RTT is on sending without feedback, so small exchanges do not use it up.
    if (idle) fast_start_began_ = now;
    if (now - fast_start_began_ <= rtt) return fast_start_->NextTurn(windows_);
    LeaveFastStart();
  }
  if (!windows_.HasTurn()) return std::nullopt;
  return windows_.NextTurn();
}

void CongestionControl::OnSent(uint32_t flow, uint32_t packets) {
  if (!fast_start_) return windows_.OnSent(packets);
  if (windows_.fwnd(flow) == 0) baseline_.SetUnproven(flow, true);
  windows_.SetFwnd(flow, windows_.fwnd(flow) + packets);
  if (fast_start_->Full(windows_)) LeaveFastStart();
}

void CongestionControl::OnAck(const AckSignal& signal, bool data_pending) {
  baseline_.SetUnproven(signal.flow, false);
  if (fast_start_ && !data_pending && signal.marked == 0) return;
  LeaveFastStart();
  baseline_.OnAck(signal, windows_);
}

void CongestionControl::OnLoss(uint32_t flow, uint32_t packets) {
  LeaveFastStart();
  baseline_.OnLoss(flow, packets, windows_);
}

void CongestionControl::CloseFlowsFrom(uint32_t flow) {
  windows_.active().ForEach([&](size_t other) {
    if (other >= flow) windows_.SetFwnd(other, 0);
  });
  fast_start_.reset();
  baseline_.RaiseToMinimum(windows_);
}

void CongestionControl::LeaveFastStart() {
  if (!fast_start_) return;
  fast_start_.reset();
  baseline_.RaiseToMinimum(windows_);
}

}  // namespace metaroce::cc
