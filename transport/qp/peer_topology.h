#ifndef METAROCE_TRANSPORT_QP_PEER_TOPOLOGY_H_
#define METAROCE_TRANSPORT_QP_PEER_TOPOLOGY_H_

#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "metaroce/address.h"
#include "transport/qp/connection_context.h"
#include "transport/wire/hello.h"

namespace metaroce::transport {

// A peer's address, and which of our ports reach which of its ports (§7.5.2).
struct PeerTopology {
  Address address;
  Wiring wiring = {};
  PortSet unproven = 0;  // See ConnectionContext::unproven.
  // Whether the peer answered discovery after Connect(), and so will not lower its MTU to ours.
  bool has_settled_mtu = false;
};

// Takes the pairs that are known to be useless out of the wiring, and makes doubtful ports
// unproven. If no pair would be left, it changes nothing and returns why.
absl::Status KeepReachable(PeerTopology& topology, const EngineContext& engine);

// Hellos try these routes too, since the one path of a contact may be dead. They lead to the peer's
// other planes if those are known, and else to its host from our other planes.
struct OtherRoute {
  Route route;
  Duration after;  // This much silence.
};
std::vector<OtherRoute> OtherRoutesTo(const Contact& contact, const Wiring& wiring,
                                      const ConnectionContext& context);

// Lets later connections know the planes in a hello.
void RememberPlanes(const wire::Hello& hello, const EngineContext& engine);

// What a contact says by itself. If the peer is another implementation, nothing more is learned.
absl::StatusOr<PeerTopology> TopologyOf(const Contact& contact, const EngineContext& engine);
// The same with what the peer's hello adds. `contact` must have passed the function above. `wiring`
// applies to the planes that only the hello names.
PeerTopology TopologyOf(const Contact& contact, const wire::Hello& hello, const Route& from,
                        const Wiring& wiring, const EngineContext& engine);

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_PEER_TOPOLOGY_H_
