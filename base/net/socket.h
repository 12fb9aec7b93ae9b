// Opening sockets and setting their options. None of them blocks, or is inherited across exec.

#ifndef METAROCE_BASE_NET_SOCKET_H_
#define METAROCE_BASE_NET_SOCKET_H_

#include <netinet/udp.h>
#include <sys/socket.h>

#include <cstdint>
#include <limits>

#include "absl/status/statusor.h"
#include "base/net/socket_address.h"
#include "base/process/errors.h"
#include "base/unique_fd.h"

// glibc lacks these before 2.30, although the kernel has them.
#ifndef UDP_SEGMENT
#define UDP_SEGMENT 103
#endif
#ifndef UDP_GRO
#define UDP_GRO 104
#endif

namespace metaroce {

// For listen(), which lowers it to net.core.somaxconn. SOMAXCONN is only 128 before glibc 2.31.
inline constexpr int kLongestBacklog = std::numeric_limits<int>::max();

// With `close_on_fork` no child process has the socket, so its port closes when ours ends. On
// failure these two leave errno.
UniqueFd OpenSocket(int family, int type, bool close_on_fork = true);
UniqueFd AcceptSocket(const UniqueFd& listener, SocketAddress& peer, bool close_on_fork = true);

absl::StatusOr<UniqueFd> OpenUdpSocket(bool ipv4);

// These return false and leave errno if they fail.
bool SetOption(const UniqueFd& socket, int level, int name, int value);
// `name` is SO_SNDBUF or SO_RCVBUF. Without CAP_NET_ADMIN, wmem_max or rmem_max caps the size.
bool SetBufferSize(const UniqueFd& socket, int name, uint64_t bytes);
bool Bind(const UniqueFd& socket, const Endpoint& endpoint, uint32_t interface);

// Explains the errno of a Bind() of a UDP socket that failed.
absl::Status BindError(const Endpoint& endpoint);

// Zero if the socket has no such option.
template <typename T = int>
T GetOption(const UniqueFd& socket, int level, int name) {
  T value = {};
  socklen_t size = sizeof(value);
  getsockopt(socket.get(), level, name, &value, &size);
  return value;
}

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_SOCKET_H_
