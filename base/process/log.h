// Lines on standard error, for code that has no other way to tell the user why. Each shared library
// has a level of its own.

#ifndef METAROCE_BASE_PROCESS_LOG_H_
#define METAROCE_BASE_PROCESS_LOG_H_

#include <chrono>
#include <cstdint>

namespace metaroce {

enum class LogLevel : uint8_t { kOff, kError, kInfo, kDebug };

// Takes the level from METAROCE_LOG. Returns null, or the variable's text if that names no level.
// The level is then kError, as it is by default.
const char* ReadLogLevel();

bool Logs(LogLevel level);

// Writes "metaroce: " and the line. It takes no lock, allocates nothing and leaves errno alone.
[[gnu::format(printf, 2, 3)]] void Log(LogLevel level, const char* format, ...);

// For a line that a remote party can provoke at will: it allows one every ten seconds.
class Throttle {
 public:
  bool Allows() {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_) return false;
    next_ = now + std::chrono::seconds(10);
    return true;
  }

 private:
  std::chrono::steady_clock::time_point next_;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_PROCESS_LOG_H_
