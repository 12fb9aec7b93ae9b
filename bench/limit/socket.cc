#include "bench/limit/socket.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstdlib>

#include "base/net/wait.h"
#include "base/process/errors.h"
#include "base/status.h"

namespace metaroce::bench {
namespace {

// A few hundred microseconds' worth.
constexpr int kPollsBeforeSleep = 2000;
constexpr Duration kLongestSilence = std::chrono::seconds(10);

}  // namespace

absl::StatusOr<std::pair<Socket, Socket>> Socket::OpenPair() {
  // They block, unlike those of base/net/socket.h, so that a full send buffer loses nothing.
  UniqueFd first(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  UniqueFd second(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const SocketAddress loopback = {kLoopbackIpv4};
  if (!first.valid() || !second.valid() || loopback.Bind(first) != 0 ||
      loopback.Bind(second) != 0 || SocketAddress::LocalOf(second).Connect(first) != 0 ||
      SocketAddress::LocalOf(first).Connect(second) != 0) {
    return ErrnoStatus(errno, "cannot open a UDP socket on 127.0.0.1");
  }
  return std::pair(Socket(std::move(first)), Socket(std::move(second)));
}

absl::Status Socket::Send(std::span<const std::byte> bytes) {
  if (send(fd_.get(), bytes.data(), bytes.size(), 0) >= 0) return absl::OkStatus();
  return ErrnoStatus(errno, "cannot send on 127.0.0.1");
}

absl::StatusOr<size_t> Socket::Receive(std::span<std::byte> into) {
  for (int polls = 1;; ++polls) {
    const ssize_t size = recv(fd_.get(), into.data(), into.size(), MSG_DONTWAIT);
    if (size >= 0) return static_cast<size_t>(size);
    if (errno != EAGAIN) return ErrnoStatus(errno, "cannot receive on 127.0.0.1");
    if (polls >= kPollsBeforeSleep && !Deadline(kLongestSilence).Wait(fd_.get(), POLLIN)) {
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
