#include "transport/path/wiring.h"

#include <array>
#include <bit>
#include <numeric>
#include <optional>

namespace metaroce::transport {

std::vector<PortPair> InitialPairs(const Wiring& wiring, size_t local_ports, size_t remote_ports) {
  std::vector<uint8_t> locals;
  uint32_t remotes = 0;
  for (size_t local = 0; local < local_ports; ++local) {
    const uint32_t reached = wiring[local] & ((1U << remote_ports) - 1);
    if (reached != 0) locals.push_back(local);
    remotes |= reached;
  }

  // Go through our ports in rotation, and give each the least used remote port that it reaches.
  std::vector<PortPair> pairs(std::lcm(locals.size(), std::popcount(remotes)));
  std::array<uint32_t, kMaxPlanes> uses = {};
  for (size_t i = 0; i < pairs.size(); ++i) {
    const uint8_t local = locals[i % locals.size()];
    std::optional<uint8_t> best;
    for (size_t step = 0; step < remote_ports; ++step) {
      const auto remote = static_cast<uint8_t>((i + step) % remote_ports);
      if (IsWired(wiring, {local, remote}) && (!best || uses[remote] < uses[*best])) best = remote;
    }
    pairs[i] = {local, best.value_or(0)};
    ++uses[pairs[i].remote];
  }
  return pairs;
}

}  // namespace metaroce::transport
