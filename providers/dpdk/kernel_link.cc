#include "providers/dpdk/kernel_link.h"

#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <netinet/ip_icmp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <vector>

#include "base/net/interface_ioctl.h"
#include "base/process/errors.h"
#include "base/status.h"
#include "providers/dpdk/address_resolution.h"

namespace metaroce::dpdk {
namespace {

constexpr uint32_t kEtherTypeOffset = 12;
constexpr uint32_t kIpv4ProtocolOffset = kEthernetHeaderBytes + 9;
constexpr uint32_t kIpv6ProtocolOffset = kEthernetHeaderBytes + 6;

// In classic BPF. Each test leaves the frame at once, or else goes on to the next.
std::vector<sock_filter> ControlFilter(bool ipv6) {
  std::vector<sock_filter> program;
  const auto load = [&](uint16_t size, uint32_t offset) {
    program.push_back({static_cast<uint16_t>(BPF_LD | size | BPF_ABS), 0, 0, offset});
  };
  const auto leave = [&](uint32_t bytes) { program.push_back({BPF_RET | BPF_K, 0, 0, bytes}); };
  const auto keep_if = [&](uint32_t value) {
    program.push_back({BPF_JMP | BPF_JEQ | BPF_K, 0, 1, value});
    leave(KernelLink::kMaxFrameBytes);
  };
  const auto drop_unless = [&](uint32_t value) {
    program.push_back({BPF_JMP | BPF_JEQ | BPF_K, 1, 0, value});
    leave(0);
  };
  // The kernel has taken off any tag, so a VLAN's frame would pass for one of our link.
  load(BPF_W, SKF_AD_OFF + SKF_AD_VLAN_TAG_PRESENT);
  drop_unless(0);
  load(BPF_H, kEtherTypeOffset);
  if (ipv6) {
    drop_unless(kEtherTypeIpv6);
    load(BPF_B, kIpv6ProtocolOffset);
    drop_unless(IPPROTO_ICMPV6);
    load(BPF_B, kEthernetHeaderBytes + kIpv6HeaderBytes);
    for (const uint32_t type : {ICMP6_DST_UNREACH, ND_NEIGHBOR_SOLICIT, ND_NEIGHBOR_ADVERT}) {
      keep_if(type);
    }
  } else {
    keep_if(kEtherTypeArp);
    drop_unless(kEtherTypeIpv4);
    load(BPF_B, kIpv4ProtocolOffset);
    drop_unless(IPPROTO_ICMP);
    load(BPF_B, kEthernetHeaderBytes + kIpv4HeaderBytes);
    keep_if(ICMP_DEST_UNREACH);
  }
  leave(0);
  return program;
}

template <typename Value>
bool SetPacketOption(const UniqueFd& socket, int level, int name, const Value& value) {
  return setsockopt(socket.get(), level, name, &value, sizeof(value)) == 0;
}

}  // namespace

KernelLink::KernelLink(uint32_t interface)
    : interface_(interface), questions_(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {}

std::optional<uint32_t> KernelLink::ReadMtu() const {
  ifreq answer = {};
  if (!AskInterface(questions_, interface_, SIOCGIFMTU, answer)) return std::nullopt;
  return answer.ifr_mtu;
}

bool KernelLink::IsUp() const { return IsRunning(questions_, interface_); }

// It receives nothing until it is bound.
absl::Status KernelLink::OpenPacketSocket() {
  if (packets_.valid()) return absl::OkStatus();
  packets_ = UniqueFd(socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (packets_.valid()) return absl::OkStatus();
  return ErrnoStatus(errno, "cannot open a packet socket, which needs CAP_NET_RAW");
}

absl::Status KernelLink::JoinSolicitedNodes(const IpAddress& address) {
  METAROCE_RETURN_IF_ERROR(OpenPacketSocket());
  const MacAddress group = SolicitedNodes(address).mac;
  packet_mreq membership = {static_cast<int>(interface_), PACKET_MR_MULTICAST, ETH_ALEN, {}};
  std::ranges::copy(group, membership.mr_address);
  if (SetPacketOption(packets_, SOL_PACKET, PACKET_ADD_MEMBERSHIP, membership)) {
    return absl::OkStatus();
  }
  return ErrnoStatus(errno, "cannot join the multicast group of neighbour discovery");
}

absl::Status KernelLink::Listen(bool ipv6) {
  METAROCE_RETURN_IF_ERROR(OpenPacketSocket());
  std::vector<sock_filter> filter = ControlFilter(ipv6);
  const sock_fprog program = {static_cast<uint16_t>(filter.size()), filter.data()};
  // It spares the kernel a copy of all that it sends.
  SetPacketOption(packets_, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1);
  // A socket for one protocol would miss the frames of an interface in a bond or a bridge.
  sockaddr_ll link = {};
  link.sll_family = AF_PACKET;
  link.sll_protocol = htons(ETH_P_ALL);
  link.sll_ifindex = static_cast<int>(interface_);
  if (SetPacketOption(packets_, SOL_SOCKET, SO_ATTACH_FILTER, program) &&
      bind(packets_.get(), reinterpret_cast<const sockaddr*>(&link), sizeof(link)) == 0) {
    return absl::OkStatus();
  }
  return ErrnoStatus(errno, "cannot listen for ARP on the kernel's interface");
}

std::span<const std::byte> KernelLink::Receive(std::span<std::byte, kMaxFrameBytes> buffer) const {
  return buffer.first(std::max<ssize_t>(recv(packets_.get(), buffer.data(), buffer.size(), 0), 0));
}

}  // namespace metaroce::dpdk
