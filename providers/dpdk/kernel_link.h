// The kernel's interface on a link that a port shares with it.
//
// A bifurcated NIC gives each frame to us or to the kernel, and its rules cannot tell ARP for our
// address from ARP for the kernel's. So all ARP, neighbour discovery and ICMP stay with the kernel,
// which ignores what is for our address, and a packet socket shows us copies.
#ifndef METAROCE_PROVIDERS_DPDK_KERNEL_LINK_H_
#define METAROCE_PROVIDERS_DPDK_KERNEL_LINK_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "base/net/ip_address.h"
#include "base/unique_fd.h"

namespace metaroce::dpdk {

// Nothing that it does outlasts it, or the process.
class KernelLink {
 public:
  // More than any message that we read, or than we read of one.
  static constexpr size_t kMaxFrameBytes = 256;

  explicit KernelLink(uint32_t interface);

  // Nothing if this network namespace has no such interface.
  std::optional<uint32_t> ReadMtu() const;
  bool IsUp() const;

  // Has the NIC accept the multicast of neighbour solicitations for an IPv6 address.
  absl::Status JoinSolicitedNodes(const IpAddress& address);

  // From now on Receive() gives the ARP, neighbour discovery and ICMP errors of this family.
  absl::Status Listen(bool ipv6);
  // The part of `buffer` that it filled, which is empty if nothing waits.
  std::span<const std::byte> Receive(std::span<std::byte, kMaxFrameBytes> buffer) const;

 private:
  absl::Status OpenPacketSocket();

  uint32_t interface_;
  UniqueFd questions_;
  UniqueFd packets_;
};

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_KERNEL_LINK_H_
