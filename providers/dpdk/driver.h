// What must be known of a port's driver beyond what it says. Virtual drivers misreport their
// largest frame, their queues, their rate and their carrier.
#ifndef METAROCE_PROVIDERS_DPDK_DRIVER_H_
#define METAROCE_PROVIDERS_DPDK_DRIVER_H_

#include <rte_ethdev.h>

#include <cstdint>
#include <optional>

namespace metaroce::dpdk {

struct DriverTraits {
  // The largest payload of an Ethernet frame.
  uint32_t max_mtu = 0;
  uint32_t min_mtu = 0;
  // The most of a frame that the NIC puts in one buffer.
  uint32_t max_segment = UINT32_MAX;
  // Whether it can receive a longer frame in several buffers.
  bool scatters = false;
  // If not 0, the driver has a ring of its own of so many frames. It copies to and from that ring,
  // keeps no buffer, and has no MTU to set.
  uint32_t own_ring = 0;
  // If not 0, the kernel spreads frames over so many receive queues, configured or not.
  uint16_t spread_queues = 0;
  // If not 0, the kernel's interface on the same link. Its MTU and modes are not ours to change.
  uint32_t interface = 0;
  // Whether each frame goes to either us or the kernel's driver, which keeps the NIC.
  bool bifurcated = false;
  // Whether it is a real NIC, whose link takes time to come up, and whose rate is true.
  bool physical = false;
  bool memif = false;
  bool memif_client = false;
  const char* mtu_remedy = "use another port";
};

DriverTraits TraitsOf(const rte_eth_dev_info& info);

// How a port receives frames of some MTU.
struct FrameSizes {
  uint32_t mtu = 0;       // The most that we use.
  uint32_t port_mtu = 0;  // What the port is set to.
  uint32_t buffer_bytes = 0;
  // How many of the ring's buffers our longest frame takes.
  uint32_t segments = 1;
  bool scatter = false;
};

// As near to `wanted_mtu` as the port goes. `kernel_mtu` is that of DriverTraits::interface.
FrameSizes FitFrames(const DriverTraits& traits, uint32_t wanted_mtu,
                     std::optional<uint32_t> kernel_mtu);

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_DRIVER_H_
