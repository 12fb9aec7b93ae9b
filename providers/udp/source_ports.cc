#include "providers/udp/source_ports.h"

#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "base/net/outer_frame.h"
#include "base/net/socket.h"
#include "base/net/wait.h"
#include "base/random.h"
#include "base/status.h"
#include "providers/udp/filter.h"

namespace metaroce::udp {
namespace {

// Replacing a socket costs as much as tens of sends, so one that serves several peers soon gives up
// connecting for all but the longest runs.
constexpr uint32_t kConnectBackoff = 64;
constexpr uint32_t kMaxSendsToConnect = 65536;

// Failing to open a socket costs as much as several sends.
constexpr uint32_t kUsesBetweenRetries = 64;

bool Pin(const UniqueFd& socket, const Plane& plane) {
  if (setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, plane.interface_name.data(),
                 static_cast<socklen_t>(plane.interface_name.size())) == 0) {
    return true;
  }
  // That takes privilege before Linux 5.7.
  if (errno != EPERM) return false;
  const auto index = static_cast<int>(htonl(plane.interface_index));
  return IsIpv4(plane.address) ? SetOption(socket, IPPROTO_IP, IP_UNICAST_IF, index)
                               : SetOption(socket, IPPROTO_IPV6, IPV6_UNICAST_IF, index);
}

// Never fragments, and ignores ICMP messages that would lower the path's MTU under a connection.
bool FixMtu(const UniqueFd& socket, bool ipv4) {
  return ipv4 ? SetOption(socket, IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE)
              : SetOption(socket, IPPROTO_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE);
}

}  // namespace

void SendSocket::LearnUnusual(const Route& route) {
  if (route.peer != candidate_.peer || route.traffic_class != candidate_.traffic_class) {
    candidate_ = route;
    sends_in_a_row_ = 0;
  }
  if (++sends_in_a_row_ % kSendsToLearn != 0) return;
  if (!IsUsualClass(route.traffic_class) &&
      SetOption(socket_, ipv4_ ? IPPROTO_IP : IPPROTO_IPV6, ipv4_ ? IP_TOS : IPV6_TCLASS,
                route.traffic_class)) {
    traffic_class_ = route.traffic_class;
  }
  if (!IsUsualPeer(route.peer) && sends_in_a_row_ >= sends_to_connect_) {
    sends_in_a_row_ = 0;
    const SocketAddress peer = {route.peer.host, static_cast<uint16_t>(route.peer.port),
                                interface_};
    connected_ = peer.Connect(socket_) == 0;
    stays_connected_ = false;
    peer_ = route.peer;
  }
}

void SendSocket::Replace(UniqueFd socket) {
  socket_ = std::move(socket);
  connected_ = false;
  traffic_class_ = 0;
  sends_in_a_row_ = 0;
  sends_to_connect_ = std::min(sends_to_connect_ * kConnectBackoff, kMaxSendsToConnect);
}

size_t DescriptorLimit() {
  rlimit limit = {};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : SIZE_MAX;
}

absl::StatusOr<SourcePorts> SourcePorts::Open(const Plane& plane, size_t count,
                                              uint64_t buffer_bytes, bool first_shard) {
  SourcePorts ports(plane, count, buffer_bytes);
  METAROCE_RETURN_IF_ERROR(ports.OpenAnother());
  ports.by_entropy_[0] = ports.sockets_[0].get();
  if (!first_shard) ports.descriptor_bound_ = DescriptorLimit() / 2;
  return ports;
}

SourcePorts::SourcePorts(Plane plane, size_t count, uint64_t buffer_bytes)
    : plane_(std::move(plane)),
      buffer_bytes_(buffer_bytes),
      // Devices that start apart neither contend for ports nor repeat each other's paths.
      port_counter_(SystemRandom()),
      by_entropy_(count) {
  sockets_.reserve(count);
  polled_.reserve(count);
}

// Dissolving the association with AF_UNSPEC will not do: the kernel would untie the socket from its
// interface, and an IPv6 one would still match only its old peer's address.
void SourcePorts::Disconnect(SendSocket& socket) {
  absl::StatusOr<UniqueFd> fresh = OpenUnbound();
  // The port is open to sharing only for the moment that both sockets have it.
  const auto share = [&](int on) {
    return SetOption(socket.socket(), SOL_SOCKET, SO_REUSEADDR, on) &&
           SetOption(*fresh, SOL_SOCKET, SO_REUSEADDR, on);
  };
  const bool bound = fresh.ok() && share(1) &&
                     Bind(*fresh, {plane_.address, socket.port()}, plane_.interface_index);
  if (fresh.ok()) share(0);
  if (bound) {
    socket.Replace(*std::move(fresh));
  } else {
    socket.StayConnected();
  }
}

// An epoll set would be cheaper to ask, but the kernel would visit it after every send.
void SourcePorts::ReadErrors(ClosedPorts& closed) {
  polled_.clear();
  for (const auto& socket : sockets_) polled_.push_back({socket->fd(), 0, 0});
  if (WaitForEvents(polled_, Duration::zero()) <= 0) return;
  for (const pollfd& polled : polled_) {
    if ((polled.revents & POLLERR) != 0) closed.ReadErrors(polled.fd);
  }
}

SendSocket& SourcePorts::OpenOrShare(size_t value) {
  SendSocket& shared = *sockets_[value % sockets_.size()];
  if (uses_until_retry_ > 0) {
    --uses_until_retry_;
    return shared;
  }
  const absl::Status status = OpenAnother();
  if (absl::IsUnavailable(status)) {
    uses_until_retry_ = kUsesBetweenRetries;
    return shared;
  }
  by_entropy_[value] = status.ok() ? sockets_.back().get() : &shared;
  return *by_entropy_[value];
}

absl::Status SourcePorts::OpenAnother() {
  METAROCE_ASSIGN_OR_RETURN(UniqueFd socket, OpenUnbound());
  if (static_cast<size_t>(socket.get()) >= descriptor_bound_) {
    return absl::ResourceExhaustedError("the remaining descriptors are left to the program");
  }
  METAROCE_ASSIGN_OR_RETURN(const uint32_t port, BindNextPort(socket));
  sockets_.push_back(std::make_unique<SendSocket>(std::move(socket), plane_, port));
  return absl::OkStatus();
}

absl::StatusOr<UniqueFd> SourcePorts::OpenUnbound() const {
  const bool ipv4 = IsIpv4(plane_.address);
  METAROCE_ASSIGN_OR_RETURN(UniqueFd socket, OpenUdpSocket(ipv4));
  // Nobody reads this socket, so whatever it accepted would stay in memory.
  METAROCE_RETURN_IF_ERROR(AcceptOnly(socket, {}));
  // A datagram is charged to the send buffer until it has left the interface's queue.
  if (!FixMtu(socket, ipv4) || !KeepErrors(socket, ipv4) ||
      !SetBufferSize(socket, SO_SNDBUF, buffer_bytes_)) {
    return SystemError("set up a send socket");
  }
  if (plane_.pinned && !Pin(socket, plane_)) {
    return SystemError("tie a send socket to its interface");
  }
  return socket;
}

// Ports come from a counter (§7.1). Being consecutive, they also select distinct sockets for the
// peer's acks, which take the port modulo the size of its own pool (§7.1.1).
absl::StatusOr<uint32_t> SourcePorts::BindNextPort(const UniqueFd& socket) {
  for (uint32_t tried = 0; tried < kSourcePorts; ++tried) {
    const Endpoint source = {plane_.address, kFirstSourcePort + port_counter_++ % kSourcePorts};
    if (Bind(socket, source, plane_.interface_index)) return source.port;
    if (errno != EADDRINUSE) return BindError(source);
  }
  return absl::ResourceExhaustedError(
      absl::StrCat("UDP ports ", kFirstSourcePort, " to ", kLastUdpPort, " are all taken on ",
                   FormatIpAddress(plane_.address),
                   "; close a device, or lower the other devices' source_ports"));
}

}  // namespace metaroce::udp
