#include "transport/message/responder.h"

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
      held_(context, tag_) {}

void Responder::Start(wire::Msn first_msn, wire::Csn first_csn) {
  oldest_ = first_msn;
  next_csn_ = first_csn;
  receives_.Start(first_csn);
}

PacketOutcome Responder::Deliver(const wire::DataPacket& packet) {
  const wire::Msn msn = packet.meth.msn;
  const Kind kind = InboundMessage::KindOf(packet, context_);
  if (IsForbidden(packet, kind)) return PacketOutcome::kForbidden;
  if (fault_ && FailedMsn(msn) == fault_->msn) return fault_->refusal.outcome;
  if (receives_.stopped()) return PacketOutcome::kOperationalError;
  const uint32_t parts_after = InboundMessage::PartsAfter(packet.meth.csn, kind, context_);
  const uint32_t last_part = msn.Since(oldest_) + parts_after;
  if (last_part >= kMessageWindow) return PacketOutcome::kNoRoom;
  if (fault_ && msn > fault_->msn) return PacketOutcome::kOperationalError;
  // Reads that still wait for their turn do not count against the limit, since one of them may be
  // waiting for this one.
  if (InboundMessage::HasResponse(kind) && responses_.size() >= context_.config.max_responses) {
    refused_read_ = true;
    return PacketOutcome::kNoRoom;
  }
  PostedBuffers* receive = nullptr;
  if (InboundMessage::TakesReceive(kind) || kind == Kind::kSendPart) {
    receive = receives_.Claim(
        kind == Kind::kSendPart ? PlaceInReceive::From(packet.reth.address).csn : packet.meth.csn);
    if (receive == nullptr) return PacketOutcome::kNoReceive;
  }

  while (messages_.size() <= last_part) messages_.Push({});
  if (parts_after > 0) {
    messages_[last_part].OnEarlierParts(packet.reth.length +
                                        (parts_after - 1) * context_.max_message_bytes());
  }
  return Place(packet, kind, receive);
}

PacketOutcome Responder::Place(const wire::DataPacket& packet, Kind kind, PostedBuffers* receive) {
  const wire::Msn msn = packet.meth.msn;
  const uint32_t offset = msn.Since(oldest_);
  InboundMessage& message = messages_[offset];
  InboundMessage::Site site = SiteAt(offset, receive);
  // Another implementation has timed out on a packet that we hold without an ack. The earlier
  // packet that it waits for may have been refused, and need this one's place in the window.
  if (packet.meth.timeout && !context_.peer_has_extensions) site.may_hold = false;
  const auto holds_unacked = [&] {
    return !context_.peer_has_extensions && message.HoldsLast(packet, held_);
  };
  if (holds_unacked()) {
    if (site.may_hold) return PacketOutcome::kHeldUnacked;
    message.ForgetLast(held_);
    return PacketOutcome::kNoReceive;
  }
  if (std::optional<Refusal> refusal = message.Place(packet, kind, site)) {
    const PacketOutcome outcome = refusal->outcome;
    if (refusal->fails_message()) Reject(msn, *std::move(refusal));
    return outcome;
  }
  if (holds_unacked()) return PacketOutcome::kHeldUnacked;
  if (!message.whole()) return PacketOutcome::kPlaced;
  OnWhole(message, msn);
  if (offset > 0) return PacketOutcome::kPlacedLast;
  Advance();
  if (!fault_ || !fault_->acknowledged) return PacketOutcome::kPlacedLast;
  fault_->reported_by = msn;
  return fault_->refusal.outcome;
}

// Another implementation gets no ack for a held packet. So nothing is held for it while a message
// waits for a receive, which may take longer than its timeout.
InboundMessage::Site Responder::SiteAt(uint32_t offset, PostedBuffers* receive) {
  return {.context = context_,
          .held = held_,
          .atomics = atomics_,
          .placement = PlacementAt(offset),
          .receive = receive,
          .oldest = offset == 0,
          .behind_unseen = offset > seen_ && IsBehindUnseen(offset),
          .may_hold = context_.peer_has_extensions || !receives_.peer_waits()};
}

// Our requester lets nothing overtake a tag's first atomic, so a tag without atomics skips this.
bool Responder::IsBehindUnseen(uint32_t offset) {
  if (!atomics_.in_use() || !context_.peer_has_extensions) return false;
  while (seen_ < offset && messages_[seen_].kind() != Kind::kUnseen) ++seen_;
  return seen_ < offset;
}

Placement::Run Responder::RoomForTrain(const wire::DataPacket& leader, uint32_t most) {
  const uint32_t offset = leader.meth.msn.Since(oldest_);
  const InboundMessage& message = messages_[offset];
  const bool fills = InboundMessage::FillsReceive(message.kind());
  return message.RoomForTrain(leader, most,
                              SiteAt(offset, fills ? receives_.Claimed(message.csn()) : nullptr));
}

// A run is taken only if the leader has had its turn and nothing else is under way. Each message is
// then the oldest as it arrives, so it needs no InboundMessage, and overtakes nothing.
uint32_t Responder::DeliverRun(const wire::DataPacket& leader, wire::MessageRun& run,
                               const Route& route, std::span<const Datagram> rest) {
  const Kind kind = InboundMessage::KindOf(leader, context_);
  if (oldest_ != leader.meth.msn + 1 || !messages_.empty() || fault_ || receives_.stopped() ||
      kind == Kind::kSendPart || leader.payload.size() > context_.config.mtu) {
    return 0;
  }
  ReceiveQueue::Result result = {
      .bytes = leader.payload.size(),
      .operation = kind == Kind::kSend ? Operation::kReceive : Operation::kReceiveWrite,
      .solicited = context_.IsSolicited(leader)};
  if (wire::LayoutOf(leader.base.opcode).Has(wire::kImmediate)) result.immediate = 0;
  const uint64_t turns_before = turns_;
  CopySeries::Run(context_.engine.regions, [&](CopySeries& copies) {
    wire::MessageRun::Fields fields;
    for (const Datagram& datagram : rest) {
      const std::byte* payload =
          datagram.route == route ? run.Read(datagram.bytes, fields) : nullptr;
      if (payload == nullptr || !DeliverWhole(kind, fields, payload, result, copies)) return;
      ++turns_;
    }
  });
  const uint32_t messages = turns_ - turns_before;
  oldest_ = oldest_ + messages;
  if (kind == Kind::kWrite) context_.engine.one_sided_messages += messages;
  return messages;
}

// For a message of a run. One that would wait or fail is left to Deliver(), which knows how to say
// so.
inline bool Responder::DeliverWhole(Kind kind, const wire::MessageRun::Fields& fields,
                                    const std::byte* payload, ReceiveQueue::Result& result,
                                    CopySeries& copies) {
  PostedBuffers* receive = nullptr;
  if (kind != Kind::kWrite) {
    if (context_.tags_to_fail.Test(tag_)) return false;
    receive = receives_.Claim(next_csn_);
    if (receive == nullptr) return false;
  }
  if (const size_t size = result.bytes; size > 0) {
    ProgramBytes memory;
    if (kind != Kind::kSend) {
      memory = context_.Resolve(fields.key, fields.address, size, Access::kRemoteWrite);
    } else if (receive->StillRegistered(context_, Access::kLocalWrite)) {
      memory = receive->contiguous();
    }
    if (memory.size() < size || !copies.Store(memory.Slice(0, size), payload)) return false;
  }
  if (kind == Kind::kWrite) return true;
  if (result.immediate) result.immediate = fields.immediate;
  receives_.Settle(next_csn_, result);
  ++next_csn_;
  return true;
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

// Does what can be done as soon as a message is whole, ahead of its turn.
void Responder::OnWhole(InboundMessage& message, wire::Msn msn) {
  const Kind kind = message.kind();
  if (kind == Kind::kReadImmediate) receives_.Defer(message.csn());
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
      const bool fails_receive =
          refusal.fails_receive || (refusal.outcome == PacketOutcome::kAccessError &&
                                    InboundMessage::TakesReceive(messages_.front().kind()) &&
                                    receives_.DefersErrors(next_csn_));
      context_.Report(EventKind::kTagError, tag_, refusal.failure, fails_receive);
      return Stop(refusal.failure, fails_receive ? std::optional(next_csn_) : std::nullopt);
    }
    if (messages_.empty() || !messages_.front().whole()) return;
    // An atomic waits for an earlier read with immediate to be fully answered (Table 3.1).
    if (messages_.front().kind() == Kind::kAtomic && !earlier_receives_completed()) return;
    if (!TakeTurn(messages_.front())) continue;
    messages_.Pop();
    ++oldest_;
    ++turns_;
    if (seen_ > 0) --seen_;
  }
}

// Does what must wait for the message's turn. Returns false if the message failed.
bool Responder::TakeTurn(InboundMessage& message) {
  const Kind kind = message.kind();
  if (!InboundMessage::TakesReceive(kind)) ++context_.engine.one_sided_messages;
  if (message.holds_packets()) {
    const bool fills = InboundMessage::FillsReceive(kind);
    if (std::optional<Refusal> refusal = message.StoreHeldPackets(
            SiteAt(0, fills ? receives_.Claimed(message.csn()) : nullptr))) {
      fault_ = {oldest_, *std::move(refusal), context_.peer_has_extensions};
      return false;
    }
  }
  std::optional<Refusal> refusal;
  if (kind == Kind::kAtomic) {
    uint64_t original = 0;
    refusal = message.RunAtomic(SiteAt(0, nullptr), original);
    if (!refusal) responses_.Add({.msn = oldest_, .original = original});
  } else if (InboundMessage::TakesReceive(kind)) {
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
  if (responses_.size() < context_.config.max_responses && std::exchange(refused_read_, false)) {
    context_.room_for_reads_again = true;
  }
  if (!response->csn) return;
  receives_.EndDeferral(*response->csn, nullptr);
  const bool was_lost = fault_ && fault_->acknowledged;
  Advance();
  // A held write has just failed, and there is no packet to answer with its NAK. So the atomic that
  // has just run is left unanswered, and fails at the requester instead.
  if (!was_lost && fault_ && fault_->acknowledged) responses_.AbandonAll();
}

// The peer's send queue has stopped at that request, or before it.
void Responder::OnResponseNak(const PacketId& id) {
  const Response response = responses_.Abandon(id);
  const Failure failure(CompletionStatus::kRemoteOperationError,
                        absl::StrFormat("%s refused the answer to its read or atomic on tag %d",
                                        context_.peer, tag_));
  if (response.csn) receives_.EndDeferral(*response.csn, &failure);
  const bool had_its_turn = response.msn.Since(oldest_) >= messages_.size();
  Reject(had_its_turn ? oldest_ : response.msn, {PacketOutcome::kOperationalError, failure});
}

void Responder::OnRequesterStopped() {
  Reject(oldest_, {PacketOutcome::kOperationalError,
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

void Responder::FreeMemory() {
  messages_ = {};
  placed_ = {};
  held_.FreeMemory();
  receives_.FreeMemory();
}

void Responder::Stop(const Failure& failure, std::optional<wire::Csn> failed_receive) {
  receives_.Stop(failure, failed_receive);
  for (; !messages_.empty(); messages_.Pop()) messages_.front().DropHeldPackets(held_);
}

}  // namespace metaroce::transport
