#ifndef METAROCE_TRANSPORT_PATH_PORT_PAIRS_H_
#define METAROCE_TRANSPORT_PATH_PORT_PAIRS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "metaroce/config.h"
#include "metaroce/counters.h"
#include "metaroce/time.h"
#include "transport/path/local_ports.h"
#include "transport/path/silence_watch.h"
#include "transport/path/wiring.h"

namespace metaroce::transport {

// The port pairs of one QP: which are usable, and which to use in place of one that is not
// (§7.5.4). Each pair has an ID that never changes.
//
// A pair has a fault if our port is not ready, if the peer says that its port is not, or if the
// pair has gone silent. If every pair has a fault, those with the least serious one are usable all
// the same.
class PortPairs {
 public:
  // In order of seriousness.
  enum Fault : uint8_t { kNone, kPeerNotReady, kDrained, kSilent, kDown, kUnproven };

  // `initial_pairs` is from InitialPairs(), and not empty. `base` may be any number.
  PortPairs(const TransportConfig& config, const LocalPorts& ports,
            std::span<const PortPair> initial_pairs, uint32_t base, Counters& counters);

  uint32_t size() const { return pairs_.size(); }
  PortPair operator[](uint32_t id) const { return pairs_[id]; }
  Fault FaultOf(uint32_t id) const;
  bool usable(uint32_t id) const { return FaultOf(id) <= tolerated_; }
  // Our ports that have a usable pair.
  PortSet usable_ports() const;
  // How many flows it takes to have one on each port of both ends.
  uint32_t width() const { return width_; }

  // Flow 0 gets the pair at the base, and the other flows count upward (§7.5.3).
  void SetBase(uint32_t base);
  uint32_t InitialPairOf(uint32_t flow) const {
    return initial_pairs_[(base_ + flow) % initial_pairs_.size()];
  }
  // A pair for a flow whose own is not usable. Successive calls spread flows evenly.
  uint32_t Replace(uint32_t id);
  // A pair for a flow that has had no answer on `id` since that time, and has timed out on
  // `timed_out_pairs` pairs. It returns `id` if there is no other.
  uint32_t NextAfterTimeouts(uint32_t id, Time since, uint32_t timed_out_pairs);

  // Takes the active port set of an ack or an echo (§8.5.7). Returns whether that changed anything.
  bool OnPeerPorts(uint16_t active, Time now) {
    return active != 0 && (active & wired_remotes_) != peer_ready_ && UpdatePeerPorts(active, now);
  }
  // The remote ports that may not be used at all. See ConnectionContext::unproven.
  void SetUnproven(PortSet remotes) { unproven_ = remotes; }
  // Call after any change to our ports, the peer's, or the pairs that the SilenceWatch finds dead.
  void Reassess();

  SilenceWatch& watch() { return watch_; }
  const SilenceWatch& watch() const { return watch_; }

 private:
  Fault PortFaultOf(PortPair pair) const;
  uint32_t Find(PortPair pair);
  void AddSparePairs();
  void Rank();
  bool UpdatePeerPorts(uint16_t active, Time now);

  const TransportConfig& config_;
  const LocalPorts& ports_;
  SilenceWatch watch_;
  std::vector<PortPair> pairs_;
  std::vector<uint8_t> initial_pairs_;
  uint32_t base_ = 0;
  // The failover counter of §7.5.4. It starts at different values for QPs with the same base.
  uint32_t failovers_ = 0;
  uint32_t width_ = 0;
  uint32_t usable_count_ = 0;
  // The least serious fault of any pair. Pairs with a worse one are not used.
  Fault tolerated_ = kNone;
  bool has_spares_ = false;
  PortSet wired_remotes_ = 0;
  PortSet peer_ready_ = 0;
  PortSet unproven_ = 0;
  Time peer_port_lost_at_ = {};  // When any remote port last became not ready.
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_PATH_PORT_PAIRS_H_
