// The headers of chapter 8 as values. codec.h turns them into bytes and back.

#ifndef METAROCE_TRANSPORT_WIRE_PACKETS_H_
#define METAROCE_TRANSPORT_WIRE_PACKETS_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/bitset256.h"
#include "metaroce/time.h"
#include "transport/wire/sequence.h"

namespace metaroce::wire {

// Table 8.1, with the transport type 110 in the top three bits.
enum class Opcode : uint8_t {
  kSend = 0xc0,
  kSendImmediatePresent = 0xc1,
  kWriteImmediatePresent = 0xc2,
  kSendInvalidate = 0xc3,
  kSendLast = 0xc4,
  kWrite = 0xc6,
  kWriteImmediate = 0xc7,  // Not the last packet, so the immediate is not in it.
  kReadRequest = 0xcc,
  kReadRequestImmediatePresent = 0xcd,
  kReadResponse = 0xcf,
  kRnrCancel = 0xd0,
  kAck = 0xd1,
  kAtomicAck = 0xd2,
  kReservedAtomic0 = 0xd3,
  kFetchAdd = 0xd4,
  kCompareSwap = 0xd5,
  kReservedAtomic1 = 0xd6,
  kReservedAtomic2 = 0xd7,
  kReliableControl = 0xde,
  kUnreliableControl = 0xdf,
};

// POSN has 16 bits and does not wrap (§2.3).
inline constexpr uint32_t kMaxMessagePackets = 1U << 16;
inline constexpr uint32_t kMaxCeCount = 15;

// §8.1.
struct BaseHeader {
  Opcode opcode = Opcode::kSend;
  uint16_t flow = 0;
  uint32_t destination_qp = 0;
  uint32_t source_qp = 0;

  friend bool operator==(const BaseHeader&, const BaseHeader&) = default;
};

// §8.2.
struct Meth {
  Fsn fsn = {};
  Fsn una = {};
  uint8_t tag = 0;
  bool ack_request = false;
  bool retransmission = false;
  bool timeout = false;
  uint8_t padding = 0;  // The encoder ignores this, and computes its own.
  uint16_t posn = 0;
  Csn csn = {};
  Msn msn = {};
  uint32_t rate_hint_gbps = 0;
  Timestamp timestamp = {};

  friend bool operator==(const Meth&, const Meth&) = default;
};

// §8.3. It describes the whole message, in each of its packets.
struct Reth {
  uint64_t address = 0;
  uint32_t key = 0;
  uint32_t length = 0;

  friend bool operator==(const Reth&, const Reth&) = default;
};

// §8.8.1.
struct AtomicEth {
  uint64_t address = 0;
  uint32_t key = 0;
  uint64_t swap_or_add = 0;
  uint64_t compare = 0;

  friend bool operator==(const AtomicEth&, const AtomicEth&) = default;
};

enum class ControlType : uint16_t {
  kEchoRequest = 0,
  kEchoResponse = 1,
  // The rest are our own; see datagram.h, fragment.h and hello.h.
  kDatagram = 0x4d44,
  kFragment = 0x4d46,
  kHello = 0x4d48,
  kReceipt = 0x4d52,
};

// §8.7.
struct ControlHeader {
  ControlType type = ControlType::kEchoRequest;
  uint16_t response_id = 0;
  Timestamp timestamp = {};

  friend bool operator==(const ControlHeader&, const ControlHeader&) = default;
};

// Any packet with a METH. The opcode says which of the further headers it has.
struct DataPacket {
  BaseHeader base = {};
  Meth meth = {};
  Reth reth = {};
  uint32_t immediate = 0;       // §8.4.
  uint32_t invalidate_key = 0;  // §8.8.4.
  AtomicEth atomic = {};
  uint64_t original_data = 0;  // §8.8.2.
  ControlHeader control = {};
  std::span<const std::byte> payload = {};
  // Not on the wire: the region that an outbound payload lies in, or 0 if it is our own copy.
  uint32_t payload_key = 0;
  // Whether it has 4 or more bytes of padding, which we use to mark a solicited message. If this is
  // set, the encoder adds the extra bytes.
  bool long_padding = false;
};

// Table 8.3. The RNR codes carry a backoff in their five low bits.
enum class AckStatus : uint8_t {
  kInOrder = 0x00,
  kOutOfOrder = 0x01,
  kHrnr = 0x20,
  kBrnr = 0x40,
  kFlowUnsupported = 0x60,
  kInvalidRequest = 0x61,
  kAddressInvalid = 0x62,
  kOperationalError = 0x63,
};

// §8.5. In a NAK other than BRNR, the sequence fields name the offending packet (Table 8.5).
struct AckPacket {
  BaseHeader base = {.opcode = Opcode::kAck};
  uint8_t ce_count = 0;
  uint8_t tag = 0;
  Fsn cumulative_fsn = {};
  Fsn max_fsn = {};
  AckStatus status = AckStatus::kInOrder;
  // For the RNR codes. The encoder rounds it up to a value of Table 8.4.
  Duration backoff = Duration::zero();
  Msn cdmsn = {};
  uint16_t active_ports = 0;
  uint16_t rate_hint_gbps = 0;
  Timestamp echo = {};
  // Bit 0 stands for cumulative_fsn + 1.
  Bitset256 delivered = {};
  Bitset256 refused = {};

  // Whether the sequence fields describe the flow, as opposed to one offending packet.
  bool describes_flow() const {
    return status == AckStatus::kInOrder || status == AckStatus::kOutOfOrder ||
           status == AckStatus::kBrnr;
  }

  friend bool operator==(const AckPacket&, const AckPacket&) = default;
};

// §8.6.
struct RnrCancelPacket {
  BaseHeader base = {.opcode = Opcode::kRnrCancel};
  uint8_t flows_available = 0;
  uint8_t tag = 0;
  Csn posted_csn = {};
  uint16_t rate_hint_gbps = 0;

  friend bool operator==(const RnrCancelPacket&, const RnrCancelPacket&) = default;
};

// Table 8.6.
enum class EchoError : uint8_t {
  kNone = 0,
  kUnknownQp = 1,
  kUnknownTag = 3,
  kWrongSourceAddress = 4,
  kWrongDestinationAddress = 5,
  kFlowUnsupported = 6,
};

// §8.7.1.
struct EchoHeader {
  uint8_t tag = 0;
  EchoError error = EchoError::kNone;
  uint16_t flow_count = 0;
  uint16_t active_ports = 0;

  friend bool operator==(const EchoHeader&, const EchoHeader&) = default;
};

// Unreliable control. It has no Padding field, so a decoded payload includes any padding.
struct ControlPacket {
  BaseHeader base = {.opcode = Opcode::kUnreliableControl};
  ControlHeader control = {};
  EchoHeader echo = {};  // On the wire only for the two echo types.
  std::span<const std::byte> payload = {};
};

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_PACKETS_H_
