#ifndef METAROCE_BENCH_LIMIT_SOCKET_H_
#define METAROCE_BENCH_LIMIT_SOCKET_H_

#include <cstddef>
#include <functional>
#include <span>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "bench/support/process.h"

namespace metaroce::bench {

// A UDP socket on loopback, connected to one other.
class Socket {
 public:
  static absl::StatusOr<std::pair<Socket, Socket>> OpenPair();

  const UniqueFd& fd() const { return fd_; }

  absl::Status Send(std::span<const std::byte> bytes);
  // Busy polls, and sleeps only when the peer seems to be without a core. Fails if it stays silent.
  absl::StatusOr<size_t> Receive(std::span<std::byte> into);

 private:
  explicit Socket(UniqueFd fd) : fd_(std::move(fd)) {}

  UniqueFd fd_;
};

// Runs `client` here and `server` in a second process, which is ended when `client` returns.
absl::Status RunBothEnds(const Cpus& cpus, const std::function<absl::Status()>& client,
                         const std::function<absl::Status()>& server);

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_LIMIT_SOCKET_H_
