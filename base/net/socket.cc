#include "base/net/socket.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <limits>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/net/ip_address.h"

namespace metaroce::udp {

absl::Status SystemError(std::string_view what) {
  const int error = errno;
  const std::string message =
      absl::StrCat("cannot ", std::string(what), ": ", std::strerror(error));
  if (error == EMFILE) {
    return absl::ResourceExhaustedError(absl::StrCat(message, "; raise the limit with ulimit -n"));
  }
  return absl::UnavailableError(message);
}

absl::StatusOr<UniqueFd> OpenSocket(bool ipv4) {
  UniqueFd fd = UniqueFd::CloseOnFork([&] {
    return socket(ipv4 ? AF_INET : AF_INET6, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  });
  if (!fd.valid()) return SystemError(ipv4 ? "open an IPv4 socket" : "open an IPv6 socket");
  return fd;
}

bool SetOption(const UniqueFd& socket, int level, int name, int value) {
  return setsockopt(socket.get(), level, name, &value, sizeof(value)) == 0;
}

bool SetBufferSize(const UniqueFd& socket, int name, uint64_t bytes) {
  // The kernel doubles the value.
  constexpr uint64_t kMost = std::numeric_limits<int>::max() / 2;
  return SetOption(socket, SOL_SOCKET, name, static_cast<int>(std::min(bytes, kMost)));
}

bool Bind(const UniqueFd& socket, const Endpoint& endpoint, uint32_t interface) {
  SocketAddress address;
  const socklen_t length = ToSocketAddress(endpoint, interface, address);
  return bind(socket.get(), &address.any, length) == 0;
}

absl::Status BindError(const Endpoint& endpoint) {
  const int error = errno;
  const std::string what = absl::StrCat("bind to ", ToString(endpoint));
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

}  // namespace metaroce::udp
