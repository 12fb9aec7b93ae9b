#ifndef METAROCE_BASE_UNIQUE_FD_H_
#define METAROCE_BASE_UNIQUE_FD_H_

#include <unistd.h>

#include <optional>
#include <utility>

#include "absl/functional/function_ref.h"
#include "base/process/fork.h"

namespace metaroce {

// Owns a file descriptor, or none if given a negative one.
class UniqueFd {
 public:
  // For one that a forked child must not keep open. No fork() comes between `open`, which must not
  // block, and the marking. If `open` fails, errno is as it left it.
  static UniqueFd CloseOnFork(absl::FunctionRef<int()> open);

  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)), home_(other.home_) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    std::swap(home_, other.home_);
    return *this;
  }
  UniqueFd(const UniqueFd&) = delete;
  UniqueFd& operator=(const UniqueFd&) = delete;
  ~UniqueFd() {
    if (valid()) home_ ? CloseAtHome() : static_cast<void>(close(fd_));
  }

  bool valid() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  void CloseAtHome();

  int fd_ = -1;
  std::optional<HomeProcess> home_;  // If it closes on fork().
};

}  // namespace metaroce

#endif  // METAROCE_BASE_UNIQUE_FD_H_
