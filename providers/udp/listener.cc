#include "providers/udp/listener.h"

#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/net/outer_frame.h"
#include "base/net/socket.h"
#include "base/net/socket_address.h"
#include "base/status.h"
#include "providers/udp/filter.h"

namespace metaroce::udp {
namespace {

// One for each value of ProviderInfo::instance.
constexpr uint32_t kPorts = 256;

// Asks for the control messages that Receiver reads, and for no others.
bool AskForMetadata(const UniqueFd& socket, bool ipv4, bool ipv6, bool destination) {
  if (ipv4 && !SetOption(socket, IPPROTO_IP, IP_RECVTOS, 1)) return false;
  if (!ipv6) return !destination || SetOption(socket, IPPROTO_IP, IP_PKTINFO, 1);
  // On a dual-stack socket IPV6_PKTINFO describes IPv4 datagrams too, with mapped addresses.
  return SetOption(socket, IPPROTO_IPV6, IPV6_V6ONLY, ipv4 ? 0 : 1) &&
         SetOption(socket, IPPROTO_IPV6, IPV6_RECVTCLASS, 1) &&
         (!destination || SetOption(socket, IPPROTO_IPV6, IPV6_RECVPKTINFO, 1));
}

bool HasIpv4(const Plane& plane) { return IsIpv4(plane.address); }

absl::StatusOr<UniqueFd> OpenUnbound(std::span<const Plane> planes, const Config& config) {
  const bool ipv4 = std::ranges::any_of(planes, HasIpv4);
  const bool ipv6 = !std::ranges::all_of(planes, HasIpv4);
  const bool wildcard = planes.size() > 1;

  METAROCE_ASSIGN_OR_RETURN(UniqueFd socket, OpenUdpSocket(!ipv6));
  if (!AskForMetadata(socket, ipv4, ipv6, wildcard) ||
      !SetBufferSize(socket, SO_RCVBUF, config.socket_buffer_bytes)) {
    return SystemError("set up the receive socket");
  }
  // A kernel may lack either of these. §4.1: a UDP checksum of zero is no reason to reject.
  if (ipv6) SetOption(socket, SOL_UDP, UDP_NO_CHECK6_RX, 1);
  if (config.offload) SetOption(socket, SOL_UDP, UDP_GRO, 1);

  // The filter goes on before the bind, so that no datagram arrives unfiltered.
  if (wildcard) METAROCE_RETURN_IF_ERROR(AcceptOnly(socket, planes));
  return socket;
}

const IpAddress& AddressToBind(std::span<const Plane> planes) {
  if (planes.size() == 1) return planes[0].address;
  return std::ranges::all_of(planes, HasIpv4) ? kAnyIpv4 : kAnyIpv6;
}

absl::StatusOr<uint32_t> BindFirstFree(const UniqueFd& socket, const IpAddress& address,
                                       uint32_t interface, uint32_t first, bool first_shard) {
  const uint32_t last = std::min(first + kPorts - 1, kLastUdpPort);
  const uint32_t count = (last - first + 1) / (first_shard ? 1 : 2);
  for (uint32_t i = 0; i < count; ++i) {
    const uint32_t port = first_shard ? first + i : last - i;
    if (Bind(socket, {address, port}, interface)) return port;
    if (errno != EADDRINUSE) return BindError({address, port});
  }
  return absl::ResourceExhaustedError(absl::StrCat(
      "UDP ports ", first, " to ", last, " are all taken on ", FormatIpAddress(address),
      "; close a device, lower threads, or choose another udp_port"));
}

}  // namespace

absl::StatusOr<Listener> Listener::Open(std::span<const Plane> planes, const Config& config,
                                        bool first_shard) {
  if (config.udp_port == 0 || config.udp_port > kLastUdpPort) {
    return absl::InvalidArgumentError(
        absl::StrCat("udp_port must be 1 to ", kLastUdpPort, ", not ", config.udp_port));
  }
  METAROCE_ASSIGN_OR_RETURN(UniqueFd socket, OpenUnbound(planes, config));
  METAROCE_ASSIGN_OR_RETURN(const uint32_t port,
                            BindFirstFree(socket, AddressToBind(planes), planes[0].interface_index,
                                          config.udp_port, first_shard));
  return Listener(std::move(socket), port);
}

// The listener gets SO_REUSEPORT only now. With it from the start, a second device of the same user
// would have bound the same UDP port.
absl::StatusOr<UniqueFd> Listener::OpenFurther(std::span<const Plane> planes,
                                               const Config& config) const {
  METAROCE_ASSIGN_OR_RETURN(UniqueFd socket, OpenUnbound(planes, config));
  if (!SetOption(socket_, SOL_SOCKET, SO_REUSEPORT, 1) ||
      !SetOption(socket, SOL_SOCKET, SO_REUSEPORT, 1) ||
      !Bind(socket, {AddressToBind(planes), port_}, planes[0].interface_index)) {
    return SystemError("add a receive socket");
  }
  return socket;
}

Listener::Listener(UniqueFd socket, uint32_t port)
    : socket_(std::move(socket)),
      port_(port),
      buffer_bytes_(static_cast<size_t>(GetOption(socket_, SOL_SOCKET, SO_RCVBUF))) {}

void Listener::Wake(std::span<const Plane> planes) const {
  for (const Plane& plane : planes) {
    RawAddress self;
    const socklen_t length = ToRawAddress({plane.address, port_}, plane.interface_index, self);
    sendto(fd(), "", 0, MSG_DONTROUTE, reinterpret_cast<const sockaddr*>(&self), length);
  }
}

size_t Listener::CapacityBytes() const {
  // Unless it is coalesced, a datagram of just over 4 KiB is charged for an allocation of 8 KiB and
  // for its descriptor: a little over twice its size.
  return buffer_bytes_ * 15 / 32;
}

// The kernel charges a datagram its "truesize": an sk_buff, and an allocation of a power of two
// that also holds the outer headers and an skb_shared_info.
size_t Listener::Capacity(size_t pdu_bytes) const {
  constexpr size_t kDescriptorBytes = 256;
  constexpr size_t kBesidePduBytes = 128 + 320;
  // A NIC's driver commonly gives each frame half a page, however short it is.
  constexpr size_t kLeastAllocation = 2048;
  const size_t charge =
      std::bit_ceil(std::max(pdu_bytes + kBesidePduBytes, kLeastAllocation)) + kDescriptorBytes;
  // Acks and other control packets share the socket.
  return std::max<size_t>(buffer_bytes_ * 31 / 32 / charge, 1);
}

uint64_t DropsOf(const UniqueFd& socket) {
  return GetOption<std::array<uint32_t, SK_MEMINFO_VARS>>(socket, SOL_SOCKET,
                                                          SO_MEMINFO)[SK_MEMINFO_DROPS];
}

}  // namespace metaroce::udp
