// TCP connections. The calls that take a Deadline wait, and the others are for an event loop.

#ifndef METAROCE_BASE_NET_TCP_H_
#define METAROCE_BASE_NET_TCP_H_

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "base/net/socket.h"
#include "base/net/wait.h"

namespace metaroce {

struct TcpConnection {
  UniqueFd socket;
  SocketAddress peer;
};

// Keeps trying while the host is silent, and with `await_listener` while nothing listens there.
absl::StatusOr<TcpConnection> TcpConnect(const std::string& host, uint16_t port,
                                         const Deadline& deadline, bool await_listener);

// This host's own name stands for all its addresses if it resolves only to loopback, as on Debian.
absl::StatusOr<UniqueFd> TcpListen(const std::string& host, uint16_t port, bool close_on_fork);

absl::StatusOr<TcpConnection> TcpAccept(const UniqueFd& listener, const Deadline& deadline,
                                        bool close_on_fork);

// The DeadlineExceeded of TcpAccept().
absl::Status NobodyConnected(const UniqueFd& listener, const Deadline& deadline);

// Of a connection that has just been accepted, and may have waited for that. If it has sent
// anything, the time of that instead.
Time EstablishedAt(const UniqueFd& socket);

// Sends small messages at once, and has the kernel probe a peer that has been silent for `idle`,
// since a host that loses power closes nothing.
void SetUpConnection(const UniqueFd& socket, std::chrono::seconds idle);

inline constexpr int kEndOfStream = ESHUTDOWN;

// Reads until `buffer` has `size` bytes, and no further. Returns 0, EAGAIN if they have yet to
// come, kEndOfStream if the peer has closed its end, or the socket's error.
int ReceiveUpTo(const UniqueFd& socket, size_t size, std::string& buffer);

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_TCP_H_
