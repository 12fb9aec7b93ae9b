// The mCRC (§4.1): CRC-32 as in Ethernet, over the whole PDU, stored little-endian.

#ifndef METAROCE_TRANSPORT_WIRE_MCRC_H_
#define METAROCE_TRANSPORT_WIRE_MCRC_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/big_endian.h"

namespace metaroce::wire {

inline constexpr size_t kMcrcBytes = 4;

uint32_t Mcrc(std::span<const std::byte> bytes);

// Writes it right behind `bytes`.
inline void AppendMcrc(std::span<std::byte> bytes) {
  BigEndianWriter(bytes.data() + bytes.size()).Put<uint32_t>(__builtin_bswap32(Mcrc(bytes)));
}

inline bool HasRightMcrc(std::span<const std::byte> pdu) {
  const size_t size = pdu.size() - kMcrcBytes;
  return __builtin_bswap32(BigEndianReader(&pdu[size]).Get<uint32_t>()) == Mcrc(pdu.first(size));
}

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_MCRC_H_
