#ifndef METAROCE_BASE_PROCESS_THREAD_H_
#define METAROCE_BASE_PROCESS_THREAD_H_

#include <pthread.h>

#include <system_error>
#include <thread>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "base/process/blocked_signals.h"

namespace metaroce {

// Runs `body` on a new thread, which takes none of the program's signals. `name` is what `top` and
// debuggers show, and has at most 15 characters. The caller joins or detaches the thread.
template <typename Body>
absl::StatusOr<std::thread> StartThread(const char* name, Body body) {
  try {
    const BlockedSignals blocked;
    std::thread thread(std::move(body));
    pthread_setname_np(thread.native_handle(), name);
    return thread;
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot start the thread ", name, ": ", error.code().message()));
  }
}

}  // namespace metaroce

#endif  // METAROCE_BASE_PROCESS_THREAD_H_
