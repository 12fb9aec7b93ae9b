// Table 8.1: which headers follow the base header for each opcode.

#ifndef METAROCE_TRANSPORT_WIRE_OPCODES_H_
#define METAROCE_TRANSPORT_WIRE_OPCODES_H_

#include <cstddef>
#include <cstdint>

#include "transport/wire/mcrc.h"
#include "transport/wire/packets.h"

namespace metaroce::wire {

inline constexpr size_t kBaseHeaderBytes = 12;
// Padding that no alignment needs. See DataPacket::long_padding.
inline constexpr size_t kLongPadding = 4;

// In wire order.
enum Header : uint16_t {
  kMeth = 1 << 0,
  kReth = 1 << 1,
  kImmediate = 1 << 2,
  kIeth = 1 << 3,
  kAtomicEth = 1 << 4,
  kAtomicAckEth = 1 << 5,
  kControl = 1 << 6,
  kSaeth = 1 << 7,
  kRnrCancel = 1 << 8,
};

struct Layout {
  uint16_t headers = 0;              // None for a reserved opcode.
  uint8_t bytes = kBaseHeaderBytes;  // Of all the headers, the base header included.

  constexpr bool Has(Header header) const { return (headers & header) != 0; }
};

constexpr bool IsMetaRoce(Opcode opcode) { return static_cast<uint8_t>(opcode) >> 5 == 0b110; }

constexpr Layout LayoutOf(Opcode opcode) {
  switch (opcode) {
    case Opcode::kSend:
    case Opcode::kSendLast:
    case Opcode::kReadResponse:
      return {kMeth, 32};
    case Opcode::kSendImmediatePresent:
      return {kMeth | kImmediate, 36};
    case Opcode::kSendInvalidate:
      return {kMeth | kIeth, 36};
    case Opcode::kWrite:
    case Opcode::kWriteImmediate:
    case Opcode::kReadRequest:
      return {kMeth | kReth, 48};
    case Opcode::kWriteImmediatePresent:
    case Opcode::kReadRequestImmediatePresent:
      return {kMeth | kReth | kImmediate, 52};
    // Figures 8.9 and 8.10 leave the METH out, but an atomic needs an FSN and an MSN.
    case Opcode::kFetchAdd:
    case Opcode::kCompareSwap:
    case Opcode::kReservedAtomic0:
    case Opcode::kReservedAtomic1:
    case Opcode::kReservedAtomic2:
      return {kMeth | kAtomicEth, 60};
    case Opcode::kAtomicAck:
      return {kMeth | kAtomicAckEth, 40};
    case Opcode::kReliableControl:
      return {kMeth | kControl, 40};
    case Opcode::kUnreliableControl:
      return {kControl, 20};
    case Opcode::kAck:
      return {kSaeth, 32};
    case Opcode::kRnrCancel:
      return {kRnrCancel, 20};
  }
  return {};
}

constexpr bool IsResponse(Opcode opcode) {
  return opcode == Opcode::kReadResponse || opcode == Opcode::kAtomicAck;
}

// The most that a PDU adds to a full payload.
inline constexpr size_t kMaxOverheadBytes =
    LayoutOf(Opcode::kWriteImmediatePresent).bytes + kMcrcBytes;
// The largest Framing::min_bytes that we can pad to, since the Padding field counts to 15 (§8.2).
constexpr size_t MostMinBytes(bool has_mcrc) {
  return LayoutOf(Opcode::kSend).bytes + 15 + (has_mcrc ? kMcrcBytes : 0);
}
// An ack with both of its bit vectors.
inline constexpr size_t kMaxAckBytes = LayoutOf(Opcode::kAck).bytes + 64 + kMcrcBytes;

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_OPCODES_H_
