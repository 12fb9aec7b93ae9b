// What every verbs call does: it blocks cancellation, catches exceptions and logs why it fails.

#ifndef METAROCE_LIB_ADAPTERS_VERBS_CALL_H_
#define METAROCE_LIB_ADAPTERS_VERBS_CALL_H_

#include <cerrno>
#include <exception>
#include <new>

#include "absl/status/status.h"
#include "base/process/log.h"

namespace metaroce::verbs {

// Reads METAROCE_LOG, and complains once if it names no level.
void StartLog();

// Each logs why the present call fails, and returns an errno value.
[[gnu::format(printf, 2, 3), gnu::cold]] int Refuse(int error, const char* format, ...);
[[gnu::cold]] int Refuse(const absl::Status& status);

int ErrnoOf(const absl::Status& status);

// Marks a verbs call in progress. The thread cannot be cancelled meanwhile, since the core makes
// system calls while it holds a shard's lock.
class Call {
 public:
  explicit Call(const char* name);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  // Whether this thread is in a call. If so, a new call comes from a signal handler.
  static bool InProgress();

 private:
  const char* outer_name_;
  int cancel_state_ = 0;
};

// Runs `body`, which returns 0 or an errno value, and lets no exception out. Sets errno on failure.
template <typename Body>
int Shielded(const char* name, Body body) {
  int error = 0;
  {
    const Call call(name);
    try {
      error = body();
    } catch (const std::bad_alloc&) {
      error = Refuse(ENOMEM, "out of memory");
    } catch (const std::exception& exception) {
      error = Refuse(EIO, "%s", exception.what());
    }
  }
  if (error != 0) errno = error;
  return error;
}

// For the calls that report failure as -1.
inline int MinusOneIf(int error) { return error == 0 ? 0 : -1; }

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_CALL_H_
