// The part of FindPlanes() that asks the resolver and the routes.

#include <algorithm>

#include "base/net/host_name.h"
#include "base/net/routes.h"
#include "base/net/uplinks.h"
#include "base/status.h"
#include "providers/udp/planes.h"

namespace metaroce::udp {
namespace {

// The plane that a name of this host stands for, and otherwise `name`.
std::string SpellOut(const std::string& name, std::span<const Interface> interfaces) {
  if (name == "localhost") return FormatIpAddress(kLoopbackIpv4);
  // Asking the resolver about any word would make a mistyped interface wait for DNS.
  if (ClassifyName(name) == NameOf::kOther || InterfaceNamed(interfaces, name) != nullptr)
    return name;
  const auto addresses = SocketAddress::Resolve(name, 0);
  if (!addresses.ok()) return name;
  for (const bool ipv4 : {true, false}) {
    for (const SocketAddress& address : *addresses) {
      const auto owns = [&](const Interface& interface) { return interface.Owns(address.host); };
      if (IsIpv4(address.host) == ipv4 && !IsLoopback(address.host) && !IsLinkLocal(address.host) &&
          std::ranges::any_of(interfaces, owns)) {
        return FormatIpAddress(address.host);
      }
    }
  }
  // Debian gives the host's own name 127.0.1.1, by which no other host knows it.
  if (!IsLoopback(addresses->front().host)) return addresses->front().HostText();
  const std::vector<std::string> planes = SuggestPlanes(interfaces, ListRoutes());
  return planes.empty() ? addresses->front().HostText() : planes.front();
}

// The least MTU among the interfaces by which its packets may leave the host, or 0 if none is
// known.
size_t RoutedMtu(const Plane& plane, std::span<const Interface> interfaces,
                 std::span<const KernelRoute> routes) {
  for (const bool preferred : {true, false}) {
    size_t mtu = 0;
    for (const Interface& interface : interfaces) {
      const auto leaves = [&](const KernelRoute& route) {
        return route.interface == interface.index &&
               IsIpv4(route.destination.address) == IsIpv4(plane.address) &&
               (preferred ? route.preferred_source == plane.address
                          : !IsLinkLocal(route.destination.address));
      };
      if (std::ranges::any_of(routes, leaves) &&
          UplinkOf(interface, interfaces, routes) != Uplink::kNone) {
        mtu = mtu == 0 ? interface.mtu : std::min(mtu, interface.mtu);
      }
    }
    if (mtu != 0) return mtu;
  }
  return 0;
}

// From the worst to the best.
enum class Use : uint8_t { kDown, kNoCarrier, kThisHost, kOtherHosts };

Use UseOf(const Plane& plane, std::span<const Interface> interfaces) {
  const Interface* link = InterfaceAt(interfaces, plane.interface_index);
  if (!plane.down.ok() || link == nullptr) return Use::kDown;
  if (plane.routed) return Use::kOtherHosts;
  if (!link->carrier) return Use::kNoCarrier;
  return HasUplink(*link, interfaces) ? Use::kOtherHosts : Use::kThisHost;
}

void ChooseMtuLimits(std::span<Plane> planes, std::span<const Interface> interfaces) {
  if (planes.size() == 1) return;
  std::vector<Use> uses;
  uses.reserve(planes.size());
  for (const Plane& plane : planes) uses.push_back(UseOf(plane, interfaces));
  const Use best = std::ranges::max(uses);
  for (size_t i = 0; i < planes.size(); ++i) planes[i].limits_mtu = uses[i] == best;
}

}  // namespace

absl::StatusOr<std::vector<Plane>> FindPlanes(std::span<const std::string> names,
                                              std::span<const Interface> interfaces) {
  std::vector<std::string> spelt;
  spelt.reserve(names.size());
  for (const std::string& name : names) spelt.push_back(SpellOut(name, interfaces));
  METAROCE_ASSIGN_OR_RETURN(std::vector<Plane> planes, ResolvePlanes(spelt, interfaces));
  std::vector<KernelRoute> routes;
  for (Plane& plane : planes) {
    if (!plane.routed) continue;
    if (routes.empty()) routes = ListRoutes();
    if (const size_t mtu = RoutedMtu(plane, interfaces, routes); mtu != 0) {
      plane.max_pdu = MaxPdu(plane.address, mtu);
    }
  }
  ChooseMtuLimits(planes, interfaces);
  return planes;
}

}  // namespace metaroce::udp
