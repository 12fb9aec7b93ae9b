#include "base/net/wait.h"

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"

namespace metaroce {

int WaitForEvents(std::span<pollfd> entries, Duration timeout) {
  const int64_t nanoseconds = std::max(timeout, Duration::zero()).count();
  const timespec limit = {nanoseconds / std::nano::den, nanoseconds % std::nano::den};
  return ppoll(entries.data(), entries.size(), timeout == Duration::max() ? nullptr : &limit,
               nullptr);
}

std::string Deadline::Describe() const {
  return absl::StrCat("within ", absl::FormatDuration(absl::FromChrono(timeout_)));
}

bool Deadline::Wait(int fd, int16_t events) const {
  pollfd entry = {fd, events, 0};
  do {
    if (WaitForEvents({&entry, 1}, remaining()) > 0) return true;
  } while (!passed());
  return false;
}

}  // namespace metaroce
