#include "lib/adapters/rdmacm/settings.h"

#include <unistd.h>

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace metaroce::cm {
namespace {

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Leaves `number` alone if the variable is not set.
bool ReadNumber(const Settings& settings, const char* name, int least, int most, int& number) {
  const std::string_view text = Variable(name);
  if (text.empty()) return true;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc() && end == text.end() && number >= least && number <= most) return true;
  settings.Log(LogLevel::kError, std::string(name) + " must be a whole number from " +
                                     std::to_string(least) + " to " + std::to_string(most));
  return false;
}

}  // namespace

bool Settings::ReadEnvironment() {
  const std::string_view level = Variable("METAROCE_LOG");
  if (level == "off") log_level = LogLevel::kOff;
  if (level == "info") log_level = LogLevel::kInfo;
  if (level == "debug") log_level = LogLevel::kDebug;

  int offset = port_offset;
  int timeout_ms = timeout.count();
  if (!ReadNumber(*this, "METAROCE_CM_PORT_OFFSET", 0, 65535, offset) ||
      !ReadNumber(*this, "METAROCE_CM_TIMEOUT_MS", 100, 86'400'000, timeout_ms)) {
    return false;
  }
  port_offset = offset;
  timeout = Milliseconds(timeout_ms);
  return true;
}

void Settings::Log(LogLevel level, const std::string& line) const {
  // Not through stderr's stream, whose lock a thread that is calling us may hold.
  if (level <= log_level) dprintf(STDERR_FILENO, "metaroce: rdmacm: %s\n", line.c_str());
}

}  // namespace metaroce::cm
