#include <algorithm>
#include <cstring>

#include "base/big_endian.h"
#include "transport/wire/codec.h"
#include "transport/wire/fields.h"

namespace metaroce::wire {
namespace {

size_t PaddingFor(size_t size, const Framing& framing, bool long_padding = false) {
  const size_t trailer = framing.has_mcrc ? kMcrcBytes : 0;
  const size_t aligned = ((size + 3) & ~size_t{3}) + (long_padding ? kLongPadding : 0);
  return std::max(aligned + trailer, framing.min_bytes) - trailer - size;
}

// Completes the PDU whose headers are in [pdu, end).
size_t Finish(std::byte* pdu, std::byte* end, std::span<const std::byte> payload,
              const Framing& framing, bool long_padding = false) {
  const size_t padding = PaddingFor(end - pdu + payload.size(), framing, long_padding);
  return AppendPayload({pdu, end}, payload, padding, framing.has_mcrc);
}

BigEndianWriter Start(const BaseHeader& base, std::byte* out) {
  BigEndianWriter writer(out);
  writer.Put<uint32_t>(static_cast<uint32_t>(base.opcode) << 24 | (base.flow & kFlowMask));
  writer.Put<uint32_t>(base.destination_qp);
  writer.Put<uint32_t>(base.source_qp);
  return writer;
}

void PutMeth(const Meth& meth, size_t padding, BigEndianWriter& writer) {
  writer.Put<uint16_t>(meth.fsn.value());
  writer.Put<uint16_t>(meth.una.value());
  writer.Put<uint8_t>(meth.tag);
  writer.Put<uint8_t>((meth.ack_request ? kAckRequestBit : 0) |
                      (meth.retransmission ? kRetransmissionBit : 0) |
                      (meth.timeout ? kTimeoutBit : 0) | padding);
  writer.Put<uint16_t>(meth.posn);
  writer.Put<uint16_t>(meth.csn.value());
  writer.Put<uint16_t>(meth.msn.value());
  writer.Put<uint32_t>(meth.rate_hint_gbps);
  writer.Put<uint32_t>(meth.timestamp.value());
}

void PutControl(const ControlHeader& control, BigEndianWriter& writer) {
  writer.Put<uint16_t>(static_cast<uint16_t>(control.type));
  writer.Put<uint16_t>(control.response_id);
  writer.Put<uint32_t>(control.timestamp.value());
}

void PutBitVector(const Bitset256& bits, BigEndianWriter& writer) {
  for (size_t i = 0; i < kBitVectorWords; ++i) writer.Put<uint32_t>(bits.Word32(i));
}

uint8_t StatusByte(const AckPacket& ack) {
  uint8_t code = 0;
  while (IsRnr(ack.status) && code < kMaxBackoffCode && BackoffOf(code) < ack.backoff) ++code;
  return static_cast<uint8_t>(ack.status) | code;
}

}  // namespace

size_t Encode(const DataPacket& packet, const Framing& framing, std::byte* out) {
  const Layout layout = LayoutOf(packet.base.opcode);
  BigEndianWriter writer = Start(packet.base, out);
  PutMeth(packet.meth,
          PaddingFor(layout.bytes + packet.payload.size(), framing, packet.long_padding), writer);
  if (layout.Has(kReth)) {
    writer.Put<uint64_t>(packet.reth.address);
    writer.Put<uint32_t>(packet.reth.key);
    writer.Put<uint32_t>(packet.reth.length);
  }
  if (layout.Has(kImmediate)) writer.Put<uint32_t>(packet.immediate);
  if (layout.Has(kIeth)) writer.Put<uint32_t>(packet.invalidate_key);
  if (layout.Has(kAtomicEth)) {
    writer.Put<uint64_t>(packet.atomic.address);
    writer.Put<uint32_t>(packet.atomic.key);
    writer.Put<uint64_t>(packet.atomic.swap_or_add);
    writer.Put<uint64_t>(packet.atomic.compare);
  }
  if (layout.Has(kAtomicAckEth)) writer.Put<uint64_t>(packet.original_data);
  if (layout.Has(kControl)) PutControl(packet.control, writer);
  return Finish(out, writer.position(), packet.payload, framing, packet.long_padding);
}

void RequestAck(std::span<std::byte> pdu, const Framing& framing) {
  pdu[kMethFlagsOffset] |= std::byte{kAckRequestBit};
  if (framing.has_mcrc) AppendMcrc(pdu.first(pdu.size() - kMcrcBytes));
}

size_t EncodedSize(const DataPacket& packet, const Framing& framing) {
  const size_t size = LayoutOf(packet.base.opcode).bytes + packet.payload.size();
  return size + PaddingFor(size, framing, packet.long_padding) +
         (framing.has_mcrc ? kMcrcBytes : 0);
}

size_t Encode(const AckPacket& packet, const Framing& framing, std::byte* out) {
  BigEndianWriter writer = Start(packet.base, out);
  writer.Put<uint8_t>(std::min<uint8_t>(packet.ce_count, kMaxCeCount));
  writer.Put<uint8_t>(packet.tag);
  writer.Put<uint16_t>(packet.cumulative_fsn.value());
  writer.Put<uint16_t>(packet.max_fsn.value());
  writer.Put<uint8_t>(StatusByte(packet));
  writer.Put<uint8_t>(0);
  writer.Put<uint16_t>(packet.cdmsn.value());
  writer.Put<uint16_t>(packet.active_ports);
  writer.Put<uint16_t>(0);
  writer.Put<uint16_t>(packet.rate_hint_gbps);
  writer.Put<uint32_t>(packet.echo.value());
  if (packet.status == AckStatus::kOutOfOrder || packet.status == AckStatus::kBrnr) {
    PutBitVector(packet.delivered, writer);
  }
  if (packet.status == AckStatus::kBrnr) PutBitVector(packet.refused, writer);
  return Finish(out, writer.position(), {}, framing);
}

size_t Encode(const RnrCancelPacket& packet, const Framing& framing, std::byte* out) {
  BigEndianWriter writer = Start(packet.base, out);
  writer.Put<uint8_t>(packet.flows_available);
  writer.Put<uint8_t>(packet.tag);
  writer.Put<uint16_t>(packet.posted_csn.value());
  writer.Put<uint16_t>(0);
  writer.Put<uint16_t>(packet.rate_hint_gbps);
  return Finish(out, writer.position(), {}, framing);
}

size_t Encode(const ControlPacket& packet, const Framing& framing, std::byte* out) {
  BigEndianWriter writer = Start(packet.base, out);
  PutControl(packet.control, writer);
  if (IsEcho(packet.control.type)) {
    writer.Put<uint8_t>(packet.echo.tag);
    writer.Put<uint8_t>(static_cast<uint8_t>(packet.echo.error));
    writer.Put<uint16_t>(packet.echo.flow_count);
    writer.Put<uint16_t>(0);
    writer.Put<uint16_t>(packet.echo.active_ports);
  }
  return Finish(out, writer.position(), packet.payload, framing);
}

}  // namespace metaroce::wire
