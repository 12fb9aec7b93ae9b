// What the parts of a connection share with each other, and with the rest of the device.

#ifndef METAROCE_TRANSPORT_QP_CONNECTION_CONTEXT_H_
#define METAROCE_TRANSPORT_QP_CONNECTION_CONTEXT_H_

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "cc/rate_advisor.h"
#include "cc/send_rate.h"
#include "metaroce/config.h"
#include "metaroce/congestion.h"
#include "metaroce/counters.h"
#include "metaroce/provider.h"
#include "transport/message/queue_context.h"
#include "transport/path/entropy.h"
#include "transport/path/local_ports.h"
#include "transport/path/wiring.h"
#include "transport/qp/replies.h"
#include "transport/wire/codec.h"

namespace metaroce::transport {

using Controllers = std::map<std::string, ControllerFactory>;

struct DeviceContext : MessageResources {
  DeviceContext(const Provider& its_provider, double link_gbps)
      : provider(its_provider),
        info(provider.info()),
        framing{info.has_mcrc, info.min_pdu},
        max_mtu(std::min<size_t>(kMaxMtu, std::bit_floor(info.max_pdu - wire::kMaxOverheadBytes))),
        ports(provider, link_gbps),
        entropy(info.entropy_values),
        replies(framing) {}

  // Only for what it knows of addresses. The engine neither sends nor receives.
  const Provider& provider;
  const ProviderInfo& info;
  wire::Framing framing;
  uint32_t max_mtu;
  uint64_t id = 0;  // Address::device.
  LocalPorts ports;
  EntropyCounter entropy;
  // Where the next QP puts flow 0. Counting spreads them more evenly than a hash would (§7.5.3).
  uint32_t next_base = 0;
  Replies replies;
  cc::RateAdvisor advisor;
  cc::SendRate send_rate;
  Controllers controllers;
  ControllerCounters controller_counters = {};
  // When the provider last had nothing for us. What it brings may have waited there since.
  Time last_drained = {};
  bool drops_new_data = false;  // See Engine::SetDropsNewData().
};

// The two names of a queue pair. See Address.
struct QpNumbers {
  uint32_t number = 0;
  uint32_t wire_number = 0;
};

struct Link {
  DeviceContext& device;
  TransportConfig config;
  QpNumbers ours;
  // These are known once connected.
  QpNumbers theirs = {};
  uint64_t peer_device = 0;
  uint32_t peer_capacity = 0;
  std::vector<Endpoint> peer_planes = {};
  std::vector<PortPair> home_pairs = {};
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
    const PortSet good = even_if_drained ? device.ports.up() : device.ports.ready();
    if ((good & PortBit(from.plane)) != 0) return route;
    const PortSet ports = PortsToSendOn();
    if ((ports & PortBit(from.plane)) != 0) return route;
    for (size_t i = 0; i < home_pairs.size(); ++i) {
      const PortPair pair = home_pairs[(from.entropy + i) % home_pairs.size()];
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
    for (const PortPair& pair : home_pairs) wired |= PortBit(pair.local);
    if ((wired & device.ports.ready()) != 0) return wired & device.ports.ready();
    return (wired & device.ports.up()) != 0 ? wired & device.ports.up() : wired;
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
                           device.provider.Describe(peer_planes[home_pairs[0].remote]),
                           theirs.number);
  }
  Failure NotReady() const {
    return {
        CompletionStatus::kPeerNotReady,
        absl::StrFormat("%s was not ready for %s: that queue pair has not connected, or is gone",
                        PeerName(), InWords(hrnr_timeout()))};
  }
  std::string PlaneNames() const {
    std::string names = home_pairs.size() > 1 ? "planes " : "plane ";
    for (size_t i = 0; i < std::min(home_pairs.size(), kMaxPlanes); ++i) {
      absl::StrAppendFormat(&names, "%s%d (%s)", i > 0 ? ", " : "", home_pairs[i].local,
                            device.provider.Describe(peer_planes[home_pairs[i].remote]));
    }
    return names;
  }
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_CONNECTION_CONTEXT_H_
