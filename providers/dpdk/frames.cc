#include "providers/dpdk/frames.h"

#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <netinet/ip_icmp.h>

#include "absl/strings/str_format.h"

namespace metaroce::dpdk {
namespace {

constexpr uint16_t kFragmentBits = 0x3fff;

size_t BytesAfterEthernet(uint16_t ether_type) {
  if (ether_type == kEtherTypeIpv4) return kIpv4HeaderBytes + kUdpHeaderBytes;
  if (ether_type == kEtherTypeIpv6) return kIpv6HeaderBytes + kUdpHeaderBytes;
  return ether_type == kEtherTypeEsun ? kEsunHeaderBytes : 0;
}

uint16_t SumOfIpv4(const IpAddress& address, uint32_t start) {
  return OnesSum(std::as_bytes(std::span(address).last<4>()), start);
}

std::optional<Datagram> UnwrapEsun(std::span<std::byte> packet, const Endpoint& source) {
  HeaderReader in(packet.data());
  const auto first = in.Get<uint8_t>();
  const auto label = in.Get<uint16_t>();
  if (first >> 6 != kEsunRevision) return std::nullopt;
  return Datagram{
      packet.subspan(kEsunHeaderBytes),
      {.peer = source,
       .entropy = (first & kEsunLabelValid) != 0 ? label : uint16_t{0},
       .traffic_class = static_cast<uint8_t>((first & 0x1c) << 3 | (first & kEcnMask))}};
}

struct IpHeader {
  uint8_t protocol = 0;
  IpAddress source = {};
  IpAddress destination = {};
};

// Takes it off the front of `bytes`, if at least 8 more follow: the header of ICMP or of UDP.
std::optional<IpHeader> TakeIpHeader(std::span<const std::byte>& bytes, bool ipv4) {
  const size_t size = ipv4 ? kIpv4HeaderBytes : kIpv6HeaderBytes;
  if (bytes.size() < size + kUdpHeaderBytes) return std::nullopt;
  HeaderReader in(bytes.data());
  const auto first = in.Get<uint8_t>();
  if (ipv4 ? first != kIpv4FirstByte : first >> 4 != 6) return std::nullopt;
  in.Skip(ipv4 ? 8 : 5);
  IpHeader header = {.protocol = in.Get<uint8_t>()};
  in.Skip(ipv4 ? 2 : 1);
  header.source = ipv4 ? in.GetIpv4() : in.GetIpv6();
  header.destination = ipv4 ? in.GetIpv4() : in.GetIpv6();
  bytes = bytes.subspan(size);
  return header;
}

}  // namespace

uint16_t EtherTypeOf(Encapsulation encapsulation, const IpAddress& host) {
  if (encapsulation == Encapsulation::kEthernet) return kEtherTypeDirect;
  if (encapsulation == Encapsulation::kEsun) return kEtherTypeEsun;
  return IsIpv4(host) ? kEtherTypeIpv4 : kEtherTypeIpv6;
}

Endpoint ToEndpoint(const MacAddress& mac, Encapsulation encapsulation) {
  const IpAddress host = {
      0xfe,   0x80,   0,    0,    0,      0,      0,     0, static_cast<uint8_t>(mac[0] ^ 2),
      mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5]};
  return {host, EtherTypeOf(encapsulation, host)};
}

std::optional<MacAddress> ToMac(const IpAddress& host) {
  const MacAddress mac = {
      static_cast<uint8_t>(host[8] ^ 2), host[9], host[10], host[13], host[14], host[15]};
  if (!IsStation(mac) || ToEndpoint(mac, Encapsulation::kEthernet).host != host)
    return std::nullopt;
  return mac;
}

std::string ToString(const MacAddress& mac) {
  return absl::StrFormat("%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4],
                         mac[5]);
}

Framer::Framer(Encapsulation encapsulation, const MacAddress& mac, const Endpoint& self)
    : encapsulation_(encapsulation),
      mac_(mac),
      self_(self),
      ether_type_(EtherTypeOf(encapsulation, self.host)),
      header_bytes_(kEthernetHeaderBytes + BytesAfterEthernet(ether_type_)) {}

size_t Framer::min_pdu() const {
  return encapsulation_ == Encapsulation::kUdp ? 0 : kMinFrameBytes - header_bytes_;
}

void Framer::Wrap(std::span<std::byte> pdu, const Route& route, const MacAddress& next_hop,
                  Checksums checksums) const {
  HeaderWriter out(pdu.data() - header_bytes_);
  out.PutEthernet(next_hop, mac_, ether_type_);
  if (encapsulation_ == Encapsulation::kUdp) WrapIp(out, pdu.size(), route, checksums);
  if (encapsulation_ == Encapsulation::kEsun) PutEsun(out, route);
}

void Framer::WrapIp(HeaderWriter out, size_t pdu_bytes, const Route& route,
                    Checksums checksums) const {
  const bool ipv4 = ether_type_ == kEtherTypeIpv4;
  const size_t length = kUdpHeaderBytes + pdu_bytes;
  std::byte* const ip = out.position();
  if (ipv4) {
    PutIpv4Header(out, self_.host, route.peer.host, route.traffic_class, length);
  } else {
    PutIpv6Header(out, self_.host, route.peer.host, route.traffic_class, length);
  }
  // Both headers end in the two addresses, which the UDP checksum covers.
  const size_t address_bytes = ipv4 ? 8 : 32;
  const std::byte* const addresses = out.position() - address_bytes;
  out.Put<uint16_t>(kFirstSourcePort + route.entropy);
  out.Put<uint16_t>(route.peer.port);
  out.Put<uint16_t>(length);
  HeaderWriter checksum = out;
  out.Put<uint16_t>(0);

  if (checksums == Checksums::kOffloaded) {
    checksum.Put<uint16_t>(OnesSum({addresses, address_bytes}, IPPROTO_UDP + length));
  } else if (ipv4) {
    // From the fields, since reading back what was just stored in pieces stalls the CPU.
    const uint32_t rest = (kIpv4FirstByte << 8 | route.traffic_class) + kIpv4HeaderBytes + length +
                          kDontFragment + (kHopLimit << 8 | IPPROTO_UDP);
    HeaderWriter(ip + kIpv4ChecksumOffset)
        .Put<uint16_t>(~SumOfIpv4(route.peer.host, SumOfIpv4(self_.host, rest)));
  } else {
    const uint16_t sum = OnesSum({addresses, address_bytes + length}, IPPROTO_UDP + length);
    // Zero would mean that there is none.
    checksum.Put<uint16_t>(sum == 0xffff ? sum : ~sum);
  }
}

std::optional<Datagram> Framer::Unwrap(std::span<std::byte> frame) const {
  if (frame.size() < header_bytes_) return std::nullopt;
  HeaderReader in(frame.data());
  const MacAddress to = in.GetMac();
  const MacAddress from = in.GetMac();
  if (!SameAddress(to, mac_) || !IsStation(from) || in.Get<uint16_t>() != ether_type_)
    return std::nullopt;
  const std::span<std::byte> packet = frame.subspan(kEthernetHeaderBytes);
  if (ether_type_ == kEtherTypeIpv4) return UnwrapIpv4(packet);
  if (ether_type_ == kEtherTypeIpv6) return UnwrapIpv6(packet);
  const Endpoint source = ToEndpoint(from, encapsulation_);
  if (ether_type_ == kEtherTypeEsun) return UnwrapEsun(packet, source);
  return Datagram{packet, {.peer = source}};
}

// RFC 792 and RFC 4443 §3.1. The addresses that must agree stand in for the checksum.
std::optional<Endpoint> Framer::ReadClosedPort(std::span<const std::byte> frame) const {
  if (encapsulation_ != Encapsulation::kUdp || frame.size() < header_bytes_) return std::nullopt;
  HeaderReader ethernet(frame.data());
  if (ethernet.GetMac() != mac_) return std::nullopt;
  ethernet.Skip(sizeof(MacAddress));
  if (ethernet.Get<uint16_t>() != ether_type_) return std::nullopt;

  const bool ipv4 = ether_type_ == kEtherTypeIpv4;
  std::span<const std::byte> rest = frame.subspan(kEthernetHeaderBytes);
  const std::optional<IpHeader> outer = TakeIpHeader(rest, ipv4);
  if (!outer || outer->protocol != (ipv4 ? int{IPPROTO_ICMP} : int{IPPROTO_ICMPV6}))
    return std::nullopt;
  const uint16_t closed = ipv4 ? ICMP_DEST_UNREACH << 8 | ICMP_PORT_UNREACH
                               : ICMP6_DST_UNREACH << 8 | ICMP6_DST_UNREACH_NOPORT;
  if (HeaderReader(rest.data()).Get<uint16_t>() != closed) return std::nullopt;
  rest = rest.subspan(sizeof(icmp6_hdr));
  const std::optional<IpHeader> ours = TakeIpHeader(rest, ipv4);
  if (!ours || ours->protocol != IPPROTO_UDP || ours->source != self_.host ||
      outer->destination != self_.host || outer->source != ours->destination) {
    return std::nullopt;
  }
  return Endpoint{ours->destination, HeaderReader(rest.data() + sizeof(uint16_t)).Get<uint16_t>()};
}

std::optional<Datagram> Framer::UnwrapIpv4(std::span<std::byte> packet) const {
  HeaderReader in(packet.data());
  const auto first = in.Get<uint8_t>();
  const size_t header = size_t{first & 0xfU} * 4;
  const auto traffic_class = in.Get<uint8_t>();
  const size_t total = in.Get<uint16_t>();
  in.Skip(2);
  const bool fragment = (in.Get<uint16_t>() & kFragmentBits) != 0;
  in.Skip(1);
  const auto protocol = in.Get<uint8_t>();
  in.Skip(2);
  const IpAddress source = in.GetIpv4();
  if (first >> 4 != 4 || header < kIpv4HeaderBytes || total < header || total > packet.size() ||
      fragment || protocol != IPPROTO_UDP || !SameAddress(in.GetIpv4(), self_.host) ||
      OnesSum(packet.first(header)) != 0xffff) {
    return std::nullopt;
  }
  return UnwrapUdp(packet.subspan(header, total - header), source, traffic_class);
}

std::optional<Datagram> Framer::UnwrapIpv6(std::span<std::byte> packet) const {
  HeaderReader in(packet.data());
  const auto first = in.Get<uint32_t>();
  const size_t length = in.Get<uint16_t>();
  const auto protocol = in.Get<uint8_t>();
  in.Skip(1);
  const IpAddress source = in.GetIpv6();
  if (first >> 28 != 6 || kIpv6HeaderBytes + length > packet.size() || protocol != IPPROTO_UDP ||
      IsIpv4(source) || !SameAddress(in.GetIpv6(), self_.host)) {
    return std::nullopt;
  }
  return UnwrapUdp(packet.subspan(kIpv6HeaderBytes, length), source,
                   static_cast<uint8_t>(first >> 20));
}

// The checksum is not looked at. The mCRC does its job (§4.1), and a frame that a kernel passes
// over a virtual link has only part of one.
std::optional<Datagram> Framer::UnwrapUdp(std::span<std::byte> segment, const IpAddress& source,
                                          uint8_t traffic_class) const {
  if (segment.size() < kUdpHeaderBytes || !IsUnicast(source)) return std::nullopt;
  HeaderReader in(segment.data());
  const auto from = in.Get<uint16_t>();
  const auto to = in.Get<uint16_t>();
  const size_t length = in.Get<uint16_t>();
  if (to - first_port_ >= port_count_ || length < kUdpHeaderBytes || length > segment.size()) {
    return std::nullopt;
  }
  return Datagram{segment.subspan(kUdpHeaderBytes, length - kUdpHeaderBytes),
                  {.peer = {source, from}, .entropy = from, .traffic_class = traffic_class}};
}

}  // namespace metaroce::dpdk
