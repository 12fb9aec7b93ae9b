#ifndef METAROCE_PROVIDERS_SIM_TOPOLOGY_H_
#define METAROCE_PROVIDERS_SIM_TOPOLOGY_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/random.h"
#include "metaroce/sim.h"
#include "metaroce/time.h"
#include "providers/sim/address.h"
#include "providers/sim/link.h"

namespace metaroce::sim {

// A fabric's links, and which of them lead from one port to another. A link never moves in memory.
class Topology {
 public:
  struct Chosen {
    Link* link;
    std::optional<size_t> host;  // At its lower end, unless a leaf is.
  };

  // `options` must outlive it.
  Topology(const SimOptions& options, uint64_t salt) : options_(options), salt_(salt) {}

  // Adds its leaf too, if it is the first host there.
  void AddHost();

  Link& HostLink(Port port) { return host_links_[port.host][port.plane]; }
  // From the leaf that `port` is on.
  Link& SpineLink(Port port, size_t spine) {
    return spine_links_[LeafOf(options_, port.host)][port.plane * options_.spines + spine];
  }
  std::vector<Chosen> Choose(const SimLinks& links);

  uint32_t ChooseSpine(Port from, Port to, uint16_t entropy, Random& random);

  Duration HostDistance(size_t host) const { return EntryOf(options_.host_distances, host); }
  // Between the leaves of two hosts.
  Duration LeafDistance(size_t from_host, size_t to_host) const {
    if (options_.leaf_distances.empty()) return Duration::zero();
    return std::chrono::abs(EntryOf(options_.leaf_distances, LeafOf(options_, from_host)) -
                            EntryOf(options_.leaf_distances, LeafOf(options_, to_host)));
  }

 private:
  static Duration EntryOf(const std::vector<Duration>& distances, size_t index) {
    return index < distances.size() ? distances[index] : Duration::zero();
  }

  const SimOptions& options_;
  uint64_t salt_;
  std::vector<std::vector<Link>> host_links_;   // By host, then plane.
  std::vector<std::vector<Link>> spine_links_;  // By leaf, then plane, then spine.
};

}  // namespace metaroce::sim

#endif  // METAROCE_PROVIDERS_SIM_TOPOLOGY_H_
