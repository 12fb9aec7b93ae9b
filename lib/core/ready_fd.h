#ifndef METAROCE_LIB_CORE_READY_FD_H_
#define METAROCE_LIB_CORE_READY_FD_H_

#include <sys/eventfd.h>

#include <cerrno>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/process/errors.h"
#include "base/unique_fd.h"

namespace metaroce::internal {

// An eventfd that a program can poll. Until Open() there is none, and SetReadable() does nothing.
class ReadyFd {
 public:
  absl::StatusOr<int> Open() {
    if (!fd_.valid()) fd_ = UniqueFd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (fd_.valid()) return fd_.get();
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot make a descriptor: ", DescribeErrno(errno)));
  }

  void SetReadable(bool readable) {
    if (!fd_.valid() || std::exchange(readable_, readable) == readable) return;
    eventfd_t count = 0;
    readable ? eventfd_write(fd_.get(), 1) : eventfd_read(fd_.get(), &count);
  }

 private:
  UniqueFd fd_;
  bool readable_ = false;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_READY_FD_H_
