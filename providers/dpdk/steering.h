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

#include "absl/status/statusor.h"
#include "providers/dpdk/headers.h"

namespace metaroce::dpdk {

// The frames that are ours.
struct Destination {
  MacAddress mac = {};
  uint16_t ether_type = 0;
  // With IP. Shard i listens on `udp_port` + i.
  IpAddress ip = {};
  uint32_t udp_port = 0;

  bool ipv6() const { return ether_type == kEtherTypeIpv6; }
  bool has_ip() const { return ipv6() || ether_type == kEtherTypeIpv4; }
};

// Has a stopped port receive nothing but what a rule takes. A failure's message is the driver's.
absl::Status Isolate(uint16_t port);

// The rte_flow rules of a started port, which last as long as this.
class Steering {
 public:
  // Where the frames go that no rule takes.
  enum class Others : uint8_t {
    kFirstQueue,
    kAnyQueue,  // Even without RSS, as on tap. A further rule then takes them to queue 0.
    kKernel,    // The port is isolated.
  };

  // Steers the frames of shard i to queue i. A failure's message is the driver's.
  static absl::StatusOr<std::unique_ptr<Steering>> Create(uint16_t port, const Destination& ours,
                                                          uint16_t queues, Others others);

  explicit Steering(uint16_t port) : port_(port) {}
  Steering(const Steering&) = delete;
  Steering& operator=(const Steering&) = delete;
  ~Steering();

 private:
  // The lowest `priority` is tried first.
  absl::Status AddRule(uint32_t priority, std::span<const rte_flow_item> pattern, uint16_t queue);
  absl::Status AddShard(const Destination& ours, uint16_t queue, bool isolated);

  uint16_t port_;
  std::vector<rte_flow*> rules_;
};

// The frame in which a memif client says how many queues it has. Returns its size.
size_t WriteQueueCount(const MacAddress& self, uint16_t queues, std::byte* frame);
// Nothing unless it is such a frame.
std::optional<uint16_t> ReadQueueCount(std::span<const std::byte> frame);

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_STEERING_H_
