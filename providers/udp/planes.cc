#include "providers/udp/planes.h"

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/net/outer_frame.h"
#include "base/net/socket.h"
#include "base/net/uplinks.h"
#include "base/status.h"

namespace metaroce::udp {
namespace {

// "lo (127.0.0.1, ::1), eth0 (10.0.0.2)"
std::string Choices(std::span<const Interface> interfaces) {
  std::vector<std::string> choices;
  for (const Interface& interface : interfaces) {
    if (!interface.up || interface.addresses.empty()) continue;
    const auto append = [](std::string* out, const IpAddress& ip) {
      out->append(FormatIpAddress(ip));
    };
    choices.push_back(
        absl::StrCat(interface.name, " (", absl::StrJoin(interface.addresses, ", ", append), ")"));
  }
  if (choices.empty()) return "no interface here is up and has an address";
  return absl::StrCat("choose from ", absl::StrJoin(choices, ", "));
}

absl::Status DownError(const Interface& interface) {
  return absl::FailedPreconditionError(absl::StrCat("interface ", interface.name,
                                                    " is down; bring it up with `ip link set ",
                                                    interface.name, " up`, or name another plane"));
}

// An interface loses its IPv6 addresses when it goes down, and a network manager takes away all of
// them then, or with the carrier.
bool MayHaveLostAddress(const Interface& interface, bool ipv4) {
  return !(interface.up && interface.carrier) && !interface.loopback && !interface.no_arp &&
         std::ranges::none_of(interface.addresses, [&](const IpAddress& address) {
           return IsIpv4(address) == ipv4 && !IsLinkLocal(address);
         });
}

// Of an interface's addresses, the one that peers most likely reach, and that lasts: IPv4 before
// IPv6, and link-local ones last.
IpAddress BestOf(std::span<const IpAddress> addresses, const Interface& interface) {
  return *std::ranges::min_element(addresses, {}, [&](const IpAddress& address) {
    const AddressState state = interface.StateOf(address);
    return std::tuple(state.duplicate, IsLinkLocal(address), !IsIpv4(address), state.secondary,
                      !interface.loopback && interface.IsAlone(address), state.tentative);
  });
}

Plane PlaneAt(const IpAddress& address) {
  return {.address = address,
          .max_pdu = kMaxSendBytes,
          .frame_overhead = UdpAndIpBytes(address) + kEthernetOverheadBytes};
}

// `routed` is for an address that does not by itself stand for the host.
Plane MakePlane(const IpAddress& address, const Interface& interface,
                std::span<const Interface> interfaces, bool routed = false) {
  Plane plane = PlaneAt(address);
  plane.routed = !IsLoopback(address) && !IsIpv6LinkLocal(address) &&
                 (routed || StandsForHost(address, interface, interfaces));
  const Interface* vrf =
      interface.kind == "vrf" ? &interface : InterfaceAt(interfaces, interface.master);
  if (vrf != nullptr && vrf->kind != "vrf") vrf = nullptr;
  if (vrf != nullptr) {
    plane.vrf = vrf->index;
    plane.vrf_name = vrf->name;
  }
  const Interface& device = plane.routed && vrf != nullptr ? *vrf : interface;
  plane.interface_name = device.name;
  plane.interface_index = device.index;
  plane.pinned = plane.vrf != 0 || (!plane.routed && !interface.loopback);
  plane.max_pdu = MaxPdu(address, interface.mtu);
  const AddressState state = interface.StateOf(address);
  for (const Interface& other : interfaces) {
    if (&other != &interface && other.HasAddressIn(state.subnet))
      plane.same_subnet.push_back(other.index);
  }
  plane.awaits_address = state.tentative || (!interface.up && !plane.pinned);
  if (!interface.up) {
    plane.down = DownError(interface);
  } else if (state.duplicate) {
    plane.down = absl::FailedPreconditionError(
        absl::StrCat("another host on the link of ", interface.name, " has the address ",
                     FormatIpAddress(address), " too; give each its own"));
  }
  return plane;
}

// For an address or subnet that no interface has. It is a mistake, unless one may have lost it.
absl::StatusOr<Plane> Missing(const IpAddress& address, const std::string& complaint,
                              std::span<const Interface> interfaces) {
  std::vector<std::string> down;
  for (const Interface& interface : interfaces) {
    if (MayHaveLostAddress(interface, IsIpv4(address)) &&
        PortOf(interface, interfaces) == nullptr) {
      down.push_back(interface.name);
    }
  }
  if (down.empty()) return absl::NotFoundError(absl::StrCat(complaint, "; ", Choices(interfaces)));
  Plane plane = PlaneAt(address);
  plane.awaits_address = true;
  plane.down = absl::NotFoundError(absl::StrCat(
      complaint, "; if it belongs to an interface that is down (", absl::StrJoin(down, ", "),
      "), bring that up with its address, or ", Choices(interfaces)));
  return plane;
}

// `zone` is the interface after a "%", if there was one.
absl::StatusOr<Plane> ResolveAddress(const IpAddress& address, const std::string& zone,
                                     std::span<const Interface> interfaces) {
  const Interface* named = InterfaceNamed(interfaces, zone);
  const Interface* owner = nullptr;
  bool shared = false;
  for (const Interface& interface : interfaces) {
    if (!interface.Owns(address) || (!zone.empty() && &interface != named)) continue;
    if (owner != nullptr && IsIpv6LinkLocal(address)) {
      return absl::InvalidArgumentError(absl::StrCat(FormatIpAddress(address),
                                                     " is on several interfaces; say which, as in ",
                                                     FormatIpAddress(address), "%", owner->name));
    }
    shared = shared || (owner != nullptr && owner->up && interface.up);
    if (owner == nullptr || (!owner->up && interface.up)) owner = &interface;
  }
  // The address of several unnumbered links, or of a tunnel, is the host's as a whole.
  if (owner != nullptr) {
    return MakePlane(address, *owner, interfaces, zone.empty() && (shared || owner->no_arp));
  }
  if (named != nullptr && !named->up && IsUnicast(address)) {
    Plane plane = MakePlane(address, *named, interfaces);
    plane.awaits_address = true;
    return plane;
  }
  const std::string complaint = absl::StrCat(FormatIpAddress(address), " is not an address of ",
                                             zone.empty() ? "this host" : absl::CHexEscape(zone));
  const bool may_come = zone.empty() && IsUnicast(address) && !IsIpv6LinkLocal(address);
  if (may_come) return Missing(address, complaint, interfaces);
  return absl::NotFoundError(absl::StrCat(complaint, "; ", Choices(interfaces)));
}

absl::StatusOr<Plane> ResolveLabel(const std::string& name, std::span<const Interface> interfaces) {
  for (const Interface& interface : interfaces) {
    std::vector<IpAddress> labelled;
    for (const IpAddress& address : interface.addresses) {
      const auto label = interface.labels.find(address);
      if (label != interface.labels.end() && label->second == name) labelled.push_back(address);
    }
    if (!labelled.empty()) return MakePlane(BestOf(labelled, interface), interface, interfaces);
  }
  return absl::NotFoundError(absl::StrCat("plane \"", absl::CHexEscape(name),
                                          "\" is neither an interface nor an address; ",
                                          Choices(interfaces)));
}

absl::StatusOr<Plane> ResolveInterface(const std::string& name,
                                       std::span<const Interface> interfaces) {
  const Interface* interface = InterfaceNamed(interfaces, name);
  if (interface == nullptr) return ResolveLabel(name, interfaces);
  if (!interface->addresses.empty()) {
    return MakePlane(BestOf(interface->addresses, *interface), *interface, interfaces);
  }
  if (const Interface* master = PortOf(*interface, interfaces)) {
    return absl::FailedPreconditionError(absl::StrCat("interface ", name,
                                                      " has no IP address, since it is a port of ",
                                                      master->name, "; name that"));
  }
  absl::Status bare = absl::FailedPreconditionError(absl::StrCat(
      "interface ", name, " has no IP address", interface->carrier ? "" : " and no carrier",
      "; give it one, or ", Choices(interfaces)));
  if (interface->up && interface->carrier) return bare;
  Plane plane = PlaneAt(kAnyIpv4);
  plane.interface_name = interface->name;
  plane.interface_index = interface->index;
  plane.awaits_address = true;
  plane.down = interface->up ? bare : DownError(*interface);
  return plane;
}

// A subnet names the same plane on every host, whatever its interface is called there.
absl::StatusOr<Plane> ResolveSubnet(const std::string& name,
                                    std::span<const Interface> interfaces) {
  const size_t slash = name.find('/');
  const std::optional<IpAddress> network = ParseIpAddress(name.substr(0, slash));
  Subnet subnet = {network.value_or(kAnyIpv4)};
  if (!network || !absl::SimpleAtoi(name.substr(slash + 1), &subnet.bits) ||
      subnet.bits > (IsIpv4(*network) ? 32U : 128U)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "plane \"", absl::CHexEscape(name), "\" is not a subnet such as 10.1.0.0/16 or fd00::/32"));
  }
  std::optional<IpAddress> found;
  for (const Interface& interface : interfaces) {
    std::vector<IpAddress> within = interface.addresses;
    std::erase_if(within, [&](const IpAddress& address) { return !subnet.Contains(address); });
    if (within.empty() || (found && interface.Owns(*found))) continue;
    const IpAddress address = BestOf(within, interface);
    if (found) {
      return absl::InvalidArgumentError(absl::StrCat(
          "both ", FormatIpAddress(*found), " and ", FormatIpAddress(address), " are in ", name,
          "; give each plane a subnet of its own, or name the address"));
    }
    found = address;
  }
  if (found) return ResolveAddress(*found, "", interfaces);
  return Missing(IsIpv4(*network) ? kAnyIpv4 : kAnyIpv6,
                 absl::StrCat("this host has no address in ", name), interfaces);
}

absl::StatusOr<Plane> Resolve(const std::string& name, std::span<const Interface> interfaces) {
  if (name.find('/') != std::string::npos) return ResolveSubnet(name, interfaces);
  const size_t percent = name.find('%');
  const std::optional<IpAddress> address = ParseIpAddress(name.substr(0, percent));
  if (!address) return ResolveInterface(name, interfaces);
  return ResolveAddress(*address, percent == std::string::npos ? "" : name.substr(percent + 1),
                        interfaces);
}

// Spells out the loopback planes that a lone count, or no name at all, stands for.
absl::StatusOr<std::vector<std::string>> Expand(std::span<const std::string> names) {
  size_t count = 1;
  if (!names.empty()) {
    const std::string& first = names.front();
    if (names.size() > 1 || first.empty() ||
        !std::all_of(first.begin(), first.end(), absl::ascii_isdigit)) {
      return std::vector<std::string>(names.begin(), names.end());
    }
    if (!absl::SimpleAtoi(first, &count) || count < 1 || count > kMaxPlanes) {
      return absl::InvalidArgumentError(
          absl::StrCat("a count of loopback planes must be 1 to ", kMaxPlanes, ", not ", first));
    }
  }
  std::vector<std::string> addresses;
  for (size_t i = 1; i <= count; ++i) addresses.push_back(absl::StrCat("127.0.0.", i));
  return addresses;
}

}  // namespace

absl::StatusOr<std::vector<Plane>> ResolvePlanes(std::span<const std::string> names,
                                                 std::span<const Interface> interfaces) {
  if (names.size() > kMaxPlanes) {
    return absl::InvalidArgumentError(
        absl::StrCat(names.size(), " planes are too many; name at most ", kMaxPlanes));
  }
  METAROCE_ASSIGN_OR_RETURN(const std::vector<std::string> expanded, Expand(names));
  std::vector<Plane> planes;
  for (const std::string& name : expanded) {
    METAROCE_ASSIGN_OR_RETURN(Plane plane, Resolve(name, interfaces));
    for (size_t i = 0; i < planes.size(); ++i) {
      if (planes[i].address == plane.address && !IsUnspecified(plane.address) &&
          planes[i].interface_index == plane.interface_index) {
        return absl::InvalidArgumentError(absl::StrCat("planes ", expanded[i], " and ", name,
                                                       " are both ", FormatIpAddress(plane.address),
                                                       "; name each plane once"));
      }
    }
    planes.push_back(std::move(plane));
  }
  const auto good =
      std::ranges::find_if(planes, [](const Plane& plane) { return plane.down.ok(); });
  if (good == planes.end()) return planes.front().down;
  for (Plane& plane : planes) {
    // It must not make the device need a second family.
    if (IsUnspecified(plane.address)) plane.address = IsIpv4(good->address) ? kAnyIpv4 : kAnyIpv6;
  }
  return planes;
}

size_t MaxPdu(const IpAddress& address, size_t link_mtu) {
  const size_t headers = UdpAndIpBytes(address);
  return std::min(std::max(link_mtu, headers) - headers, kMaxSendBytes);
}

// IPv6 sockets heed this option of IPv4's too.
bool AllowEarlyBind(const UniqueFd& socket, const Plane& plane) {
  return !plane.awaits_address || SetOption(socket, IPPROTO_IP, IP_FREEBIND, 1);
}

absl::Status CheckReach(const Plane& plane, const Endpoint& peer) {
  if (IsUnspecified(plane.address)) return plane.down;
  const char* reason =
      IsUnspecified(peer.host)
          ? "a peer needs a unicast address, which it lacks if its interface is down"
          : WhyUnreachable(plane.address, peer);
  if (reason == nullptr) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("plane ", FormatIpAddress(plane.address),
                                                 " cannot reach ", FormatIpEndpoint(peer), ": ",
                                                 reason));
}

}  // namespace metaroce::udp
