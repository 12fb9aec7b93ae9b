#include "tools/validity/form.h"

#include <algorithm>
#include <initializer_list>

#include "absl/strings/str_format.h"

// The decoder drops reserved bits, so these rules read the bytes. Their offsets are taken from the
// figures of chapter 8 and not from the codec, which would hide a mistake that both shared.

namespace metaroce::validity {
namespace {

using wire::AckStatus;
using wire::Opcode;
using Bytes = std::span<const std::byte>;

constexpr size_t kAckStatusOffset = 18;
constexpr size_t kAckHeaderBytes = 32;
constexpr size_t kVectorBytes = 32;

struct Reserved {
  size_t offset = 0;
  uint8_t mask = 0xff;
};

// A PDU without its mCRC.
struct Frame {
  Bytes bytes;
  // It has the least length that the framing allows, so it may end in more than 3 bytes of padding.
  bool shortest = false;
};

Finding CheckReserved(Bytes bytes, std::initializer_list<Reserved> fields) {
  for (const Reserved& field : fields) {
    if (const int bits = static_cast<uint8_t>(bytes[field.offset]) & field.mask; bits != 0) {
      return Violation{Rule::kReservedZero, absl::StrFormat("%#x in byte %d", bits, field.offset)};
    }
  }
  return std::nullopt;
}

bool AllZero(Bytes bytes) {
  return std::all_of(bytes.begin(), bytes.end(), [](std::byte b) { return b == std::byte{0}; });
}

Finding CheckData(const Frame& frame, const wire::DataPacket& packet, const Options& options) {
  if (Finding found = CheckReserved(frame.bytes, {{17, 0x10}})) return found;
  const wire::Meth& meth = packet.meth;
  if (meth.una > meth.fsn) return Violation{Rule::kUna};
  const size_t most = (meth.posn == 0 ? wire::kLongPadding : 0) + 3;
  if (options.strict_padding &&
      ((meth.padding > most && !frame.shortest) || !AllZero(frame.bytes.last(meth.padding)))) {
    return Violation{Rule::kPadding};
  }
  if (options.link_gbps != 0 && meth.rate_hint_gbps > options.link_gbps) {
    return Violation{Rule::kDesiredRate, absl::StrFormat("%d Gbit/s", meth.rate_hint_gbps)};
  }
  switch (packet.base.opcode) {
    case Opcode::kWrite:
    case Opcode::kWriteImmediate:
      if (packet.payload.empty()) return Violation{Rule::kWritePayload};
      break;
    case Opcode::kFetchAdd:
      if (packet.atomic.compare != 0) return Violation{Rule::kFetchAddCompare};
      [[fallthrough]];
    case Opcode::kCompareSwap:
    case Opcode::kAtomicAck:
    case Opcode::kReadRequest:
    case Opcode::kReadRequestImmediatePresent:
      if (meth.posn != 0 || !packet.payload.empty()) return Violation{Rule::kFixedSize};
      break;
    default:
      break;
  }
  return std::nullopt;
}

// For an ack whose sequence fields describe its flow.
Finding CheckVectors(Bytes vectors, const wire::AckPacket& ack) {
  if (ack.max_fsn < ack.cumulative_fsn) return Violation{Rule::kMaxFsn};
  const size_t span = ack.max_fsn.Since(ack.cumulative_fsn);
  const size_t needed = std::clamp<size_t>((span + 7) / 8, 1, kVectorBytes);
  if ((ack.status == AckStatus::kInOrder && !AllZero(vectors)) ||
      (ack.status == AckStatus::kOutOfOrder && vectors.size() < needed) ||
      (ack.status == AckStatus::kBrnr && vectors.size() <= kVectorBytes) ||
      vectors.size() > 2 * kVectorBytes) {
    return Violation{Rule::kVectorPresence};
  }
  if (ack.status == AckStatus::kInOrder) {
    return span == 0 ? Finding() : Violation{Rule::kMaxFsn};
  }
  for (size_t word = 0; word < kVectorBytes / 4; ++word) {
    if ((ack.delivered.Word32(word) & ack.refused.Word32(word)) != 0) {
      return Violation{Rule::kVectorsDisjoint};
    }
  }
  // Max FSN may stop at the highest delivered FSN, with refused ones beyond it.
  if (span <= Bitset256::kSize &&
      (ack.delivered.FirstFrom(span) != Bitset256::kSize ||
       (span > 0 && !ack.delivered.Test(span - 1) && !ack.refused.Test(span - 1)))) {
    return Violation{Rule::kMaxFsn};
  }
  return std::nullopt;
}

Finding CheckAck(const Frame& frame, const wire::AckPacket& ack) {
  if (Finding found = CheckReserved(frame.bytes, {{12, 0xf0}, {19}, {24}, {25}})) return found;
  const auto status = static_cast<uint8_t>(frame.bytes[kAckStatusOffset]);
  if (ack.status == AckStatus::kHrnr || ack.status == AckStatus::kBrnr) {
    if ((status & 0x10) != 0) return Violation{Rule::kBackoff};
  } else if (status > 0x01 && (status < 0x60 || status > 0x63)) {
    return Violation{Rule::kAckStatus, absl::StrFormat("status %#x", status)};
  }
  const Bytes vectors = frame.bytes.subspan(kAckHeaderBytes);
  if (ack.describes_flow()) return CheckVectors(vectors, ack);

  if (!AllZero(vectors) ||
      (ack.status == AckStatus::kHrnr && !vectors.empty() && !frame.shortest)) {
    return Violation{Rule::kVectorPresence};
  }
  if (ack.max_fsn != ack.cumulative_fsn) return Violation{Rule::kNakFields};
  if (ack.status != AckStatus::kFlowUnsupported) return CheckReserved(frame.bytes, {{26}, {27}});
  if (ack.rate_hint_gbps == 0 || ack.rate_hint_gbps > ack.base.flow) {
    return Violation{Rule::kFlowCount};
  }
  return std::nullopt;
}

Finding CheckRnrCancel(const Frame& frame, const wire::RnrCancelPacket& cancel) {
  if (cancel.flows_available == 0) return Violation{Rule::kFlowCount};
  return CheckReserved(frame.bytes, {{16}, {17}});
}

Finding CheckControl(const Frame& frame, const wire::ControlPacket& packet) {
  const auto error = static_cast<uint8_t>(packet.echo.error);
  switch (packet.control.type) {
    case wire::ControlType::kEchoRequest:
      if (error != 0) return Violation{Rule::kEchoError};
      break;
    case wire::ControlType::kEchoResponse:
      if (error == 2 || error > 6) return Violation{Rule::kEchoError};
      break;
    default:
      return std::nullopt;
  }
  return CheckReserved(frame.bytes, {{24}, {25}});
}

}  // namespace

Finding CheckForm(Bytes bytes, const wire::Pdu& pdu, const Options& options) {
  switch (pdu.validity()) {
    case wire::Validity::kValid:
      break;
    case wire::Validity::kTooShort:
      return Violation{Rule::kWholeHeaders};
    case wire::Validity::kBadMcrc:
      return Violation{Rule::kMcrc};
    case wire::Validity::kWrongTransport:
      return Violation{Rule::kOpcode};
    case wire::Validity::kWrongVersion:
      return Violation{Rule::kVersion};
  }
  const Frame frame = {
      bytes.first(bytes.size() - (options.framing.has_mcrc ? wire::kMcrcBytes : 0)),
      bytes.size() == options.framing.min_bytes};
  if (bytes.size() % 4 != 0 && !frame.shortest) return Violation{Rule::kAlignment};
  if (Finding found = CheckReserved(frame.bytes, {{1}})) return found;

  const wire::Layout layout = pdu.layout();
  if (layout.Has(wire::kMeth)) return CheckData(frame, pdu.AsData(), options);
  if (layout.Has(wire::kSaeth)) return CheckAck(frame, pdu.AsAck());
  if (layout.Has(wire::kRnrCancel)) return CheckRnrCancel(frame, pdu.AsRnrCancel());
  if (layout.Has(wire::kControl)) return CheckControl(frame, pdu.AsControl());
  return Violation{Rule::kOpcode};
}

}  // namespace metaroce::validity
