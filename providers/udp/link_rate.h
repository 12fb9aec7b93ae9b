// What a driver says of its link's rate, and whether to believe it. The engine paces itself to a
// rate that we report, so none is better than an invented one.

#ifndef METAROCE_PROVIDERS_UDP_LINK_RATE_H_
#define METAROCE_PROVIDERS_UDP_LINK_RATE_H_

#include <cstdint>
#include <optional>

#include "base/unique_fd.h"

namespace metaroce::udp {

struct RateClaim {
  uint32_t mbps = 0;
  bool full_duplex = false;
  // Whether the driver lists what its hardware supports. veth, tun, bridges, bonds and virtio name
  // a speed and list nothing.
  bool has_modes = false;
};

// Both ask as AskEthtool() does, and so may wait.
std::optional<RateClaim> QueryRate(const UniqueFd& socket, uint32_t interface);
bool HasCarrier(const UniqueFd& socket, uint32_t interface);

// False only where the processor says so.
bool MayBeVirtualMachine();

// 0 unless the claim is that of a real link.
uint32_t BelievedMbps(const RateClaim& claim, bool virtual_machine);

}  // namespace metaroce::udp

#endif  // METAROCE_PROVIDERS_UDP_LINK_RATE_H_
