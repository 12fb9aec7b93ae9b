#include "base/net/tcp.h"

#include <netinet/tcp.h>

#include <algorithm>
#include <array>
#include <thread>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/net/host_name.h"
#include "base/process/errors.h"
#include "base/status.h"

namespace metaroce {
namespace {

constexpr Duration kRetryPause = std::chrono::milliseconds(20);
// So that a silent address does not use up the time of a host's other ones.
constexpr Duration kMaxAttempt = std::chrono::seconds(3);
// Every path carries this (RFC 9293 §3.7.1). On one that silently drops large packets the ends must
// still meet, so that the transport can adapt or name the fault.
constexpr int kSegmentBytes = 536;

TcpConnection Established(UniqueFd socket, const SocketAddress& peer) {
  // A probe every 2 s after the first 10, so the connection fails after 2 min of silence.
  SetUpConnection(socket, std::chrono::seconds(10));
  SetOption(socket, IPPROTO_TCP, TCP_KEEPCNT, 55);
  return {std::move(socket), peer};
}

// Returns 0 or an errno.
int TryConnect(const SocketAddress& address, const Deadline& deadline, UniqueFd& out) {
  out = OpenSocket(address.family(), SOCK_STREAM, /*close_on_fork=*/false);
  if (!out.valid()) return errno;
  // An attempt may be given the very port that a local listener is about to bind.
  SetOption(out, SOL_SOCKET, SO_REUSEADDR, 1);
  SetOption(out, IPPROTO_TCP, TCP_MAXSEG, kSegmentBytes);
  int error = address.Connect(out);
  if (error == EINPROGRESS || error == EINTR) {
    error = deadline.Wait(out.get(), POLLOUT) ? GetOption(out, SOL_SOCKET, SO_ERROR) : ETIMEDOUT;
  }
  if (error != 0) return error;
  // An attempt that was given the very port that it is aimed at connects to itself.
  return SocketAddress::LocalOf(out) == address ? ECONNREFUSED : 0;
}

// Returns 0 or an errno.
int TryListen(const SocketAddress& address, bool close_on_fork, UniqueFd& out) {
  out = OpenSocket(address.family(), SOCK_STREAM, close_on_fork);
  if (!out.valid()) return errno;
  SetOption(out, SOL_SOCKET, SO_REUSEADDR, 1);
  SetOption(out, IPPROTO_TCP, TCP_MAXSEG, kSegmentBytes);
  if (address.family() == AF_INET6) SetOption(out, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (const int error = address.Bind(out)) return error;
  return listen(out.get(), kLongestBacklog) == 0 ? 0 : errno;
}

bool IsMissingAddress(int error) { return error == EAFNOSUPPORT || error == EADDRNOTAVAIL; }

const char* ListenAdvice(int error) {
  if (error == EADDRINUSE) return "; stop the program that has the port, or choose another";
  if (error == EACCES) return "; choose a port from 1024 up";
  return IsMissingAddress(error) ? "; give an address of this host, or \"::\" for all" : "";
}

// accept() also reports errors of the one connection, after which the listener still works.
bool IsFatalToListener(int error) {
  return error == EMFILE || error == ENFILE || error == ENOBUFS || error == ENOMEM ||
         error == EBADF || error == EINVAL;
}

}  // namespace

absl::StatusOr<TcpConnection> TcpConnect(const std::string& host, uint16_t port,
                                         const Deadline& deadline, bool await_listener) {
  METAROCE_ASSIGN_OR_RETURN(const auto addresses, SocketAddress::Resolve(host, port));
  const std::string failure = absl::StrCat("cannot connect to ", JoinHostPort(host, port));
  if (port == 0) return absl::InvalidArgumentError(failure + "; give a port from 1 to 65535");
  while (true) {
    int error = 0;
    bool may_change = false;
    bool refused = false;
    for (const SocketAddress& address : addresses) {
      UniqueFd socket;
      const int result =
          TryConnect(address, Deadline(std::min(deadline.remaining(), kMaxAttempt)), socket);
      if (result == 0) return Established(std::move(socket), address);
      if (IsOutOfDescriptors(result)) return ErrnoStatus(result, failure);
      refused = refused || result == ECONNREFUSED;
      if (!may_change) error = result;
      may_change = error == ECONNREFUSED || error == ECONNRESET || error == ETIMEDOUT;
    }
    if (refused && !await_listener) {
      return absl::NotFoundError(absl::StrCat(failure, " (", DescribeErrno(ECONNREFUSED), ")"));
    }
    if (!may_change) {
      return absl::UnavailableError(absl::StrCat(failure, " (", DescribeErrno(error),
                                                 "); check the address, and the route to it"));
    }
    if (deadline.passed()) {
      return absl::DeadlineExceededError(
          absl::StrCat(failure, " ", deadline.Describe(), " (", DescribeErrno(error),
                       "); start the other end there, and check the port and any firewall"));
    }
    std::this_thread::sleep_for(std::min(deadline.remaining(), kRetryPause));
  }
}

absl::StatusOr<UniqueFd> TcpListen(const std::string& host, uint16_t port, bool close_on_fork) {
  METAROCE_ASSIGN_OR_RETURN(const auto addresses, SocketAddress::Resolve(host, port));
  const auto is_loopback = [](const SocketAddress& address) { return IsLoopback(address.host); };
  if (std::ranges::all_of(addresses, is_loopback) && ClassifyName(host) == NameOf::kHost) {
    return TcpListen("::", port, close_on_fork);
  }
  int error = 0;
  for (const SocketAddress& address : addresses) {
    UniqueFd socket;
    error = TryListen(address, close_on_fork, socket);
    if (error == 0) return socket;
    // On another address of a busy port we would share the clients with whoever has this one.
    if (!IsMissingAddress(error)) break;
    if (address.host == kAnyIpv6) return TcpListen("0.0.0.0", port, close_on_fork);
  }
  return absl::UnavailableError(absl::StrCat("cannot listen on ", JoinHostPort(host, port), " (",
                                             DescribeErrno(error), ")", ListenAdvice(error)));
}

absl::StatusOr<TcpConnection> TcpAccept(const UniqueFd& listener, const Deadline& deadline,
                                        bool close_on_fork) {
  const std::string here = SocketAddress::LocalOf(listener).ToString();
  while (deadline.Wait(listener.get(), POLLIN)) {
    SocketAddress peer;
    UniqueFd socket = AcceptSocket(listener, peer, close_on_fork);
    if (socket.valid()) return Established(std::move(socket), peer);
    if (const int error = errno; IsFatalToListener(error)) {
      return ErrnoStatus(error, "cannot accept on " + here);
    }
    if (deadline.passed()) break;
  }
  return NobodyConnected(listener, deadline);
}

absl::Status NobodyConnected(const UniqueFd& listener, const Deadline& deadline) {
  return absl::DeadlineExceededError(
      absl::StrCat("nobody connected to ", SocketAddress::LocalOf(listener).ToString(), " ",
                   deadline.Describe(), "; start the other end with this host and port"));
}

Time EstablishedAt(const UniqueFd& socket) {
  const auto info = GetOption<tcp_info>(socket, IPPROTO_TCP, TCP_INFO);
  return Now() - std::chrono::milliseconds(info.tcpi_last_data_recv);
}

void SetUpConnection(const UniqueFd& socket, std::chrono::seconds idle) {
  SetOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, idle.count());
  SetOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, std::max<int>(1, idle.count() / 5));
  SetOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

int ReceiveUpTo(const UniqueFd& socket, size_t size, std::string& buffer) {
  std::array<char, 16384> chunk;
  while (buffer.size() < size) {
    const ssize_t count =
        recv(socket.get(), chunk.data(), std::min(chunk.size(), size - buffer.size()), 0);
    if (count <= 0) return count == 0 ? kEndOfStream : errno;
    buffer.append(chunk.data(), count);
  }
  return 0;
}

}  // namespace metaroce
