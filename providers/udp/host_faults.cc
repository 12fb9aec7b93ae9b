#include "providers/udp/host_faults.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/net/uplinks.h"

namespace metaroce::udp {
namespace {

using Interfaces = std::span<const Interface>;
using HostFaults = std::vector<HostFault>;

// A default route with so high a metric serves only the sockets that are tied to its interface.
constexpr uint32_t kSpareMetric = 30000;

// " net.ipv4.conf.eth0.rp_filter=2". sysctl takes a slash for a dot in a name.
std::string Assignment(const std::string& interface, const char* setting) {
  const std::string scope = absl::StrReplaceAll(interface, {{".", "/"}});
  return absl::StrCat(" ", ShellWord(absl::StrCat("net.ipv4.conf.", scope, ".", setting)));
}

bool IsStrict(const Interface& interface) { return Ipv4Setting(interface.name, "rp_filter") == 1; }

std::string Loosen(const Interface& interface) {
  return IsStrict(interface) ? Assignment(interface.name, "rp_filter=2") : "";
}

IpAddress HostNumber(uint8_t number) {
  IpAddress address = {};
  address.back() = number;
  return address;
}

// An address that a peer in `subnet` might have. The kernel is only asked about it.
std::optional<IpAddress> PeerIn(const Subnet& subnet, Interfaces interfaces) {
  // For a default route, one that no narrower route is likely to cover (RFC 5737).
  if (subnet.bits == 0 && IsIpv4(subnet.address)) return ParseIpAddress("198.51.100.1");
  for (const uint8_t number : {1, 2, 3, 4, 5, 6, 7, 8, 9, 100, 200, 0}) {
    const IpAddress address = subnet.With(HostNumber(number));
    if (std::ranges::none_of(interfaces, [&](const auto& each) { return each.Owns(address); })) {
      return address;
    }
  }
  return std::nullopt;
}

HostFault NoUplink(const Interface& link) {
  return {.kind = "uplink",
          .text = absl::StrCat(link.name, " leads to no other host, so leave it out of the planes"),
          .useless_interface = link.name};
}

HostFault SameAddress(const IpAddress& address, const Interface& owner) {
  HostFault fault = NoUplink(owner);
  fault.text = absl::StrCat(FormatIpAddress(address), " is this host's own address too, and ",
                            fault.text, ", and list them in the same order at both ends");
  return fault;
}

// `model` is the gateway of another interface, whose place in its subnet this one's may share.
HostFault NoRoute(const Plane& plane, const Interface& link, const std::string& destination,
                  const std::optional<IpAddress>& model, Interfaces interfaces) {
  const Subnet subnet = link.StateOf(plane.address).subnet;
  std::optional<IpAddress> router = PeerIn(subnet, interfaces);
  if (model && IsIpv4(*model) == IsIpv4(plane.address) && subnet.host_bits() > 2 &&
      !IsLinkLocal(*model) && subnet.With(*model) != plane.address) {
    router = subnet.With(*model);
  }
  const std::string gateway = router ? FormatIpAddress(*router) : "ROUTER";
  const std::string loosen = IsIpv4(plane.address) ? Loosen(link) : "";
  const Interface* vrf = InterfaceAt(interfaces, plane.vrf);
  return {"route",
          absl::StrCat(link.name, " has no route to ", destination,
                       ", and a plane sends only through its own interface. Add one, here for a "
                       "router at ",
                       gateway),
          absl::StrCat("sudo ip route add default via ", gateway, " dev ", ShellWord(link.name),
                       " metric ", kSpareMetric + link.index,
                       vrf != nullptr ? absl::StrCat(" vrf ", ShellWord(vrf->name)) : "",
                       loosen.empty() ? "" : " && sudo sysctl -w", loosen)};
}

std::optional<HostFault> FilterFault(const Plane& plane, const Interface& link,
                                     const IpAddress& peer, const std::string& senders) {
  if (!IsIpv4(peer) || !IsStrict(link) || WouldAccept(peer, plane.address, link.index)) {
    return std::nullopt;
  }
  return HostFault{
      "rp_filter",
      absl::StrCat(link.name, " has a strict rp_filter, which drops packets from ", senders,
                   ", since the best route back is through another interface"),
      absl::StrCat("sudo sysctl -w", Loosen(link))};
}

// Whether `other` answers when a neighbour asks who has the plane's address.
bool AnswersArpFor(const Plane& plane, const Interface& other, const IpAddress& asker) {
  const int ignore = Ipv4Setting(other.name, "arp_ignore");
  if (!IsIpv4(plane.address) || !other.up || other.no_arp || other.Owns(plane.address) ||
      ignore == 1 || ignore == 2 || ignore == 8 ||
      !WouldAccept(asker, plane.address, other.index)) {
    return false;
  }
  if (Ipv4Setting(other.name, "arp_filter") == 0) return true;
  const std::optional<KernelRoute> back = FindRoute(asker, plane.address, 0);
  return back && back->interface == other.index;
}

// A strict rp_filter would then drop all that comes to the interface with the worse route.
std::string ArpCure(const Interface& link, const Interface& other) {
  return absl::StrCat("sudo sysctl -w", Assignment("all", "arp_ignore=1"),
                      Assignment("all", "arp_announce=2"), Loosen(link), Loosen(other),
                      " && sudo ip neigh flush all");
}

std::optional<HostFault> ArpFault(const Plane& plane, const Interface& link,
                                  Interfaces interfaces) {
  const Subnet subnet = link.StateOf(plane.address).subnet;
  const std::optional<IpAddress> asker = PeerIn(subnet, interfaces);
  if (!asker || link.no_arp) return std::nullopt;
  for (const Interface& other : interfaces) {
    if (other.loopback || !other.HasAddressIn(subnet) || !AnswersArpFor(plane, other, *asker)) {
      continue;
    }
    const auto [first, second] =
        link.index < other.index ? std::pair(&link, &other) : std::pair(&other, &link);
    return HostFault{
        "arp",
        absl::StrCat(first->name, " and ", second->name, " are in the same subnet, ",
                     subnet.ToString(),
                     ", and one answers ARP for the other's address. So one NIC may get all the "
                     "traffic, and failover then fails. Change that on every host"),
        ArpCure(*first, *second)};
  }
  return std::nullopt;
}

std::optional<HostFault> LinkFault(const Plane& plane, const Interface* link) {
  if (link == nullptr || IsUnspecified(plane.address)) {
    return HostFault{"link", plane.down.ok() ? absl::StrCat("interface ", plane.interface_name,
                                                            " has been deleted")
                                             : std::string(plane.down.message())};
  }
  const std::string& name = link->name;
  if (!link->up) {
    return HostFault{"link", absl::StrCat("interface ", name, " is down"),
                     absl::StrCat("sudo ip link set ", ShellWord(name), " up")};
  }
  if (!plane.routed && !link->carrier) {
    return HostFault{"link", name + " has no carrier. Check its cable and the switch's port",
                     absl::StrCat("ethtool ", ShellWord(name))};
  }
  if (link->kind == "vrf" ||
      (link->Owns(plane.address) && !link->StateOf(plane.address).tentative)) {
    return std::nullopt;
  }
  return HostFault{"link",
                   absl::StrCat(name, " has lost the address ", FormatIpAddress(plane.address),
                                ", or may not use it yet"),
                   absl::StrCat("ip address show dev ", ShellWord(name))};
}

// Of a plane that sends through `link` alone.
std::optional<HostFault> WayOutFault(const Plane& plane, const Interface& link,
                                     const IpAddress& peer, Interfaces interfaces) {
  const std::optional<KernelRoute> route = FindRoute(peer, plane.address, link.index);
  const bool routed = route && route->interface == link.index;
  const IpAddress hop = routed ? route->gateway.value_or(peer) : peer;
  const Neighbour neighbour = FindNeighbour(hop, link.index);
  if (neighbour == Neighbour::kResolved || (link.no_arp && IsIpv4(peer))) return std::nullopt;
  if (!LeadsToOtherHosts(plane.address)) return NoUplink(link);
  if (routed) {
    if (neighbour != Neighbour::kUnanswered) return std::nullopt;
    return HostFault{
        "neighbour",
        absl::StrCat(hop == peer ? "" : "the router ", FormatIpAddress(hop), " does not answer ",
                     IsIpv4(hop) ? "ARP" : "neighbour discovery", " on ", link.name,
                     ". Check the cables and VLANs, and its own interface and rp_filter")};
  }
  const std::optional<KernelRoute> usual = FindRoute(peer, std::nullopt, plane.vrf);
  const Interface* other = usual ? InterfaceAt(interfaces, usual->interface) : nullptr;
  if (other != nullptr && !usual->gateway && !other->no_arp) {
    return HostFault{"route", absl::StrCat(FormatIpAddress(peer), " is on the network of ",
                                           other->name, ", and ", link.name,
                                           " has no route to it. List the planes in the same "
                                           "order at both ends")};
  }
  return NoRoute(plane, link, FormatIpAddress(peer), usual ? usual->gateway : std::nullopt,
                 interfaces);
}

void AddFault(std::optional<HostFault> fault, HostFaults& faults) {
  if (fault && std::ranges::count(faults, fault->text, &HostFault::text) == 0) {
    faults.push_back(*std::move(fault));
  }
}

// Of a plane whose packets may come and go by any interface with a route.
void AddRoutedFaults(const Plane& plane, const IpAddress& peer, Interfaces interfaces,
                     HostFaults& faults) {
  const std::string host = FormatIpAddress(peer);
  if (!FindRoute(peer, plane.address, plane.vrf)) {
    faults.push_back({"route", absl::StrCat("this host has no route to ", host, ". Add one"),
                      absl::StrCat("sudo ip route add ", host, " via ROUTER")});
    return;
  }
  for (const Interface& link : interfaces) {
    if (link.loopback || !IsStrict(link) || !FindRoute(peer, plane.address, link.index)) continue;
    AddFault(FilterFault(plane, link, peer, host), faults);
  }
}

// Peers beyond the subnet need a route through each plane's interface, and must pass its filter.
void PredictRouteFaults(const Plane& plane, const Interface& link, std::span<const Plane> planes,
                        Interfaces interfaces, std::span<const KernelRoute> routes,
                        HostFaults& faults) {
  constexpr int kMostRoutesTried = 64;
  const KernelRoute* of_another = nullptr;
  bool has_router = false;
  std::optional<HostFault> filter;
  int tried = 0;
  for (const KernelRoute& route : routes) {
    if (IsIpv4(route.destination.address) != IsIpv4(plane.address)) continue;
    if (route.interface != link.index) {
      const bool of_plane =
          std::ranges::count(planes, route.interface, &Plane::interface_index) > 0;
      if (route.gateway && of_plane) of_another = &route;
      continue;
    }
    has_router = has_router || route.gateway;
    if (filter || ++tried > kMostRoutesTried) continue;
    if (const std::optional<IpAddress> peer = PeerIn(route.destination, interfaces)) {
      filter =
          FilterFault(plane, link, *peer,
                      route.destination.bits == 0 ? "other subnets" : route.destination.ToString());
    }
  }
  AddFault(std::move(filter), faults);
  if (has_router || of_another == nullptr || link.no_arp) return;
  faults.push_back(NoRoute(
      plane, link, absl::StrCat("any peer outside ", link.StateOf(plane.address).subnet.ToString()),
      of_another->gateway, interfaces));
}

// Two planes on one network invite a test of the cables, from one to the other.
std::optional<HostFault> PredictOwnAddressFault(std::span<const Plane> planes,
                                                Interfaces interfaces) {
  for (const Plane& from : planes) {
    const Interface* link = InterfaceAt(interfaces, from.interface_index);
    for (const Plane& to : planes) {
      if (link == nullptr || !link->StateOf(from.address).subnet.Contains(to.address) ||
          !from.down.ok() || !to.down.ok() || from.vrf != to.vrf)
        continue;
      std::optional<HostFault> fault = OwnAddressFault(from, to.address, interfaces);
      if (!fault || fault->kind != "accept_local") continue;
      fault->text = absl::StrCat("Only a transfer within this host, from ", link->name, " to ",
                                 to.interface_name, ", needs accept_local");
      return fault;
    }
  }
  return std::nullopt;
}

}  // namespace

std::string HostFault::ToString() const {
  return command.empty() ? text : absl::StrCat(text, ": `", command, "`");
}

std::string ShellWord(const std::string& text) {
  const bool plain = std::all_of(text.begin(), text.end(), [](char symbol) {
    return absl::ascii_isalnum(symbol) || absl::StrContains("-_.,:/%@=", symbol);
  });
  return plain ? text : absl::StrCat("$'", absl::CHexEscape(text), "'");
}

std::vector<HostFault> PredictFaults(std::span<const Plane> planes, Interfaces interfaces,
                                     std::span<const KernelRoute> routes) {
  HostFaults faults;
  for (const Plane& plane : planes) {
    const Interface* link = InterfaceAt(interfaces, plane.interface_index);
    if (!plane.has_own_link() || link == nullptr) continue;
    const bool working = !LinkFault(plane, link);
    // A bridge of containers has no carrier while none runs.
    if ((working || link->kind == "bridge") &&
        UplinkOf(*link, interfaces, routes) == Uplink::kNone) {
      AddFault(NoUplink(*link), faults);
    } else if (working && !IsIpv6LinkLocal(plane.address)) {
      AddFault(ArpFault(plane, *link, interfaces), faults);
      PredictRouteFaults(plane, *link, planes, interfaces, routes, faults);
    }
  }
  AddFault(PredictOwnAddressFault(planes, interfaces), faults);
  return faults;
}

std::vector<HostFault> FindFaults(const Plane& plane, const IpAddress& peer,
                                  uint32_t wrong_interface, Interfaces interfaces) {
  HostFaults faults;
  const auto owner_of = [&](const IpAddress& address) {
    const auto owner =
        std::ranges::find_if(interfaces, [&](auto& each) { return each.Owns(address); });
    return owner == interfaces.end() ? nullptr : &*owner;
  };
  const Interface* link = plane.interface_index == 0
                              ? owner_of(plane.address)
                              : InterfaceAt(interfaces, plane.interface_index);
  AddFault(LinkFault(plane, link), faults);
  if (!faults.empty() || IsLoopback(plane.address) || IsIpv4(peer) != IsIpv4(plane.address) ||
      !IsUnicast(peer)) {
    return faults;
  }
  if (IsIpv6LinkLocal(peer) ? link->Owns(peer) : owner_of(peer) != nullptr) {
    AddFault(OwnAddressFault(plane, peer, interfaces), faults);
    if (faults.empty() && !LeadsToOtherHosts(peer)) {
      faults.push_back(SameAddress(peer, *owner_of(peer)));
    }
    return faults;
  }
  if (!plane.has_own_link()) {
    AddRoutedFaults(plane, peer, interfaces, faults);
    return faults;
  }
  AddFault(WayOutFault(plane, *link, peer, interfaces), faults);
  // The command for a missing route loosens the filter too.
  if (!faults.empty() && faults.back().kind != "neighbour") return faults;
  const std::optional<HostFault> arp =
      wrong_interface != 0 ? WrongInterfaceFault(plane, peer, wrong_interface, interfaces)
                           : ArpFault(plane, *link, interfaces);
  std::optional<HostFault> filter = FilterFault(plane, *link, peer, FormatIpAddress(peer));
  // The filter drops the answers to ARP too.
  if (filter) faults.clear();
  AddFault(arp, faults);
  AddFault(std::move(filter), faults);
  return faults;
}

std::optional<HostFault> OwnAddressFault(const Plane& plane, const IpAddress& peer,
                                         Interfaces interfaces) {
  const Interface* link = InterfaceAt(interfaces, plane.interface_index);
  if (!plane.has_own_link() || !IsIpv4(peer) || link == nullptr || link->Owns(peer)) return {};
  const auto other = std::ranges::find_if(interfaces, [&](auto& each) { return each.Owns(peer); });
  if (other == interfaces.end() || !other->up || other->loopback) return {};
  // Two interfaces that both lack an uplink may still be cabled to each other.
  if (!StandsForHost(peer, *other, interfaces) && !HasUplink(*other, interfaces) &&
      HasUplink(*link, interfaces)) {
    return SameAddress(peer, *other);
  }
  if (WouldAccept(plane.address, peer, other->index) &&
      WouldAccept(peer, plane.address, link->index)) {
    return {};
  }
  return HostFault{
      "accept_local",
      absl::StrCat("the peer is on ", other->name,
                   " of this host, and without "
                   "accept_local Linux drops what comes over the wire from its own ",
                   link->name, ". Give both ends the same planes, or allow it"),
      absl::StrCat("sudo sysctl -w", Assignment(link->name, "accept_local=1"),
                   Assignment(other->name, "accept_local=1"), Loosen(*link), Loosen(*other))};
}

HostFault WrongInterfaceFault(const Plane& plane, const IpAddress& peer, uint32_t wrong_interface,
                              Interfaces interfaces) {
  const Interface* link = InterfaceAt(interfaces, plane.interface_index);
  const Interface* other = InterfaceAt(interfaces, wrong_interface);
  const std::string seen = absl::StrCat("packets for ", FormatIpAddress(plane.address), " of ",
                                        plane.interface_name, " arrive on the wrong interface, ",
                                        other != nullptr ? other->name : "one that has gone");
  if (link != nullptr && other != nullptr) {
    const Subnet subnet = link->StateOf(plane.address).subnet;
    const bool shared = other->HasAddressIn(subnet);
    if (!shared && !subnet.Contains(peer)) {
      return {"route", absl::StrCat(seen, ", from ", FormatIpAddress(peer),
                                    ". The ends list their planes in different orders, or a route "
                                    "joins two planes. List them in the same order at both ends")};
    }
    const auto asker = PeerIn(subnet, interfaces);
    if (asker && AnswersArpFor(plane, *other, *asker)) {
      // With crossed cables, only the answers of the wrong NIC keep the planes working.
      return {"arp",
              seen + (shared ? ", so the planes share a NIC and failover fails. By default every "
                               "NIC answers ARP for every address; change that on every host"
                             : ". Check that the cables are not crossed. If both lead to one "
                               "switch, each NIC answers ARP for the other's address, and failover "
                               "fails; change that on every host"),
              ArpCure(*link, *other)};
    }
  }
  return {"arp",
          seen +
              ", so the planes share a NIC and failover fails. Check the cables and the routes to "
              "it, and clear old ARP entries at the peers",
          "sudo ip neigh flush all"};
}

}  // namespace metaroce::udp
