#include "base/process/log.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace metaroce {
namespace {

constinit std::atomic<LogLevel> log_level = LogLevel::kError;

}  // namespace

const char* ReadLogLevel() {
  constexpr std::array<std::string_view, 4> kNames = {"off", "error", "info", "debug"};
  const char* text = std::getenv("METAROCE_LOG");
  if (text == nullptr || *text == '\0') text = "error";
  const size_t index = std::ranges::find(kNames, text) - kNames.begin();
  log_level = index < kNames.size() ? static_cast<LogLevel>(index) : LogLevel::kError;
  return index < kNames.size() ? nullptr : text;
}

bool Logs(LogLevel level) { return level <= log_level.load(std::memory_order_relaxed); }

// One write, so that the lines of threads and processes do not mix.
void Log(LogLevel level, const char* format, ...) {
  if (!Logs(level)) return;
  const int saved_errno = errno;
  std::array<char, 1024> line;
  size_t size = std::string_view("metaroce: ").copy(line.data(), line.size());
  va_list arguments;
  va_start(arguments, format);
  size += std::max(0, std::vsnprintf(line.data() + size, line.size() - size, format, arguments));
  va_end(arguments);
  size = std::min(size, line.size() - 1);
  line[size++] = '\n';
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), size);
  errno = saved_errno;
}

}  // namespace metaroce
