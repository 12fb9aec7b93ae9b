#include "base/net/tcp.h"

#include <netinet/tcp.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace metaroce {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr Duration kRetryPause = std::chrono::milliseconds(20);
// So that a silent address does not use up the time of a host's other ones.
constexpr Duration kMaxAttempt = std::chrono::seconds(3);

void SetOption(const UniqueFd& socket, int level, int name, int value) {
  setsockopt(socket.get(), level, name, &value, sizeof(value));
}

UniqueFd Own(absl::FunctionRef<int()> open, bool close_on_fork) {
  return close_on_fork ? UniqueFd::CloseOnFork(open) : UniqueFd(open());
}

TcpConnection Established(UniqueFd socket, const SocketAddress& peer) {
  SetOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  // A host that loses power closes nothing. These notice it after 2 min of silence.
  SetOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, 10);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, 2);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPCNT, 55);
  return {std::move(socket), peer};
}

// Returns 0 or an errno.
int TryConnect(const SocketAddress& address, const Deadline& deadline, UniqueFd& out) {
  out = UniqueFd(socket(address.family(), SOCK_STREAM | kSocketFlags, 0));
  if (!out.valid()) return errno;
  // An attempt may be given the very port that a local listener is about to bind.
  SetOption(out, SOL_SOCKET, SO_REUSEADDR, 1);
  if (connect(out.get(), address.get(), address.size()) != 0) {
    if (errno != EINPROGRESS && errno != EINTR) return errno;
    if (!deadline.Wait(out.get(), POLLOUT)) return ETIMEDOUT;
    int error = 0;
    socklen_t size = sizeof(error);
    getsockopt(out.get(), SOL_SOCKET, SO_ERROR, &error, &size);
    if (error != 0) return error;
  }
  // Such an attempt connects to itself.
  return SocketAddress::LocalOf(out.get()).ToString() == address.ToString() ? ECONNREFUSED : 0;
}

// Returns 0 or an errno.
int TryListen(const SocketAddress& address, bool close_on_fork, UniqueFd& out) {
  out = Own([&] { return socket(address.family(), SOCK_STREAM | kSocketFlags, 0); }, close_on_fork);
  if (!out.valid()) return errno;
  SetOption(out, SOL_SOCKET, SO_REUSEADDR, 1);
  if (address.family() == AF_INET6) SetOption(out, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (bind(out.get(), address.get(), address.size()) != 0) return errno;
  return listen(out.get(), SOMAXCONN) == 0 ? 0 : errno;
}

bool IsMissingAddress(int error) { return error == EAFNOSUPPORT || error == EADDRNOTAVAIL; }

const char* ListenAdvice(int error) {
  if (error == EADDRINUSE) return "; stop the program that has the port, or choose another";
  if (error == EACCES) return "; choose a port from 1024 up";
  return IsMissingAddress(error) ? "; give an address of this host, or \"::\" for all" : "";
}

// accept() also reports the troubles of the one connection, which leave the listener sound.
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
  int error = 0;
  for (const SocketAddress& address : addresses) {
    UniqueFd socket;
    error = TryListen(address, close_on_fork, socket);
    if (error == 0) return socket;
    // On another address of a busy port we would share the clients with whoever has this one.
    if (!IsMissingAddress(error)) break;
    if (address.host() == "::") return TcpListen("0.0.0.0", port, close_on_fork);
  }
  return absl::UnavailableError(absl::StrCat("cannot listen on ", JoinHostPort(host, port), " (",
                                             DescribeErrno(error), ")", ListenAdvice(error)));
}

absl::StatusOr<TcpConnection> TcpAccept(int listener, const Deadline& deadline,
                                        bool close_on_fork) {
  const std::string here = SocketAddress::LocalOf(listener).ToString();
  while (deadline.Wait(listener, POLLIN)) {
    SocketAddress peer;
    UniqueFd socket =
        Own([&] { return SocketAddress::Accept(listener, kSocketFlags, peer); }, close_on_fork);
    if (socket.valid()) return Established(std::move(socket), peer);
    if (const int error = errno; IsFatalToListener(error)) {
      return absl::ErrnoToStatus(error, "cannot accept on " + here);
    }
    if (deadline.passed()) break;
  }
  return absl::DeadlineExceededError(absl::StrCat("nobody connected to ", here, " ",
                                                  deadline.Describe(),
                                                  "; start the other end with this host and port"));
}

std::string DescribeErrno(int error) { return std::generic_category().message(error); }

}  // namespace metaroce
