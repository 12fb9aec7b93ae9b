#ifndef METAROCE_BASE_NET_SOCKET_ADDRESS_H_
#define METAROCE_BASE_NET_SOCKET_ADDRESS_H_

#include <netinet/in.h>
#include <sys/socket.h>

#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/net/ip_address.h"
#include "base/unique_fd.h"

namespace metaroce {

// An address and a port as the kernel takes and gives them.
union RawAddress {
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
};

// Returns the length of the address. The kernel reads `interface` only if the host is link-local.
// With `mapped`, an IPv4 host is given as AF_INET6 too.
inline socklen_t ToRawAddress(const Endpoint& endpoint, uint32_t interface, RawAddress& out,
                              bool mapped = false) {
  const uint16_t port = htons(static_cast<uint16_t>(endpoint.port));
  if (!mapped && IsIpv4(endpoint.host)) {
    out.v4 = {AF_INET, port, {}, {}};
    std::memcpy(&out.v4.sin_addr, &endpoint.host[kIpv4Offset], sizeof(in_addr));
    return sizeof(out.v4);
  }
  out.v6 = {AF_INET6, port, 0, std::bit_cast<in6_addr>(endpoint.host), interface};
  return sizeof(out.v6);
}

inline Endpoint ToEndpoint(const RawAddress& address) {
  if (address.any.sa_family == AF_INET) {
    return {ToIpAddress(address.v4.sin_addr), ntohs(address.v4.sin_port)};
  }
  return {ToIpAddress(address.v6.sin6_addr), ntohs(address.v6.sin6_port)};
}

// One end of a UDP or TCP socket.
struct SocketAddress {
  IpAddress host = {};
  uint16_t port = 0;
  uint32_t scope = 0;  // The index of the interface, for a link-local host.

  // Nothing for null, or for a family other than IPv4 and IPv6.
  static std::optional<SocketAddress> From(const sockaddr* address);
  // At least one address for `name`: a host name, or an address with or without brackets.
  static absl::StatusOr<std::vector<SocketAddress>> Resolve(const std::string& name, uint16_t port);
  // All zeros if the socket has no such end.
  static SocketAddress LocalOf(const UniqueFd& socket);
  static SocketAddress PeerOf(const UniqueFd& socket);

  int family() const { return IsIpv4(host) ? AF_INET : AF_INET6; }

  // These return 0 or an errno value.
  int Bind(const UniqueFd& socket) const;
  int Connect(const UniqueFd& socket) const;

  // "10.0.0.2" or "fe80::2%eth0".
  std::string HostText() const;
  // With the port.
  std::string ToString() const;

  friend bool operator==(const SocketAddress&, const SocketAddress&) = default;
};

// "10.0.0.2:18515", or "[fd00::2]:18515".
std::string JoinHostPort(const std::string& host, uint16_t port);
// The inverse, or nothing if the text is not of that form.
struct HostPort {
  std::string host;
  uint16_t port = 0;
};
std::optional<HostPort> SplitHostPort(absl::string_view text);

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_SOCKET_ADDRESS_H_
