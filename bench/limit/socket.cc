#include "bench/limit/socket.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace metaroce::bench {
namespace {

// A few hundred microseconds' worth.
constexpr int kPollsBeforeSleep = 2000;
constexpr int kSilenceLimitMs = 10'000;

absl::StatusOr<UniqueFd> Bind(sockaddr_in& address) {
  address = {};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof(address);
  UniqueFd fd(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!fd.valid() || bind(fd.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      getsockname(fd.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0) {
    return absl::ErrnoToStatus(errno, "cannot open a UDP socket on 127.0.0.1");
  }
  return fd;
}

absl::Status Connect(const UniqueFd& fd, const sockaddr_in& peer) {
  if (connect(fd.get(), reinterpret_cast<const sockaddr*>(&peer), sizeof(peer)) == 0) {
    return absl::OkStatus();
  }
  return absl::ErrnoToStatus(errno, "cannot connect a UDP socket on 127.0.0.1");
}

}  // namespace

absl::StatusOr<std::pair<Socket, Socket>> Socket::OpenPair() {
  sockaddr_in first_address = {};
  sockaddr_in second_address = {};
  METAROCE_ASSIGN_OR_RETURN(UniqueFd first, Bind(first_address));
  METAROCE_ASSIGN_OR_RETURN(UniqueFd second, Bind(second_address));
  METAROCE_RETURN_IF_ERROR(Connect(first, second_address));
  METAROCE_RETURN_IF_ERROR(Connect(second, first_address));
  return std::pair(Socket(std::move(first)), Socket(std::move(second)));
}

absl::Status Socket::SetOption(int level, int option, int value, const char* name) {
  if (setsockopt(fd_.get(), level, option, &value, sizeof(value)) == 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, absl::StrCat("this benchmark needs ", name));
}

absl::StatusOr<size_t> Socket::ReceiveBufferBytes() const {
  int bytes = 0;
  socklen_t size = sizeof(bytes);
  if (getsockopt(fd_.get(), SOL_SOCKET, SO_RCVBUF, &bytes, &size) != 0) {
    return absl::ErrnoToStatus(errno, "cannot read SO_RCVBUF");
  }
  return static_cast<size_t>(bytes);
}

absl::Status Socket::Send(std::span<const std::byte> bytes) {
  if (send(fd_.get(), bytes.data(), bytes.size(), 0) >= 0) return absl::OkStatus();
  return absl::ErrnoToStatus(errno, "cannot send on 127.0.0.1");
}

absl::StatusOr<size_t> Socket::Receive(std::span<std::byte> into) {
  for (int polls = 1;; ++polls) {
    const ssize_t size = recv(fd_.get(), into.data(), into.size(), MSG_DONTWAIT);
    if (size >= 0) return static_cast<size_t>(size);
    if (errno != EAGAIN) return absl::ErrnoToStatus(errno, "cannot receive on 127.0.0.1");
    pollfd readable = {.fd = fd_.get(), .events = POLLIN, .revents = 0};
    if (polls >= kPollsBeforeSleep && poll(&readable, 1, kSilenceLimitMs) == 0) {
      return absl::UnavailableError("the other process stopped answering");
    }
  }
}

absl::Status RunBothEnds(const Cpus& cpus, const std::function<absl::Status()>& client,
                         const std::function<absl::Status()>& server) {
  const auto serve = [&] {
    return PinTo(cpus.server).ok() && server().ok() ? EXIT_SUCCESS : EXIT_FAILURE;
  };
  METAROCE_ASSIGN_OR_RETURN(const ChildProcess child, ChildProcess::Start(serve));
  METAROCE_RETURN_IF_ERROR(PinTo(cpus.client));
  return client();
}

}  // namespace metaroce::bench
