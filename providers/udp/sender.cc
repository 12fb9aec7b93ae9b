#include "providers/udp/sender.h"

#include <netinet/in.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/net/outer_frame.h"
#include "base/net/socket.h"
#include "base/status.h"
#include "providers/udp/descriptor_share.h"

namespace metaroce::udp {
namespace {

constexpr size_t kMinPortsPerPlane = 4;
// A flow needs a second path to move to.
constexpr size_t kMinPortsOfFurtherShard = 2;
// The most that `threads = 0` stands for.
constexpr size_t kDefaultShards = 16;

// Each retry needs a new ICMP error within a microsecond, so only a flood of them gets this far.
constexpr int kMaxRetries = 64;

// A kernel without UDP_SEGMENT ignores the control message and sends a run as one datagram, so no
// error would tell us.
bool KernelSegments(int fd) {
  int size = 0;
  socklen_t length = sizeof(size);
  return getsockopt(fd, SOL_UDP, UDP_SEGMENT, &size, &length) == 0;
}

// Older kernels count the UDP and IP headers towards their limit of 64 segments. That leaves 63, or
// fewer of a size below those headers'.
size_t MostBytesOfRun(size_t segment, size_t most_segments) {
  constexpr size_t kHeaderBytes = kUdpHeaderBytes + kIpv6HeaderBytes;
  return std::min(kMaxSendBytes, (most_segments + 1) * segment - kHeaderBytes);
}

size_t RunLength(std::span<const Datagram> datagrams, size_t most_segments) {
  const size_t segment = datagrams[0].bytes.size();
  const size_t most = std::min(datagrams.size(), most_segments);
  const size_t most_bytes = MostBytesOfRun(segment, most_segments);
  size_t bytes = segment;
  size_t count = 1;
  while (count < most && datagrams[count].route == datagrams[0].route) {
    const size_t size = datagrams[count].bytes.size();
    if (size == 0 || size > segment || bytes + size > most_bytes) break;
    bytes += size;
    ++count;
    if (size < segment) break;
  }
  return count;
}

// Between them, the further shards get no more than four times what the first has.
size_t PortsPerPlane(const Config& config, size_t planes, bool first_shard) {
  const size_t first =
      std::clamp<size_t>(config.source_ports / planes, kMinPortsPerPlane, kSourcePorts);
  if (first_shard) return first;
  const size_t shards = config.threads != 0 ? config.threads : kDefaultShards;
  return std::clamp(4 * first / std::max<size_t>(shards - 1, 1), kMinPortsOfFurtherShard, first);
}

template <typename T>
void AddControl(msghdr& message, int level, int type, T value) {
  auto* control = reinterpret_cast<cmsghdr*>(static_cast<std::byte*>(message.msg_control) +
                                             message.msg_controllen);
  control->cmsg_len = CMSG_LEN(sizeof(value));
  control->cmsg_level = level;
  control->cmsg_type = type;
  std::memcpy(CMSG_DATA(control), &value, sizeof(value));
  message.msg_controllen += CMSG_SPACE(sizeof(value));
}

}  // namespace

absl::StatusOr<Sender> Sender::Open(std::span<const Plane> planes, const Config& config,
                                    uint32_t port, bool first_shard) {
  Sender sender;
  sender.entropy_values_ = static_cast<uint32_t>(PortsPerPlane(config, planes.size(), first_shard));
  for (const Plane& plane : planes) {
    METAROCE_ASSIGN_OR_RETURN(
        SourcePorts ports,
        SourcePorts::Open(plane, sender.entropy_values_, config.socket_buffer_bytes,
                          PortPlan(config.udp_port, port)));
    const bool segmentation = config.offload && KernelSegments(ports.Get(0).fd());
    sender.planes_.push_back(
        {std::move(ports), plane.interface_index, IsIpv4(plane.address), segmentation});
  }
  return sender;
}

void Sender::Send(Time now, std::span<const Datagram> datagrams) {
  while (!datagrams.empty()) {
    const Route& route = datagrams[0].route;
    SendSocket* socket = Find(route);
    if (socket == nullptr) {
      ++drops_;
      datagrams = datagrams.subspan(1);
      continue;
    }
    PlaneSockets& plane = planes_[route.plane];
    if (socket->IsConnectedElsewhere(route.peer)) [[unlikely]] {
      closed_.ReadErrors(socket->fd());
      plane.ports.Disconnect(*socket);
    }
    socket->Learn(route);
    Gather(plane, *socket, datagrams);
    datagrams = datagrams.subspan(Transmit(plane, *socket));
    if (next_review_ == kNever && plane.ports.NeedsReview()) [[unlikely]] {
      next_review_ = now + kShareInterval;
    }
  }
}

void Sender::Review(Time now) {
  next_review_ = kNever;
  for (PlaneSockets& plane : planes_) {
    plane.ports.Review(closed_);
    if (plane.ports.NeedsReview()) next_review_ = now + kShareInterval;
  }
}

std::span<const Endpoint> Sender::TakeClosedPorts() {
  for (PlaneSockets& plane : planes_) plane.ports.ReadErrors(closed_);
  return closed_.Take();
}

SendSocket* Sender::Find(const Route& route) {
  if (route.plane >= planes_.size() || route.peer.port > kLastUdpPort) return nullptr;
  PlaneSockets& plane = planes_[route.plane];
  return plane.ipv4 == IsIpv4(route.peer.host) ? &plane.ports.Get(route.entropy) : nullptr;
}

void Sender::Gather(const PlaneSockets& plane, const SendSocket& socket,
                    std::span<const Datagram> datagrams) {
  message_count_ = piece_count_ = 0;
  do {
    const size_t length = plane.segmentation ? RunLength(datagrams, most_segments_) : 1;
    AddMessage(plane, socket, datagrams.first(length));
    datagrams = datagrams.subspan(length);
  } while (!datagrams.empty() && message_count_ < kMaxMessages &&
           piece_count_ + kMaxSegments <= kMaxPieces && Find(datagrams[0].route) == &socket &&
           !socket.IsConnectedElsewhere(datagrams[0].route.peer));
}

void Sender::AddMessage(const PlaneSockets& plane, const SendSocket& socket,
                        std::span<const Datagram> run) {
  MessageParts& parts = parts_[message_count_];
  msghdr& message = messages_[message_count_++].msg_hdr;
  parts.datagrams = run.size();
  const size_t segment = run[0].bytes.size();
  parts.too_long_for_old_kernel =
      run.size() > kMaxSegments / 2 ||
      (run.size() > 1 && (run.size() - 1) * segment + run.back().bytes.size() >
                             MostBytesOfRun(segment, kMaxSegments / 2));
  message = {};

  message.msg_iov = &pieces_[piece_count_];
  const std::byte* end = nullptr;
  for (const Datagram& datagram : run) {
    if (message.msg_iovlen == 0 || datagram.bytes.data() != end) {
      pieces_[piece_count_++] = {datagram.bytes.data(), 0};
      ++message.msg_iovlen;
    }
    pieces_[piece_count_ - 1].iov_len += datagram.bytes.size();
    end = datagram.bytes.data() + datagram.bytes.size();
  }

  const Route& route = run[0].route;
  if (!socket.IsUsualPeer(route.peer)) {
    message.msg_name = &parts.destination;
    message.msg_namelen = ToRawAddress(route.peer, plane.interface, parts.destination);
  }
  message.msg_control = parts.control.data();
  if (!socket.IsUsualClass(route.traffic_class)) {
    AddControl<int>(message, plane.ipv4 ? IPPROTO_IP : IPPROTO_IPV6,
                    plane.ipv4 ? IP_TOS : IPV6_TCLASS, route.traffic_class);
  }
  if (run.size() > 1) {
    AddControl(message, SOL_UDP, UDP_SEGMENT, static_cast<uint16_t>(segment));
  }
}

size_t Sender::Transmit(PlaneSockets& plane, const SendSocket& socket) {
  size_t done = 0;
  int retries = 0;
  for (size_t next = 0; next < message_count_;) {
    const int sent = SendMessages(socket.fd(), next);
    if (sent > 0) {
      for (int i = 0; i < sent; ++i) done += parts_[next++].datagrams;
      retries = 0;
      continue;
    }
    const int error = errno;
    // EIO alone says that this route cannot segment: it lacks checksum offload, or uses IPsec.
    // EINVAL and EMSGSIZE concern the message.
    if (error == EIO && parts_[next].datagrams > 1) {
      plane.segmentation = false;
      break;
    }
    if (error == EINVAL && parts_[next].too_long_for_old_kernel) {
      most_segments_ = kMaxSegments / 2;
      break;
    }
    // An ICMP error fails the next send, though it is about an earlier datagram and perhaps another
    // peer. The first retry needs no entry in the queue, for which memory may have been short.
    if (error != EAGAIN && error != ENOBUFS && (closed_.ReadErrors(socket.fd()) || retries == 0) &&
        ++retries <= kMaxRetries) {
      continue;
    }
    // ENOBUFS is a loss at the interface's queue, which counts it as any other hop would.
    if (error != ENOBUFS) drops_ += parts_[next].datagrams;
    done += parts_[next++].datagrams;
    retries = 0;
  }
  return done;
}

int Sender::SendMessages(int fd, size_t first) {
  const size_t count = message_count_ - first;
  if (count > 1) return sendmmsg(fd, &messages_[first], static_cast<unsigned>(count), 0);
  const msghdr& message = messages_[first].msg_hdr;
  // sendto() spares the kernel copying in a header and a vector.
  const ssize_t bytes =
      message.msg_controllen == 0
          ? sendto(fd, message.msg_iov->iov_base, message.msg_iov->iov_len, 0,
                   static_cast<const sockaddr*>(message.msg_name), message.msg_namelen)
          : sendmsg(fd, &message, 0);
  return bytes < 0 ? -1 : 1;
}

}  // namespace metaroce::udp
