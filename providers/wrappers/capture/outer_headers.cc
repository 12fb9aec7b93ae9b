#include "providers/wrappers/capture/outer_headers.h"

#include <netinet/in.h>

#include <algorithm>

#include "base/big_endian.h"
#include "base/net/outer_frame.h"

namespace metaroce::capture {
namespace {

using Host = std::array<uint8_t, 16>;

constexpr uint16_t kFirstSourcePort = 0xc000;

struct Journey {
  Host from;
  Host to;
  uint16_t source_port;
  uint16_t destination_port;
  uint8_t traffic_class;
};

bool IsIpv4(const Host& host) {
  constexpr std::array<uint8_t, 12> kPrefix = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  return std::equal(kPrefix.begin(), kPrefix.end(), host.begin());
}

void PutOctets(BigEndianWriter& out, std::span<const uint8_t> octets) {
  for (const uint8_t octet : octets) out.Put<uint8_t>(octet);
}

// The MAC address that `host` holds as an EUI-64, as on Ethernet planes, or else a local one.
void PutMac(BigEndianWriter& out, const Host& host) {
  if (host[11] == 0xff && host[12] == 0xfe && !IsIpv4(host)) {
    out.Put<uint8_t>(host[8] ^ 2);
    PutOctets(out, std::span(host).subspan<9, 2>());
    PutOctets(out, std::span(host).last<3>());
    return;
  }
  out.Put<uint8_t>(2);
  out.Put<uint8_t>(0);
  for (size_t i = 0; i < 4; ++i) {
    out.Put<uint8_t>(host[i] ^ host[i + 4] ^ host[i + 8] ^ host[i + 12]);
  }
}

void PutIpv4(BigEndianWriter& out, const Journey& journey, size_t udp_bytes) {
  std::byte* const start = out.position();
  out.Put<uint8_t>(0x45);
  out.Put<uint8_t>(journey.traffic_class);
  out.Put<uint16_t>(kIpv4HeaderBytes + udp_bytes);
  out.Put<uint32_t>(kDontFragment);
  out.Put<uint8_t>(kHopLimit);
  out.Put<uint8_t>(IPPROTO_UDP);
  BigEndianWriter checksum = out;
  out.Put<uint16_t>(0);
  PutOctets(out, std::span(journey.from).last<4>());
  PutOctets(out, std::span(journey.to).last<4>());
  checksum.Put<uint16_t>(~OnesSum({start, kIpv4HeaderBytes}));
}

void PutIpv6(BigEndianWriter& out, const Journey& journey, size_t udp_bytes) {
  out.Put<uint32_t>(6U << 28 | uint32_t{journey.traffic_class} << 20);
  out.Put<uint16_t>(udp_bytes);
  out.Put<uint8_t>(IPPROTO_UDP);
  out.Put<uint8_t>(kHopLimit);
  PutOctets(out, journey.from);
  PutOctets(out, journey.to);
}

void PutIpAndUdp(BigEndianWriter& out, const Journey& journey, std::span<const std::byte> pdu) {
  const bool ipv4 = IsIpv4(journey.from) && IsIpv4(journey.to);
  const size_t length = kUdpHeaderBytes + pdu.size();
  out.Put<uint16_t>(ipv4 ? kEtherTypeIpv4 : kEtherTypeIpv6);
  (ipv4 ? PutIpv4 : PutIpv6)(out, journey, length);
  const std::byte* const ports = out.position();
  out.Put<uint16_t>(journey.source_port);
  out.Put<uint16_t>(journey.destination_port);
  out.Put<uint16_t>(length);
  if (ipv4) return out.Put<uint16_t>(0);
  // Only IPv4 may go without a checksum.
  const std::span<const std::byte> covered(ports - 2 * sizeof(Host), out.position());
  const uint16_t sum = OnesSum(pdu, OnesSum(covered, IPPROTO_UDP + length));
  out.Put<uint16_t>(sum == 0xffff ? sum : ~sum);
}

}  // namespace

// The dpdk provider goes by the name of its encapsulation.
OuterHeaders::OuterHeaders(const ProviderInfo& info)
    : info_(info), has_udp_ports_(info.name == "udp") {
  // Only the type of its frame can tell a reader that a PDU has no mCRC.
  if (!info.has_mcrc) {
    encapsulation_ = Encapsulation::kEthernet;
  } else if (info.name == "esun") {
    encapsulation_ = Encapsulation::kEsun;
  }
}

std::span<const std::byte> OuterHeaders::For(const Datagram& datagram, Direction direction) {
  const bool sent = direction == Direction::kSent;
  Route route = datagram.route;
  if (sent) route.entropy %= info_.entropy_values;
  const Endpoint& self = info_.planes[route.plane % info_.planes.size()];
  const Endpoint& from = sent ? self : route.peer;
  const Endpoint& to = sent ? route.peer : self;

  BigEndianWriter out(bytes_.data());
  PutMac(out, to.host);
  PutMac(out, from.host);
  if (encapsulation_ == Encapsulation::kEthernet) {
    out.Put<uint16_t>(kEtherTypeDirect);
  } else if (encapsulation_ == Encapsulation::kEsun) {
    out.Put<uint16_t>(kEtherTypeEsun);
    PutEsun(out, route);
  } else {
    // Any other provider's port, such as a QP number, is folded into the usual ones.
    const auto destination_port = static_cast<uint16_t>(
        has_udp_ports_ ? to.port : kDefaultPort + (to.port - kDefaultPort) % kListeningPorts);
    const auto source_port = static_cast<uint16_t>(
        has_udp_ports_ && !sent ? from.port : kFirstSourcePort | route.entropy);
    PutIpAndUdp(out, {from.host, to.host, source_port, destination_port, route.traffic_class},
                datagram.bytes);
  }
  return {bytes_.data(), out.position()};
}

}  // namespace metaroce::capture
