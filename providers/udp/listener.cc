#include "providers/udp/listener.h"

#include <linux/sock_diag.h>
#include <net/if.h>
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

// The planes of each socket. One that is bound to the wildcard address outside any VRF would keep
// the UDP port from those within.
std::vector<std::span<const Plane>> BySocket(std::span<const Plane> planes) {
  std::vector<std::span<const Plane>> each;
  bool apart = false;
  for (size_t i = 0; i < planes.size(); ++i) {
    const auto same = [&](const Plane& other) {
      return other.address == planes[i].address && other.vrf == planes[i].vrf &&
             !IsIpv6LinkLocal(other.address);
    };
    if (IsUnspecified(planes[i].address) || std::ranges::any_of(planes.first(i), same)) continue;
    each.push_back(planes.subspan(i, 1));
    apart = apart || planes[i].vrf != each.front().front().vrf;
  }
  return apart ? each : std::vector{planes};
}

absl::Status JoinVrf(const UniqueFd& socket, std::span<const Plane> planes) {
  const auto plane = std::ranges::find_if(planes, &Plane::vrf);
  if (plane == planes.end()) return absl::OkStatus();
  const std::string& name = plane->vrf_name;
  // Under `ip vrf exec` it has joined already, and may not be moved without privilege.
  if (GetOption<std::array<char, IFNAMSIZ>>(socket, SOL_SOCKET, SO_BINDTODEVICE).data() == name ||
      setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, name.data(), name.size()) == 0) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot listen in the VRF ", name, " of plane ", FormatIpAddress(plane->address), ": ",
      DescribeErrno(errno), "; start the program with `ip vrf exec ", name, "`"));
}

// `several` is whether the device has more than one plane.
absl::StatusOr<UniqueFd> OpenUnbound(std::span<const Plane> planes, const Config& config,
                                     bool several) {
  const bool ipv4 = std::ranges::any_of(planes, HasIpv4);
  const bool ipv6 = !std::ranges::all_of(planes, HasIpv4);

  METAROCE_ASSIGN_OR_RETURN(UniqueFd socket, OpenUdpSocket(!ipv6));
  if (!AskForMetadata(socket, ipv4, ipv6, several) || !AllowEarlyBind(socket, planes[0]) ||
      !SetBufferSize(socket, SO_RCVBUF, config.socket_buffer_bytes)) {
    return SystemError("set up the receive socket");
  }
  METAROCE_RETURN_IF_ERROR(JoinVrf(socket, planes));
  // A kernel may lack either of these. §4.1: a UDP checksum of zero is no reason to reject.
  if (ipv6) SetOption(socket, SOL_UDP, UDP_NO_CHECK6_RX, 1);
  if (config.offload) SetOption(socket, SOL_UDP, UDP_GRO, 1);

  // The filter goes on before the bind, so that no datagram arrives unfiltered.
  if (planes.size() > 1) METAROCE_RETURN_IF_ERROR(AcceptOnly(socket, planes));
  return socket;
}

const IpAddress& AddressToBind(std::span<const Plane> planes) {
  if (planes.size() == 1) return planes[0].address;
  return std::ranges::all_of(planes, HasIpv4) ? kAnyIpv4 : kAnyIpv6;
}

}  // namespace

absl::StatusOr<Listener> Listener::Open(std::span<const Plane> planes, const Config& config,
                                        bool first_shard) {
  if (config.udp_port == 0 || config.udp_port > kLastUdpPort) {
    return absl::InvalidArgumentError(
        absl::StrCat("udp_port must be 1 to ", kLastUdpPort, ", not ", config.udp_port));
  }
  const std::vector<std::span<const Plane>> groups = BySocket(planes);
  const uint32_t first = config.udp_port;
  const uint32_t last = std::min(first + kPorts - 1, kLastUdpPort);
  const uint32_t count = (last - first + 1) / (first_shard ? 1 : 2);
  std::vector<UniqueFd> sockets;
  for (uint32_t i = 0; i < count; ++i) {
    const uint32_t port = first_shard ? first + i : last - i;
    size_t bound = 0;
    for (; bound < groups.size(); ++bound) {
      if (bound == sockets.size()) {
        METAROCE_ASSIGN_OR_RETURN(sockets.emplace_back(),
                                  OpenUnbound(groups[bound], config, planes.size() > 1));
      }
      const Endpoint endpoint = {AddressToBind(groups[bound]), port};
      if (Bind(sockets[bound], endpoint, groups[bound][0].interface_index)) continue;
      if (errno != EADDRINUSE) return BindError(endpoint);
      break;
    }
    if (bound == groups.size()) return Listener(std::move(sockets), port);
    if (bound > 0) sockets.clear();
  }
  return absl::ResourceExhaustedError(
      absl::StrCat("UDP ports ", first, " to ", last, " are all taken on ",
                   FormatIpAddress(AddressToBind(planes)),
                   "; close a device, lower threads, or choose another udp_port"));
}

// The listener gets SO_REUSEPORT only now. With it from the start, a second device of the same user
// would have bound the same UDP port.
absl::StatusOr<UniqueFd> Listener::OpenFurther(std::span<const Plane> planes,
                                               const Config& config) const {
  METAROCE_ASSIGN_OR_RETURN(UniqueFd further, OpenUnbound(planes, config, planes.size() > 1));
  if (!SetOption(socket(), SOL_SOCKET, SO_REUSEPORT, 1) ||
      !SetOption(further, SOL_SOCKET, SO_REUSEPORT, 1) ||
      !Bind(further, {AddressToBind(planes), port_}, planes[0].interface_index)) {
    return SystemError("add a receive socket");
  }
  return further;
}

Listener::Listener(std::vector<UniqueFd> sockets, uint32_t port)
    : sockets_(std::move(sockets)),
      port_(port),
      buffer_bytes_(static_cast<size_t>(GetOption(socket(), SOL_SOCKET, SO_RCVBUF))) {}

void Listener::Wake(std::span<const Plane> planes) const {
  const std::vector<std::span<const Plane>> groups = BySocket(planes);
  for (size_t i = 0; i < groups.size(); ++i) {
    for (const Plane& plane : groups[i]) {
      if (IsUnspecified(plane.address)) continue;
      RawAddress self;
      const socklen_t length = ToRawAddress({plane.address, port_}, plane.interface_index, self);
      sendto(sockets_[i].get(), "", 0, MSG_DONTROUTE, &self.any, length);
    }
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
