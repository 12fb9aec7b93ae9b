#include "transport/message/responder.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "transport/wire/opcodes.h"

namespace metaroce::transport {
using wire::Opcode;

void Responder::Start(wire::Msn first_msn, wire::Csn first_csn) {
  oldest_ = first_msn;
  receives_.Start(first_csn);
}

std::optional<Responder::Kind> Responder::KindOf(Opcode opcode) {
  switch (opcode) {
    case Opcode::kSend:
    case Opcode::kSendLast:
    case Opcode::kSendImmediatePresent:
      return Kind::kSend;
    case Opcode::kWrite:
      return Kind::kWrite;
    case Opcode::kWriteImmediate:
    case Opcode::kWriteImmediatePresent:
      return Kind::kWriteImmediate;
    default:
      return std::nullopt;
  }
}

Verdict Responder::Deliver(const wire::DataPacket& packet) {
  const wire::Meth& meth = packet.meth;
  const std::optional<Kind> kind = KindOf(packet.base.opcode);
  if (!kind) return Verdict::kForbidden;
  const uint32_t offset = meth.msn.Since(oldest_);
  if (offset >= kMessageWindow) return Verdict::kNotTracked;
  if (fault_ && meth.msn >= fault_->msn) {
    return meth.msn == fault_->msn ? fault_->verdict : Verdict::kOperationalError;
  }

  PostedBuffer* receive = *kind == Kind::kWrite ? nullptr : receives_.Find(meth.csn);
  if (*kind != Kind::kWrite && receive == nullptr) {
    awaited_ = std::min(awaited_.value_or(meth.csn), meth.csn);
    return Verdict::kNoReceive;
  }

  while (messages_.size() <= offset) messages_.Push({});
  Message& message = messages_[offset];
  if (message.kind == Kind::kUnseen) {
    message.kind = *kind;
    message.csn = meth.csn;
  } else if (message.kind != *kind || message.whole() ||
             (receive != nullptr && message.csn != meth.csn)) {
    return RejectAsMalformed(meth.msn, "packets of one message that disagree");
  }
  return *kind == Kind::kSend ? PlaceSend(packet, *receive, message) : PlaceWrite(packet, message);
}

Verdict Responder::PlaceWrite(const wire::DataPacket& packet, Message& message) {
  const wire::Reth& reth = packet.reth;
  const bool has_immediate = packet.base.opcode == Opcode::kWriteImmediatePresent;
  if (reth.length == 0 && !has_immediate) {
    ++context_.counters.empty_writes_received;
    return Verdict::kForbidden;
  }
  // Each packet is checked against the whole message, so a bad range is refused before any of it
  // lands. An empty write names no memory.
  std::byte* const start = context_.regions.Resolve(context_.domain, reth.key, reth.address,
                                                    reth.length, Access::kRemoteWrite);
  if (start == nullptr && reth.length > 0) {
    const std::string text =
        absl::StrFormat("%s tried to write %d bytes to %#x with key %#x, which no region allows",
                        context_.peer, reth.length, reth.address, reth.key);
    return Reject({packet.meth.msn,
                   Verdict::kAccessError,
                   {CompletionStatus::kRemoteAccessError, text},
                   false});
  }

  const uint32_t mtu = context_.config.mtu;
  if (message.placed == 0) {
    message.bytes = reth.length;
    message.packets = reth.length <= mtu ? 1 : (reth.length - 1) / mtu + 1;
  }
  const uint32_t posn = packet.meth.posn;
  const uint64_t offset = uint64_t{posn} * mtu;
  const size_t size = std::min<uint64_t>(mtu, reth.length - offset);
  const bool last = posn + 1 == message.packets;
  if (reth.length != message.bytes || posn >= message.packets ||
      message.packets > wire::kMaxMessagePackets || DataBytes(packet, size, context_) != size ||
      (message.kind == Kind::kWriteImmediate && has_immediate != last)) {
    return RejectAsMalformed(packet.meth.msn, "a write whose packets do not add up to its length");
  }
  if (size > 0) std::memcpy(start + offset, packet.payload.data(), size);
  return Count(packet, message);
}

Verdict Responder::PlaceSend(const wire::DataPacket& packet, PostedBuffer& buffer,
                             Message& message) {
  const wire::Msn msn = packet.meth.msn;
  const uint32_t mtu = context_.config.mtu;
  const uint32_t posn = packet.meth.posn;
  const uint64_t offset = uint64_t{posn} * mtu;
  const uint64_t room = buffer.size() - std::min<uint64_t>(offset, buffer.size());
  const size_t size = DataBytes(packet, room, context_);
  if (offset + size > buffer.size()) {
    const std::string text = absl::StrFormat("%s sent at least %d bytes to a receive of %d",
                                             context_.peer, offset + size, buffer.size());
    return Reject(
        {msn, Verdict::kInvalidRequest, {CompletionStatus::kLocalLengthError, text}, true});
  }
  // Without Send Last, a send ends on a short packet or a full receive (§8.8.3).
  const bool last = packet.base.opcode != Opcode::kSend ||
                    (context_.config.accept_send_without_last && (size < mtu || size == room));
  const bool fits = last ? size <= mtu && message.packets == 0 && posn >= message.reach
                         : size == mtu && (message.packets == 0 || posn + 1 < message.packets);
  if (!fits) return RejectAsMalformed(msn, "a send whose packets do not make one message");
  if (!buffer.StillRegistered(context_, Access::kLocalWrite)) {
    return Reject({msn,
                   Verdict::kOperationalError,
                   {CompletionStatus::kLocalProtectionError,
                    "the region of a receive was destroyed before its message came"},
                   true});
  }
  if (last) {
    message.packets = posn + 1;
    message.bytes = offset + size;
  }
  if (size > 0) std::memcpy(buffer.data() + offset, packet.payload.data(), size);
  return Count(packet, message);
}

Verdict Responder::Count(const wire::DataPacket& packet, Message& message) {
  if (wire::LayoutOf(packet.base.opcode).Has(wire::kImmediate))
    message.immediate = packet.immediate;
  message.reach = std::max(message.reach, packet.meth.posn + 1U);
  ++message.placed;
  if (!message.whole()) return Verdict::kPlaced;
  CompleteWhole();
  return Verdict::kPlacedLast;
}

Verdict Responder::RejectAsMalformed(wire::Msn msn, std::string_view what) {
  const std::string text = absl::StrFormat("%s sent %s at our MTU of %d", context_.peer,
                                           std::string(what), context_.config.mtu);
  return Reject(
      {msn, Verdict::kInvalidRequest, {CompletionStatus::kRemoteInvalidRequest, text}, false});
}

Verdict Responder::Reject(Fault fault) {
  const Verdict verdict = fault.verdict;
  fault_ = std::move(fault);
  CompleteWhole();
  return verdict;
}

void Responder::CompleteWhole() {
  for (; !messages_.empty(); messages_.Pop(), ++oldest_) {
    const Message& message = messages_.front();
    const bool in_turn =
        message.csn == receives_.oldest() && receives_.Find(message.csn) != nullptr;
    if (fault_ && fault_->msn == oldest_) {
      if (fault_->fails_receive && in_turn) receives_.Fail(fault_->failure);
      return receives_.Stop(fault_->failure);
    }
    if (!message.whole()) return;
    if (message.kind == Kind::kWrite) continue;
    if (!in_turn) {
      fault_ = {
          oldest_,
          Verdict::kInvalidRequest,
          {CompletionStatus::kRemoteInvalidRequest, context_.peer + " skipped or reused a CSN"},
          false};
      return receives_.Stop(fault_->failure);
    }
    receives_.Complete(message.kind == Kind::kSend ? Operation::kReceive : Operation::kReceiveWrite,
                       message.bytes, message.immediate);
  }
}

bool Responder::TakeRnrCancel() {
  if (!awaited_ || receives_.Find(*awaited_) == nullptr) return false;
  awaited_.reset();
  return true;
}

}  // namespace metaroce::transport
