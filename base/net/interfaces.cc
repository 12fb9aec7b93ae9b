#include "base/net/interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <string_view>

#include "base/net/socket.h"
#include "base/status.h"

namespace metaroce {
namespace {

// Nothing if the interface has gone since it was listed.
std::optional<Interface> QueryInterface(const UniqueFd& socket, std::string_view name,
                                        unsigned flags) {
  Interface interface = {.name = std::string(name),
                         .up = (flags & IFF_UP) != 0,
                         .loopback = (flags & IFF_LOOPBACK) != 0,
                         .no_arp = (flags & IFF_NOARP) != 0};
  ifreq request = {};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  if (ioctl(socket.get(), SIOCGIFINDEX, &request) != 0) return std::nullopt;
  interface.index = static_cast<uint32_t>(request.ifr_ifindex);
  if (ioctl(socket.get(), SIOCGIFMTU, &request) != 0) return std::nullopt;
  interface.mtu = static_cast<size_t>(request.ifr_mtu);
  return interface;
}

}  // namespace

bool Interface::Owns(const IpAddress& address) const {
  return (loopback && IsLoopback(address) && (IsIpv4(address) || !up)) ||
         std::ranges::find(addresses, address) != addresses.end();
}

absl::StatusOr<std::vector<Interface>> ListInterfaces() {
  METAROCE_ASSIGN_OR_RETURN(const UniqueFd socket, OpenUdpSocket(/*ipv4=*/true));
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return SystemError("list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);

  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    // An address labelled "eth0:1" belongs to eth0.
    const std::string_view label = entry->ifa_name;
    const std::string_view name = label.substr(0, label.find(':'));
    auto known = std::ranges::find(interfaces, name, &Interface::name);
    if (known == interfaces.end()) {
      const std::optional<Interface> interface = QueryInterface(socket, name, entry->ifa_flags);
      if (!interface) continue;
      known = interfaces.insert(known, *interface);
    }
    if (const auto address = SocketAddress::From(entry->ifa_addr)) {
      known->addresses.push_back(address->host);
      known->labels.emplace(address->host, label);
    }
  }
  return interfaces;
}

std::optional<Interface> FindInterface(const IpAddress& address) {
  for (const Interface& interface : ListInterfaces().value_or(std::vector<Interface>())) {
    if (interface.Owns(address)) return interface;
  }
  return std::nullopt;
}

// Connecting a datagram socket consults the routes.
int LookUpRoute(SocketAddress destination, SocketAddress& source) {
  const UniqueFd socket = OpenSocket(destination.family(), SOCK_DGRAM);
  if (!socket.valid()) return errno;
  if (!IsUnspecified(source.host)) {
    if (const int error = SocketAddress{source.host, 0, source.scope}.Bind(socket)) return error;
  }
  destination.port = 1;
  if (const int error = destination.Connect(socket)) return error;
  const SocketAddress chosen = SocketAddress::LocalOf(socket);
  source = {chosen.host, source.port, chosen.scope};
  return 0;
}

}  // namespace metaroce
