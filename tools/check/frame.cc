#include "tools/check/frame.h"

#include <netinet/in.h>

#include <algorithm>

#include "base/big_endian.h"
#include "base/net/outer_frame.h"

namespace metaroce::check {
namespace {

constexpr size_t kMacBytes = 6;
constexpr size_t kVlanTagBytes = 4;
// What follows the type in the shortest Ethernet frame.
constexpr size_t kLeastEthernetPayload = 46;

uint8_t ByteAt(Bytes bytes, size_t offset) { return static_cast<uint8_t>(bytes[offset]); }
uint16_t WordAt(Bytes bytes, size_t offset) {
  return BigEndianReader(bytes.subspan(offset, 2).data()).Get<uint16_t>();
}

HostAddress AddressAt(Bytes bytes, size_t offset, size_t size) {
  HostAddress address = {};
  std::ranges::copy(bytes.subspan(offset, size), address.begin());
  return address;
}

// Each function below takes a payload whose `bytes` start at its header, and peels that off.

std::optional<Payload> PeelUdp(Payload payload) {
  const Bytes udp = payload.bytes;
  if (udp.size() < kUdpHeaderBytes) return std::nullopt;
  // A batch too long for the field has zero there.
  const size_t length = WordAt(udp, 4) != 0 ? WordAt(udp, 4) : udp.size();
  if (length < kUdpHeaderBytes) return std::nullopt;
  payload.truncated = length > udp.size() || (payload.truncated && WordAt(udp, 4) == 0);
  payload.udp_port = WordAt(udp, 2);
  payload.bytes = udp.first(std::min(length, udp.size())).subspan(kUdpHeaderBytes);

  // A kernel that leaves the checksum to the NIC has put the sum of the pseudo-header there.
  const uint16_t checksum = WordAt(udp, 6);
  const uint16_t pseudo =
      OnesSum(payload.source, OnesSum(payload.destination, IPPROTO_UDP + length));
  payload.bad_checksum = checksum != 0 && checksum != pseudo && !payload.truncated &&
                         OnesSum(udp.first(length), pseudo) != 0xffff;
  return payload;
}

std::optional<Payload> PeelIpv4(Payload payload) {
  const Bytes ip = payload.bytes;
  if (ip.size() < kIpv4HeaderBytes) return std::nullopt;
  const size_t header = size_t{ByteAt(ip, 0) & 0xfU} * 4;
  const bool later_fragment = (WordAt(ip, 6) & 0x1fff) != 0;
  if (header < kIpv4HeaderBytes || header > ip.size() || ByteAt(ip, 9) != IPPROTO_UDP ||
      later_fragment) {
    return std::nullopt;
  }
  payload.fragment = (WordAt(ip, 6) & 0x2000) != 0;
  payload.source = AddressAt(ip, 12, 4);
  payload.destination = AddressAt(ip, 16, 4);
  payload.bytes = ip.subspan(header);
  return PeelUdp(payload);
}

std::optional<Payload> PeelIpv6(Payload payload) {
  Bytes rest = payload.bytes;
  if (rest.size() < kIpv6HeaderBytes) return std::nullopt;
  payload.source = AddressAt(rest, 8, 16);
  payload.destination = AddressAt(rest, 24, 16);
  payload.hop_limit = ByteAt(rest, 7);
  uint8_t next = ByteAt(rest, 6);
  rest = rest.subspan(kIpv6HeaderBytes);
  bool routed = false;
  while (next == IPPROTO_HOPOPTS || next == IPPROTO_DSTOPTS || next == IPPROTO_ROUTING ||
         next == IPPROTO_FRAGMENT) {
    if (rest.size() < 8) return std::nullopt;
    const size_t size = next == IPPROTO_FRAGMENT ? 8 : 8 + size_t{ByteAt(rest, 1)} * 8;
    if (size > rest.size()) return std::nullopt;
    if (next == IPPROTO_FRAGMENT) {
      if (WordAt(rest, 2) >> 3 != 0) return std::nullopt;
      payload.fragment = (WordAt(rest, 2) & 1) != 0;
    }
    routed = routed || next == IPPROTO_ROUTING;
    next = ByteAt(rest, 0);
    rest = rest.subspan(size);
  }
  if (next != IPPROTO_UDP) return std::nullopt;
  payload.bytes = rest;
  std::optional<Payload> found = PeelUdp(payload);
  // The checksum covers the last address of a route, and not the one in this header.
  if (found && routed) found->bad_checksum = false;
  return found;
}

std::optional<Payload> PeelIp(const Payload& payload) {
  const int version = payload.bytes.empty() ? 0 : ByteAt(payload.bytes, 0) >> 4;
  if (version == 4) return PeelIpv4(payload);
  return version == 6 ? PeelIpv6(payload) : std::nullopt;
}

std::optional<Payload> PeelType(Payload payload, uint16_t type) {
  while (type == 0x8100 || type == 0x88a8 || type == 0x9100) {
    if (payload.bytes.size() < kVlanTagBytes) return std::nullopt;
    type = WordAt(payload.bytes, 2);
    payload.bytes = payload.bytes.subspan(kVlanTagBytes);
  }
  if (type == kEtherTypeIpv4 || type == kEtherTypeIpv6) return PeelIp(payload);
  // A sender may count its tags towards the least length, and they may be gone by now.
  const size_t size = payload.bytes.size();
  const bool shortest = size <= kLeastEthernetPayload && size % 4 == kLeastEthernetPayload % 4;
  if (type == kEtherTypeDirect) {
    payload.framing.has_mcrc = false;
  } else if (type == kEtherTypeEsun && size >= kEsunHeaderBytes &&
             ByteAt(payload.bytes, 0) >> 6 == kEsunRevision) {
    payload.bytes = payload.bytes.subspan(kEsunHeaderBytes);
  } else {
    return std::nullopt;
  }
  if (shortest) payload.framing.min_bytes = payload.bytes.size();
  return payload;
}

// The size of a link's header, and where its fields are.
struct LinkHeader {
  size_t bytes;
  size_t type;
  size_t source;
};

std::optional<Payload> PeelLink(Payload payload, const LinkHeader& header, Link link) {
  const Bytes frame = payload.bytes;
  if (frame.size() < header.bytes) return std::nullopt;
  payload.source = AddressAt(frame, header.source, kMacBytes);
  if (link == Link::kEthernet) payload.destination = AddressAt(frame, 0, kMacBytes);
  payload.bytes = frame.subspan(header.bytes);
  return PeelType(payload, WordAt(frame, header.type));
}

}  // namespace

std::optional<Payload> FindPayload(const Frame& frame) {
  Payload payload = {.bytes = frame.bytes, .truncated = frame.missing_bytes > 0};
  switch (frame.link) {
    case Link::kEthernet:
      return PeelLink(payload, {.bytes = 14, .type = 12, .source = 6}, frame.link);
    case Link::kCooked:
      return PeelLink(payload, {.bytes = 16, .type = 14, .source = 6}, frame.link);
    case Link::kCooked2:
      return PeelLink(payload, {.bytes = 20, .type = 0, .source = 12}, frame.link);
    case Link::kLoopback:
      // An address family, whose values and byte order differ between systems.
      payload.bytes = frame.bytes.subspan(std::min<size_t>(4, frame.bytes.size()));
      break;
    case Link::kRawIp:
      break;
    case Link::kOther:
      return std::nullopt;
  }
  return PeelIp(payload);
}

}  // namespace metaroce::check
