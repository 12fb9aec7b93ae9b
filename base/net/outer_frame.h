// The Ethernet, IP, UDP and ESUN headers in front of a PDU (§4.1).

#ifndef METAROCE_BASE_NET_OUTER_FRAME_H_
#define METAROCE_BASE_NET_OUTER_FRAME_H_

#include <netinet/in.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "base/big_endian.h"
#include "base/net/ip_address.h"
#include "metaroce/provider.h"

namespace metaroce {

inline constexpr size_t kEthernetHeaderBytes = 14;
inline constexpr size_t kIpv4HeaderBytes = 20;
inline constexpr size_t kIpv6HeaderBytes = 40;
inline constexpr size_t kUdpHeaderBytes = 8;

// The preamble, the header, the frame check sequence and the gap between frames.
inline constexpr size_t kEthernetOverheadBytes = 8 + kEthernetHeaderBytes + 4 + 12;

inline size_t UdpAndIpBytes(const IpAddress& address) {
  return kUdpHeaderBytes + (IsIpv4(address) ? kIpv4HeaderBytes : kIpv6HeaderBytes);
}

// Source ports run from here to the last port (§7.1).
inline constexpr uint32_t kFirstSourcePort = 0xc000;
inline constexpr uint32_t kLastUdpPort = 0xffff;
inline constexpr uint32_t kSourcePorts = kLastUdpPort + 1 - kFirstSourcePort;

inline constexpr uint8_t kIpv4FirstByte = 0x40 | kIpv4HeaderBytes / 4;
inline constexpr size_t kIpv4ChecksumOffset = 10;
inline constexpr uint8_t kHopLimit = 64;
inline constexpr uint16_t kDontFragment = 0x4000;

inline constexpr uint16_t kEtherTypeIpv4 = 0x0800;
inline constexpr uint16_t kEtherTypeArp = 0x0806;
inline constexpr uint16_t kEtherTypeIpv6 = 0x86dd;
// The specification assigns neither. These are the values of Meta's implementation.
inline constexpr uint16_t kEtherTypeDirect = 0x88b6;
inline constexpr uint16_t kEtherTypeEsun = 0xfc0e;

// ESUN's first byte has the revision in 2 bits, whether the flow label is valid, a class in 3 bits
// and ECN in 2. The label follows in 16 bits, and then a TTL in the top 4 bits of the last byte.
inline constexpr size_t kEsunHeaderBytes = 4;
inline constexpr uint8_t kEsunRevision = 2;
inline constexpr uint8_t kEsunLabelValid = 0x20;
inline constexpr uint8_t kEsunTtl = 15;

// For `length` bytes of UDP. The checksum is left at zero.
inline void PutIpv4Header(BigEndianWriter& out, const IpAddress& from, const IpAddress& to,
                          uint8_t traffic_class, size_t length) {
  out.Put<uint8_t>(kIpv4FirstByte);
  out.Put<uint8_t>(traffic_class);
  out.Put<uint16_t>(kIpv4HeaderBytes + length);
  out.Put<uint32_t>(kDontFragment);
  out.Put<uint8_t>(kHopLimit);
  out.Put<uint8_t>(IPPROTO_UDP);
  out.Put<uint16_t>(0);
  out.PutBytes(std::span(from).last<4>());
  out.PutBytes(std::span(to).last<4>());
}

inline void PutIpv6Header(BigEndianWriter& out, const IpAddress& from, const IpAddress& to,
                          uint8_t traffic_class, size_t length, uint8_t protocol = IPPROTO_UDP,
                          uint8_t hop_limit = kHopLimit) {
  out.Put<uint32_t>(6U << 28 | uint32_t{traffic_class} << 20);
  out.Put<uint16_t>(length);
  out.Put<uint8_t>(protocol);
  out.Put<uint8_t>(hop_limit);
  out.PutBytes(from);
  out.PutBytes(to);
}

// The class is the top three bits of the DSCP.
inline void PutEsun(BigEndianWriter& out, const Route& route) {
  out.Put<uint8_t>(kEsunRevision << 6 | kEsunLabelValid | route.traffic_class >> 5 << 2 |
                   (route.traffic_class & kEcnMask));
  out.Put<uint16_t>(route.entropy);
  out.Put<uint8_t>(kEsunTtl << 4);
}

// The ones' complement sum of `bytes` and `start` (RFC 1071). A checksum is its complement.
inline uint16_t OnesSum(std::span<const std::byte> bytes, uint32_t start = 0) {
  // The sum of swapped words is the swapped sum, so words are added as they lie in memory.
  uint64_t sum = SwapIfLittleEndian(start);
  const size_t words = bytes.size() / 4;
  for (size_t i = 0; i < words; ++i) {
    uint32_t word = 0;
    std::memcpy(&word, bytes.data() + 4 * i, 4);
    sum += word;
  }
  uint32_t rest = 0;
  std::memcpy(&rest, bytes.data() + 4 * words, bytes.size() % 4);
  sum += rest;
  while (sum > 0xffff) sum = (sum & 0xffff) + (sum >> 16);
  return SwapIfLittleEndian(static_cast<uint16_t>(sum));
}

// Completes what PutIpv4Header() wrote there.
inline void PutIpv4Checksum(std::byte* header) {
  BigEndianWriter(header + kIpv4ChecksumOffset).Put<uint16_t>(~OnesSum({header, kIpv4HeaderBytes}));
}

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_OUTER_FRAME_H_
