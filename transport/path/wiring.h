#ifndef METAROCE_TRANSPORT_PATH_WIRING_H_
#define METAROCE_TRANSPORT_PATH_WIRING_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "metaroce/config.h"

namespace metaroce::transport {

// One of our ports and one of the peer's (§7.5.2). In a multi-plane fabric it is a plane.
struct PortPair {
  uint8_t local = 0;
  uint8_t remote = 0;

  friend bool operator==(const PortPair&, const PortPair&) = default;
};

inline bool IsWired(const Wiring& wiring, PortPair pair) {
  return (wiring[pair.local] >> pair.remote & 1) != 0;
}

// The pairs to which flows are first assigned, in order (§7.5.3), such that the wired ports of each
// end get even shares. A pair may repeat. The result is empty if the wiring joins no ports.
std::vector<PortPair> InitialPairs(const Wiring& wiring, size_t local_ports, size_t remote_ports);

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_PATH_WIRING_H_
