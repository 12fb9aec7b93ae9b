#ifndef METAROCE_LIB_ADAPTERS_RDMACM_SETTINGS_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_SETTINGS_H_

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "base/crypto/keys.h"

namespace metaroce::cm {

// The METAROCE_CM_* variables, and the device's keys.
struct Settings {
  using Milliseconds = std::chrono::milliseconds;

  uint16_t port_offset = 0;
  // How long a peer may be silent. It is long because on RoCE the kernel answers for a stopped
  // program, and an idle connection outlasts any outage.
  Milliseconds timeout = std::chrono::minutes(5);
  crypto::Keys keys;

  // Reads the log level too. Returns false, having said why, if a variable is malformed.
  bool ReadEnvironment();

  // Between probes of a peer that has been answering.
  Milliseconds keepalive() const { return std::min(timeout / 4, Milliseconds(10'000)); }
  Milliseconds disconnect_timeout() const { return std::min(timeout, Milliseconds(2'000)); }
  Milliseconds connect_retry_timeout() const { return std::min(timeout, Milliseconds(1'000)); }
  // Until the user hears that a host does not answer. It is after TCP's third SYN.
  Milliseconds silence_notice() const { return std::min(timeout / 2, Milliseconds(4'000)); }

  // Between the ports that programs see and those of our sockets. They wrap, and 0 still means any.
  uint16_t ToSocketPort(uint16_t port) const { return port == 0 ? 0 : port + port_offset; }
  uint16_t ToProgramPort(uint16_t port) const { return port - port_offset; }
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_SETTINGS_H_
