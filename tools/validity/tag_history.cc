#include "tools/validity/tag_history.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "transport/wire/mtu.h"

namespace metaroce::validity {
namespace {

using wire::kMaxMtu;
using wire::kMinMtu;
using wire::Opcode;

// A gap in a capture is unlikely to end this close to a full wrap of the MSNs.
constexpr uint32_t kSmallStep = 16;

// Takes `bytes` to be the payload of a full packet.
Finding LearnMtu(uint32_t bytes, uint32_t& mtu) {
  if (!wire::IsMtu(bytes)) {
    return Violation{Rule::kPacketSize, absl::StrFormat("no MTU is %d bytes", bytes)};
  }
  mtu = bytes;
  return std::nullopt;
}

Violation WrongSize(uint32_t mtu) {
  return {Rule::kPacketSize, absl::StrFormat("the MTU is %d", mtu)};
}

}  // namespace

// Not the engine's table, so that a mistake in either shows against the other.
TagHistory::Kind TagHistory::KindOf(Opcode opcode) {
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
      return Kind::kControl;
  }
}

bool TagHistory::TakesReceive(Kind kind) {
  return kind == Kind::kSend || kind == Kind::kWriteImmediate || kind == Kind::kReadImmediate;
}

TagHistory::Message* TagHistory::Find(wire::Msn msn) {
  const uint32_t back = next_.Since(msn);
  return back == 0 || back > messages_.size() ? nullptr : &messages_[messages_.size() - back];
}

TagHistory::Packets* TagHistory::FindPackets(Opcode opcode, wire::Msn msn) {
  Message* const message = Find(msn);
  if (message == nullptr) return nullptr;
  return IsResponse(opcode) ? &message->response : &message->request;
}

void TagHistory::ExtendTo(wire::Msn msn) {
  if (!messages_.empty() && msn < next_) return;
  skipped_ = skipped_ || (!messages_.empty() && msn != next_);
  next_ = msn - (messages_.empty() ? 0 : std::min<uint32_t>(msn.Since(next_), kDepth));
  for (; next_ <= msn; ++next_) {
    if (!messages_.empty() && next_ == wire::Msn(0)) ++context_.totals.msn_wraps;
    if (messages_.size() == kDepth) {
      messages_.Pop();
      forgot_ = true;
    } else {
      ++context_.records;
    }
    messages_.Push({});
  }
}

// A capture of one plane in many may miss a full wrap of the MSNs.
bool TagHistory::MayBeReused(const Message& message, const Packets& packets, uint32_t posn) const {
  return context_.IsStale(message.last_seen) && (skipped_ || posn != packets.posn_end);
}

Finding TagHistory::OnRequest(const wire::DataPacket& packet, bool repeated, uint32_t& mtu) {
  const wire::Meth& meth = packet.meth;
  ExtendTo(meth.msn);
  Message* const message = Find(meth.msn);
  if (message == nullptr) {
    forgot_ = skipped_ = true;
    return std::nullopt;
  }
  const Kind kind = KindOf(packet.base.opcode);
  const bool reused = !repeated && message->kind != Kind::kUnseen &&
                      MayBeReused(*message, message->request, meth.posn);
  skipped_ = skipped_ || reused || meth.posn > message->request.posn_end;
  if (message->kind == Kind::kUnseen || reused) {
    *message = {.kind = kind, .csn = meth.csn, .reth = packet.reth};
    if (TakesReceive(kind)) {
      if (meth.csn == wire::Csn(0) && latest_csn_ + 1 == meth.csn) ++context_.totals.csn_wraps;
      latest_csn_ = meth.csn;
    }
  }
  message->last_seen = context_.now;
  if (kind != message->kind || (TakesReceive(kind) && meth.csn != message->csn)) {
    return Violation{Rule::kSameMessage};
  }
  if (packet.reth != message->reth) return Violation{Rule::kSameReth};

  Finding found;
  if (kind == Kind::kSend) found = CheckSend(packet, *message, mtu);
  if (kind == Kind::kWrite || kind == Kind::kWriteImmediate) {
    found = CheckExtent(packet, packet.reth.length, mtu);
  }
  message->request.posn_end = std::max(message->request.posn_end, meth.posn + 1U);
  return found;
}

Finding TagHistory::CheckSend(const wire::DataPacket& packet, Message& message,
                              uint32_t& mtu) const {
  const uint32_t size = packet.payload.size();
  const uint32_t posn_end = packet.meth.posn + 1;
  const bool marked_last = packet.base.opcode != Opcode::kSend;
  if ((message.ended && posn_end > message.request.posn_end) ||
      (marked_last && posn_end < message.request.posn_end)) {
    return Violation{Rule::kLastPacket};
  }
  if (posn_end == 1) message.first_bytes = size;
  if (mtu == 0 && posn_end > 1 && message.first_bytes > 0) {
    if (Finding found = LearnMtu(message.first_bytes, mtu)) return found;
  }
  if (size > (mtu == 0 ? kMaxMtu : mtu) || (size < mtu && posn_end < message.request.posn_end)) {
    return WrongSize(mtu);
  }
  // Where Send Last is not in use, a short packet ends a send (§8.8.3).
  message.ended = message.ended || marked_last || size < mtu;
  return std::nullopt;
}

Finding TagHistory::CheckExtent(const wire::DataPacket& packet, uint32_t length,
                                uint32_t& mtu) const {
  const uint64_t size = packet.payload.size();
  const uint32_t posn = packet.meth.posn;
  if (mtu == 0 && posn > 0) return std::nullopt;
  if (mtu == 0 && size < length) {
    if (Finding found = LearnMtu(size, mtu)) return found;
  }
  const uint32_t full = mtu == 0 ? kMaxMtu : mtu;
  const uint64_t offset = uint64_t{posn} * full;
  const bool last = offset + full >= length;
  if (size > full || (!last && size < full)) return WrongSize(full);

  const bool may_hide = packet.meth.padding == 0 && !context_.options.strict_padding;
  if (last && ((posn > 0 && offset >= length) || offset + size < length ||
               offset + size > length + uint64_t{may_hide ? 3U : 0U})) {
    return Violation{Rule::kMessageLength,
                     absl::StrFormat("it ends at %d of %d", offset + size, length)};
  }
  if (packet.base.opcode == (last ? Opcode::kWriteImmediate : Opcode::kWriteImmediatePresent)) {
    return Violation{Rule::kImmediateLast};
  }
  return std::nullopt;
}

Finding TagHistory::OnResponse(const wire::DataPacket& packet, bool repeated, uint32_t& mtu) {
  const wire::Meth& meth = packet.meth;
  Message* const message = Find(meth.msn);
  if (message == nullptr || message->kind == Kind::kUnseen) {
    const bool forgotten = message == nullptr && forgot_ && meth.msn < next_;
    return repeated || forgotten || !context_.options.complete ? Finding()
                                                               : Violation{Rule::kResponseMsn};
  }
  if (MayBeReused(*message, message->response, meth.posn)) return std::nullopt;
  message->last_seen = context_.now;
  const bool read = message->kind == Kind::kRead || message->kind == Kind::kReadImmediate;
  if (packet.base.opcode == Opcode::kReadResponse ? !read : message->kind != Kind::kAtomic) {
    return Violation{Rule::kResponseMsn};
  }
  message->response.posn_end = std::max(message->response.posn_end, meth.posn + 1U);
  if (!read) return std::nullopt;

  // Our one departure from §9.2. Once the region of a read has gone, all that is still sent of its
  // response is empty, which either causes the missing ack to be sent or fails the read.
  const uint32_t length = message->reth.length;
  if (packet.payload.empty() && uint64_t{meth.posn} * std::max(mtu, kMinMtu) < length) {
    message->emptied = true;
    return std::nullopt;
  }
  if (message->emptied && context_.options.ordered) {
    return Violation{Rule::kPacketSize, "an earlier packet was empty"};
  }
  return CheckExtent(packet, length, mtu);
}

bool TagHistory::Bind(Opcode opcode, wire::Msn msn) {
  Packets* const packets = FindPackets(opcode, msn);
  return packets == nullptr || ++packets->bound <= packets->posn_end;
}

void TagHistory::OnRefused(Opcode opcode, wire::Msn msn) {
  Packets* const packets = FindPackets(opcode, msn);
  if (packets != nullptr && packets->bound > 0) --packets->bound;
}

Finding TagHistory::OnCdmsn(wire::Msn cdmsn, absl::FunctionRef<bool(uint64_t)> follows) {
  if (!exists_at_peer_) return std::nullopt;
  const bool may_have_wrapped =
      cdmsn_ && cdmsn_->Since(cdmsn) > kSmallStep && context_.IsStale(cdmsn_time_);
  const wire::Msn before = may_have_wrapped ? cdmsn : cdmsn_.value_or(cdmsn);
  if (cdmsn < before && !follows(cdmsn_position_)) return std::nullopt;
  cdmsn_time_ = context_.now;
  if (cdmsn_ != cdmsn) cdmsn_position_ = context_.totals.packets;
  cdmsn_ = cdmsn;
  if (cdmsn < before || (cdmsn >= next_ && context_.options.complete)) {
    return Violation{Rule::kCdmsn, absl::StrFormat("it was %d, and MSN %d is next", before.value(),
                                                   next_.value())};
  }
  return std::nullopt;
}

}  // namespace metaroce::validity
