#include "transport/message/inbound_message.h"

#include "transport/wire/opcodes.h"

namespace metaroce::transport {
namespace {

using wire::Opcode;

ProgramBytes Resolve(const QueueContext& context, const wire::Reth& target, Access access) {
  return context.Resolve(target.key, target.address, target.length, access);
}

Access AccessFor(InboundMessage::Kind kind) {
  if (InboundMessage::FillsReceive(kind)) return Access::kLocalRead;
  if (kind == InboundMessage::Kind::kAtomic) return Access::kRemoteAtomic;
  return InboundMessage::HasResponse(kind) ? Access::kRemoteRead : Access::kRemoteWrite;
}

std::optional<Refusal> Hold(HeldPackets::List& list, const wire::DataPacket& packet, size_t size,
                            const InboundMessage::Site& site) {
  if (site.may_hold && site.held.Hold(list, packet, size)) return std::nullopt;
  return NotNow(PacketOutcome::kNoReceive);
}

}  // namespace

InboundMessage::Kind InboundMessage::KindOf(const wire::DataPacket& packet,
                                            const QueueContext& context) {
  switch (packet.base.opcode) {
    case Opcode::kSend:
    case Opcode::kSendLast:
    case Opcode::kSendImmediatePresent:
    case Opcode::kSendInvalidate:
      return Kind::kSend;
    case Opcode::kWrite:
      return context.peer_has_extensions && PartMark::From(packet.meth.csn).of_send
                 ? Kind::kSendPart
                 : Kind::kWrite;
    case Opcode::kWriteImmediate:
    case Opcode::kWriteImmediatePresent:
      return Kind::kWriteImmediate;
    case Opcode::kReadRequest:
      return Kind::kRead;
    case Opcode::kReadRequestImmediatePresent:
      return Kind::kReadImmediate;
    case Opcode::kFetchAdd:
    case Opcode::kCompareSwap:
      return Kind::kAtomic;
    default:
      return Kind::kUnseen;
  }
}

// ---- Packets

std::optional<Refusal> InboundMessage::Place(const wire::DataPacket& packet, Kind kind,
                                             const Site& site) {
  const QueueContext& context = site.context;
  if (placed_ == 0) {
    if (!Allows(context.remote_access, AccessFor(kind)))
      return NotEnabled(context, AccessFor(kind));
    kind_ = kind;
    csn_ = packet.meth.csn;
  } else if (kind != kind_ || whole() || (TakesReceive(kind) && packet.meth.csn != csn_)) {
    return Malformed(context, "packets of one message that disagree");
  }

  std::optional<Refusal> refusal = kind == Kind::kSend       ? PlaceSend(packet, site)
                                   : kind == Kind::kSendPart ? PlaceSendPart(packet, site)
                                   : kind == Kind::kAtomic   ? AcceptAtomic(packet, site)
                                   : HasResponse(kind)       ? AcceptRead(packet, context)
                                                             : PlaceWrite(packet, site);
  if (refusal) return refusal;
  if (wire::LayoutOf(packet.base.opcode).Has(wire::kImmediate)) immediate_ = packet.immediate;
  if (packet.meth.posn == 0) solicited_ = context.IsSolicited(packet);
  posn_end_ = std::max(posn_end_, packet.meth.posn + 1U);
  ++placed_;
  return std::nullopt;
}

Placement::Run InboundMessage::RoomForTrain(const wire::DataPacket& leader, uint32_t most,
                                            const Site& site) const {
  const QueueContext& context = site.context;
  ProgramBytes memory = FillsReceive(kind_) ? site.receive->contiguous()
                                            : Resolve(context, target_, Access::kRemoteWrite);
  if (!memory || held_others_) return {};
  if (kind_ == Kind::kSendPart) {
    memory = memory.Slice(PlaceInReceive::From(target_.address).offset, target_.length);
  }
  if (packets_ > 0) {
    most = std::min(most, packets_ - std::min(placed_ + 1, packets_));
    return context.RoomForTrain(leader, memory, packets_, most, site.placement);
  }
  // Until its last packet has arrived, a send may be as long as its receive.
  const uint64_t packets =
      std::min<uint64_t>(context.PacketsFor(memory.size()), wire::kMaxMessagePackets);
  return context.RoomForTrain(leader, memory, packets, most, site.placement);
}

std::optional<size_t> InboundMessage::Measure(const wire::DataPacket& packet,
                                              const QueueContext& context) {
  const wire::Reth& reth = packet.reth;
  if (placed_ == 0) {
    target_ = reth;
    packets_ = context.PacketsFor(reth.length);
  }
  const uint32_t posn = packet.meth.posn;
  const uint32_t mtu = context.config.mtu;
  const size_t size = std::min<uint64_t>(mtu, reth.length - uint64_t{posn} * mtu);
  const bool last = posn + 1 == packets_;
  const bool has_immediate = packet.base.opcode == Opcode::kWriteImmediatePresent;
  if (reth != target_ || posn >= packets_ || packets_ > wire::kMaxMessagePackets ||
      context.DataBytes(packet, size) != size || (last && held_last_) ||
      (kind_ == Kind::kWriteImmediate && has_immediate != last)) {
    return std::nullopt;
  }
  return size;
}

// Each packet is checked against the range of the whole remaining request, so a bad range is
// refused before any byte of it is written.
std::optional<Refusal> InboundMessage::PlaceWrite(const wire::DataPacket& packet,
                                                  const Site& site) {
  const QueueContext& context = site.context;
  const wire::Reth& reth = packet.reth;
  const uint64_t length = BytesToEnd(reth, context);
  const ProgramBytes memory = context.Resolve(reth.key, reth.address, length, Access::kRemoteWrite);
  if (!memory && length > 0) return NoAccess(context, "write", reth, length);
  const std::optional<size_t> size = Measure(packet, context);
  if (!size) return Malformed(context, "a write whose packets do not add up to its length");

  if (*size == 0) return std::nullopt;  // An empty write needs no region.
  if (!context.config.rc_ordering || packet.meth.posn + 1U < packets_) {
    return StoreOrHold(packet, *size, memory, site);
  }
  if (!site.oldest || placed_ + 1 < packets_) return Hold(held_last_, packet, *size, site);
  if (held_others_) {
    if (std::optional<Refusal> refusal = StoreHeldPackets(site)) return refusal;
  }
  if (site.placement.StoreInOrder(memory, reth.length - *size, packet.payload.first(*size))) {
    return std::nullopt;
  }
  return MemoryGone(context, "write", reth);
}

std::optional<Refusal> InboundMessage::PlaceSend(const wire::DataPacket& packet, const Site& site) {
  const QueueContext& context = site.context;
  PostedBuffers& receive = *site.receive;
  const uint32_t mtu = context.config.mtu;
  const uint32_t posn = packet.meth.posn;
  const uint64_t offset = uint64_t{posn} * mtu;
  const uint64_t room = receive.size() - std::min(offset, receive.size());
  const size_t size = context.DataBytes(packet, room);
  if (offset + size > receive.size())
    return ReceiveTooShort(context, offset + size, receive.size());
  // Without Send Last, a send ends on a short packet or a full receive (§8.8.3).
  const bool last = packet.base.opcode != Opcode::kSend ||
                    (context.config.accept_send_without_last && (size < mtu || size == room));
  const bool fits = last ? size <= mtu && packets_ == 0 && posn >= posn_end_
                         : size == mtu && (packets_ == 0 || posn + 1 < packets_);
  if (!fits) return Malformed(context, "a send whose packets do not make one message");
  if (size > 0 && !receive.StillRegistered(context, Access::kLocalWrite))
    return ReceiveRegionGone();
  if (packet.base.opcode == Opcode::kSendInvalidate) {
    if (!context.engine.regions.MayInvalidate(context.key_user(), packet.invalidate_key)) {
      return MayNotInvalidate(context, packet.invalidate_key);
    }
    invalidate_key_ = packet.invalidate_key;
  }
  std::optional<Refusal> refusal;
  if (size > 0) refusal = StoreOrHold(packet, size, receive.contiguous(), site);
  if (last && !refusal) {
    packets_ = posn + 1;
    target_.length = offset + size;
  }
  return refusal;
}

std::optional<Refusal> InboundMessage::PlaceSendPart(const wire::DataPacket& packet,
                                                     const Site& site) {
  const QueueContext& context = site.context;
  PostedBuffers& receive = *site.receive;
  const std::optional<size_t> size = Measure(packet, context);
  if (!size) return Malformed(context, "a part of a send whose packets do not add up");
  const uint64_t least = std::max(BytesToEnd(target_, context),
                                  PlaceInReceive::From(target_.address).offset + target_.length);
  if (least > receive.size()) return ReceiveTooShort(context, least, receive.size());
  if (!receive.StillRegistered(context, Access::kLocalWrite)) return ReceiveRegionGone();
  return StoreOrHold(packet, *size, receive.contiguous(), site);
}

std::optional<Refusal> InboundMessage::StoreOrHold(const wire::DataPacket& packet, size_t size,
                                                   const ProgramBytes& memory, const Site& site) {
  const QueueContext& context = site.context;
  if (site.oldest || !context.config.rc_ordering ||
      !(site.behind_unseen || site.atomics.MayTouch(memory))) {
    return Store(packet.meth.posn, packet.payload.first(size), memory, site);
  }
  // Another implementation may not get an ack for a held packet, so it would resend it anyway.
  if (!context.peer_has_extensions && site.may_hold) return NotNow(PacketOutcome::kDropped);
  return Hold(held_others_, packet, size, site);
}

std::optional<Refusal> InboundMessage::Store(uint32_t posn, std::span<const std::byte> bytes,
                                             const ProgramBytes& memory, const Site& site) const {
  uint64_t offset = uint64_t{posn} * site.context.config.mtu;
  if (!FillsReceive(kind_)) {
    if (site.placement.Store(memory, offset, bytes)) return std::nullopt;
    return MemoryGone(site.context, "write", target_);
  }
  if (kind_ == Kind::kSendPart) offset += PlaceInReceive::From(target_.address).offset;
  if (site.receive->Scatter(offset, bytes, site.placement)) return std::nullopt;
  return ReceiveMemoryGone();
}

std::optional<Refusal> InboundMessage::AcceptRead(const wire::DataPacket& packet,
                                                  const QueueContext& context) {
  target_ = packet.reth;
  const uint64_t length = BytesToEnd(target_, context);
  if (length > 0 && !context.Resolve(target_.key, target_.address, length, Access::kRemoteRead)) {
    return NoAccess(context, "read", target_, length);
  }
  if (target_.length > context.max_message_bytes()) {
    return Malformed(context, "a read of more than 65,536 packets");
  }
  packets_ = 1;
  return std::nullopt;
}

std::optional<Refusal> InboundMessage::AcceptAtomic(const wire::DataPacket& packet,
                                                    const Site& site) {
  target_ = {packet.atomic.address, packet.atomic.key, sizeof(uint64_t)};
  const ProgramBytes word = Resolve(site.context, target_, Access::kRemoteAtomic);
  if (!word) return NoAccess(site.context, "change", target_, target_.length);
  // Test the memory now, while a NAK can still report a fault. If the memory is unmapped between
  // now and the atomic's turn, the atomic is never answered.
  if (uint64_t original = 0; !word.FetchAdd(0, original)) {
    return MemoryGone(site.context, "change", target_);
  }
  site.atomics.Add(word);
  swap_or_add_ = packet.atomic.swap_or_add;
  if (packet.base.opcode == Opcode::kCompareSwap) compare_ = packet.atomic.compare;
  packets_ = 1;
  return std::nullopt;
}

// ---- Held packets

bool InboundMessage::HoldsLast(const wire::DataPacket& packet, const HeldPackets& held) const {
  if (!held_last_) return false;
  const UnacknowledgedPacket& arrival = held.First(held_last_).arrival;
  return arrival.flow == packet.base.flow && arrival.fsn == packet.meth.fsn;
}

void InboundMessage::ForgetLast(HeldPackets& held) {
  held.Release(held_last_);
  --placed_;
}

void InboundMessage::DropHeldPackets(HeldPackets& held) {
  if (held_last_) held.Release(held_last_);
  while (held_others_) held.Release(held_others_);
}

std::optional<Refusal> InboundMessage::StoreHeldPackets(const Site& site) {
  QueueContext& context = site.context;
  ProgramBytes memory;
  if (!FillsReceive(kind_)) {
    memory = Resolve(context, target_, Access::kRemoteWrite);
    if (!memory) return NoAccess(context, "write", target_, target_.length);
  } else if (site.receive == nullptr) {
    return Malformed(context, "a message that repeats a CSN");
  } else if (!site.receive->StillRegistered(context, Access::kLocalWrite)) {
    return ReceiveRegionGone();
  }
  while (held_others_) {
    const HeldPackets::Packet& held = site.held.Release(held_others_);
    if (std::optional<Refusal> refusal = Store(held.posn, held.payload, memory, site))
      return refusal;
  }
  if (!held_last_) return std::nullopt;
  const HeldPackets::Packet& last = site.held.Release(held_last_);
  if (!site.placement.StoreInOrder(memory, target_.length - last.payload.size(), last.payload)) {
    return MemoryGone(context, "write", target_);
  }
  if (!context.peer_has_extensions) context.stored_packets.push_back(last.arrival);
  return std::nullopt;
}

// ---- A whole message

ReceiveQueue::Result InboundMessage::result() const {
  const Operation operation = kind_ == Kind::kSend             ? Operation::kReceive
                              : kind_ == Kind::kWriteImmediate ? Operation::kReceiveWrite
                                                               : Operation::kReceiveRead;
  return {earlier_bytes_ + target_.length, immediate_, invalidate_key_, operation, solicited_};
}

// The purpose of an empty read is to learn that earlier writes have been placed (Table 8.2).
bool InboundMessage::ReadWaits(const TransportConfig& config) const {
  return config.rc_ordering || target_.length == 0;
}

Response InboundMessage::ReadResponse(wire::Msn msn) const {
  return {msn, kind_ == Kind::kReadImmediate ? std::optional(csn_) : std::nullopt, target_};
}

std::optional<Refusal> InboundMessage::RunAtomic(const Site& site, uint64_t& original) const {
  site.atomics.Remove();
  const ProgramBytes word = Resolve(site.context, target_, Access::kRemoteAtomic);
  if (!word) return NoAccess(site.context, "change", target_, target_.length);
  bool done = false;
  if (const Placement::Run run = site.placement.FirstRun(word);
      !run.left_out && run.bytes.size() == word.size()) {
    done = compare_ ? word.CompareSwap(*compare_, swap_or_add_, original)
                    : word.FetchAdd(swap_or_add_, original);
  } else {
    // Another implementation sent a later write to this word without the fence that §3.4.3 asks
    // for. The later bytes are kept, though the word's value from before them is lost.
    done = word.Load(0, std::as_writable_bytes(std::span(&original, 1)));
    const uint64_t value = !compare_               ? original + swap_or_add_
                           : original == *compare_ ? swap_or_add_
                                                   : original;
    done = done && site.placement.Store(word, 0, std::as_bytes(std::span(&value, 1)));
  }
  if (done) return std::nullopt;
  return MemoryGone(site.context, "change", target_);
}

}  // namespace metaroce::transport
