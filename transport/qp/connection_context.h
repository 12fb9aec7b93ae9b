#ifndef METAROCE_TRANSPORT_QP_CONNECTION_CONTEXT_H_
#define METAROCE_TRANSPORT_QP_CONNECTION_CONTEXT_H_

#include <algorithm>
#include <bit>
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
#include "transport/qp/diagnosis.h"
#include "transport/qp/engine_context.h"
#include "transport/qp/fragmenter.h"
#include "transport/qp/path_mtu.h"
#include "transport/wire/codec.h"

namespace metaroce::transport {

// The two numbers of a queue pair. See Address::wire_number.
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
  bool peer_takes_fragments = false;
  // These two are shared by the QPs to that peer, and last until Connection::Close().
  PeerBudget* budget = nullptr;
  PathMtu* path_mtu = nullptr;
  std::vector<Endpoint> peer_planes = {};
  std::vector<PortPair> initial_pairs = {};
  // Remote ports whose addresses may lead elsewhere from here, such as those that came only from
  // the peer's hello. Each gets only pings until it answers one.
  PortSet unproven = 0;
  Counters counters = {};

  // The QP fields of our packets: the wire numbers if the peer has one, or else the QP numbers.
  uint32_t local_qp = ours.number;
  uint32_t peer_qp = 0;
  Fragmenter fragmenter = {};
  Diagnosis diagnosis = {};

  uint32_t standard_mtu() const { return std::bit_floor(config.mtu); }
  uint32_t full_pdu() const { return config.mtu + wire::kMaxOverheadBytes; }
  // A longer PDU has to go as fragments.
  uint32_t LimitOn(uint8_t plane) const {
    return peer_takes_fragments ? path_mtu->LimitOn(plane) : PathMtu::kNoLimit;
  }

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

  // The route for answering a packet: to its source address (§8.1.3), with its entropy, so that the
  // return path changes when the forward one does (§7.1.1). If the port that it arrived on is down
  // or drained, another is used. With `even_if_drained`, a drained port is used all the same.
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
  // For a control packet, in the traffic class of data.
  Route RouteOn(PortPair pair, uint64_t entropy) const {
    return {peer_planes[pair.remote], static_cast<uint16_t>(entropy), pair.local,
            static_cast<uint8_t>(config.data_dscp << 2)};
  }
  bool IsProven(PortPair pair) const { return (unproven & PortBit(pair.remote)) == 0; }
  const Endpoint& first_peer() const { return peer_planes[initial_pairs[0].remote]; }
  // If not, what either device sends to the other outside a connection goes to the wrong port.
  bool HasOurUdpPort() const {
    return engine.ListenerOf(first_peer(), theirs.number) == first_peer();
  }
  // The remote ports at that endpoint's host.
  PortSet RemotesAt(const Endpoint& endpoint) const {
    PortSet remotes = 0;
    for (size_t remote = 0; remote < peer_planes.size(); ++remote) {
      if (peer_planes[remote].host == endpoint.host) remotes |= PortBit(remote);
    }
    return remotes;
  }

  PortSet WiredPorts() const {
    PortSet wired = 0;
    for (const PortPair& pair : initial_pairs) wired |= PortBit(pair.local);
    return wired;
  }
  // The next pair to send a control packet on. It advances `counter`.
  PortPair PairInRotation(uint32_t& counter) const {
    const PortSet ports = PortsToSendOn();
    while (true) {
      const PortPair pair = initial_pairs[counter++ % initial_pairs.size()];
      if ((ports & PortBit(pair.local)) != 0) return pair;
    }
  }
  // Our ports that are wired to the peer and ready. If there are none, those that are drained, and
  // if there are none of those either, all that are wired.
  PortSet PortsToSendOn() const {
    const PortSet wired = WiredPorts();
    if ((wired & engine.ports.ready()) != 0) return wired & engine.ports.ready();
    return (wired & engine.ports.up()) != 0 ? wired & engine.ports.up() : wired;
  }

  // How long the peer may stay silent before the QP fails (§10.4).
  Duration timeout() const { return std::max(config.timeout, VerbsTimeout()); }
  // The timeout that applies now. A NIC has no timer for a QP without requests of its own, and the
  // timeout attributes of a verbs QP concern only those. So unless the program asked to watch the
  // peer, such a QP waits at least two minutes.
  Duration TimeoutFor(bool has_requests) const {
    constexpr Duration kLeast = std::chrono::minutes(2);
    const bool watched = has_requests || config.watch_peer || config.keepalive != Duration::zero();
    return watched ? timeout() : std::max(timeout(), kLeast);
  }
  // How long the peer may keep answering that it is not ready.
  Duration hrnr_timeout() const { return std::max(config.hrnr_timeout, VerbsTimeout()); }
  Duration VerbsTimeout() const {
    return config.ack_timeout == kEndlessAckTimeout ? Duration::max()
                                                    : config.ack_timeout * (config.retry_count + 1);
  }

  // These two are for error messages.
  std::string PeerName() const {
    return absl::StrFormat("peer %s (QP %#x)", engine.provider.Describe(first_peer()),
                           theirs.number);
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
