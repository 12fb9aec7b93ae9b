#include <algorithm>

#include "base/big_endian.h"
#include "transport/wire/codec.h"
#include "transport/wire/fields.h"

namespace metaroce::wire {
namespace {

Meth GetMeth(BigEndianReader& reader) {
  Meth meth;
  meth.fsn = Fsn(reader.Get<uint16_t>());
  meth.una = Fsn(reader.Get<uint16_t>());
  meth.tag = reader.Get<uint8_t>();
  const auto flags = reader.Get<uint8_t>();
  meth.ack_request = (flags & kAckRequestBit) != 0;
  meth.retransmission = (flags & kRetransmissionBit) != 0;
  meth.timeout = (flags & kTimeoutBit) != 0;
  meth.padding = flags & kPaddingMask;
  meth.posn = reader.Get<uint16_t>();
  meth.csn = Csn(reader.Get<uint16_t>());
  meth.msn = Msn(reader.Get<uint16_t>());
  meth.rate_hint_gbps = reader.Get<uint32_t>();
  meth.timestamp = Timestamp(reader.Get<uint32_t>());
  return meth;
}

ControlHeader GetControl(BigEndianReader& reader) {
  return {static_cast<ControlType>(reader.Get<uint16_t>()), reader.Get<uint16_t>(),
          Timestamp(reader.Get<uint32_t>())};
}

// A vector may stop early, and what it leaves out is zero (§8.5).
Bitset256 GetBitVector(BigEndianReader& reader, const std::byte* end) {
  Bitset256 bits;
  for (size_t i = 0; i < kBitVectorWords && end - reader.position() >= 4; ++i) {
    bits.AddWord32(i, reader.Get<uint32_t>());
  }
  return bits;
}

void SetStatus(uint8_t byte, AckPacket& ack) {
  const auto kind = static_cast<AckStatus>(byte & ~kBackoffMask);
  ack.status = IsRnr(kind) ? kind : static_cast<AckStatus>(byte);
  // The reserved codes would mean longer still, so they read as the longest.
  if (IsRnr(kind)) ack.backoff = BackoffOf(std::min<uint8_t>(byte & kBackoffMask, kMaxBackoffCode));
}

// What the headers ask for beyond their fixed size: the padding they declare, or an echo header.
size_t VariableBytes(Layout layout, const std::byte* pdu) {
  if (layout.Has(kMeth)) return static_cast<uint8_t>(pdu[kMethFlagsOffset]) & kPaddingMask;
  BigEndianReader reader(pdu + kBaseHeaderBytes);
  return layout.Has(kControl) && IsEcho(GetControl(reader).type) ? kEchoHeaderBytes : 0;
}

}  // namespace

Pdu::Pdu(std::span<const std::byte> bytes, const Framing& framing)
    : bytes_(bytes), validity_(Validate(framing)) {}

// The mCRC goes first, so that a damaged opcode or version counts as the damage that it is.
Validity Pdu::Validate(const Framing& framing) {
  const size_t trailer = framing.has_mcrc ? kMcrcBytes : 0;
  if (bytes_.size() < kBaseHeaderBytes + trailer) return Validity::kTooShort;
  if (framing.has_mcrc && !HasRightMcrc(bytes_)) return Validity::kBadMcrc;
  bytes_ = bytes_.first(bytes_.size() - trailer);

  BigEndianReader reader(bytes_.data());
  const auto word = reader.Get<uint32_t>();
  base_ = {static_cast<Opcode>(word >> 24), static_cast<uint16_t>(word & kFlowMask),
           reader.Get<uint32_t>(), reader.Get<uint32_t>()};
  if (!IsMetaRoce(base_.opcode)) return Validity::kWrongTransport;
  if ((word >> 12 & 0xf) != 0) return Validity::kWrongVersion;

  layout_ = LayoutOf(base_.opcode);
  if (bytes_.size() < layout_.bytes ||
      bytes_.size() < layout_.bytes + VariableBytes(layout_, bytes_.data())) {
    return Validity::kTooShort;
  }
  return Validity::kValid;
}

DataPacket Pdu::AsData() const {
  BigEndianReader reader(bytes_.data() + kBaseHeaderBytes);
  DataPacket packet = {.base = base_, .meth = GetMeth(reader)};
  if (layout_.Has(kReth)) {
    packet.reth = {reader.Get<uint64_t>(), reader.Get<uint32_t>(), reader.Get<uint32_t>()};
  }
  if (layout_.Has(kImmediate)) packet.immediate = reader.Get<uint32_t>();
  if (layout_.Has(kIeth)) packet.invalidate_key = reader.Get<uint32_t>();
  if (layout_.Has(kAtomicEth)) {
    packet.atomic = {reader.Get<uint64_t>(), reader.Get<uint32_t>(), reader.Get<uint64_t>(),
                     reader.Get<uint64_t>()};
  }
  if (layout_.Has(kAtomicAckEth)) packet.original_data = reader.Get<uint64_t>();
  if (layout_.Has(kControl)) packet.control = GetControl(reader);
  packet.payload = {reader.position(), bytes_.size() - layout_.bytes - packet.meth.padding};
  packet.long_padding = packet.meth.padding >= kLongPadding;
  return packet;
}

AckPacket Pdu::AsAck() const {
  BigEndianReader reader(bytes_.data() + kBaseHeaderBytes);
  AckPacket ack = {.base = base_};
  ack.ce_count = reader.Get<uint8_t>() & kMaxCeCount;
  ack.tag = reader.Get<uint8_t>();
  ack.cumulative_fsn = Fsn(reader.Get<uint16_t>());
  ack.max_fsn = Fsn(reader.Get<uint16_t>());
  SetStatus(reader.Get<uint8_t>(), ack);
  reader.Skip(1);
  ack.cdmsn = Msn(reader.Get<uint16_t>());
  ack.active_ports = reader.Get<uint16_t>();
  reader.Skip(2);
  ack.rate_hint_gbps = reader.Get<uint16_t>();
  ack.echo = Timestamp(reader.Get<uint32_t>());

  const std::byte* end = bytes_.data() + bytes_.size();
  if (ack.status == AckStatus::kOutOfOrder) ack.delivered = GetBitVector(reader, end);
  // A BRNR without its whole FSN vector keeps only its cumulative FSN (§8.5).
  if (ack.status == AckStatus::kBrnr && bytes_.size() >= layout_.bytes + 4 * kBitVectorWords) {
    ack.delivered = GetBitVector(reader, end);
    ack.refused = GetBitVector(reader, end);
  }
  return ack;
}

RnrCancelPacket Pdu::AsRnrCancel() const {
  BigEndianReader reader(bytes_.data() + kBaseHeaderBytes);
  RnrCancelPacket cancel = {.base = base_};
  cancel.flows_available = reader.Get<uint8_t>();
  cancel.tag = reader.Get<uint8_t>();
  cancel.posted_csn = Csn(reader.Get<uint16_t>());
  reader.Skip(2);
  cancel.rate_hint_gbps = reader.Get<uint16_t>();
  return cancel;
}

ControlPacket Pdu::AsControl() const {
  BigEndianReader reader(bytes_.data() + kBaseHeaderBytes);
  ControlPacket packet = {.base = base_, .control = GetControl(reader)};
  if (IsEcho(packet.control.type)) {
    packet.echo.tag = reader.Get<uint8_t>();
    packet.echo.error = static_cast<EchoError>(reader.Get<uint8_t>());
    packet.echo.flow_count = reader.Get<uint16_t>();
    reader.Skip(2);
    packet.echo.active_ports = reader.Get<uint16_t>();
  }
  packet.payload = bytes_.subspan(reader.position() - bytes_.data());
  return packet;
}

}  // namespace metaroce::wire
