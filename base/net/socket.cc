#include "base/net/socket.h"

#include <algorithm>
#include <cerrno>
#include <limits>

#include "absl/strings/str_cat.h"

namespace metaroce {
namespace {

constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;

UniqueFd Own(absl::FunctionRef<int()> open, bool close_on_fork) {
  return close_on_fork ? UniqueFd::CloseOnFork(open) : UniqueFd(open());
}

}  // namespace

UniqueFd OpenSocket(int family, int type, bool close_on_fork) {
  return Own([&] { return socket(family, type | kSocketFlags, 0); }, close_on_fork);
}

// Unlike getpeername(), this tells who the peer was even if it has already gone.
UniqueFd AcceptSocket(const UniqueFd& listener, SocketAddress& peer, bool close_on_fork) {
  RawAddress raw = {};
  socklen_t size = sizeof(raw);
  UniqueFd fd =
      Own([&] { return accept4(listener.get(), &raw.any, &size, kSocketFlags); }, close_on_fork);
  peer = SocketAddress::From(&raw.any).value_or(SocketAddress());
  return fd;
}

absl::StatusOr<UniqueFd> OpenUdpSocket(bool ipv4) {
  UniqueFd fd = OpenSocket(ipv4 ? AF_INET : AF_INET6, SOCK_DGRAM);
  if (!fd.valid()) return SystemError(ipv4 ? "open an IPv4 socket" : "open an IPv6 socket");
  return fd;
}

bool SetOption(const UniqueFd& socket, int level, int name, int value) {
  return setsockopt(socket.get(), level, name, &value, sizeof(value)) == 0;
}

bool SetBufferSize(const UniqueFd& socket, int name, uint64_t bytes) {
  // The kernel doubles the value.
  constexpr uint64_t kMost = std::numeric_limits<int>::max() / 2;
  const auto value = static_cast<int>(std::min(bytes, kMost));
  return SetOption(socket, SOL_SOCKET, name == SO_RCVBUF ? SO_RCVBUFFORCE : SO_SNDBUFFORCE,
                   value) ||
         SetOption(socket, SOL_SOCKET, name, value);
}

bool Bind(const UniqueFd& socket, const Endpoint& endpoint, uint32_t interface) {
  return SocketAddress{endpoint.host, static_cast<uint16_t>(endpoint.port), interface}.Bind(
             socket) == 0;
}

absl::Status BindError(const Endpoint& endpoint) {
  const int error = errno;
  const std::string what = absl::StrCat("bind to ", FormatIpEndpoint(endpoint));
  if (error == EACCES) {
    return absl::PermissionDeniedError(
        absl::StrCat("cannot ", what, " without privilege; choose a udp_port of 1024 or more"));
  }
  if (error == EADDRNOTAVAIL) {
    return absl::UnavailableError(
        absl::StrCat("cannot ", what,
                     ": the address is not ready; wait until `ip address` shows it, and no longer "
                     "as tentative"));
  }
  errno = error;
  return SystemError(what);
}

}  // namespace metaroce
