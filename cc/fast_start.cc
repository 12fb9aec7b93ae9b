#include "cc/fast_start.h"

#include <algorithm>

namespace metaroce::cc {

FastStart::FastStart(const TransportConfig& config, uint32_t planes)
    : flows_(config.flows),
      first_flows_(std::min(planes, flows_)),
      fwnd_max_(config.fwnd_max),
      qwnd_max_(std::min(config.initial_qwnd_max, flows_ * fwnd_max_)),
      burst_(
          std::clamp(qwnd_max_ / first_flows_, 1U, std::min(config.fast_start_burst, fwnd_max_))) {}

Turn FastStart::NextTurn(const Windows& windows) {
  if (first_flows_ > 1 && windows.active_count() < first_flows_) return {windows.active_count(), 1};

  const uint32_t left = qwnd_max_ - windows.qwnd();
  while (filling_ < flows_ && windows.fwnd(filling_) >= burst_) ++filling_;
  if (filling_ < flows_) return {filling_, std::min(left, burst_ - windows.fwnd(filling_))};

  while (windows.fwnd(rotating_ % flows_) >= fwnd_max_) ++rotating_;
  const uint32_t flow = rotating_++ % flows_;
  return {flow, std::min({left, windows.burst(), fwnd_max_ - windows.fwnd(flow)})};
}

}  // namespace metaroce::cc
