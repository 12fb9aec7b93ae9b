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
  total_in_flight_ += in_flight - state.in_flight;
  state.in_flight = in_flight;
  state.room = room;
  UpdateReady(flow);
}

int Windows::MinTurnPackets(const Flow& flow) const {
  const int fwnd = std::max<int>(flow.fwnd, 1);
  if (whole_bursts_) return std::min((fwnd + 1) / 2, static_cast<int>(burst_));
  return std::min({fwnd < 8 ? (fwnd + 1) / 2 : fwnd / 2, fwnd / Pieces(fwnd),
                   static_cast<int>(3 * burst_ + 3) / 4});
}

void Windows::UpdateReady(uint32_t flow) {
  const Flow& state = flows_[flow];
  ready_.Assign(flow, state.available() >= MinTurnPackets(state) && !draining_.Test(flow));
  short_.Assign(flow, state.available() < static_cast<int>(burst_));
}

void Windows::Drain(uint32_t flow) {
  draining_.Set(flow);
  ready_.Reset(flow);
}

Bitset256 Windows::TakeDrained() {
  Bitset256 drained;
  draining_.ForEach([&](size_t flow) {
    if (in_flight(flow) > 0) return;
    drained.Set(flow);
    draining_.Reset(flow);
    if (flow < flows_.size()) UpdateReady(flow);
  });
  return drained;
}

std::optional<Turn> Windows::NextTurn(const Bitset256& eligible) {
  Bitset256 candidates = ready_ & eligible;
  if (!candidates.any()) return std::nullopt;
  // Now and then a flow with less than a burst of window gets a turn too, or a plane that had only
  // such flows would fall idle.
  constexpr uint32_t kTurnsForEachShortOne = 32;
  if (whole_bursts_ && ++turns_ % kTurnsForEachShortOne != 0 && (candidates & ~short_).any()) {
    candidates = candidates & ~short_;
  }
  if (slow_.any() && (candidates & ~slow_).any()) candidates = candidates & ~slow_;
  if (!(candidates & ~served_).any()) served_ = served_ & ~eligible;
  const uint32_t flow = (candidates & ~served_).FirstFromWrapping(current_);
  if (flow != current_) turn_left_ = burst_;
  current_ = flow;
  // The last few bursts of a window are made equal, or a remainder too small to send would be left.
  const int available = flows_[flow].available();
  const int pieces = Pieces(available);
  const bool even =
      !whole_bursts_ && pieces <= 4 && available / pieces >= MinTurnPackets(flows_[flow]);
  offered_ = even ? (available + pieces - 1) / pieces : burst_;
  // A flow whose whole window left as one large burst would idle until its ack came.
  if (!whole_bursts_) offered_ = std::min(offered_, std::max(4U, (flows_[flow].fwnd + 1U) / 2));
  return Turn{flow, static_cast<uint32_t>(available), offered_};
}

void Windows::OnSent(uint32_t packets) {
  turn_left_ -= std::min(turn_left_, packets);
  if (turn_left_ > 0 && packets < offered_) return;
  served_.Set(current_++);
  turn_left_ = burst_;
}

}  // namespace metaroce::cc
