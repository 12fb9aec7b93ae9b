#ifndef METAROCE_LIB_RDMACM_SETTINGS_H_
#define METAROCE_LIB_RDMACM_SETTINGS_H_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>

namespace metaroce::cm {

enum class LogLevel : uint8_t { kOff, kError, kInfo, kDebug };

// What the environment says, and the log that it governs.
struct Settings {
  using Milliseconds = std::chrono::milliseconds;

  LogLevel log_level = LogLevel::kError;
  uint16_t port_offset = 0;
  // For a program to answer a request or a reply. RoCE's retries add up to about as much.
  Milliseconds timeout = std::chrono::seconds(60);

  // Returns false, having said why, if a variable is malformed.
  bool ReadEnvironment();

  void Log(LogLevel level, const std::string& line) const;

  // The waits that need no more than the peer's library or kernel are shorter.
  Milliseconds silence_timeout() const { return std::min(timeout, Milliseconds(20'000)); }
  Milliseconds request_timeout() const { return std::min(timeout, Milliseconds(10'000)); }
  Milliseconds disconnect_timeout() const { return std::min(timeout, Milliseconds(2'000)); }
  Milliseconds redial_timeout() const { return std::min(timeout, Milliseconds(1'000)); }

  // Between the ports that programs see and TCP's. They wrap, and 0 still means any.
  uint16_t TcpPort(uint16_t port) const { return port == 0 ? 0 : port + port_offset; }
  uint16_t ProgramPort(uint16_t tcp_port) const { return tcp_port - port_offset; }
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_RDMACM_SETTINGS_H_
