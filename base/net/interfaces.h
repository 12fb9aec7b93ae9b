#ifndef METAROCE_BASE_NET_INTERFACES_H_
#define METAROCE_BASE_NET_INTERFACES_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/net/socket_address.h"

namespace metaroce {

struct Interface {
  std::string name = {};
  uint32_t index = 0;
  size_t mtu = 0;
  // Set up by the administrator. One that only lacks a carrier is up: its plane may come back.
  bool up = true;
  bool loopback = false;
  // It has no neighbours, as a dummy interface or a tunnel.
  bool no_arp = false;
  std::vector<IpAddress> addresses = {};
  // What each address is listed under: `name`, or an alias such as "eth0:1".
  std::map<IpAddress, std::string> labels = {};

  // All of 127.0.0.0/8 is the loopback interface's, though it lists one address, or none when down.
  bool Owns(const IpAddress& address) const;
};

// The interfaces of the calling thread's network namespace.
absl::StatusOr<std::vector<Interface>> ListInterfaces();
// The first of them that owns `address`.
std::optional<Interface> FindInterface(const IpAddress& address);

// Checks that the kernel has a route to `destination` from the host of `source`, and chooses that
// host if it is unspecified. It sends nothing. Returns 0 or an errno value.
int LookUpRoute(SocketAddress destination, SocketAddress& source);

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_INTERFACES_H_
