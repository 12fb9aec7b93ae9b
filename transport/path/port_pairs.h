#ifndef METAROCE_TRANSPORT_PATH_PORT_PAIRS_H_
#define METAROCE_TRANSPORT_PATH_PORT_PAIRS_H_

#include <array>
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

// The port pairs of one QP: which are fit to use, and which to use in place of one that is not
// (§7.5.4). Each has a number that it keeps.
//
// A pair is unfit if our port is not ready, if the peer says that its port is not, or if it has
// gone silent. When that rules out every pair, those are used that are most likely to work all the
// same.
class PortPairs {
 public:
  enum Reason : uint8_t { kFit, kPeerNotReady, kDrained, kSilent, kDown, kUnproven };

  // `initial_pairs` is from InitialPairs(), and not empty. `base` may be any number.
  PortPairs(const TransportConfig& config, const LocalPorts& ports,
            std::span<const PortPair> initial_pairs, uint32_t base, Counters& counters);

  uint32_t size() const { return pairs_.size(); }
  PortPair operator[](uint32_t id) const { return pairs_[id]; }
  Reason Unfitness(uint32_t id) const;
  bool usable(uint32_t id) const { return Unfitness(id) <= tolerated_; }
  // Our ports that have a usable pair.
  PortSet usable_ports() const;
  // How many flows it takes to have one on each port of both ends.
  uint32_t width() const { return width_; }

  // Flow 0 is at the base, and the others count upward (§7.5.3).
  void SetBase(uint32_t base);
  uint32_t InitialPairOf(uint32_t flow) const {
    return initial_pairs_[(base_ + flow) % initial_pairs_.size()];
  }
  // For a flow on a pair that is not usable. Successive calls spread evenly.
  uint32_t Replace(uint32_t id);
  // For a flow that has had no answer since that time, and has timed out on so many pairs. It may
  // be the same one.
  uint32_t Escape(uint32_t id, Time since, uint32_t timed_out_pairs);

  // From an ack or an echo (§8.5.7). Returns whether our view changed.
  bool OnPeerPorts(uint16_t active, Time now) {
    return active != 0 && (active & wired_remotes_) != peer_ready_ && UpdatePeerPorts(active, now);
  }
  // The peer's ports that may not be used at all.
  void SetUnproven(PortSet remotes) { unproven_ = remotes; }
  // Call after any change: of our ports, the peer's, or the watch's verdicts.
  void Reassess();

  SilenceWatch& watch() { return watch_; }
  const SilenceWatch& watch() const { return watch_; }

 private:
  Reason PortsUnfitness(PortPair pair) const;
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
  uint32_t failovers_ = 0;  // It starts differently for QPs with the same base.
  uint32_t width_ = 0;
  uint32_t usable_count_ = 0;
  Reason tolerated_ = kFit;
  bool has_spares_ = false;
  PortSet wired_remotes_ = 0;
  PortSet peer_ready_ = 0;
  PortSet unproven_ = 0;
  Time peer_port_fell_ = {};  // Any of them, most recently.
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_PATH_PORT_PAIRS_H_
