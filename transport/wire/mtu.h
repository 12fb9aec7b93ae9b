// The sizes that the payload of a full packet may have (§2.3.1).

#ifndef METAROCE_TRANSPORT_WIRE_MTU_H_
#define METAROCE_TRANSPORT_WIRE_MTU_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "transport/wire/opcodes.h"

namespace metaroce::wire {

inline constexpr uint32_t kMinMtu = 256;
inline constexpr uint32_t kMaxMtu = 8192;
// So that no packet ends within a 64-bit word of a message, which a program may be polling.
inline constexpr uint32_t kMtuStep = 8;
// What a control message other than an echo adds to its payload: two headers and the mCRC.
inline constexpr size_t kControlOverheadBytes = 24;

// Between two ends that both give Address::max_payload.
constexpr bool IsMtu(uint32_t bytes) {
  return bytes >= kMinMtu && bytes <= kMaxMtu && bytes % kMtuStep == 0;
}
// With any peer.
constexpr bool IsStandardMtu(uint32_t bytes) { return IsMtu(bytes) && std::has_single_bit(bytes); }

// The largest MTU whose packets all fit in `pdu_bytes`, or 0 if there is none.
constexpr uint32_t LargestMtu(size_t pdu_bytes) {
  if (pdu_bytes < kMinMtu + kMaxOverheadBytes) return 0;
  return std::min<size_t>((pdu_bytes - kMaxOverheadBytes) / kMtuStep * kMtuStep, kMaxMtu);
}

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_MTU_H_
