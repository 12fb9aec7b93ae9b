// From the names in Config::planes to addresses and interfaces.

#ifndef METAROCE_PROVIDERS_UDP_PLANES_H_
#define METAROCE_PROVIDERS_UDP_PLANES_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/net/interfaces.h"
#include "base/net/ip_address.h"
#include "metaroce/address.h"

namespace metaroce::udp {

// The most that one segmented send holds on every kernel. The bytes leave room for the UDP, IPv6
// and Ethernet headers below 64 KiB, from where a device no longer takes the send in one piece.
inline constexpr size_t kMaxSegments = 63;
inline constexpr size_t kMaxSendBytes = 65536 - 64;

struct Plane {
  IpAddress address = {};
  std::string interface_name = {};
  uint32_t interface_index = 0;
  // Whether sends may leave by this interface alone. Otherwise a dead plane's traffic would follow
  // the default route, and the plane would seem healthy.
  bool pinned = false;
  size_t max_pdu = 0;
  size_t frame_overhead = 0;
};

absl::StatusOr<std::vector<Plane>> ResolvePlanes(std::span<const std::string> names,
                                                 std::span<const Interface> interfaces);

// Says why `peer` is out of the plane's reach, where their addresses show it.
absl::Status CheckReach(const Plane& plane, const Endpoint& peer);

}  // namespace metaroce::udp

#endif  // METAROCE_PROVIDERS_UDP_PLANES_H_
