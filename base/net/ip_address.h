// The `udp` provider's reading of an Endpoint: an IPv6 or IPv4-mapped address and a UDP port.

#ifndef METAROCE_BASE_NET_IP_ADDRESS_H_
#define METAROCE_BASE_NET_IP_ADDRESS_H_

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "metaroce/address.h"

namespace metaroce::udp {

using IpAddress = std::array<uint8_t, 16>;

// Where the four bytes of an IPv4 address lie in its mapped form (RFC 4291 §2.5.5.2).
inline constexpr size_t kIpv4Offset = 12;
inline constexpr IpAddress kAnyIpv4 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 0, 0, 0, 0};
inline constexpr IpAddress kAnyIpv6 = {};

inline bool IsIpv4(const IpAddress& address) {
  return std::memcmp(address.data(), kAnyIpv4.data(), kIpv4Offset) == 0;
}
bool IsLoopback(const IpAddress& address);
bool IsIpv6LinkLocal(const IpAddress& address);
// Whether it can name one host: neither unspecified, nor multicast, nor the broadcast address.
bool IsUnicast(const IpAddress& address);

inline IpAddress ToIpAddress(const in_addr& in) {
  IpAddress address = kAnyIpv4;
  std::memcpy(&address[kIpv4Offset], &in, sizeof(in));
  return address;
}

inline IpAddress ToIpAddress(const in6_addr& in) {
  IpAddress address;
  std::memcpy(address.data(), &in, sizeof(in));
  return address;
}

std::optional<IpAddress> ParseIpAddress(std::string_view text);
std::string ToString(const IpAddress& address);
// "10.0.0.2:2766" or "[fd00::2]:2766".
std::string ToString(const Endpoint& endpoint);

// An endpoint as the kernel takes and gives it.
union SocketAddress {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

// Returns the length of the address. The kernel reads `interface` only if it is link-local.
inline socklen_t ToSocketAddress(const Endpoint& endpoint, uint32_t interface, SocketAddress& out) {
  const uint16_t port = htons(static_cast<uint16_t>(endpoint.port));
  if (IsIpv4(endpoint.host)) {
    out.v4 = {.sin_family = AF_INET, .sin_port = port, .sin_addr = {}, .sin_zero = {}};
    std::memcpy(&out.v4.sin_addr, &endpoint.host[kIpv4Offset], sizeof(in_addr));
    return sizeof(out.v4);
  }
  out.v6 = {.sin6_family = AF_INET6,
            .sin6_port = port,
            .sin6_flowinfo = 0,
            .sin6_addr = {},
            .sin6_scope_id = interface};
  std::memcpy(&out.v6.sin6_addr, endpoint.host.data(), sizeof(in6_addr));
  return sizeof(out.v6);
}

inline Endpoint ToEndpoint(const SocketAddress& address) {
  if (address.any.sa_family == AF_INET) {
    return {ToIpAddress(address.v4.sin_addr), ntohs(address.v4.sin_port)};
  }
  return {ToIpAddress(address.v6.sin6_addr), ntohs(address.v6.sin6_port)};
}

}  // namespace metaroce::udp

#endif  // METAROCE_BASE_NET_IP_ADDRESS_H_
