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

// The most that one segmented send holds. Linux before 6.9 takes half as many segments. The bytes
// leave room for the UDP, IPv6 and Ethernet headers below 64 KiB, from where a device no longer
// takes the send in one piece.
inline constexpr size_t kMaxSegments = 126;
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
  // Whether the address stands for the host, and routing chooses the way out to others.
  bool routed = false;
  // The index of the VRF that it is in, or 0. A routed plane is pinned to that.
  uint32_t vrf = 0;
  std::string vrf_name = {};
  // Why it was down when the device opened, if that was for more than a missing carrier. Its
  // address may then be unspecified, and it never comes up; or its interface unknown, with index 0.
  absl::Status down = {};
  // Whether the kernel did not serve the address then.
  bool awaits_address = false;
  // Whether the device keeps to its `max_pdu`: not if it is down or leads to no other host, unless
  // no plane is better.
  bool limits_mtu = true;
  // The other interfaces with an address in its subnet.
  std::vector<uint32_t> same_subnet = {};

  bool has_own_link() const { return pinned && !routed; }
};

// Planes that are down keep their places, unless all are.
absl::StatusOr<std::vector<Plane>> ResolvePlanes(std::span<const std::string> names,
                                                 std::span<const Interface> interfaces);

// As that, but a name may also be one of this host's, a routed plane has the MTU of its routes, and
// `limits_mtu` is set.
absl::StatusOr<std::vector<Plane>> FindPlanes(std::span<const std::string> names,
                                              std::span<const Interface> interfaces);

size_t MaxPdu(const IpAddress& address, size_t link_mtu);

// Lets a socket bind to the plane's address before the kernel serves it. False leaves errno.
bool AllowEarlyBind(const UniqueFd& socket, const Plane& plane);

// Says why `peer` is out of the plane's reach, where their addresses show it.
absl::Status CheckReach(const Plane& plane, const Endpoint& peer);

}  // namespace metaroce::udp

#endif  // METAROCE_PROVIDERS_UDP_PLANES_H_
