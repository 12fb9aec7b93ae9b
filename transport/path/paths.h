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

// The paths of one QP's outbound flows. Each flow has a port pair and an entropy value, and either
// may change while it is in use (§7.1, §7.5). A flow stays on its initial pair (§7.5.3) whenever
// that works.
class Paths {
 public:
  // What Reassess() found.
  struct Moves {
    Bitset256 evicted;    // Flows moved off an unusable pair. Their packets in flight may be lost.
    Bitset256 returning;  // Flows that should go back to their initial pair, by Refresh().
  };

  // `peer` has the endpoint of each of the peer's ports. All of these must outlive it.
  Paths(const TransportConfig& config, std::span<const Endpoint> peer, PortPairs& pairs,
        EntropyCounter& entropy, Counters& counters);

  Route RouteOf(uint32_t flow) {
    if (!has_entropy_.Test(flow)) DrawEntropy(flow);
    const PortPair pair = pairs_[pair_of_[flow]];
    return {peer_[pair.remote], flows_[flow].entropy, pair.local, traffic_class_};
  }
  uint32_t PairOf(uint32_t flow) const { return pair_of_[flow]; }
  PortSet PortOf(uint32_t flow) const { return PortBit(pairs_[pair_of_[flow]].local); }
  Bitset256 FlowsOn(PortSet ports) const {
    return ports == kAllPorts ? ~Bitset256() : FlowsOnSome(ports);
  }
  PortSet PortsOf(const Bitset256& flows) const;

  // Whether a packet that the flow sent at that time took the path that the flow has now.
  bool WasOnThisPath(uint32_t flow, Time sent) const {
    return has_entropy_.Test(flow) && sent >= flows_[flow].changed_at;
  }
  // Whether the flow is off its initial pair, and that pair works again.
  bool ShouldReturn(uint32_t flow) const {
    return pair_of_[flow] != pairs_.InitialPairOf(flow) && MayUseInitialPair(flow);
  }

  void ChangeEntropy(uint32_t flow, Time now) { SetPath(flow, pair_of_[flow], now); }
  // Moves a flow that has had no answer since that time to another pair, if there is one (§4.8).
  // See PortPairs::NextAfterTimeouts().
  void FailOver(uint32_t flow, Time since, Time now, uint32_t timed_out_pairs = 0);
  // Assigns the flows to pairs again, from this base (§7.5.3). No flow may have been used yet.
  void AssignFrom(uint32_t base);
  // For a flow with nothing in flight: gives it new entropy, and its initial pair if that works.
  void Refresh(uint32_t flow, Time now);
  // Call when pairs may have become usable or unusable.
  Moves Reassess(Time now);

 private:
  struct FlowPath {
    // When its path last changed.
    Time changed_at = Time::min();
    // When timeouts moved it off its initial pair.
    Time failed_over_at = {};
    uint16_t entropy = 0;
  };

  bool MayUseInitialPair(uint32_t flow) const;
  Bitset256 FlowsOnSome(PortSet ports) const;
  void PlaceAll();
  void Place(uint32_t flow, uint32_t pair);
  void SetPath(uint32_t flow, uint32_t pair, Time now);
  void DrawEntropy(uint32_t flow);

  std::span<const Endpoint> peer_;
  PortPairs& pairs_;
  EntropyCounter& entropy_;
  Counters& counters_;
  uint8_t traffic_class_;
  std::vector<uint8_t> pair_of_;    // By flow, for every flow that the QP may use.
  std::vector<Bitset256> on_port_;  // The flows on each local port.
  std::vector<FlowPath> flows_;     // By flow, up to the highest used so far.
  Bitset256 has_entropy_;
  // The flows that timeouts have moved off their initial pair.
  Bitset256 failed_over_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_PATH_PATHS_H_
