// How a frame gets to the receive queue of its shard.
#ifndef METAROCE_PROVIDERS_DPDK_STEERING_H_
#define METAROCE_PROVIDERS_DPDK_STEERING_H_

#include <rte_flow.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "providers/dpdk/headers.h"

namespace metaroce::dpdk {

// The rte_flow rules of a started port, which last as long as this.
class Steering {
 public:
  // Steers UDP port `udp_port` + i to queue i. A port that `spreads` other frames over its queues
  // even without RSS, as tap does, gets a further rule that takes them to queue 0. Null if the
  // driver refuses any rule.
  static std::unique_ptr<Steering> Create(uint16_t port, bool ipv6, uint32_t udp_port,
                                          uint16_t queues, bool spreads);

  explicit Steering(uint16_t port) : port_(port) {}
  Steering(const Steering&) = delete;
  Steering& operator=(const Steering&) = delete;
  ~Steering();

 private:
  // The lowest `priority` is tried first.
  bool AddRule(uint32_t priority, std::span<const rte_flow_item> pattern, uint16_t queue);

  uint16_t port_;
  std::vector<rte_flow*> rules_;
};

// The frame in which a memif client says how many queues it has. Returns its size.
size_t WriteQueueCount(const MacAddress& self, uint16_t queues, std::byte* frame);
// Nothing unless it is such a frame.
std::optional<uint16_t> ReadQueueCount(std::span<const std::byte> frame);

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_STEERING_H_
