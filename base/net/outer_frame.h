// What those who build or read the headers in front of a PDU have in common (§4.1).
#ifndef METAROCE_BASE_NET_OUTER_FRAME_H_
#define METAROCE_BASE_NET_OUTER_FRAME_H_

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "base/big_endian.h"
#include "metaroce/provider.h"

namespace metaroce {

inline constexpr size_t kEthernetHeaderBytes = 14;
inline constexpr size_t kIpv4HeaderBytes = 20;
inline constexpr size_t kIpv6HeaderBytes = 40;
inline constexpr size_t kUdpHeaderBytes = 8;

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

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_OUTER_FRAME_H_
