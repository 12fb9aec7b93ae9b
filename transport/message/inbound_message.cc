#include "transport/message/inbound_message.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "transport/wire/opcodes.h"

namespace metaroce::transport {
namespace {

using wire::Opcode;

Refusal NoAccess(const QueueContext& context, const char* verb, const wire::Reth& target) {
  return {Verdict::kAccessError,
          {CompletionStatus::kRemoteAccessError,
           absl::StrFormat("%s tried to %s %d bytes at %#x with key %#x, which no region allows",
                           context.peer, verb, target.length, target.address, target.key)}};
}

Refusal MemoryGone(const QueueContext& context, const char* verb, const wire::Reth& target) {
  return {Verdict::kAccessError,
          {CompletionStatus::kRemoteAccessError,
           absl::StrFormat("%s tried to %s %d bytes at %#x with key %#x, but that memory %s",
                           context.peer, verb, target.length, target.address, target.key,
                           kMemoryIsGone)}};
}

ProgramBytes Resolve(const QueueContext& context, const wire::Reth& target, Access access) {
  return context.Resolve(target.key, target.address, target.length, access);
}

Access AccessFor(InboundMessage::Kind kind) {
  if (kind == InboundMessage::Kind::kSend) return Access::kLocalRead;
  if (kind == InboundMessage::Kind::kAtomic) return Access::kRemoteAtomic;
  return InboundMessage::HasResponse(kind) ? Access::kRemoteRead : Access::kRemoteWrite;
}

Refusal NotEnabled(const QueueContext& context, InboundMessage::Kind kind) {
  const Access access = AccessFor(kind);
  const char* what = access == Access::kRemoteWrite  ? "a write"
                     : access == Access::kRemoteRead ? "a read"
                                                     : "an atomic";
  return {Verdict::kInvalidRequest,
          {CompletionStatus::kRemoteInvalidRequest,
           absl::StrFormat("%s sent %s, which this queue pair's remote access does not allow",
                           context.peer, what)}};
}

}  // namespace

Refusal Malformed(const QueueContext& context, const char* what) {
  return {Verdict::kInvalidRequest,
          {CompletionStatus::kRemoteInvalidRequest,
           absl::StrFormat("%s sent %s; our MTU is %d", context.peer, what, context.config.mtu)}};
}

InboundMessage::Kind InboundMessage::KindOf(Opcode opcode) {
  switch (opcode) {
    case Opcode::kSend:
    case Opcode::kSendLast:
    case Opcode::kSendImmediatePresent:
    case Opcode::kSendInvalidate:
      return Kind::kSend;
    case Opcode::kWrite:
      return Kind::kWrite;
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

std::optional<Refusal> InboundMessage::Place(const wire::DataPacket& packet, Kind kind,
                                             const Site& site) {
  if (placed_ == 0) {
    if (!Allows(site.context.remote_access, AccessFor(kind))) return NotEnabled(site.context, kind);
    kind_ = kind;
    csn_ = packet.meth.csn;
  } else if (kind != kind_ || whole() || (TakesReceive(kind) && packet.meth.csn != csn_)) {
    return Malformed(site.context, "packets of one message that disagree");
  }

  std::optional<Refusal> refusal = kind == Kind::kSend     ? PlaceSend(packet, site)
                                   : kind == Kind::kAtomic ? AcceptAtomic(packet, site.context)
                                   : HasResponse(kind)     ? AcceptRead(packet, site.context)
                                                           : PlaceWrite(packet, site);
  if (refusal) return refusal;
  if (wire::LayoutOf(packet.base.opcode).Has(wire::kImmediate)) immediate_ = packet.immediate;
  if (packet.meth.posn == 0) {
    solicited_ = packet.long_padding || !site.context.peer_marks_solicited ||
                 !site.context.CanSaySolicited(packet);
  }
  reach_ = std::max(reach_, packet.meth.posn + 1U);
  ++placed_;
  return std::nullopt;
}

ProgramBytes InboundMessage::RoomForTrain(const wire::DataPacket& leader,
                                          const QueueContext& context,
                                          const PostedBuffers* receive) const {
  const ProgramBytes memory =
      receive != nullptr ? receive->contiguous() : Resolve(context, target_, Access::kRemoteWrite);
  if (!memory) return {};
  if (receive == nullptr || packets_ > 0) {
    return context.RoomForTrain(leader, memory, packets_,
                                packets_ - std::min(placed_, packets_ - 1));
  }
  // Until its last packet has come, a send may be as long as its receive.
  const uint64_t most =
      std::min<uint64_t>(context.PacketsFor(receive->size()), wire::kMaxMessagePackets);
  return context.RoomForTrain(leader, memory, most, UINT32_MAX);
}

// Each packet is checked against the whole message, so a bad range is refused before any of it
// lands.
std::optional<Refusal> InboundMessage::PlaceWrite(const wire::DataPacket& packet,
                                                  const Site& site) {
  const QueueContext& context = site.context;
  const wire::Reth& reth = packet.reth;
  const ProgramBytes memory = Resolve(context, reth, Access::kRemoteWrite);
  if (!memory && reth.length > 0) return NoAccess(context, "write", reth);

  if (placed_ == 0) {
    target_ = reth;
    packets_ = context.PacketsFor(reth.length);
  }
  const uint32_t posn = packet.meth.posn;
  const uint64_t offset = uint64_t{posn} * context.config.mtu;
  const size_t size = std::min<uint64_t>(context.config.mtu, reth.length - offset);
  const bool last = posn + 1 == packets_;
  const bool has_immediate = packet.base.opcode == Opcode::kWriteImmediatePresent;
  if (reth != target_ || posn >= packets_ || packets_ > wire::kMaxMessagePackets ||
      context.DataBytes(packet, size) != size || (last && held_ticket_) ||
      (kind_ == Kind::kWriteImmediate && has_immediate != last)) {
    return Malformed(context, "a write whose packets do not add up to its length");
  }

  if (size == 0) return std::nullopt;  // An empty write needs no region.
  if (!last || !context.config.rc_ordering) {
    if (!memory.Store(offset, packet.payload.first(size)))
      return MemoryGone(context, "write", reth);
  } else if (site.oldest && placed_ + 1 == packets_) {
    if (!memory.StoreInOrder(offset, packet.payload.first(size))) {
      return MemoryGone(context, "write", reth);
    }
  } else if (!(held_ticket_ = site.held.Hold(packet.payload.first(size)))) {
    return Refusal{Verdict::kNoReceive, {CompletionStatus::kFlushed, {}}};
  }
  return std::nullopt;
}

std::optional<Refusal> InboundMessage::PlaceSend(const wire::DataPacket& packet, const Site& site) {
  const QueueContext& context = site.context;
  PostedBuffers& receive = *site.receive;
  const uint32_t mtu = context.config.mtu;
  const uint32_t posn = packet.meth.posn;
  const uint64_t offset = uint64_t{posn} * mtu;
  const uint64_t room = receive.size() - std::min(offset, receive.size());
  const size_t size = context.DataBytes(packet, room);
  const auto failed = [](Verdict verdict, CompletionStatus status, const std::string& text) {
    return Refusal{verdict, {status, text}, true};
  };
  if (offset + size > receive.size()) {
    return failed(Verdict::kInvalidRequest, CompletionStatus::kLocalLengthError,
                  absl::StrFormat("%s sent at least %d bytes to a receive of %d", context.peer,
                                  offset + size, receive.size()));
  }
  // Without Send Last, a send ends on a short packet or a full receive (§8.8.3).
  const bool last = packet.base.opcode != Opcode::kSend ||
                    (context.config.accept_send_without_last && (size < mtu || size == room));
  const bool fits = last ? size <= mtu && packets_ == 0 && posn >= reach_
                         : size == mtu && (packets_ == 0 || posn + 1 < packets_);
  if (!fits) return Malformed(context, "a send whose packets do not make one message");
  if (!receive.StillRegistered(context, Access::kLocalWrite)) {
    return failed(Verdict::kOperationalError, CompletionStatus::kLocalProtectionError,
                  "the region of a receive was destroyed before its message came, or never "
                  "allowed its buffer to be written");
  }
  if (packet.base.opcode == Opcode::kSendInvalidate) {
    if (!context.device.regions.MayInvalidate(context.domain, packet.invalidate_key)) {
      return failed(Verdict::kAccessError, CompletionStatus::kInvalidationError,
                    absl::StrFormat("%s tried to invalidate key %#x, which no region allows",
                                    context.peer, packet.invalidate_key));
    }
    invalidate_key_ = packet.invalidate_key;
  }
  if (!receive.Scatter(offset, packet.payload.first(size))) {
    return failed(Verdict::kOperationalError, CompletionStatus::kLocalProtectionError,
                  absl::StrFormat("the memory of a receive %s", kMemoryIsGone));
  }
  if (last) {
    packets_ = posn + 1;
    target_.length = offset + size;
  }
  return std::nullopt;
}

std::optional<Refusal> InboundMessage::AcceptRead(const wire::DataPacket& packet,
                                                  const QueueContext& context) {
  target_ = packet.reth;
  if (target_.length > 0 && !Resolve(context, target_, Access::kRemoteRead)) {
    return NoAccess(context, "read", target_);
  }
  if (target_.length > context.max_message_bytes()) {
    return Malformed(context, "a read of more than 65,536 packets");
  }
  packets_ = 1;
  return std::nullopt;
}

std::optional<Refusal> InboundMessage::AcceptAtomic(const wire::DataPacket& packet,
                                                    const QueueContext& context) {
  target_ = {packet.atomic.address, packet.atomic.key, sizeof(uint64_t)};
  if (!Resolve(context, target_, Access::kRemoteAtomic)) {
    return NoAccess(context, "change", target_);
  }
  swap_or_add_ = packet.atomic.swap_or_add;
  if (packet.base.opcode == Opcode::kCompareSwap) compare_ = packet.atomic.compare;
  packets_ = 1;
  return std::nullopt;
}

ReceiveQueue::Result InboundMessage::result() const {
  const Operation operation = kind_ == Kind::kSend             ? Operation::kReceive
                              : kind_ == Kind::kWriteImmediate ? Operation::kReceiveWrite
                                                               : Operation::kReceiveRead;
  return {target_.length, immediate_, invalidate_key_, operation, solicited_};
}

// An empty read asks just that: to know that earlier writes have landed (Table 8.2).
bool InboundMessage::ReadWaits(const TransportConfig& config) const {
  return config.rc_ordering || target_.length == 0;
}

Response InboundMessage::ReadResponse(wire::Msn msn) const {
  return {msn, kind_ == Kind::kReadImmediate ? std::optional(csn_) : std::nullopt, target_};
}

std::optional<Refusal> InboundMessage::StoreHeldPacket(QueueContext& context, HeldPackets& held) {
  if (!held_ticket_) return std::nullopt;
  const std::span<const std::byte> bytes = held.Release(*std::exchange(held_ticket_, std::nullopt));
  const ProgramBytes memory = Resolve(context, target_, Access::kRemoteWrite);
  if (!memory) return NoAccess(context, "write", target_);
  if (memory.StoreInOrder(target_.length - bytes.size(), bytes)) return std::nullopt;
  return MemoryGone(context, "write", target_);
}

void InboundMessage::DropHeldPacket(HeldPackets& held) {
  if (held_ticket_) held.Release(*std::exchange(held_ticket_, std::nullopt));
}

std::optional<Refusal> InboundMessage::RunAtomic(QueueContext& context, uint64_t& original) const {
  const ProgramBytes word = Resolve(context, target_, Access::kRemoteAtomic);
  if (!word) return NoAccess(context, "change", target_);
  const bool done = compare_ ? word.CompareSwap(*compare_, swap_or_add_, original)
                             : word.FetchAdd(swap_or_add_, original);
  if (done) return std::nullopt;
  return MemoryGone(context, "change", target_);
}

}  // namespace metaroce::transport
