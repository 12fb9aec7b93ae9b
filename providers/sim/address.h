// A simulated port's address is fd00:LEAF:PLANE::HOST, so fd00:LEAF::/32 names a leaf. As on
// `udp`, a shard listens at kDefaultPort plus its instance number.

#ifndef METAROCE_PROVIDERS_SIM_ADDRESS_H_
#define METAROCE_PROVIDERS_SIM_ADDRESS_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "metaroce/address.h"
#include "metaroce/config.h"
#include "metaroce/sim.h"

namespace metaroce::sim {

// One host's attachment to one plane.
struct Port {
  size_t host = 0;
  size_t plane = 0;
};

inline size_t LeafOf(const SimOptions& options, size_t host) {
  return options.hosts_per_leaf == 0 ? 0 : host / options.hosts_per_leaf;
}

inline uint8_t InstanceAt(const Endpoint& endpoint) {
  return static_cast<uint8_t>(endpoint.port - kDefaultPort);
}

Endpoint ToEndpoint(const SimOptions& options, Port port, uint8_t instance);
// Nothing if `endpoint` can be no address in such a network.
std::optional<Port> ToPort(const SimOptions& options, const Endpoint& endpoint);

}  // namespace metaroce::sim

#endif  // METAROCE_PROVIDERS_SIM_ADDRESS_H_
