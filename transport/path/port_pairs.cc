#include "transport/path/port_pairs.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace metaroce::transport {

PortPairs::PortPairs(const TransportConfig& config, const LocalPorts& ports,
                     std::span<const PortPair> initial_pairs, uint32_t base, Counters& counters)
    : config_(config), ports_(ports), watch_(config, counters) {
  PortSet locals = 0;
  for (const PortPair& pair : initial_pairs) {
    initial_pairs_.push_back(Find(pair));
    locals |= PortBit(pair.local);
    wired_remotes_ |= PortBit(pair.remote);
  }
  width_ = std::max(std::popcount(locals), std::popcount(wired_remotes_));
  peer_ready_ = wired_remotes_;
  SetBase(base);
  Reassess();
}

void PortPairs::SetBase(uint32_t base) {
  base_ = base % initial_pairs_.size();
  failovers_ = base / initial_pairs_.size();
}

uint32_t PortPairs::Find(PortPair pair) {
  const uint32_t id = std::find(pairs_.begin(), pairs_.end(), pair) - pairs_.begin();
  if (id == pairs_.size()) {
    pairs_.push_back(pair);
    watch_.AddPair();
  }
  return id;
}

PortPairs::Reason PortPairs::PortsUnfitness(PortPair pair) const {
  if ((unproven_ & PortBit(pair.remote)) != 0) return kUnproven;
  if ((ports_.up() & PortBit(pair.local)) == 0) return kDown;
  if ((ports_.drained() & PortBit(pair.local)) != 0) return kDrained;
  return (peer_ready_ & PortBit(pair.remote)) == 0 ? kPeerNotReady : kFit;
}

PortPairs::Reason PortPairs::Unfitness(uint32_t id) const {
  return std::max(PortsUnfitness(pairs_[id]), watch_.dead(id) ? kSilent : kFit);
}

PortSet PortPairs::usable_ports() const {
  PortSet ports = 0;
  for (uint32_t id = 0; id < size(); ++id) {
    if (usable(id)) ports |= PortBit(pairs_[id].local);
  }
  return ports;
}

// The wired pairs that are no flow's home matter only once there is trouble. They go by diagonals,
// so that neighbours have no port in common.
void PortPairs::AddSparePairs() {
  if (std::exchange(has_spares_, true)) return;
  const uint32_t remotes = std::bit_width(wired_remotes_);
  for (uint32_t shift = 0; shift < remotes; ++shift) {
    for (uint32_t local = 0; local < ports_.count(); ++local) {
      const PortPair pair = {static_cast<uint8_t>(local),
                             static_cast<uint8_t>((local + shift) % remotes)};
      if (IsWired(config_.wiring, pair)) Find(pair);
    }
  }
  Rank();
}

void PortPairs::Rank() {
  tolerated_ = kDown;
  for (uint32_t id = 0; id < size(); ++id) tolerated_ = std::min(tolerated_, Unfitness(id));
  usable_count_ = 0;
  for (uint32_t id = 0; id < size(); ++id) usable_count_ += usable(id) ? 1 : 0;
}

void PortPairs::Reassess() {
  const auto unfit = [&](uint8_t id) { return Unfitness(id) != kFit; };
  if (std::any_of(initial_pairs_.begin(), initial_pairs_.end(), unfit)) AddSparePairs();
  Rank();
  for (uint32_t id = 0; id < size(); ++id) {
    if (PortsUnfitness(pairs_[id]) > tolerated_) watch_.Excuse(id);
  }
  Rank();
}

uint32_t PortPairs::Replace(uint32_t id) {
  const PortPair failed = pairs_[id];
  std::vector<uint32_t> all;
  std::vector<uint32_t> keeping_a_port;
  for (uint32_t other = 0; other < size(); ++other) {
    if (!usable(other)) continue;
    all.push_back(other);
    const PortPair pair = pairs_[other];
    // Of a silent pair, either port may be the bad one.
    if (!watch_.dead(id) && (pair.local == failed.local || pair.remote == failed.remote)) {
      keeping_a_port.push_back(other);
    }
  }
  // Downward from the base, against the direction in which flows were dealt.
  const std::vector<uint32_t>& choice = keeping_a_port.empty() ? all : keeping_a_port;
  return choice[(base_ + choice.size() - ++failovers_ % choice.size()) % choice.size()];
}

// The pair that answered last is known to work, and differs from moment to moment, which spreads
// the moved flows. After that, count downward until every pair has had its chance. In the end
// that includes those that are silent or not ready at the peer, which with no acks may be stale,
// and those that are drained, since using one is better than failing.
uint32_t PortPairs::Escape(uint32_t id, Time since, uint32_t timed_out_pairs) {
  AddSparePairs();
  const bool desperate = timed_out_pairs >= usable_count_;
  const uint32_t heard = watch_.last_heard();
  if (timed_out_pairs <= 1 && heard != id && usable(heard) && watch_.HeardSince(heard, since)) {
    return heard;
  }
  const Reason worst = std::max(tolerated_, desperate ? kSilent : kFit);
  for (uint32_t step = 1; step < size(); ++step) {
    const uint32_t other = (id + size() - step) % size();
    if (Unfitness(other) <= worst) return other;
  }
  return id;
}

// §7.5.7: bad news counts at once, and good news only when it cannot be stale.
bool PortPairs::UpdatePeerPorts(uint16_t active, Time now) {
  const PortSet before = peer_ready_;
  if ((peer_ready_ & ~active) != 0) peer_port_fell_ = now;
  peer_ready_ &= active;
  if (now - peer_port_fell_ >= config_.port_debounce) peer_ready_ = active & wired_remotes_;
  return peer_ready_ != before;
}

}  // namespace metaroce::transport
