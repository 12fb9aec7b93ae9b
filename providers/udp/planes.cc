#include "providers/udp/planes.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/net/outer_frame.h"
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

Plane MakePlane(const IpAddress& address, const Interface& interface, bool pinned) {
  const size_t headers = UdpAndIpBytes(address);
  return {.address = address,
          .interface_name = interface.name,
          .interface_index = interface.index,
          .pinned = pinned,
          .max_pdu = std::min(std::max(interface.mtu, headers) - headers, kMaxSendBytes),
          .frame_overhead = headers + kEthernetOverheadBytes};
}

// `zone` is the interface after a "%", if there was one.
absl::StatusOr<Plane> ResolveAddress(const IpAddress& address, const std::string& zone,
                                     std::span<const Interface> interfaces) {
  const Interface* owner = nullptr;
  for (const Interface& interface : interfaces) {
    if (!interface.Owns(address) || (!zone.empty() && interface.name != zone)) continue;
    if (owner != nullptr && IsIpv6LinkLocal(address)) {
      return absl::InvalidArgumentError(absl::StrCat(FormatIpAddress(address),
                                                     " is on several interfaces; say which, as in ",
                                                     FormatIpAddress(address), "%", owner->name));
    }
    if (owner == nullptr || (!owner->up && interface.up)) owner = &interface;
  }
  if (owner == nullptr) {
    return absl::NotFoundError(absl::StrCat(FormatIpAddress(address), " is not an address of ",
                                            zone.empty() ? "this host" : absl::CHexEscape(zone),
                                            "; ", Choices(interfaces)));
  }
  if (!owner->up) return DownError(*owner);
  // An address on a dummy interface stands for the host, and routing chooses the way out.
  return MakePlane(address, *owner, !owner->loopback && (!owner->no_arp || !zone.empty()));
}

absl::StatusOr<Plane> ResolveInterface(const std::string& name,
                                       std::span<const Interface> interfaces) {
  const auto interface = std::ranges::find(interfaces, name, &Interface::name);
  if (interface == interfaces.end()) {
    return absl::NotFoundError(absl::StrCat("plane \"", absl::CHexEscape(name),
                                            "\" is neither an interface nor an address; ",
                                            Choices(interfaces)));
  }
  if (!interface->up) return DownError(*interface);
  if (interface->addresses.empty()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "interface ", name, " has no IP address; give it one, or ", Choices(interfaces)));
  }
  // IPv4, then routable IPv6, then link-local.
  const auto rank = [](const IpAddress& ip) { return std::pair(!IsIpv4(ip), IsIpv6LinkLocal(ip)); };
  const auto best = std::ranges::min_element(interface->addresses, {}, rank);
  return MakePlane(*best, *interface, !interface->loopback);
}

// A subnet names the same plane on every host, whatever its interface is called there.
absl::StatusOr<Plane> ResolveSubnet(const std::string& name,
                                    std::span<const Interface> interfaces) {
  const size_t slash = name.find('/');
  const std::optional<IpAddress> network = ParseIpAddress(name.substr(0, slash));
  const size_t mapped_bits = network && IsIpv4(*network) ? 8 * kIpv4Offset : 0;
  size_t bits = 0;
  if (!network || !absl::SimpleAtoi(name.substr(slash + 1), &bits) ||
      bits > 8 * sizeof(IpAddress) - mapped_bits) {
    return absl::InvalidArgumentError(absl::StrCat(
        "plane \"", absl::CHexEscape(name), "\" is not a subnet such as 10.1.0.0/16 or fd00::/32"));
  }
  std::optional<IpAddress> found;
  for (const Interface& interface : interfaces) {
    for (const IpAddress& address : interface.addresses) {
      if (IsIpv4(address) != IsIpv4(*network) || found == address) continue;
      if (CommonPrefixBits(address, *network) < mapped_bits + bits) continue;
      if (found) {
        return absl::InvalidArgumentError(absl::StrCat(
            "both ", FormatIpAddress(*found), " and ", FormatIpAddress(address), " are in ", name,
            "; give each plane a subnet of its own, or name the address"));
      }
      found = address;
    }
  }
  if (found) return ResolveAddress(*found, "", interfaces);
  return absl::NotFoundError(
      absl::StrCat("this host has no address in ", name, "; ", Choices(interfaces)));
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
      if (planes[i].address == plane.address &&
          planes[i].interface_index == plane.interface_index) {
        return absl::InvalidArgumentError(absl::StrCat("planes ", expanded[i], " and ", name,
                                                       " are both ", FormatIpAddress(plane.address),
                                                       "; name each plane once"));
      }
    }
    planes.push_back(std::move(plane));
  }
  return planes;
}

absl::Status CheckReach(const Plane& plane, const Endpoint& peer) {
  const char* reason = WhyUnreachable(plane.address, peer);
  if (reason == nullptr) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("plane ", FormatIpAddress(plane.address),
                                                 " cannot reach ", FormatIpEndpoint(peer), ": ",
                                                 reason));
}

}  // namespace metaroce::udp
