// Opens TCP sockets. None of them blocks, and none is inherited across exec.

#ifndef METAROCE_BASE_NET_TCP_H_
#define METAROCE_BASE_NET_TCP_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "base/net/socket_address.h"
#include "base/net/wait.h"
#include "base/unique_fd.h"

namespace metaroce {

struct TcpConnection {
  UniqueFd socket;
  SocketAddress peer;
};

// Keeps trying while the host is silent, and with `await_listener` while nothing listens there.
absl::StatusOr<TcpConnection> TcpConnect(const std::string& host, uint16_t port,
                                         const Deadline& deadline, bool await_listener);

absl::StatusOr<UniqueFd> TcpListen(const std::string& host, uint16_t port, bool close_on_fork);

absl::StatusOr<TcpConnection> TcpAccept(int listener, const Deadline& deadline, bool close_on_fork);

// strerror(), for any thread.
std::string DescribeErrno(int error);

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_TCP_H_
