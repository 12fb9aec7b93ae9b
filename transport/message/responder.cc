#include "transport/message/responder.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"

namespace metaroce::transport {

using Kind = InboundMessage::Kind;

Responder::Responder(QueueContext& context, CompletionSink& sink,
                     const ReceiveQueue::Options& options)
    : context_(context),
      tag_(sink.tag()),
      receives_(context, sink, options),
      responses_(context, tag_),
      held_(context) {}

void Responder::Start(wire::Msn first_msn, wire::Csn first_csn) {
  oldest_ = first_msn;
  next_csn_ = first_csn;
  receives_.Start(first_csn);
}

Verdict Responder::Deliver(const wire::DataPacket& packet) {
  const wire::Msn msn = packet.meth.msn;
  const Kind kind = InboundMessage::KindOf(packet.base.opcode);
  if (IsForbidden(packet, kind)) return Verdict::kForbidden;
  if (fault_ && msn == fault_->msn) return fault_->refusal.verdict;
  if (receives_.stopped()) return Verdict::kOperationalError;
  const uint32_t offset = msn.Since(oldest_);
  if (offset >= kMessageWindow) return Verdict::kNoRoom;
  if (fault_ && msn > fault_->msn) return Verdict::kOperationalError;
  // Requests that wait for their turn do not count, since one of them may be waiting for this one.
  if (InboundMessage::HasResponse(kind) && responses_.size() >= context_.config.max_responses) {
    turned_read_away_ = true;
    return Verdict::kNoRoom;
  }
  PostedBuffers* receive = nullptr;
  if (InboundMessage::TakesReceive(kind)) {
    receive = receives_.Claim(packet.meth.csn);
    if (receive == nullptr) return Verdict::kNoReceive;
  }

  while (messages_.size() <= offset) messages_.Push({});
  InboundMessage& message = messages_[offset];
  if (std::optional<Refusal> refusal =
          message.Place(packet, kind, {context_, held_, receive, offset == 0})) {
    const Verdict verdict = refusal->verdict;
    verdict == Verdict::kNoReceive ? context_.tags_without_room.Set(tag_)
                                   : Reject(msn, *std::move(refusal));
    return verdict;
  }
  if (!message.whole()) return Verdict::kPlaced;
  OnWhole(message, msn);
  if (offset == 0) Advance();
  return Verdict::kPlacedLast;
}

ProgramBytes Responder::RoomForTrain(const wire::DataPacket& leader) {
  const InboundMessage& message = messages_[leader.meth.msn.Since(oldest_)];
  return message.RoomForTrain(
      leader, context_, message.kind() == Kind::kSend ? receives_.Claim(leader.meth.csn) : nullptr);
}

// The errors that §5.5 answers by failing the QP.
bool Responder::IsForbidden(const wire::DataPacket& packet, Kind kind) {
  if (kind == Kind::kAtomic) return packet.atomic.address % sizeof(uint64_t) != 0;
  const wire::Opcode opcode = packet.base.opcode;
  if ((opcode == wire::Opcode::kWrite || opcode == wire::Opcode::kWriteImmediate) &&
      packet.reth.length == 0) {
    ++context_.counters.empty_writes_received;
    return true;
  }
  return kind == Kind::kUnseen;
}

// Does what need not wait for the message's turn.
void Responder::OnWhole(InboundMessage& message, wire::Msn msn) {
  const Kind kind = message.kind();
  if (kind == Kind::kReadImmediate) receives_.Hold(message.csn());
  if ((kind == Kind::kRead || kind == Kind::kReadImmediate) &&
      !message.ReadWaits(context_.config)) {
    responses_.Add(message.ReadResponse(msn));
    message.answered = true;
  }
  if (InboundMessage::TakesReceive(kind) &&
      receives_.MayOvertake(message.csn(), message.result())) {
    message.settled = receives_.Settle(message.csn(), message.result());
  }
}

void Responder::Advance() {
  while (!receives_.stopped()) {
    if (fault_ && fault_->msn == oldest_) {
      if (!earlier_receives_completed()) return;
      const Refusal& refusal = fault_->refusal;
      context_.Report(EventKind::kTagError, tag_, refusal.failure, refusal.fails_receive);
      return Stop(refusal.failure, refusal.fails_receive ? std::optional(next_csn_) : std::nullopt);
    }
    if (messages_.empty() || !messages_.front().whole()) return;
    // A read with immediate that is still being answered holds back an atomic (Table 3.1).
    if (messages_.front().kind() == Kind::kAtomic && !earlier_receives_completed()) return;
    if (!TakeTurn(messages_.front())) continue;
    messages_.Pop();
    ++oldest_;
  }
}

// Returns false if the message failed.
bool Responder::TakeTurn(InboundMessage& message) {
  const Kind kind = message.kind();
  if (!InboundMessage::TakesReceive(kind)) ++context_.device.one_sided_messages;
  std::optional<Refusal> refusal = message.StoreHeldPacket(context_, held_);
  if (kind == Kind::kAtomic) {
    uint64_t original = 0;
    refusal = message.RunAtomic(context_, original);
    if (!refusal) responses_.Add({.msn = oldest_, .original = original});
  } else if (!refusal && InboundMessage::TakesReceive(kind)) {
    if (message.csn() == next_csn_ &&
        (message.settled || receives_.Settle(message.csn(), message.result()))) {
      ++next_csn_;
    } else {
      refusal = Malformed(context_, "a message that skips or repeats a CSN");
    }
  }
  if (refusal) {
    fault_ = {oldest_, *std::move(refusal)};
    return false;
  }
  if (kind != Kind::kAtomic && InboundMessage::HasResponse(kind) && !message.answered) {
    responses_.Add(message.ReadResponse(oldest_));
  }
  return true;
}

void Responder::OnResponseDelivered(const PacketId& first, uint32_t packets) {
  const std::optional<Response> response = responses_.OnDelivered(first, packets);
  if (!response) return;
  if (responses_.size() < context_.config.max_responses &&
      std::exchange(turned_read_away_, false)) {
    context_.room_for_reads_again = true;
  }
  if (!response->csn) return;
  receives_.Release(*response->csn, nullptr);
  Advance();
}

// The peer's send queue has stopped at that request, or before it.
void Responder::OnResponseNak(const PacketId& id) {
  const Response response = responses_.Abandon(id);
  const Failure failure(CompletionStatus::kRemoteOperationError,
                        absl::StrFormat("%s refused the answer to its read or atomic on tag %d",
                                        context_.peer, tag_));
  if (response.csn) receives_.Release(*response.csn, &failure);
  const bool had_its_turn = response.msn.Since(oldest_) >= messages_.size();
  Reject(had_its_turn ? oldest_ : response.msn, {Verdict::kOperationalError, failure});
}

void Responder::OnRequesterStopped() {
  Reject(oldest_, {Verdict::kOperationalError,
                   {CompletionStatus::kRemoteOperationError,
                    absl::StrFormat("%s stopped sending on tag %d in the middle of a message",
                                    context_.peer, tag_)}});
}

void Responder::Reject(wire::Msn msn, Refusal refusal) {
  if (!fault_ || msn < fault_->msn) fault_ = {msn, std::move(refusal)};
  Advance();
}

void Responder::Abort(const Failure& failure) {
  responses_.AbandonAll();
  Stop(failure, std::nullopt);
}

void Responder::Stop(const Failure& failure, std::optional<wire::Csn> failed_receive) {
  receives_.Stop(failure, failed_receive);
  for (; !messages_.empty(); messages_.Pop()) messages_.front().DropHeldPacket(held_);
}

}  // namespace metaroce::transport
