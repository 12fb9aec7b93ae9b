#include "transport/wire/fragment.h"

#include <algorithm>

#include "transport/wire/mtu.h"

namespace metaroce::wire {
namespace {

constexpr uint16_t kSecondFragment = 0x8000;
// How many later PDUs of its QP may overtake a fragment.
constexpr size_t kReassemblySlots = 256;

size_t HalfOf(size_t pdu_bytes) { return (pdu_bytes + 7) / 8 * 4; }

}  // namespace

std::array<ControlPacket, 2> FragmentsOf(std::span<const std::byte> pdu, BaseHeader base,
                                         uint32_t number) {
  base.opcode = Opcode::kUnreliableControl;
  const auto fragment = [&](size_t response_id, std::span<const std::byte> half) {
    return ControlPacket{
        .base = base,
        .control = {ControlType::kFragment, static_cast<uint16_t>(response_id), Timestamp(number)},
        .payload = half};
  };
  const size_t half = HalfOf(pdu.size());
  return {fragment(pdu.size(), pdu.first(half)),
          fragment(pdu.size() + kSecondFragment, pdu.last(half))};
}

std::optional<Reassembly::Whole> Reassembly::Add(const ControlPacket& packet, bool marked) {
  const ControlHeader& control = packet.control;
  const size_t size = control.response_id % kSecondFragment;
  const size_t half = HalfOf(size);
  if (control.type != ControlType::kFragment || size < LayoutOf(Opcode::kSend).bytes ||
      size > kMaxMtu + kMaxOverheadBytes || packet.payload.size() < half) {
    return std::nullopt;
  }
  slots_.resize(kReassemblySlots);
  // The odd factor keeps apart the QPs that count in step.
  Slot& slot =
      slots_[(control.timestamp.value() + 97 * packet.base.destination_qp) % kReassemblySlots];
  const bool completes = slot.awaited == control && slot.base == packet.base;
  slot.pdu.resize(size);
  std::ranges::copy(packet.payload.first(half),
                    &slot.pdu[control.response_id == size ? 0 : size - half]);
  if (!completes) {
    slot.base = packet.base;
    slot.awaited = control;
    slot.awaited.response_id ^= kSecondFragment;
    slot.marked = marked;
    return std::nullopt;
  }
  slot.awaited = {};
  if (!LayoutOf(static_cast<Opcode>(slot.pdu[0])).Has(kMeth)) return std::nullopt;
  return Whole{slot.pdu, slot.marked || marked};
}

}  // namespace metaroce::wire
