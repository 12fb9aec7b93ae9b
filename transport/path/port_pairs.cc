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

PortPairs::Fault PortPairs::PortFaultOf(PortPair pair) const {
  if ((unproven_ & PortBit(pair.remote)) != 0) return kUnproven;
  if ((ports_.up() & PortBit(pair.local)) == 0) return kDown;
  if ((ports_.drained() & PortBit(pair.local)) != 0) return kDrained;
  return (peer_ready_ & PortBit(pair.remote)) == 0 ? kPeerNotReady : kNone;
}

PortPairs::Fault PortPairs::FaultOf(uint32_t id) const {
  return std::max(PortFaultOf(pairs_[id]), watch_.dead(id) ? kSilent : kNone);
}

PortSet PortPairs::usable_ports() const {
  PortSet ports = 0;
  for (uint32_t id = 0; id < size(); ++id) {
    if (usable(id)) ports |= PortBit(pairs_[id].local);
  }
  return ports;
}

// Adds the wired pairs that are no flow's initial pair, which are needed only after a failure. They
// are numbered along the diagonals of the wiring table, so consecutive pairs share no port.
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
  for (uint32_t id = 0; id < size(); ++id) tolerated_ = std::min(tolerated_, FaultOf(id));
  usable_count_ = 0;
  for (uint32_t id = 0; id < size(); ++id) usable_count_ += usable(id) ? 1 : 0;
}

void PortPairs::Reassess() {
  const auto faulty = [&](uint8_t id) { return FaultOf(id) != kNone; };
  if (std::any_of(initial_pairs_.begin(), initial_pairs_.end(), faulty)) AddSparePairs();
  Rank();
  for (uint32_t id = 0; id < size(); ++id) {
    if (PortFaultOf(pairs_[id]) > tolerated_) watch_.Reset(id);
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
    // If the pair went silent, either of its ports may be at fault, so neither is preferred.
    if (!watch_.dead(id) && (pair.local == failed.local || pair.remote == failed.remote)) {
      keeping_a_port.push_back(other);
    }
  }
  // Count downward from the base, opposite to the initial assignment (§7.5.4).
  const std::vector<uint32_t>& choice = keeping_a_port.empty() ? all : keeping_a_port;
  return choice[(base_ + choice.size() - ++failovers_ % choice.size()) % choice.size()];
}

// The first choice is the pair that answered last. It is known to work, and it varies from moment
// to moment, which spreads the moved flows. After that, count downward through the usable pairs.
// Once all of those have timed out, also try pairs that are silent or not ready at the peer, since
// without acks that knowledge may be stale, and drained ones, since using one is better than
// failing.
uint32_t PortPairs::NextAfterTimeouts(uint32_t id, Time since, uint32_t timed_out_pairs) {
  AddSparePairs();
  const bool all_timed_out = timed_out_pairs >= usable_count_;
  const uint32_t heard = watch_.last_heard();
  if (timed_out_pairs <= 1 && heard != id && usable(heard) && watch_.HeardSince(heard, since)) {
    return heard;
  }
  const Fault worst = std::max(tolerated_, all_timed_out ? kSilent : kNone);
  for (uint32_t step = 1; step < size(); ++step) {
    const uint32_t other = (id + size() - step) % size();
    if (FaultOf(other) <= worst) return other;
  }
  return id;
}

// §7.5.7: a remote port counts as not ready at once, but as ready only after `port_debounce`.
bool PortPairs::UpdatePeerPorts(uint16_t active, Time now) {
  const PortSet before = peer_ready_;
  if ((peer_ready_ & ~active) != 0) peer_port_lost_at_ = now;
  peer_ready_ &= active;
  if (now - peer_port_lost_at_ >= config_.port_debounce) peer_ready_ = active & wired_remotes_;
  return peer_ready_ != before;
}

}  // namespace metaroce::transport
