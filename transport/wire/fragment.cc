#include "transport/wire/fragment.h"

#include <algorithm>

#include "transport/wire/mtu.h"

namespace metaroce::wire {
namespace {

constexpr uint32_t kIndexBits = 5;
constexpr uint32_t kMostFragments = 1U << kIndexBits;
static_assert(kMostFragments * (kMinMtu + kMaxOverheadBytes - kControlOverheadBytes) >=
              kMaxMtu + kMaxOverheadBytes);
// How many later PDUs of its QP may overtake a fragment.
constexpr size_t kReassemblySlots = 256;

size_t PieceOf(size_t pdu_bytes, size_t count) {
  return std::min((pdu_bytes + 4 * count - 1) / (4 * count) * 4, pdu_bytes);
}

size_t OffsetOf(size_t pdu_bytes, size_t piece, size_t index) {
  return std::min(index * piece, pdu_bytes - piece);
}

}  // namespace

uint32_t FragmentCount(size_t pdu_bytes, size_t most_bytes) {
  const size_t room = (most_bytes - kControlOverheadBytes) / 4 * 4;
  return static_cast<uint32_t>((pdu_bytes + room - 1) / room);
}

ControlPacket FragmentOf(std::span<const std::byte> pdu, BaseHeader base, uint32_t number,
                         uint32_t index, uint32_t count) {
  base.opcode = Opcode::kUnreliableControl;
  const size_t piece = PieceOf(pdu.size(), count);
  const uint32_t place = (number << kIndexBits | (count - 1)) << kIndexBits | index;
  return {.base = base,
          .control = {ControlType::kFragment, static_cast<uint16_t>(pdu.size()), Timestamp(place)},
          .payload = pdu.subspan(OffsetOf(pdu.size(), piece, index), piece)};
}

std::optional<Reassembly::Whole> Reassembly::Add(const ControlPacket& packet, bool marked) {
  if (packet.control.type != ControlType::kFragment) return std::nullopt;
  const size_t size = packet.control.response_id;
  const uint32_t place = packet.control.timestamp.value();
  const uint32_t index = place % kMostFragments;
  const uint32_t count = (place >> kIndexBits) % kMostFragments + 1;
  const size_t piece = PieceOf(size, count);
  if (size < LayoutOf(Opcode::kSend).bytes || size > kMaxMtu + kMaxOverheadBytes ||
      index >= count || packet.payload.size() < piece) {
    return std::nullopt;
  }
  slots_.resize(kReassemblySlots);
  // The odd factor keeps apart the QPs that count in step.
  Slot& slot =
      slots_[((place >> 2 * kIndexBits) + 97 * packet.base.destination_qp) % kReassemblySlots];
  ControlHeader first = packet.control;
  first.timestamp = Timestamp(place - index);
  if (slot.missing == 0 || slot.first != first || slot.base != packet.base) {
    slot.base = packet.base;
    slot.first = first;
    slot.missing = UINT32_MAX >> (kMostFragments - count);
    slot.marked = false;
    slot.pdu.resize(size);
  }
  std::ranges::copy(packet.payload.first(piece), &slot.pdu[OffsetOf(size, piece, index)]);
  slot.missing &= ~(1U << index);
  slot.marked = slot.marked || marked;
  if (slot.missing != 0 || !LayoutOf(static_cast<Opcode>(slot.pdu[0])).Has(kMeth)) {
    return std::nullopt;
  }
  return Whole{slot.pdu, slot.marked};
}

}  // namespace metaroce::wire
