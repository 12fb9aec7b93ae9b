#include "lib/adapters/verbs/call.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <utility>

#include "base/process/errors.h"

namespace metaroce::verbs {
namespace {

std::atomic<bool> named_bad_level = false;
thread_local const char* call_name = nullptr;

// Programs print only errno, which does not name the cure.
LogLevel LevelOf(int error) {
  return IsOutOfDescriptors(error) ? LogLevel::kError : LogLevel::kInfo;
}

}  // namespace

void StartLog() {
  const char* bad_level = ReadLogLevel();
  if (bad_level != nullptr && !named_bad_level.exchange(true)) {
    Log(LogLevel::kError, "METAROCE_LOG cannot be \"%s\"; it takes off, error, info or debug",
        bad_level);
  }
}

int Refuse(int error, const char* format, ...) {
  const LogLevel level = LevelOf(error);
  if (!Logs(level)) return error;
  std::array<char, 1024> reason;
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(reason.data(), reason.size(), format, arguments);
  va_end(arguments);
  Log(level, "%s refused: %s", call_name, reason.data());
  return error;
}

int Refuse(const absl::Status& status) {
  return Refuse(ErrnoOf(status), "%.*s", static_cast<int>(status.message().size()),
                status.message().data());
}

int ErrnoOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return 0;
    case absl::StatusCode::kResourceExhausted:
      if (const int error = DescriptorErrno(status)) return error;
      return ENOMEM;
    case absl::StatusCode::kPermissionDenied:
      return EACCES;
    case absl::StatusCode::kUnavailable:
      return EIO;
    case absl::StatusCode::kDataLoss:
      return EOVERFLOW;
    default:
      return EINVAL;
  }
}

Call::Call(const char* name) : outer_name_(std::exchange(call_name, name)) {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
}

Call::~Call() {
  call_name = outer_name_;
  pthread_setcancelstate(cancel_state_, &cancel_state_);
}

bool Call::InProgress() { return call_name != nullptr; }

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" bool metaroce_in_verbs_call() { return Call::InProgress(); }

}  // namespace metaroce::verbs
