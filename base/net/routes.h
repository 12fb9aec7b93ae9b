// What the kernel would do with a packet, in the calling thread's namespace. Nothing is sent.

#ifndef METAROCE_BASE_NET_ROUTES_H_
#define METAROCE_BASE_NET_ROUTES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/net/ip_address.h"
#include "base/net/subnet.h"

namespace metaroce {

// One next hop of a unicast route.
struct KernelRoute {
  Subnet destination = {};
  uint32_t interface = 0;
  std::optional<IpAddress> gateway = {};
  std::optional<IpAddress> preferred_source = {};
};

// Those of every table, or none if the kernel does not tell.
std::vector<KernelRoute> ListRoutes();

// The route of a socket that is bound to `source`, and to `device` unless that is 0. Where IPv4 has
// none through that device it tries the link anyway, which does not count here.
std::optional<KernelRoute> FindRoute(const IpAddress& destination,
                                     const std::optional<IpAddress>& source, uint32_t device);

// Whether a packet that arrives on `interface` passes the checks of its source, and is for us.
bool WouldAccept(const IpAddress& source, const IpAddress& destination, uint32_t interface);

enum class Neighbour : uint8_t { kUnknown, kResolved, kUnanswered };
Neighbour FindNeighbour(const IpAddress& address, uint32_t interface);

// The greater of the setting net.ipv4.conf.*.`name` for `interface` and for "all", which is the one
// that counts for rp_filter, accept_local and those of ARP. 0 if /proc does not tell.
int Ipv4Setting(const std::string& interface, const char* name);

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_ROUTES_H_
