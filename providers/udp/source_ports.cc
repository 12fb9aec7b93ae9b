#include "providers/udp/source_ports.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/str_cat.h"
#include "base/net/socket.h"
#include "base/net/wait.h"
#include "base/status.h"
#include "providers/udp/descriptor_share.h"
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

bool SendSocket::Replace(const UniqueFd& socket) {
  if (dup3(socket.get(), fd(), O_CLOEXEC) < 0) return false;
  connected_ = false;
  traffic_class_ = 0;
  sends_in_a_row_ = 0;
  sends_to_connect_ = std::min(sends_to_connect_ * kConnectBackoff, kMaxSendsToConnect);
  return true;
}

absl::StatusOr<SourcePorts> SourcePorts::Open(const Plane& plane, size_t count,
                                              uint64_t buffer_bytes, PortPlan plan) {
  SourcePorts ports(plane, count, buffer_bytes, plan);
  METAROCE_RETURN_IF_ERROR(ports.OpenFirst());
  PrepareShare(ports.sockets_[0]->socket());
  return ports;
}

SourcePorts::SourcePorts(Plane plane, size_t count, uint64_t buffer_bytes, PortPlan plan)
    : plane_(std::move(plane)), buffer_bytes_(buffer_bytes), plan_(plan), values_(count) {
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
  if (!bound || !socket.Replace(*fresh)) socket.StayConnected();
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

void SourcePorts::Review(ClosedPorts& closed) {
  if (!needs_review_) return;
  ReadErrors(closed);
  // Value 0 always has the first socket.
  const std::span<Value> further = std::span(values_).subspan(1);
  for (Value& value : further) {
    if (!std::exchange(value.used, false)) Assign(value, nullptr);
  }
  std::erase_if(sockets_, [](const auto& socket) { return socket->users() == 0; });

  const size_t excess = ExcessOf(sockets_.size() - 1);
  for (size_t i = 0; i < excess; ++i) {
    for (Value& value : further) {
      if (value.socket == sockets_.back().get()) Assign(value, nullptr);
    }
    sockets_.pop_back();
  }
  exhausted_ = excess > 0;
  for (size_t i = 1; i < values_.size() && !exhausted_; ++i) {
    if (values_[i].socket != nullptr && values_[i].socket->users() > 1) {
      exhausted_ = !OpenFurther(i).ok();
    }
  }
  needs_review_ = exhausted_ || std::ranges::any_of(further, &Value::socket);
}

SendSocket& SourcePorts::OpenOrShare(size_t value) {
  needs_review_ = true;
  SendSocket& shared = *sockets_[value % sockets_.size()];
  if (uses_until_retry_ > 0) {
    --uses_until_retry_;
    return shared;
  }
  if (!exhausted_) {
    const absl::Status status = OpenFurther(value);
    if (status.ok()) return *values_[value].socket;
    if (absl::IsUnavailable(status)) {
      uses_until_retry_ = kUsesBetweenRetries;
      return shared;
    }
    exhausted_ = true;
  }
  Assign(values_[value], &shared);
  return shared;
}

// The range is only a recommendation (§7.1), so where others have taken it, any port will do.
absl::Status SourcePorts::OpenFirst() {
  METAROCE_ASSIGN_OR_RETURN(UniqueFd socket, OpenUnbound());
  std::vector<uint16_t> ports = plan_.Candidates(0);
  ports.push_back(0);
  return Add(std::move(socket), ports, 0);
}

absl::Status SourcePorts::OpenFurther(size_t value) {
  const auto none = [] { return absl::ResourceExhaustedError("no descriptor is spare"); };
  if (!MayHoldAnother(sockets_.size() - 1)) return none();
  METAROCE_ASSIGN_OR_RETURN(UniqueFd socket, OpenUnbound());
  socket = MoveToShare(std::move(socket));
  return socket.valid() ? Add(std::move(socket), plan_.Candidates(value), value) : none();
}

absl::StatusOr<UniqueFd> SourcePorts::OpenUnbound() const {
  const bool ipv4 = IsIpv4(plane_.address);
  METAROCE_ASSIGN_OR_RETURN(UniqueFd socket, OpenUdpSocket(ipv4));
  // Nobody reads this socket, so whatever it accepted would stay in memory.
  METAROCE_RETURN_IF_ERROR(AcceptOnly(socket, {}));
  // A datagram is charged to the send buffer until it has left the interface's queue.
  if (!FixMtu(socket, ipv4) || !KeepErrors(socket, ipv4) || !AllowEarlyBind(socket, plane_) ||
      !SetBufferSize(socket, SO_SNDBUF, buffer_bytes_)) {
    return SystemError("set up a send socket");
  }
  if (plane_.pinned && !Pin(socket, plane_)) {
    return SystemError("tie a send socket to its interface");
  }
  return socket;
}

absl::Status SourcePorts::Add(UniqueFd socket, std::span<const uint16_t> ports, size_t value) {
  for (const uint16_t port : ports) {
    if (Bind(socket, {plane_.address, port}, plane_.interface_index)) {
      const uint16_t bound = port != 0 ? port : SocketAddress::LocalOf(socket).port;
      sockets_.push_back(std::make_unique<SendSocket>(std::move(socket), plane_, bound));
      Assign(values_[value], sockets_.back().get());
      return absl::OkStatus();
    }
    if (errno != EADDRINUSE) return BindError({plane_.address, port});
  }
  return absl::ResourceExhaustedError(absl::StrCat(
      "every UDP source port is taken on ", FormatIpAddress(plane_.address),
      "; `ss -uap` shows by whom, and sysctl net.ipv4.ip_local_port_range gives more"));
}

void SourcePorts::Assign(Value& value, SendSocket* socket) {
  if (value.socket != nullptr) value.socket->RemoveUser();
  if (socket != nullptr) socket->AddUser();
  value.socket = socket;
}

}  // namespace metaroce::udp
