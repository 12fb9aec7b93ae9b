// A provider shows no outer headers, so a capture gets ones that are made up from each route.

#ifndef METAROCE_PROVIDERS_WRAPPERS_CAPTURE_OUTER_HEADERS_H_
#define METAROCE_PROVIDERS_WRAPPERS_CAPTURE_OUTER_HEADERS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "metaroce/config.h"
#include "metaroce/provider.h"

namespace metaroce::capture {

// The devices of one host listen on this many ports, from kDefaultPort.
inline constexpr uint32_t kListeningPorts = 256;

enum class Direction : uint8_t { kSent, kReceived };

class OuterHeaders {
 public:
  // `info` must outlive this.
  explicit OuterHeaders(const ProviderInfo& info);

  // All that goes before the PDU in an Ethernet frame. It stays valid until the next call.
  std::span<const std::byte> For(const Datagram& datagram, Direction direction);

 private:
  const ProviderInfo& info_;
  Encapsulation encapsulation_ = Encapsulation::kUdp;
  bool has_udp_ports_;
  std::array<std::byte, 64> bytes_ = {};
};

}  // namespace metaroce::capture

#endif  // METAROCE_PROVIDERS_WRAPPERS_CAPTURE_OUTER_HEADERS_H_
