#include "lib/adapters/rdmacm/settings.h"

#include <charconv>
#include <cstdlib>

#include "absl/strings/string_view.h"
#include "base/process/log.h"
#include "lib/config/key_file.h"
#include "metaroce/settings.h"

namespace metaroce::cm {
namespace {

// Leaves `number` alone if the variable is not set.
bool ReadNumber(const char* name, int least, int most, int& number) {
  const absl::string_view text = absl::NullSafeStringView(std::getenv(name));
  if (text.empty()) return true;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error == std::errc() && end == text.end() && number >= least && number <= most) return true;
  Log(LogLevel::kError, "rdmacm: %s must be a whole number from %d to %d", name, least, most);
  return false;
}

}  // namespace

bool Settings::ReadEnvironment() {
  ReadLogLevel();
  int offset = port_offset;
  int timeout_ms = timeout.count();
  if (!ReadNumber("METAROCE_CM_PORT_OFFSET", 0, 65535, offset) ||
      !ReadNumber("METAROCE_CM_TIMEOUT_MS", 100, 86'400'000, timeout_ms)) {
    return false;
  }
  const absl::StatusOr<Config> config = ConfigFromEnvironment();
  const absl::StatusOr<crypto::Keys> read = config.ok() ? KeysOf(*config) : config.status();
  if (!read.ok()) {
    Log(LogLevel::kError, "rdmacm: %s", std::string(read.status().message()).c_str());
    return false;
  }
  keys = *read;
  port_offset = offset;
  timeout = Milliseconds(timeout_ms);
  return true;
}

}  // namespace metaroce::cm
