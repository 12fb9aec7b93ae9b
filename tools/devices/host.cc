#include "tools/devices/host.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "base/net/socket.h"
#include "base/net/uplinks.h"
#include "base/status.h"
#include "lib/config/key_file.h"
#include "providers/udp/planes.h"
#include "tools/support/packet_size.h"

namespace metaroce::devices {
namespace {

// Trying works in a network namespace too, where /proc may not show the caps.
uint64_t GrantedBuffer(const UniqueFd& socket, int name, uint64_t bytes) {
  SetBufferSize(socket, name, bytes);
  return GetOption(socket, SOL_SOCKET, name) / 2;  // The kernel doubles what it grants.
}

Limits QueryLimits(const UniqueFd& socket, const Config& config) {
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  return {.receive_buffer_bytes = GrantedBuffer(socket, SO_RCVBUF, config.socket_buffer_bytes),
          .send_buffer_bytes = GrantedBuffer(socket, SO_SNDBUF, config.socket_buffer_bytes),
          .udp_gso = SetOption(socket, SOL_UDP, UDP_SEGMENT, 0),
          .udp_gro = SetOption(socket, SOL_UDP, UDP_GRO, 1),
          .open_files = files.rlim_cur,
          .hard_open_files = files.rlim_max};
}

std::optional<Link> LinkNamed(const Host& host, const std::string& name) {
  for (const Link& link : host.links) {
    if (link.interface.name == name) return link;
  }
  return std::nullopt;
}

PlaneEntry EntryFor(const Host& host, const std::string& name, const udp::Plane& plane) {
  if (IsUnspecified(plane.address) || plane.interface_index == 0) {
    return {name, std::string(plane.down.message()), LinkNamed(host, plane.interface_name)};
  }
  return {.name = name,
          .link = LinkNamed(host, plane.interface_name),
          .address = FormatIpAddress(plane.address),
          .mtu = wire::LargestMtu(PduWithin(plane.max_pdu, host.config)),
          .routed = plane.routed,
          .limits_mtu = plane.limits_mtu};
}

void AddUdpPlanes(std::span<const Interface> interfaces, Host& host) {
  const std::vector<std::string>& names = host.config.planes;
  const auto all = udp::FindPlanes(names, interfaces);
  host.status = all.status();
  if (all.ok()) {
    for (size_t i = 0; i < all->size(); ++i) {
      const udp::Plane& plane = (*all)[i];
      const bool named = names.size() == all->size();
      host.planes.push_back(
          EntryFor(host, named ? names[i] : FormatIpAddress(plane.address), plane));
    }
    return;
  }
  // One at a time, so that a bad plane does not hide the others.
  for (const std::string& name : names) {
    const auto one = udp::FindPlanes({&name, 1}, interfaces);
    host.planes.push_back(one.ok() ? EntryFor(host, name, one->front())
                                   : PlaneEntry{.name = name,
                                                .error = std::string(one.status().message()),
                                                .link = LinkNamed(host, name)});
  }
}

void AddFaults(std::span<const Interface> interfaces, Host& host) {
  const std::vector<KernelRoute> routes = ListRoutes();
  host.suggested_planes = SuggestPlanes(interfaces, routes);
  host.suggested_planes.resize(std::min(host.suggested_planes.size(), kMaxPlanes));
  const auto planes =
      udp::FindPlanes(IsOnLoopback(host) ? host.suggested_planes : host.config.planes, interfaces);
  if (planes.ok()) host.faults = udp::PredictFaults(*planes, interfaces, routes);
}

}  // namespace

absl::StatusOr<Host> Survey(const Config& config) {
  METAROCE_ASSIGN_OR_RETURN(const auto interfaces, ListInterfaces());
  METAROCE_ASSIGN_OR_RETURN(const UniqueFd socket, OpenUdpSocket(/*ipv4=*/true));
  METAROCE_ASSIGN_OR_RETURN(const crypto::Keys keys, KeysOf(config));
  Host host = {.config = config,
               .key_ids = crypto::IdsOf(keys),
               .providers = ListProviders(config),
               .rdma_ports = ListRdmaPorts(),
               .limits = QueryLimits(socket, config)};
  for (const Interface& each : interfaces) host.links.push_back(QueryLink(socket, each));
  if (config.provider == "udp") {
    AddUdpPlanes(interfaces, host);
    AddFaults(interfaces, host);
    return host;
  }
  for (const std::string& name : config.planes) host.planes.push_back({.name = name});
  for (const ProviderEntry& provider : host.providers) {
    if (provider.name != config.provider || provider.available) continue;
    host.status = absl::FailedPreconditionError(
        absl::StrCat("the provider '", provider.name, "' is not available: ", provider.detail));
  }
  return host;
}

bool IsOnLoopback(const Host& host) {
  return std::ranges::all_of(host.planes, [](const PlaneEntry& plane) {
    return plane.link && plane.link->interface.loopback && !plane.routed;
  });
}

uint32_t QpMtu(const Host& host, uint32_t allowed) {
  return std::min(allowed, host.config.transport.mtu);
}

uint32_t AllowedMtu(const Host& host, const Interface& interface) {
  const std::vector<IpAddress>& addresses = interface.addresses;
  const bool ipv4 = addresses.empty() || std::any_of(addresses.begin(), addresses.end(), IsIpv4);
  const size_t outer = UdpAndIpBytes(ipv4 ? kAnyIpv4 : kAnyIpv6);
  return wire::LargestMtu(PduWithin(std::max(interface.mtu, outer) - outer, host.config));
}

}  // namespace metaroce::devices
