#include "providers/wrappers/capture/outer_headers.h"

#include "base/big_endian.h"
#include "base/net/outer_frame.h"

namespace metaroce::capture {
namespace {

struct UdpFields {
  IpAddress from;
  IpAddress to;
  uint16_t source_port;
  uint16_t destination_port;
  uint8_t traffic_class;
};

// The MAC address that `host` holds as an EUI-64, as on Ethernet planes, or else a local one.
void PutMac(BigEndianWriter& out, const IpAddress& host) {
  if (host[11] == 0xff && host[12] == 0xfe && !IsIpv4(host)) {
    out.Put<uint8_t>(host[8] ^ 2);
    out.PutBytes(std::span(host).subspan<9, 2>());
    out.PutBytes(std::span(host).last<3>());
    return;
  }
  out.Put<uint8_t>(2);
  out.Put<uint8_t>(0);
  for (size_t i = 0; i < 4; ++i) {
    out.Put<uint8_t>(host[i] ^ host[i + 4] ^ host[i + 8] ^ host[i + 12]);
  }
}

void PutIpAndUdp(BigEndianWriter& out, const UdpFields& fields, std::span<const std::byte> pdu) {
  const bool ipv4 = IsIpv4(fields.from) && IsIpv4(fields.to);
  const size_t length = kUdpHeaderBytes + pdu.size();
  out.Put<uint16_t>(ipv4 ? kEtherTypeIpv4 : kEtherTypeIpv6);
  if (std::byte* const ip = out.position(); ipv4) {
    PutIpv4Header(out, fields.from, fields.to, fields.traffic_class, length);
    PutIpv4Checksum(ip);
  } else {
    PutIpv6Header(out, fields.from, fields.to, fields.traffic_class, length);
  }
  const std::byte* const ports = out.position();
  out.Put<uint16_t>(fields.source_port);
  out.Put<uint16_t>(fields.destination_port);
  out.Put<uint16_t>(length);
  if (ipv4) return out.Put<uint16_t>(0);
  // Only IPv4 may go without a checksum.
  const std::span<const std::byte> covered(ports - 2 * sizeof(IpAddress), out.position());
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
