#ifndef METAROCE_LIB_CHANNEL_DEADLINE_H_
#define METAROCE_LIB_CHANNEL_DEADLINE_H_

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "metaroce/time.h"

namespace metaroce {

// The end of one blocking call, however many waits and signals it takes.
class Deadline {
 public:
  explicit Deadline(Duration timeout) : timeout_(std::max(timeout, Duration::zero())) {}

  // For people: "within 30s".
  std::string Describe() const {
    return absl::StrCat("within ", absl::FormatDuration(absl::FromChrono(timeout_)));
  }

  // Subtracting, where a point in time would need adding, keeps Duration::max() from overflowing.
  Duration remaining() const {
    return timeout_ - std::min<Duration>(timeout_, std::chrono::steady_clock::now() - start_);
  }

  bool passed() const { return remaining() == Duration::zero(); }

  // Whether `fd` has one of poll()'s `events`, or an error, in time. It always looks once.
  bool Wait(int fd, int16_t events) const {
    pollfd entry = {.fd = fd, .events = events, .revents = 0};
    do {
      const Duration slice = std::min<Duration>(remaining(), std::chrono::hours(1));
      const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(slice).count();
      if (poll(&entry, 1, static_cast<int>(milliseconds)) > 0) return true;
    } while (!passed());
    return false;
  }

 private:
  Duration timeout_;
  Time start_ = std::chrono::steady_clock::now();
};

}  // namespace metaroce

#endif  // METAROCE_LIB_CHANNEL_DEADLINE_H_
