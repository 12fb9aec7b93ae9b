#ifndef METAROCE_BASE_NET_SOCKET_ADDRESS_H_
#define METAROCE_BASE_NET_SOCKET_ADDRESS_H_

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace metaroce {

// An IPv4 or IPv6 address, and a TCP port.
class SocketAddress {
 public:
  // At least one address for `host`: a name, or an address with or without brackets.
  static absl::StatusOr<std::vector<SocketAddress>> Resolve(const std::string& host, uint16_t port);

  static SocketAddress LocalOf(int fd);

  // accept4(), which tells who the peer was even if it has already gone.
  static int Accept(int listener, int flags, SocketAddress& peer);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t size() const { return size_; }
  int family() const { return storage_.ss_family; }

  // An IPv4-mapped address reads as plain IPv4.
  std::string host() const;
  uint16_t port() const;
  std::string ToString() const;

 private:
  sockaddr* data() { return reinterpret_cast<sockaddr*>(&storage_); }

  sockaddr_storage storage_ = {};
  socklen_t size_ = sizeof(storage_);
};

// "10.0.0.2:18515", or "[fd00::2]:18515".
std::string JoinHostPort(const std::string& host, uint16_t port);

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_SOCKET_ADDRESS_H_
