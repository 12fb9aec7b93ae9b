#include "transport/qp/peer_topology.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/net/ip_address.h"
#include "base/net/key_ids.h"
#include "base/net/loopback.h"
#include "base/status.h"

namespace metaroce::transport {
namespace {

// Replaces the contact's planes with those in the hello, in the peer's order, because the active
// port set in its acks is numbered that way (§8.5.7).
void LearnPlanes(const Contact& contact, const wire::Hello& hello, const Route& from,
                 const Wiring& allowed, const EngineContext& engine, PeerTopology& topology) {
  Wiring wiring = {};
  PortSet given = 0;
  for (const Contact::Path& path : contact.paths) {
    const size_t remote =
        std::find(hello.hosts.begin(), hello.hosts.end(), path.host) - hello.hosts.begin();
    // The peer does not know the address that we reach it by (NAT), so its others are no use.
    if (remote == hello.hosts.size()) return;
    // An answer on another plane shows that the two ends have not named the same one.
    const bool other_plane = contact.paths.size() == 1 && from.peer.host == path.host &&
                             IsWired(allowed, {from.plane, static_cast<uint8_t>(remote)});
    wiring[other_plane ? from.plane : path.plane] |= PortBit(remote);
    given |= PortBit(remote);
  }

  std::vector<Endpoint> planes;
  planes.reserve(hello.hosts.size());
  for (const auto& host : hello.hosts)
    planes.push_back(engine.ListenerOf({host}, contact.qp_number));
  for (uint8_t local = 0; local < engine.ports.count() && contact.paths.size() == 1; ++local) {
    for (uint8_t remote = 0; remote < static_cast<uint8_t>(planes.size()); ++remote) {
      if (IsWired(allowed, {local, remote}) &&
          engine.provider.CheckPeer(local, planes[remote]).ok()) {
        wiring[local] |= PortBit(remote);
        topology.unproven |= PortBit(remote) & ~given;
      }
    }
  }
  // The given plane may be dead if the hello came on another.
  const size_t source = std::ranges::find(hello.hosts, from.peer.host) - hello.hosts.begin();
  if (source < planes.size() && (topology.unproven & wiring[from.plane] & PortBit(source)) != 0) {
    topology.unproven = (topology.unproven | given) & ~PortBit(source);
  }
  topology.address.planes = std::move(planes);
  topology.wiring = wiring;
}

}  // namespace

absl::Status KeepReachable(PeerTopology& topology, const EngineContext& engine) {
  const ProviderInfo& info = engine.info;
  const Address& peer = topology.address;
  if (peer.planes.empty() || peer.planes.size() > kMaxPlanes) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the peer's address has %d planes, not 1 to %d; take it from address()",
                        peer.planes.size(), kMaxPlanes));
  }
  if (peer.provider != info.name) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the peer uses the provider '%s', and this device '%s'", peer.provider, info.name));
  }
  METAROCE_RETURN_IF_ERROR(MatchKeyIds("the peer", peer.psp_key_ids, info.psp_key_ids));
  if (!wire::IsStandardMtu(peer.mtu)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the peer's MTU is %d, not a power of two from %d to %d", peer.mtu,
                        wire::kMinMtu, wire::kMaxMtu));
  }
  absl::Status first_error;
  Wiring wiring = topology.wiring;
  PortSet reached = 0;
  PortSet ours_too = 0;
  for (uint8_t local = 0; local < static_cast<uint8_t>(info.planes.size()); ++local) {
    for (uint8_t remote = 0; remote < static_cast<uint8_t>(peer.planes.size()); ++remote) {
      if (!IsWired(wiring, {local, remote})) continue;
      const absl::Status status = engine.provider.CheckPeer(local, peer.planes[remote]);
      first_error.Update(status);
      status.ok() ? reached |= PortBit(remote) : wiring[local] &= ~PortBit(remote);
      if (engine.IsOurHost(peer.planes[remote])) ours_too |= PortBit(remote);
    }
  }
  if (first_error.ok() && engine.on_loopback_alone &&
      AreDifferentLoopbacks(engine.id >> 32, peer.device >> 32) &&
      std::ranges::any_of(peer.planes, [](const Endpoint& at) { return IsLoopback(at.host); })) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the peer is on another host, and %s", kOnLoopbackAlone));
  }
  if (reached == 0) {
    METAROCE_RETURN_IF_ERROR(first_error);
    return absl::InvalidArgumentError(
        absl::StrFormat("the setting wiring joins none of our %d ports to any of the peer's %d",
                        info.planes.size(), peer.planes.size()));
  }
  topology.wiring = wiring;
  // Every host may have the same address on a bridge for containers.
  if ((reached & ~topology.unproven & ~ours_too) != 0) topology.unproven |= ours_too & reached;
  if ((reached & ~topology.unproven) == 0) topology.unproven = 0;
  return absl::OkStatus();
}

void RememberPlanes(const wire::Hello& hello, const EngineContext& engine) {
  if (hello.hosts.size() > kMaxPlanes) return;
  std::vector<Endpoint> planes(hello.hosts.size());
  for (size_t i = 0; i < planes.size(); ++i) planes[i].host = hello.hosts[i];
  engine.remember_planes(planes);
}

std::vector<OtherRoute> OtherRoutesTo(const Contact& contact, const Wiring& wiring,
                                      const ConnectionContext& context) {
  const EngineContext& engine = context.engine;
  if (contact.paths.size() > 1) return {};
  const std::vector<Endpoint> known = engine.known_planes(context.first_peer());
  std::vector<OtherRoute> routes;
  const auto add = [&](uint8_t plane, const Endpoint& peer, Duration after) {
    if ((engine.ports.ready() & PortBit(plane)) != 0 && wiring[plane] != 0 &&
        engine.provider.CheckPeer(plane, peer).ok()) {
      routes.push_back(
          {{peer, 0, plane, static_cast<uint8_t>(context.config.data_dscp << 2)}, after});
    }
  };
  for (const PortPair& pair : InitialPairs(wiring, engine.ports.count(), known.size())) {
    const Endpoint peer = engine.ListenerOf({known[pair.remote].host}, contact.qp_number);
    const bool given = peer == context.first_peer() && pair.local == contact.paths[0].plane;
    if (!given && !engine.IsOurHost(peer)) add(pair.local, peer, context.config.initial_rtt);
  }
  if (!known.empty() || engine.IsOurHost(context.first_peer())) return routes;
  // The ends name different planes if one has lost its first, and then an idle end must try too.
  const auto likeness = [&](size_t plane) {
    return CommonPrefixBits(engine.info.planes[plane].host, context.first_peer().host);
  };
  const uint8_t given = contact.paths[0].plane;
  for (uint8_t plane = 0; plane < static_cast<uint8_t>(engine.ports.count()); ++plane) {
    if (plane == given) continue;
    add(plane, context.first_peer(),
        likeness(plane) > likeness(given) ? Duration::zero() : context.config.discovery_timeout);
  }
  return routes;
}

absl::StatusOr<PeerTopology> TopologyOf(const Contact& contact, const EngineContext& engine) {
  if (contact.paths.empty()) return absl::InvalidArgumentError("the contact has no path");
  if (!wire::IsMtu(contact.mtu)) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the contact's MTU is %d, not a multiple of %d from %d to %d", contact.mtu,
                        wire::kMtuStep, wire::kMinMtu, wire::kMaxMtu));
  }
  PeerTopology topology = {{.provider = engine.info.name,
                            .qp_number = contact.qp_number,
                            .mtu = std::bit_floor(contact.mtu),
                            .first_msn = contact.first_msn,
                            .first_csn = contact.first_csn}};
  std::vector<Endpoint>& planes = topology.address.planes;
  for (const Contact::Path& path : contact.paths) {
    if (path.plane >= engine.ports.count()) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "there is no plane %d; this device has 0 to %d", path.plane, engine.ports.count() - 1));
    }
    const Endpoint peer = engine.ListenerOf({path.host}, contact.qp_number);
    const size_t remote = std::find(planes.begin(), planes.end(), peer) - planes.begin();
    if (remote == kMaxPlanes) {
      return absl::InvalidArgumentError(
          absl::StrFormat("the contact names more than %d hosts", kMaxPlanes));
    }
    if (remote == planes.size()) planes.push_back(peer);
    topology.wiring[path.plane] |= PortBit(remote);
  }
  return topology;
}

PeerTopology TopologyOf(const Contact& contact, const wire::Hello& hello, const Route& from,
                        const Wiring& wiring, const EngineContext& engine) {
  PeerTopology topology = *TopologyOf(contact, engine);
  Address& peer = topology.address;
  peer.mtu = hello.mtu;
  peer.max_payload = hello.max_payload;
  topology.has_settled_mtu = hello.challenge == 0;
  peer.receive_capacity = hello.receive_capacity;
  peer.max_responses = hello.max_responses;
  peer.declares_padding = hello.declares_padding;
  peer.holds_writes = hello.holds_writes;
  peer.marks_solicited = hello.marks_solicited;
  peer.wire_number = hello.wire_number;
  peer.device = hello.device;
  LearnPlanes(contact, hello, from, wiring, engine, topology);
  KeepReachable(topology, engine).IgnoreError();  // The contact's paths have passed before.
  return topology;
}

}  // namespace metaroce::transport
