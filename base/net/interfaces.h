#ifndef METAROCE_BASE_NET_INTERFACES_H_
#define METAROCE_BASE_NET_INTERFACES_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/net/ip_address.h"

namespace metaroce::udp {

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
};

// The interfaces of the calling thread's network namespace.
absl::StatusOr<std::vector<Interface>> ListInterfaces();

}  // namespace metaroce::udp

#endif  // METAROCE_BASE_NET_INTERFACES_H_
