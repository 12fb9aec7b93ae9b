#include "base/net/uplinks.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>

namespace metaroce {
namespace {

bool IsKind(const Interface& interface, std::initializer_list<std::string_view> kinds) {
  return std::ranges::find(kinds, interface.kind) != kinds.end();
}

bool HasNoWire(const Interface& interface) {
  return interface.loopback || IsKind(interface, {"dummy", "vrf", "ifb"});
}

// A bridge of containers and one inside a container, whose uplink is a veth, have one structure.
// Only the names that the runtimes give tell them apart.
bool IsNamedForGuests(const Interface& bridge) {
  constexpr std::string_view kPrefixes[] = {"docker", "br-",   "podman", "cni",
                                            "virbr",  "lxcbr", "lxdbr",  "incusbr"};
  return std::ranges::any_of(kPrefixes, [&](auto start) { return bridge.name.starts_with(start); });
}

// Likewise the two ends of a veth. Runtimes put a long random id in the name of the host's.
bool IsNamedAsHostEnd(const Interface& veth) {
  constexpr size_t kLeastLength = 10;
  return veth.name.size() >= kLeastLength &&
         (veth.name.starts_with("veth") || veth.name.starts_with("cali") ||
          veth.name.starts_with("lxc"));
}

// Follows ports and lower links. `seen` ends the loops that veths can make.
Uplink Follow(const Interface* interface, std::span<const Interface> interfaces,
              std::vector<const Interface*>& seen) {
  if (interface == nullptr || HasNoWire(*interface) || std::ranges::count(seen, interface) != 0) {
    return Uplink::kNone;
  }
  seen.push_back(interface);
  const Interface* lower = InterfaceAt(interfaces, interface->lower);
  if (IsKind(*interface, {"veth", "netkit"})) {
    if (interface->lower_is_elsewhere) return Uplink::kNamespace;
    if (lower == nullptr) return Uplink::kNone;
    seen.push_back(lower);
    return Follow(InterfaceAt(interfaces, lower->master), interfaces, seen);
  }
  if (IsKind(*interface, {"bridge", "bond", "team"})) {
    Uplink best = Uplink::kNone;
    for (const Interface& port : interfaces) {
      // A tap on a bridge is a virtual machine's.
      if (port.master != interface->index || port.kind == "tun") continue;
      best = std::max(best, Follow(&port, interfaces, seen));
    }
    const bool bridged = best == Uplink::kNamespace && interface->kind == "bridge";
    return bridged ? Uplink::kBridgedNamespace : best;
  }
  if (lower != nullptr && IsKind(*interface, {"vlan", "macvlan", "ipvlan", "macsec"})) {
    return Follow(lower, interfaces, seen);
  }
  if (interface->parentless) return interface->no_arp ? Uplink::kTunnel : Uplink::kNone;
  const bool tunnel =
      IsKind(*interface, {"tun", "vxlan", "geneve", "gretap", "ip6gretap"}) ||
      (interface->no_arp && !interface->kind.empty() && interface->kind != "ipvlan");
  return tunnel ? Uplink::kTunnel : Uplink::kNic;
}

// Every interface has an IPv6 link-local address, also one that nobody means to use. An IPv4 one is
// most often on the USB link to the host's management controller.
bool IsRoutable(const IpAddress& address) { return !IsLoopback(address) && !IsLinkLocal(address); }

// The host's end of a container's routed veth has no address, or a lone one.
bool HasNeighbours(const Interface& interface) {
  return std::ranges::any_of(interface.addresses, [&](const IpAddress& address) {
    return IsRoutable(address) && !interface.IsAlone(address);
  });
}

Uplink Grade(const Interface& interface, std::span<const Interface> interfaces,
             std::span<const KernelRoute> routes) {
  if (!interface.up || !interface.carrier || PortOf(interface, interfaces) != nullptr ||
      std::ranges::all_of(interface.addresses, IsIpv6LinkLocal)) {
    return Uplink::kNone;
  }
  const Uplink uplink = UplinkOf(interface, interfaces, routes);
  if (std::ranges::none_of(interface.addresses, IsRoutable)) {
    return std::min(uplink, Uplink::kTunnel);
  }
  const bool host_end = !HasNeighbours(interface) || IsNamedAsHostEnd(interface);
  return uplink == Uplink::kNamespace && host_end ? Uplink::kTunnel : uplink;
}

// With `preferred`, only those that the routes through a gateway take for their source.
std::vector<std::string> HostAddresses(std::span<const Interface> interfaces,
                                       std::span<const KernelRoute> routes, bool preferred) {
  std::vector<std::string> names;
  for (const Interface& interface : interfaces) {
    for (const IpAddress& address : interface.addresses) {
      const auto leaves = [&](const KernelRoute& route) {
        return route.gateway && IsIpv4(route.destination.address) == IsIpv4(address) &&
               (!preferred || route.preferred_source == address);
      };
      if (interface.up && IsRoutable(address) && StandsForHost(address, interface, interfaces) &&
          std::ranges::any_of(routes, leaves)) {
        names.push_back(FormatIpAddress(address));
      }
    }
  }
  return names;
}

}  // namespace

Uplink UplinkOf(const Interface& interface, std::span<const Interface> interfaces,
                std::span<const KernelRoute> routes) {
  std::vector<const Interface*> seen;
  const Uplink uplink = Follow(&interface, interfaces, seen);
  if (uplink == Uplink::kTunnel || uplink == Uplink::kNic || HasNoWire(interface)) return uplink;
  const bool routed = std::ranges::any_of(routes, [&](const KernelRoute& route) {
    return route.interface == interface.index && route.gateway &&
           (uplink == Uplink::kNamespace || route.destination.bits == 0 ||
            (uplink != Uplink::kNone && !IsNamedForGuests(interface)));
  });
  if (routed) return Uplink::kRoutedNamespace;
  return uplink == Uplink::kBridgedNamespace && IsNamedForGuests(interface) ? Uplink::kNone
                                                                            : uplink;
}

// Routes only ever add an uplink, and there may be very many.
bool HasUplink(const Interface& interface, std::span<const Interface> interfaces) {
  return UplinkOf(interface, interfaces, {}) != Uplink::kNone ||
         (!HasNoWire(interface) && UplinkOf(interface, interfaces, ListRoutes()) != Uplink::kNone);
}

bool StandsForHost(const IpAddress& address, const Interface& interface,
                   std::span<const Interface> interfaces) {
  std::vector<const Interface*> seen;
  return HasNoWire(interface) ||
         (interface.IsAlone(address) && Follow(&interface, interfaces, seen) == Uplink::kNone);
}

bool LeadsToOtherHosts(const IpAddress& address) {
  const std::vector<Interface> interfaces = ListInterfaces().value_or(std::vector<Interface>());
  return !IsLoopback(address) && std::ranges::any_of(interfaces, [&](const Interface& interface) {
    if (!interface.up || !interface.Owns(address)) return false;
    if (StandsForHost(address, interface, interfaces)) return true;
    return interface.carrier && HasUplink(interface, interfaces);
  });
}

std::vector<std::string> SuggestPlanes(std::span<const Interface> interfaces,
                                       std::span<const KernelRoute> routes) {
  // Where the routes say so, the links' own addresses may be unknown beyond the next router.
  std::vector<std::string> names = HostAddresses(interfaces, routes, /*preferred=*/true);
  if (!names.empty()) return names;

  std::vector<Uplink> grades;
  Uplink best = Uplink::kNone;
  for (const Interface& interface : interfaces) {
    best = std::max(best, grades.emplace_back(Grade(interface, interfaces, routes)));
  }
  if (best <= Uplink::kTunnel) names = HostAddresses(interfaces, routes, /*preferred=*/false);
  if (!names.empty() || best == Uplink::kNone) return names;
  const Uplink least =
      best == Uplink::kNic ? Uplink::kRoutedNamespace : std::min(best, Uplink::kNamespace);
  for (size_t i = 0; i < interfaces.size(); ++i) {
    if (grades[i] >= least) names.push_back(interfaces[i].name);
  }
  return names;
}

}  // namespace metaroce
