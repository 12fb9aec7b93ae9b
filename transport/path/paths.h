#ifndef METAROCE_TRANSPORT_PATH_PATHS_H_
#define METAROCE_TRANSPORT_PATH_PATHS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "base/bitset256.h"
#include "metaroce/address.h"
#include "metaroce/provider.h"
#include "metaroce/time.h"
#include "transport/path/entropy.h"
#include "transport/path/port_pairs.h"

namespace metaroce::transport {

// Steers the outbound flows of one QP: each has a port pair and an entropy value, and either may
// change while the flow goes on (§7.1, §7.5). A flow is on its home pair whenever that works.
class Paths {
 public:
  // What Reassess() found.
  struct Moves {
    Bitset256 evicted;    // They have been moved, and what they have in flight may be lost.
    Bitset256 returning;  // They want a Refresh().
  };

  // `peer` has the endpoint of each of the peer's ports. All of these must outlive it.
  Paths(const TransportConfig& config, std::span<const Endpoint> peer, PortPairs& pairs,
        EntropyCounter& entropy, Counters& counters);

  Route RouteOf(uint32_t flow) {
    if (!has_entropy_.Test(flow)) DrawEntropy(flow);
    return RouteOn(pair_of_[flow], flows_[flow].entropy);
  }
  Route RouteOn(uint32_t pair, uint16_t entropy) const {
    return {peer_[pairs_[pair].remote], entropy, pairs_[pair].local, traffic_class_};
  }
  uint32_t PairOf(uint32_t flow) const { return pair_of_[flow]; }
  PortSet PortOf(uint32_t flow) const { return PortBit(pairs_[pair_of_[flow]].local); }
  Bitset256 FlowsOn(PortSet ports) const;
  PortSet PortsOf(const Bitset256& flows) const;

  // Whether a packet that the flow sent then took its present path.
  bool WasOnThisPath(uint32_t flow, Time sent) const {
    return has_entropy_.Test(flow) && sent >= flows_[flow].steered;
  }
  bool ShouldReturn(uint32_t flow) const {
    return pair_of_[flow] != pairs_.InitialPairOf(flow) && MayUseInitialPair(flow);
  }

  void ChangeEntropy(uint32_t flow, Time now) { Steer(flow, pair_of_[flow], now); }
  // Moves a flow that has kept timing out since that time to another pair, if there is one (§4.8).
  // See PortPairs::Escape().
  void Escape(uint32_t flow, Time since, Time now, uint32_t timed_out_pairs = 0);
  // Deals the flows anew from this base. None may have been used.
  void Deal(uint32_t base);
  // For a flow with nothing in flight: new entropy, and its home pair if it may have it.
  void Refresh(uint32_t flow, Time now);
  // Call when the pairs' fitness may have changed.
  Moves Reassess(Time now);

 private:
  struct Steering {
    Time steered = Time::min();
    Time escaped = {};
    uint16_t entropy = 0;
  };

  bool MayUseInitialPair(uint32_t flow) const;
  void PlaceAll();
  void Place(uint32_t flow, uint32_t pair);
  void Steer(uint32_t flow, uint32_t pair, Time now);
  void DrawEntropy(uint32_t flow);

  std::span<const Endpoint> peer_;
  PortPairs& pairs_;
  EntropyCounter& entropy_;
  Counters& counters_;
  uint8_t traffic_class_;
  std::vector<uint8_t> pair_of_;    // For every flow there may be.
  std::vector<Bitset256> on_port_;  // The same, by our port.
  std::vector<Steering> flows_;     // As far as flows have been used.
  Bitset256 has_entropy_;
  Bitset256 escaped_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_PATH_PATHS_H_
