#ifndef METAROCE_TRANSPORT_QP_CONNECTION_CONTEXT_H_
#define METAROCE_TRANSPORT_QP_CONNECTION_CONTEXT_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "metaroce/config.h"
#include "metaroce/counters.h"
#include "metaroce/provider.h"
#include "transport/message/failure.h"
#include "transport/path/local_ports.h"
#include "transport/path/wiring.h"
#include "transport/qp/engine_context.h"
#include "transport/wire/codec.h"

namespace metaroce::transport {

// The two names of a queue pair. See Address.
struct QpNumbers {
  uint32_t number = 0;
  uint32_t wire_number = 0;
};

// What the parts of one connection share: its settings, its counters, and who the peer is.
struct ConnectionContext {
  EngineContext& engine;
  TransportConfig config;
  QpNumbers ours;
  // These are known once connected.
  QpNumbers theirs = {};
  uint64_t peer_device = 0;
  uint32_t peer_capacity = 0;
  std::vector<Endpoint> peer_planes = {};
  std::vector<PortPair> initial_pairs = {};
  // The peer's ports whose addresses it told us itself. They get only pings until they answer one.
  PortSet unproven = 0;
  Counters counters = {};

  // What packets carry: wire numbers if the peer has one, or else numbers.
  uint32_t local_qp = ours.number;
  uint32_t peer_qp = 0;

  void SetPeer(QpNumbers peer) {
    theirs = peer;
    local_qp = has_wire_numbers() ? ours.wire_number : ours.number;
    peer_qp = has_wire_numbers() ? peer.wire_number : peer.number;
  }
  bool has_wire_numbers() const { return theirs.wire_number != 0; }

  wire::BaseHeader Header(wire::Opcode opcode, uint32_t flow) const {
    return {opcode, static_cast<uint16_t>(flow), peer_qp, local_qp};
  }
  // Whether a packet that has arrived is of this connection (§5.2.4).
  bool Owns(const wire::BaseHeader& base) const {
    return base.source_qp == peer_qp && base.destination_qp == local_qp;
  }

  // Back to a packet's source address (§8.1.3), on a path that changes when its does (§7.1.1). If
  // the port that it came to may not transmit, by another; but with `even_if_drained`, only if it
  // is down.
  Route ReturnRoute(const Route& from, bool even_if_drained = false) const {
    const uint32_t port = peer_planes[from.plane < peer_planes.size() ? from.plane : 0].port;
    Route route = {{from.peer.host, port},
                   from.entropy,
                   from.plane,
                   static_cast<uint8_t>(config.ack_dscp << 2)};
    const PortSet good = even_if_drained ? engine.ports.up() : engine.ports.ready();
    if ((good & PortBit(from.plane)) != 0) return route;
    const PortSet ports = PortsToSendOn();
    if ((ports & PortBit(from.plane)) != 0) return route;
    for (size_t i = 0; i < initial_pairs.size(); ++i) {
      const PortPair pair = initial_pairs[(from.entropy + i) % initial_pairs.size()];
      if ((ports & PortBit(pair.local)) != 0 && IsProven(pair)) {
        return {peer_planes[pair.remote], from.entropy, pair.local, route.traffic_class};
      }
    }
    return route;
  }
  bool IsProven(PortPair pair) const { return (unproven & PortBit(pair.remote)) == 0; }

  // Our wired ports that are ready. Failing those, the drained ones, and failing those, all.
  PortSet PortsToSendOn() const {
    PortSet wired = 0;
    for (const PortPair& pair : initial_pairs) wired |= PortBit(pair.local);
    if ((wired & engine.ports.ready()) != 0) return wired & engine.ports.ready();
    return (wired & engine.ports.up()) != 0 ? wired & engine.ports.up() : wired;
  }

  // How long the peer may stay silent (§10.4), and how long not ready.
  Duration timeout() const { return std::max(config.timeout, VerbsTimeout()); }
  // The same for a QP that only serves its peer. A NIC has no timer for that, and the attributes of
  // a verbs QP are about its own requests, so without `watch_peer` those cannot make it short.
  Duration ResponderTimeout() const {
    constexpr Duration kLeast = std::chrono::minutes(2);
    const bool patient = !config.watch_peer && config.keepalive == Duration::zero();
    return patient ? std::max(timeout(), kLeast) : timeout();
  }
  Duration hrnr_timeout() const { return std::max(config.hrnr_timeout, VerbsTimeout()); }
  Duration VerbsTimeout() const {
    return config.ack_timeout == kEndlessAckTimeout ? Duration::max()
                                                    : config.ack_timeout * (config.retry_count + 1);
  }

  // For people.
  std::string PeerName() const {
    return absl::StrFormat("peer %s (QP %#x)",
                           engine.provider.Describe(peer_planes[initial_pairs[0].remote]),
                           theirs.number);
  }
  Failure NotReady() const {
    return {
        CompletionStatus::kPeerNotReady,
        absl::StrFormat("%s was not ready for %s: that queue pair has not connected, or is gone",
                        PeerName(), InWords(hrnr_timeout()))};
  }
  std::string PlaneNames() const {
    std::string names = initial_pairs.size() > 1 ? "planes " : "plane ";
    for (size_t i = 0; i < std::min(initial_pairs.size(), kMaxPlanes); ++i) {
      absl::StrAppendFormat(&names, "%s%d (%s)", i > 0 ? ", " : "", initial_pairs[i].local,
                            engine.provider.Describe(peer_planes[initial_pairs[i].remote]));
    }
    return names;
  }
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_CONNECTION_CONTEXT_H_
