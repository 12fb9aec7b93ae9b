#include "cc/fast_start.h"

#include <algorithm>

namespace metaroce::cc {

FastStart::FastStart(const TransportConfig& config, const CongestionParameters& parameters,
                     uint32_t planes)
    : flows_(config.flows),
      fwnd_max_(config.fwnd_max),
      qwnd_max_(std::clamp(parameters.initial_qwnd_max, 1U, flows_ * fwnd_max_)) {
  const uint32_t first_flows = std::min(planes, flows_);
  burst_ =
      std::max(1U, std::min({qwnd_max_ / first_flows, parameters.fast_start_burst, fwnd_max_}));
  stage_ = first_flows > 1 ? Stage::kFirstPackets : Stage::kFilling;
  ready_ = Bitset256::Below(first_flows > 1 ? first_flows : flows_);
}

uint32_t FastStart::limit() const {
  if (stage_ == Stage::kFirstPackets) return 1;
  return stage_ == Stage::kFilling ? burst_ : fwnd_max_;
}

std::optional<Turn> FastStart::NextTurn(const Windows& windows, const Bitset256& eligible) {
  const uint32_t flow = (ready_ & eligible).FirstFromWrapping(rotating_);
  if (flow == Bitset256::kSize) return std::nullopt;
  const uint32_t packets = std::min(qwnd_max_ - windows.qwnd(), limit() - windows.fwnd(flow));
  if (stage_ != Stage::kRotating) return Turn{flow, packets};
  rotating_ = flow + 1;
  return Turn{flow, std::min(packets, windows.burst())};
}

void FastStart::OnSent(uint32_t flow, uint32_t packets, Windows& windows) {
  windows.SetFwnd(flow, windows.fwnd(flow) + packets);
  if (windows.fwnd(flow) >= limit()) ready_.Reset(flow);
  if (!ready_.any() && stage_ == Stage::kFirstPackets) Begin(Stage::kFilling, windows);
  if (!ready_.any()) Begin(Stage::kRotating, windows);
}

void FastStart::Begin(Stage stage, const Windows& windows) {
  stage_ = stage;
  ready_ = Bitset256::Below(flows_);
  windows.active().ForEach([&](size_t flow) { ready_.Assign(flow, windows.fwnd(flow) < limit()); });
}

}  // namespace metaroce::cc
