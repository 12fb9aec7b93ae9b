#include "providers/udp/receiver.h"

#include <algorithm>
#include <cstring>

#include "base/net/socket.h"

namespace metaroce::udp {
namespace {

// Any UDP message fits. The odd cache lines keep the heads of the buffers, which are all that small
// messages touch, out of each other's cache sets.
constexpr size_t kBufferBytes = 65536 + 5 * 64;

// In every namespace.
constexpr uint32_t kLoopbackIndex = 1;

// A peer that knows only one of our addresses sends hellos to it from all its planes, so a few
// short datagrams come on the interface of another subnet on a healthy host too.
constexpr size_t kHarmlessBytes = 32 << 10;

struct Metadata {
  IpAddress destination = {};
  uint32_t interface = 0;
  size_t segment_bytes = 0;  // 0 unless the message is several datagrams.
  uint8_t traffic_class = 0;
};

template <typename T>
T ValueOf(const cmsghdr* control) {
  T value;
  std::memcpy(&value, CMSG_DATA(control), sizeof(value));
  return value;
}

Metadata ReadMetadata(msghdr& message) {
  Metadata metadata;
  for (cmsghdr* control = CMSG_FIRSTHDR(&message); control != nullptr;
       control = CMSG_NXTHDR(&message, control)) {
    const auto is = [&](int level, int type) {
      return control->cmsg_level == level && control->cmsg_type == type;
    };
    if (is(IPPROTO_IP, IP_TOS)) {
      metadata.traffic_class = ValueOf<uint8_t>(control);
    } else if (is(SOL_UDP, UDP_GRO)) {
      metadata.segment_bytes = static_cast<size_t>(ValueOf<int>(control));
    } else if (is(IPPROTO_IP, IP_PKTINFO)) {
      const auto info = ValueOf<in_pktinfo>(control);
      metadata.destination = ToIpAddress(info.ipi_addr);
      metadata.interface = static_cast<uint32_t>(info.ipi_ifindex);
    } else if (is(IPPROTO_IPV6, IPV6_TCLASS)) {
      metadata.traffic_class = static_cast<uint8_t>(ValueOf<int>(control));
    } else if (is(IPPROTO_IPV6, IPV6_PKTINFO)) {
      const auto info = ValueOf<in6_pktinfo>(control);
      metadata.destination = ToIpAddress(info.ipi6_addr);
      metadata.interface = info.ipi6_ifindex;
    }
  }
  return metadata;
}

}  // namespace

Receiver::Receiver(uint32_t port, std::span<const Plane> planes)
    : port_(port),
      planes_(planes),
      memory_(std::make_unique_for_overwrite<std::byte[]>(kSlots * kBufferBytes)) {
  burst_.reserve(kSlots * kMaxSegments);
  for (size_t i = 0; i < kSlots; ++i) {
    slots_[i].buffer = {&memory_[i * kBufferBytes], kBufferBytes};
    msghdr& message = messages_[i].msg_hdr;
    message.msg_name = &slots_[i].source;
    message.msg_iov = &slots_[i].buffer;
    message.msg_iovlen = 1;
    message.msg_control = slots_[i].control.data();
    Rearm(i);
  }
}

std::span<const Datagram> Receiver::Receive(int fd) {
  const size_t count = Read(fd);
  if (count == 0) {
    // The first message after a pause is most often alone, so reading a second would only delay it.
    was_empty_ = true;
    return {};
  }
  burst_.clear();
  was_empty_ = false;
  for (size_t i = 0; i < count; ++i) {
    Split(i);
    Rearm(i);
  }
  return burst_;
}

size_t Receiver::Read(int fd) {
  if (!was_empty_) {
    const int count = recvmmsg(fd, messages_.data(), kSlots, 0, nullptr);
    return static_cast<size_t>(std::max(count, 0));
  }
  const ssize_t bytes = recvmsg(fd, &messages_[0].msg_hdr, 0);
  if (bytes < 0) return 0;
  messages_[0].msg_len = static_cast<unsigned>(bytes);
  return 1;
}

// The kernel replaces these sizes with how much it wrote.
void Receiver::Rearm(size_t slot) {
  messages_[slot].msg_hdr.msg_namelen = sizeof(RawAddress);
  messages_[slot].msg_hdr.msg_controllen = kControlBytes;
}

void Receiver::Split(size_t slot) {
  msghdr& message = messages_[slot].msg_hdr;
  if ((message.msg_flags & MSG_TRUNC) != 0) return;
  const Metadata metadata = ReadMetadata(message);
  const std::optional<uint8_t> plane = FindPlane(metadata.destination, metadata.interface);
  if (!plane) return;

  const Endpoint source = ToEndpoint(slots_[slot].source);
  if (messages_[slot].msg_len == 0 && source.port == port_) return;  // From Listener::Wake().
  // The kernel coalesces only datagrams of one traffic class, so a CE mark holds for each segment.
  const Route route = {.peer = source,
                       .entropy = static_cast<uint16_t>(source.port),
                       .plane = *plane,
                       .traffic_class = metadata.traffic_class};
  std::span<std::byte> rest(&memory_[slot * kBufferBytes], messages_[slot].msg_len);
  const size_t first = burst_.size();
  burst_.push_back({rest, route});
  // Copying a datagram that was just put together on the stack would stall, for each segment.
  while (metadata.segment_bytes != 0 && rest.size() > metadata.segment_bytes) {
    burst_.back().bytes = rest.first(metadata.segment_bytes);
    rest = rest.subspan(metadata.segment_bytes);
    burst_.push_back(burst_[first]);
    burst_.back().bytes = rest;
  }
  const Plane& own = planes_[*plane];
  if (metadata.interface != own.interface_index && metadata.interface > kLoopbackIndex &&
      own.has_own_link() && metadata.interface != own.vrf) [[unlikely]] {
    misdirected_ += burst_.size() - first;
    misdirected_bytes_[*plane] += messages_[slot].msg_len;
    if (misdirected_bytes_[*plane] > kHarmlessBytes ||
        std::ranges::count(own.same_subnet, metadata.interface) > 0) {
      misdirections_[*plane] = {metadata.interface, source.host};
      has_misdirection_ = true;
    }
  } else {
    misdirected_bytes_[*plane] = 0;
  }
}

std::optional<uint8_t> Receiver::FindPlane(const IpAddress& destination, uint32_t interface) const {
  if (planes_.size() == 1) return 0;  // The socket is bound to its address.
  std::optional<uint8_t> found;
  for (size_t i = 0; i < planes_.size(); ++i) {
    if (std::memcmp(&planes_[i].address, &destination, sizeof(destination)) != 0) continue;
    if (planes_[i].interface_index == interface) return static_cast<uint8_t>(i);
    // A link-local address means another host on another link.
    if (!found && !IsIpv6LinkLocal(destination)) found = static_cast<uint8_t>(i);
  }
  return found;
}

}  // namespace metaroce::udp
