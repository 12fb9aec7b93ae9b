#ifndef METAROCE_LIB_ADAPTERS_RDMACM_ADDRESS_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_ADDRESS_H_

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>

namespace metaroce::cm {

// An IPv6 or IPv4-mapped address, which is also the form of a GID.
using Host = std::array<uint8_t, 16>;

inline constexpr Host kAnyIpv4 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 0, 0, 0, 0};
inline constexpr Host kLoopbackIpv4 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1};
inline constexpr Host kLoopbackIpv6 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};

struct Address {
  Host host = {};
  uint16_t port = 0;
  uint32_t scope = 0;  // The interface of a link-local host.

  // Nothing for a family other than IPv4 and IPv6.
  static std::optional<Address> From(const sockaddr* address) {
    if (address->sa_family == AF_INET) {
      sockaddr_in in = {};
      std::memcpy(&in, address, sizeof(in));
      Address result = {kAnyIpv4, ntohs(in.sin_port)};
      std::memcpy(&result.host[kIpv4At], &in.sin_addr, sizeof(in.sin_addr));
      return result;
    }
    if (address->sa_family != AF_INET6) return std::nullopt;
    sockaddr_in6 in = {};
    std::memcpy(&in, address, sizeof(in));
    Address result = {{}, ntohs(in.sin6_port), in.sin6_scope_id};
    std::memcpy(result.host.data(), &in.sin6_addr, sizeof(in.sin6_addr));
    return result;
  }

  // The two ends of a socket, or no address if it has none.
  static Address LocalOf(int fd) { return Ask(getsockname, fd); }
  static Address PeerOf(int fd) { return Ask(getpeername, fd); }

  bool ipv4() const { return std::equal(host.begin(), host.begin() + kIpv4At, kAnyIpv4.begin()); }
  bool any() const { return host == Host{} || host == kAnyIpv4; }
  bool loopback() const { return ipv4() ? host[kIpv4At] == 127 : host == kLoopbackIpv6; }
  bool link_local() const { return host[0] == 0xfe && (host[1] & 0xc0) == 0x80; }
  int family() const { return ipv4() ? AF_INET : AF_INET6; }

  // With AF_INET6, an IPv4 host stays mapped.
  sockaddr_storage ToSockaddr(int as_family) const {
    sockaddr_storage storage = {};
    if (as_family == AF_INET) {
      sockaddr_in in = {AF_INET, htons(port), {}, {}};
      std::memcpy(&in.sin_addr, &host[kIpv4At], sizeof(in.sin_addr));
      std::memcpy(&storage, &in, sizeof(in));
    } else {
      sockaddr_in6 in = {AF_INET6, htons(port), 0, {}, scope};
      std::memcpy(&in.sin6_addr, host.data(), host.size());
      std::memcpy(&storage, &in, sizeof(in));
    }
    return storage;
  }

  // Calls bind() or connect(), and returns 0 or the error.
  int Apply(int (*call)(int, const sockaddr*, socklen_t), int fd) const {
    const sockaddr_storage storage = ToSockaddr(family());
    return call(fd, reinterpret_cast<const sockaddr*>(&storage), sizeof(storage)) == 0 ? 0 : errno;
  }

  std::string HostText() const {
    std::array<char, INET6_ADDRSTRLEN> text = {};
    inet_ntop(family(), &host[ipv4() ? kIpv4At : 0], text.data(), text.size());
    return text.data();
  }

  friend bool operator==(const Address&, const Address&) = default;

 private:
  static constexpr int kIpv4At = 12;

  static Address Ask(int (*call)(int, sockaddr*, socklen_t*), int fd) {
    sockaddr_storage storage = {};
    socklen_t size = sizeof(storage);
    call(fd, reinterpret_cast<sockaddr*>(&storage), &size);
    return From(reinterpret_cast<sockaddr*>(&storage)).value_or(Address{});
  }
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_ADDRESS_H_
