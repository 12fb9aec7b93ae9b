#ifndef METAROCE_BASE_UNIQUE_FD_H_
#define METAROCE_BASE_UNIQUE_FD_H_

#include <unistd.h>

#include <utility>

namespace metaroce {

// Owns a file descriptor, or none if given a negative one.
class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  UniqueFd(const UniqueFd&) = delete;
  UniqueFd& operator=(const UniqueFd&) = delete;
  ~UniqueFd() {
    if (valid()) close(fd_);
  }

  bool valid() const { return fd_ >= 0; }
  int get() const { return fd_; }

 private:
  int fd_ = -1;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_UNIQUE_FD_H_
