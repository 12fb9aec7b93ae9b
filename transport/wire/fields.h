// Bit positions that the encoder and the decoder share.

#ifndef METAROCE_TRANSPORT_WIRE_FIELDS_H_
#define METAROCE_TRANSPORT_WIRE_FIELDS_H_

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "metaroce/time.h"
#include "transport/wire/packets.h"

namespace metaroce::wire {

inline constexpr uint16_t kFlowMask = 0x0fff;

// Within a PDU that has a METH (Figure 8.2). The flags are the byte after the tag.
inline constexpr size_t kFsnOffset = 12;
inline constexpr size_t kPosnOffset = 18;
inline constexpr size_t kCsnOffset = 20;  // The MSN follows it.
inline constexpr size_t kMethFlagsOffset = 17;
inline constexpr uint8_t kAckRequestBit = 0x80;
inline constexpr uint8_t kRetransmissionBit = 0x40;
inline constexpr uint8_t kTimeoutBit = 0x20;
inline constexpr uint8_t kPaddingMask = 0x0f;

inline constexpr size_t kBitVectorWords = 8;
inline constexpr size_t kEchoHeaderBytes = 8;

// Table 8.4.
inline constexpr uint8_t kBackoffMask = 0x1f;
inline constexpr uint8_t kMaxBackoffCode = 15;
constexpr Duration BackoffOf(uint8_t code) {
  return code == 0 ? Duration::zero() : std::chrono::microseconds(5 << code);
}

constexpr bool IsRnr(AckStatus status) {
  return status == AckStatus::kHrnr || status == AckStatus::kBrnr;
}

constexpr bool IsEcho(ControlType type) {
  return type == ControlType::kEchoRequest || type == ControlType::kEchoResponse;
}

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_FIELDS_H_
