// The mCRC (§4.1): CRC-32 as in Ethernet, over the whole PDU, stored little-endian.

#ifndef METAROCE_TRANSPORT_WIRE_MCRC_H_
#define METAROCE_TRANSPORT_WIRE_MCRC_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/big_endian.h"

namespace metaroce::wire {

inline constexpr size_t kMcrcBytes = 4;
inline constexpr size_t kFoldBytes = 256;

uint32_t Mcrc(std::span<const std::byte> bytes);

inline void PutMcrc(uint32_t mcrc, std::byte* out) {
  BigEndianWriter(out).Put<uint32_t>(__builtin_bswap32(mcrc));
}
// Each writes just past the end of its first argument. A payload must have kFoldBytes or more.
inline void AppendMcrc(std::span<std::byte> bytes) {
  PutMcrc(Mcrc(bytes), bytes.data() + bytes.size());
}
void AppendPayloadAndMcrc(std::span<std::byte> headers, std::span<const std::byte> payload);

// The implementations that this processor supports, fastest last. See fold.h.
using CopyWithCrc = uint32_t (*)(const std::byte* head, size_t head_size, const std::byte* body,
                                 std::byte* to, size_t size);
std::vector<CopyWithCrc> WaysToCopyWithCrc();

inline bool HasRightMcrc(std::span<const std::byte> pdu) {
  const size_t size = pdu.size() - kMcrcBytes;
  return __builtin_bswap32(BigEndianReader(&pdu[size]).Get<uint32_t>()) == Mcrc(pdu.first(size));
}

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_MCRC_H_
