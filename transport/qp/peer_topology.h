#ifndef METAROCE_TRANSPORT_QP_PEER_TOPOLOGY_H_
#define METAROCE_TRANSPORT_QP_PEER_TOPOLOGY_H_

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

// Returns an error if this device cannot connect to that peer.
absl::Status CheckReachable(const PeerTopology& topology, const EngineContext& engine);

// What a contact says by itself. If the peer is another implementation, nothing more is learned.
absl::StatusOr<PeerTopology> TopologyOf(const Contact& contact, const EngineContext& engine);
// The same with what the peer's hello adds. `contact` must have passed the function above. `wiring`
// applies to the planes that only the hello names.
PeerTopology TopologyOf(const Contact& contact, const wire::Hello& hello, const Wiring& wiring,
                        const EngineContext& engine);

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_PEER_TOPOLOGY_H_
