// Makes af_packet ports behave as the source of a NIC's driver says. It takes the place of some of
// DPDK's functions, since distributions ship no headers for writing a driver.

#ifndef METAROCE_TESTS_PROVIDERS_DPDK_FAKE_NIC_H_
#define METAROCE_TESTS_PROVIDERS_DPDK_FAKE_NIC_H_

#include <cstddef>
#include <cstdint>
#include <string>

namespace metaroce::testing {

struct FakeNic {
  // With none, ports are left as they are. "mlx5_pci" and "net_mlx4" share the interface with the
  // kernel, and match what those drivers match. Any other has no rte_flow.
  std::string driver = {};
  // It claims more, as a virtual function does.
  uint16_t most_mtu = 9000;
  // Longer frames arrive in two buffers.
  uint16_t segment_bytes = UINT16_MAX;

  // What has been done to it.
  uint16_t configured_mtu = 0;
  uint16_t set_mtu = 0;
  bool changed_modes = false;
  // The frames that it gave to DPDK, and which a shared NIC thereby kept from the kernel.
  size_t frames_taken = 0;
};

FakeNic& TheFakeNic();

}  // namespace metaroce::testing

#endif  // METAROCE_TESTS_PROVIDERS_DPDK_FAKE_NIC_H_
