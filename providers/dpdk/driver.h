// What must be known of a port's driver beyond what it says. Virtual drivers misreport their
// largest frame, their queues, their rate and their carrier.
#ifndef METAROCE_PROVIDERS_DPDK_DRIVER_H_
#define METAROCE_PROVIDERS_DPDK_DRIVER_H_

#include <rte_ethdev.h>

#include <cstdint>

namespace metaroce::dpdk {

struct DriverTraits {
  // The largest payload of an Ethernet frame.
  uint32_t max_mtu = 0;
  // If not 0, the driver has a ring of its own of so many frames. It copies to and from that ring,
  // keeps no buffer, and has no MTU to set.
  uint32_t own_ring = 0;
  // If not 0, the kernel's interface, which knows the MTU and the carrier.
  uint32_t interface = 0;
  // Whether it is a real NIC, whose link takes time to come up, and whose rate is true.
  bool physical = false;
  bool memif = false;
  bool memif_client = false;
  const char* mtu_remedy = "use another port";
};

DriverTraits TraitsOf(const rte_eth_dev_info& info);

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_DRIVER_H_
