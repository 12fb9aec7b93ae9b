#include "lib/adapters/verbs/call.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

namespace metaroce::verbs {
namespace {

std::atomic<Level> log_level = Level::kError;
std::atomic<bool> named_bad_level = false;
thread_local const char* call_name = nullptr;

// One write, so that the lines of threads and processes do not mix.
[[gnu::format(printf, 2, 0)]] void Print(const char* call, const char* format, va_list arguments) {
  const int saved_errno = errno;
  std::array<char, 1024> line;
  size_t size = std::snprintf(line.data(), line.size(), "metaroce: %s%s", call,
                              *call == '\0' ? "" : " refused: ");
  size += std::max(0, std::vsnprintf(line.data() + size, line.size() - size, format, arguments));
  size = std::min(size, line.size() - 1);
  line[size++] = '\n';
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), size);
  errno = saved_errno;
}

}  // namespace

void ReadLogLevel() {
  constexpr std::array<std::string_view, 4> kNames = {"off", "error", "info", "debug"};
  const char* text = std::getenv("METAROCE_LOG");
  if (text == nullptr || *text == '\0') text = "error";
  const auto found = std::ranges::find(kNames, text);
  log_level = found == kNames.end() ? Level::kError : static_cast<Level>(found - kNames.begin());
  if (found == kNames.end() && !named_bad_level.exchange(true)) {
    Log(Level::kError, "METAROCE_LOG cannot be \"%s\"; it takes off, error, info or debug", text);
  }
}

bool Logs(Level level) { return level <= log_level.load(std::memory_order_relaxed); }

void Log(Level level, const char* format, ...) {
  if (!Logs(level)) return;
  va_list arguments;
  va_start(arguments, format);
  Print("", format, arguments);
  va_end(arguments);
}

int Refuse(int error, const char* format, ...) {
  if (!Logs(Level::kInfo)) return error;
  va_list arguments;
  va_start(arguments, format);
  Print(call_name, format, arguments);
  va_end(arguments);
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

}  // namespace metaroce::verbs
