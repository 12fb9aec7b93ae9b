#include "transport/path/paths.h"

#include <bit>

namespace metaroce::transport {

Paths::Paths(const TransportConfig& config, std::span<const Endpoint> peer, PortPairs& pairs,
             EntropyCounter& entropy, Counters& counters)
    : peer_(peer),
      pairs_(pairs),
      entropy_(entropy),
      counters_(counters),
      traffic_class_(config.data_dscp << 2 | kEcnCapable),
      pair_of_(config.flows) {
  PlaceAll();
}

void Paths::AssignFrom(uint32_t base) {
  pairs_.SetBase(base);
  PlaceAll();
}

void Paths::PlaceAll() {
  for (uint32_t flow = 0; flow < pair_of_.size(); ++flow) {
    const uint32_t initial = pairs_.InitialPairOf(flow);
    Place(flow, pairs_.usable(initial) ? initial : pairs_.Replace(initial));
  }
}

Bitset256 Paths::FlowsOnSome(PortSet ports) const {
  Bitset256 flows;
  for (ports &= (1U << on_port_.size()) - 1; ports != 0; ports &= ports - 1) {
    flows = flows | on_port_[std::countr_zero(ports)];
  }
  return flows;
}

PortSet Paths::PortsOf(const Bitset256& flows) const {
  PortSet ports = 0;
  for (size_t port = 0; port < on_port_.size(); ++port) {
    if ((on_port_[port] & flows).any()) ports |= PortBit(port);
  }
  return ports;
}

void Paths::Place(uint32_t flow, uint32_t pair) {
  const uint8_t from = pairs_[pair_of_[flow]].local;
  const uint8_t to = pairs_[pair].local;
  if (to >= on_port_.size()) on_port_.resize(to + 1);
  if (from < on_port_.size()) on_port_[from].Reset(flow);
  on_port_[to].Set(flow);
  pair_of_[flow] = pair;
}

// Other QPs use the same counter, so it can wrap around to a value that this QP still has.
void Paths::DrawEntropy(uint32_t flow) {
  if (flow >= flows_.size()) flows_.resize(flow + 1);
  const uint8_t port = pairs_[pair_of_[flow]].local;
  const Bitset256 neighbours = on_port_[port] & has_entropy_;
  const auto in_use = [&](uint16_t entropy) {
    bool found = false;
    neighbours.ForEach([&](size_t other) { found = found || flows_[other].entropy == entropy; });
    return found;
  };
  uint16_t entropy = entropy_.Next(port);
  for (uint32_t tries = 0; tries < entropy_.values() && in_use(entropy); ++tries) {
    entropy = entropy_.Next(port);
  }
  // If every value is in use, sharing another flow's is better than keeping one that has failed.
  if (has_entropy_.Test(flow) && entropy == flows_[flow].entropy) entropy = entropy_.Next(port);
  flows_[flow].entropy = entropy;
  has_entropy_.Set(flow);
}

void Paths::SetPath(uint32_t flow, uint32_t pair, Time now) {
  const bool moved = pair != pair_of_[flow];
  Place(flow, pair);
  if (!has_entropy_.Test(flow)) return;
  ++counters_.entropy_changes;
  if (moved) ++counters_.plane_changes;
  DrawEntropy(flow);
  flows_[flow].changed_at = now;
}

void Paths::FailOver(uint32_t flow, Time since, Time now, uint32_t timed_out_pairs) {
  if (flow >= flows_.size()) flows_.resize(flow + 1);
  SetPath(flow, pairs_.NextAfterTimeouts(pair_of_[flow], since, timed_out_pairs), now);
  if (!failed_over_.Test(flow)) flows_[flow].failed_over_at = now;
  failed_over_.Assign(flow, pair_of_[flow] != pairs_.InitialPairOf(flow));
}

// A flow that left because of its own timeouts returns only once that pair has answered since.
bool Paths::MayUseInitialPair(uint32_t flow) const {
  const uint32_t initial = pairs_.InitialPairOf(flow);
  return pairs_.usable(initial) &&
         (!failed_over_.Test(flow) ||
          pairs_.watch().HeardSince(initial, flows_[flow].failed_over_at));
}

void Paths::Refresh(uint32_t flow, Time now) {
  if (!MayUseInitialPair(flow)) return ChangeEntropy(flow, now);
  failed_over_.Reset(flow);
  SetPath(flow, pairs_.InitialPairOf(flow), now);
}

Paths::Moves Paths::Reassess(Time now) {
  pairs_.Reassess();
  Moves moves;
  for (uint32_t flow = 0; flow < pair_of_.size(); ++flow) {
    const uint32_t initial = pairs_.InitialPairOf(flow);
    if (!pairs_.usable(initial)) failed_over_.Reset(flow);
    if (!pairs_.usable(pair_of_[flow])) {
      SetPath(flow, MayUseInitialPair(flow) ? initial : pairs_.Replace(pair_of_[flow]), now);
      moves.evicted.Set(flow);
    } else if (ShouldReturn(flow)) {
      moves.returning.Set(flow);
    }
  }
  return moves;
}

}  // namespace metaroce::transport
