#include "cc/windows.h"

namespace metaroce::cc {

Windows::Flow& Windows::At(uint32_t flow) {
  if (flow >= flows_.size()) flows_.resize(flow + 1);
  return flows_[flow];
}

void Windows::SetFwnd(uint32_t flow, uint32_t packets) {
  Flow& state = At(flow);
  qwnd_ += packets - state.fwnd;
  active_count_ += (packets > 0 ? 1 : 0) - (state.fwnd > 0 ? 1 : 0);
  state.fwnd = packets;
  active_.Assign(flow, packets > 0);
  UpdateReady(flow);
}

void Windows::SetUse(uint32_t flow, uint32_t in_flight, uint32_t room) {
  Flow& state = At(flow);
  state.in_flight = in_flight;
  state.room = room;
  UpdateReady(flow);
}

void Windows::UpdateReady(uint32_t flow) {
  const Flow& state = flows_[flow];
  const int worthwhile = std::clamp<int>((state.fwnd + 1) / 2, 1, static_cast<int>(burst_));
  ready_.Assign(flow, state.available() >= worthwhile);
}

Turn Windows::NextTurn() {
  const uint32_t flow = ready_.FirstFromWrapping(current_);
  if (flow != current_) turn_left_ = burst_;
  current_ = flow;
  return {flow, static_cast<uint32_t>(flows_[flow].available())};
}

void Windows::OnSent(uint32_t packets) {
  turn_left_ -= std::min(turn_left_, packets);
  if (turn_left_ > 0) return;
  ++current_;
  turn_left_ = burst_;
}

}  // namespace metaroce::cc
