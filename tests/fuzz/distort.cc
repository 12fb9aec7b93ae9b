#include "tests/fuzz/distort.h"

#include <array>
#include <cstdint>

#include "transport/wire/opcodes.h"

namespace metaroce::fuzz {
namespace {

template <typename Field>
void Shift(Input& in, Field& field) {
  field = in.Near(field);
}

void DistortBase(Input& in, wire::BaseHeader& base) {
  if (in.OneIn(2)) return Shift(in, base.flow);
  Shift(in, in.OneIn(2) ? base.destination_qp : base.source_qp);
}

void DistortMeth(Input& in, wire::Meth& meth) {
  switch (in.Below(8)) {
    case 0:
      return in.Nudge(meth.fsn);
    case 1:
      return in.Nudge(meth.una);
    case 2:
      return in.Nudge(meth.msn);
    case 3:
      return in.Nudge(meth.csn);
    case 4:
      return in.Nudge(meth.timestamp);
    case 5:
      return Shift(in, meth.posn);
    case 6:
      return Shift(in, meth.tag);
    default:
      return Shift(in, meth.rate_hint_gbps);
  }
}

void DistortTarget(Input& in, wire::DataPacket& packet) {
  switch (in.Below(3)) {
    case 0:
      packet.atomic.address = packet.reth.address = in.Near(packet.reth.address);
      return;
    case 1:
      packet.invalidate_key = packet.atomic.key = packet.reth.key = in.Near(packet.reth.key);
      return;
    default:
      return Shift(in, packet.reth.length);
  }
}

void Resize(Input& in, std::span<const std::byte>& payload) {
  payload = Payload(in.OneIn(4) ? 0 : in.Near(payload.size()) % (kMaxPayloadBytes + 1));
}

}  // namespace

std::span<const std::byte> Payload(size_t size) {
  static constexpr auto kBytes = [] {
    std::array<std::byte, kMaxPayloadBytes> bytes = {};
    for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(i % 127);
    return bytes;
  }();
  return std::span(kBytes).first(size);
}

void Distort(Input& in, wire::DataPacket& packet) {
  switch (in.Below(8)) {
    case 0:
      return DistortBase(in, packet.base);
    case 1:
      return Resize(in, packet.payload);
    case 2:
      // The reserved ones too, which then carry a METH that nothing asks for.
      packet.base.opcode = static_cast<wire::Opcode>(0xc0 + in.Below(32));
      return;
    case 3:
    case 4:
      return DistortTarget(in, packet);
    default:
      return DistortMeth(in, packet.meth);
  }
}

void Distort(Input& in, wire::AckPacket& ack) {
  switch (in.Below(10)) {
    case 0:
      return DistortBase(in, ack.base);
    case 1:
      return in.Nudge(ack.cumulative_fsn);
    case 2:
      return in.Nudge(ack.max_fsn);
    case 3:
      return in.Nudge(ack.cdmsn);
    case 4:
      return in.Nudge(ack.echo);
    case 5:
      return Shift(in, ack.tag);
    case 6:
      return Shift(in, ack.active_ports);
    case 7:
      return Shift(in, ack.rate_hint_gbps);
    case 8:
      return (in.OneIn(2) ? ack.refused : ack.delivered).Set(in.Below(Bitset256::kSize));
    default:
      ack.status = in.Any<wire::AckStatus>();
  }
}

void Distort(Input& in, wire::RnrCancelPacket& cancel) {
  switch (in.Below(4)) {
    case 0:
      return DistortBase(in, cancel.base);
    case 1:
      return in.Nudge(cancel.posted_csn);
    case 2:
      return Shift(in, cancel.tag);
    default:
      return Shift(in, cancel.flows_available);
  }
}

void Distort(Input& in, wire::ControlPacket& packet) {
  switch (in.Below(8)) {
    case 0:
      return DistortBase(in, packet.base);
    case 1:
      return Resize(in, packet.payload);
    case 2:
      return in.Nudge(packet.control.timestamp);
    case 3:
      return Shift(in, packet.control.response_id);
    case 4:
      return Shift(in, packet.echo.tag);
    case 5:
      return Shift(in, packet.echo.flow_count);
    case 6:
      packet.echo.error = static_cast<wire::EchoError>(in.Below(8));
      return;
    default:
      packet.control.type = static_cast<wire::ControlType>(in.Near(uint16_t{1}));
  }
}

}  // namespace metaroce::fuzz
