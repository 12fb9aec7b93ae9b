#ifndef METAROCE_TRANSPORT_QP_PEER_TOPOLOGY_H_
#define METAROCE_TRANSPORT_QP_PEER_TOPOLOGY_H_

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "metaroce/address.h"
#include "transport/qp/connection_context.h"
#include "transport/wire/hello.h"

namespace metaroce::transport {

// A peer, and the ways to it.
struct PeerTopology {
  Address address;
  Wiring wiring = {};
  PortSet unproven = 0;  // Its ports that we know only from its own word.
};

// Says why the device cannot connect to that peer.
absl::Status CheckReachable(const PeerTopology& topology, const EngineContext& engine);

// What a contact says by itself, which is all there is if the peer is another implementation.
absl::StatusOr<PeerTopology> TopologyOf(const Contact& contact, const EngineContext& engine);
// What the peer's hello adds to a contact that was good. `wiring` applies to the further planes.
PeerTopology TopologyOf(const Contact& contact, const wire::Hello& hello, const Wiring& wiring,
                        const EngineContext& engine);

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_PEER_TOPOLOGY_H_
