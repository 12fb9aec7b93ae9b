#include "base/net/interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <string_view>

#include "base/net/socket.h"
#include "base/status.h"

namespace metaroce::udp {
namespace {

// Nothing if the interface has gone since it was listed.
std::optional<Interface> Query(const UniqueFd& socket, std::string_view name, unsigned flags) {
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

void AddAddress(const sockaddr* address, Interface& interface) {
  if (address == nullptr) return;
  if (address->sa_family == AF_INET) {
    interface.addresses.push_back(
        ToIpAddress(reinterpret_cast<const sockaddr_in*>(address)->sin_addr));
  } else if (address->sa_family == AF_INET6) {
    interface.addresses.push_back(
        ToIpAddress(reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr));
  }
}

}  // namespace

absl::StatusOr<std::vector<Interface>> ListInterfaces() {
  METAROCE_ASSIGN_OR_RETURN(const UniqueFd socket, OpenSocket(/*ipv4=*/true));
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return SystemError("list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);

  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    // An address labelled "eth0:1" belongs to eth0.
    const std::string_view label = entry->ifa_name;
    const std::string_view name = label.substr(0, label.find(':'));
    auto known = std::find_if(interfaces.begin(), interfaces.end(),
                              [&](const Interface& interface) { return interface.name == name; });
    if (known == interfaces.end()) {
      const std::optional<Interface> interface = Query(socket, name, entry->ifa_flags);
      if (!interface) continue;
      known = interfaces.insert(known, *interface);
    }
    AddAddress(entry->ifa_addr, *known);
  }
  return interfaces;
}

}  // namespace metaroce::udp
