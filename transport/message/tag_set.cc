#include "transport/message/tag_set.h"

#include <algorithm>

namespace metaroce::transport {

TagSet::Tag::Tag(QueueContext& context, uint8_t number, const TagOptions& options,
                 FirstMessage first_sent)
    : sink(SinkFor(context, number, options)),
      requests(context, sink,
               {options.send_depth, options.unordered_requests, wire::Msn(first_sent.msn),
                wire::Csn(first_sent.csn), options.max_send_bytes, options.receives.best_effort}),
      responder(context, sink, options.receives),
      first_received(options.first_received),
      best_effort(options.receives.best_effort),
      fails_whole(options.fails_whole) {}

void TagSet::Add(uint8_t tag, const TagOptions& options) {
  if (tag >= tags_.size()) tags_.resize(tag + 1);
  tags_[tag] =
      std::make_unique<Tag>(context_, tag, options, options.first_sent.value_or(first_sent_));
  if (first_received_) StartResponder(*tags_[tag]);
  if (aborted_) Abort(tag, *aborted_);
}

void TagSet::Start(FirstMessage first_received) {
  first_received_ = first_received;
  for (const std::unique_ptr<Tag>& tag : tags_) {
    if (tag != nullptr) StartResponder(*tag);
  }
}

void TagSet::Recut() {
  unfinished_.ForEach([&](size_t tag) {
    tags_[tag]->requests.Recut();
    Update(tag);
  });
}

absl::Status TagSet::SetFirstSent(uint8_t tag, FirstMessage first) {
  if (tags_[tag]->requests.Renumber(wire::Msn(first.msn), wire::Csn(first.csn))) {
    return absl::OkStatus();
  }
  return absl::FailedPreconditionError("a request has been posted, so the numbers cannot change");
}

absl::Status TagSet::SetFirstReceived(uint8_t tag, FirstMessage first) {
  if (first_received_) {
    return absl::FailedPreconditionError(
        "the queue pair has connected, so the numbers cannot change");
  }
  tags_[tag]->first_received = first;
  return absl::OkStatus();
}

void TagSet::StartResponder(Tag& tag) {
  const FirstMessage first = tag.first_received.value_or(*first_received_);
  tag.responder.Start(wire::Msn(first.msn), wire::Csn(first.csn));
}

// Brings the sets of tags up to date. It must be called after every change to a tag's send queue,
// except for a post that only lengthens its backlog.
void TagSet::Update(uint8_t number) {
  Tag& tag = *tags_[number];
  const SendQueue::Next next = tag.requests.next();
  const Membership membership = {next, !tag.requests.empty(), tag.requests.awaits_response()};
  if (std::exchange(tag.membership, membership) != membership) {
    sending_.Assign(number, next == SendQueue::Next::kPacket);
    reading_.Assign(number, next == SendQueue::Next::kRead);
    unfinished_.Assign(number, membership.unfinished);
    awaiting_.Assign(number, membership.awaiting);
  }
  const uint32_t reads = tag.requests.active_reads();
  reads_ += reads - std::exchange(tag.counted_reads, reads);
  if (tag.fails_whole && tag.requests.finished()) half_stopped_.Set(number);
}

void TagSet::CompletePing(uint8_t tag, const Completion& completion, const Failure* failure) {
  tags_[tag]->sink.PushRequest([&] { return completion; }, failure);
}

absl::Status TagSet::error(uint8_t tag) const {
  absl::Status status = tags_[tag]->requests.error();
  status.Update(tags_[tag]->responder.receives().error());
  return status;
}

// ---- Outbound packets

PacketId TagSet::TakePacket(bool with_requests) {
  if (responding_.any() && (responses_first_ || !with_requests || !HasRequest())) {
    responder_ = responding_.FirstFromWrapping(responder_);
    const PacketId id = tags_[responder_]->responder.responses().TakePacket();
    UpdateResponses(id.tag);
    return id;
  }
  // Room under `max_reads` comes free one read at a time, so reads have a rotation of their own.
  Bitset256 candidates = sending_;
  if (MayRead() && reading_.any()) candidates.Set(reading_.FirstFromWrapping(reader_));
  requester_ = candidates.FirstFromWrapping(requester_);
  if (reading_.Test(requester_)) reader_ = requester_ + 1;
  const PacketId id = tags_[requester_]->requests.TakePacket();
  Update(id.tag);
  return id;
}

uint32_t TagSet::TakeTrain(const PacketId& leader, uint32_t most) {
  Tag& tag = *tags_[leader.tag];
  if (leader.response) return tag.responder.responses().TakeTrain(leader, most);
  const uint32_t packets = tag.requests.TakeTrain(leader, most);
  if (packets > 0) Update(leader.tag);
  return packets;
}

uint32_t TagSet::TakeRun(const PacketId& leader, uint32_t most, wire::MessageRun& run,
                         Outbox& outbox) {
  const uint32_t packets = tags_[leader.tag]->requests.TakeRun(leader, most, run, outbox);
  if (packets > 0) Update(leader.tag);
  return packets;
}

// Responses and requests go first in alternate turns. Each rotation advances only after a turn in
// which its kind went first, since otherwise some tags would always be skipped.
void TagSet::EndTurn() {
  if (responses_first_ || !HasRequest()) ++responder_;
  if (!responses_first_ || !responding_.any()) ++requester_;
  responses_first_ = !responses_first_;
}

bool TagSet::Describe(const PacketId& id, wire::DataPacket& packet) {
  if (!Wants(id)) return false;
  Tag& tag = *tags_[id.tag];
  if (id.response) {
    tag.responder.responses().Describe(id, packet);
  } else if (!tag.requests.Describe(id, packet)) {
    Update(id.tag);
    return false;
  }
  packet.meth.tag = id.tag;
  return true;
}

void TagSet::OnUnreadable(const PacketId& id) {
  Tag& tag = *tags_[id.tag];
  id.response ? tag.responder.responses().OnUnreadable(id) : tag.requests.OnUnreadable(id);
  Update(id.tag);
}

void TagSet::OnDelivered(const PacketId& first, uint32_t packets) {
  if (!Wants(first)) return;
  if (first.response) {
    tags_[first.tag]->responder.OnResponseDelivered(first, packets);
    UpdateResponses(first.tag);
  } else {
    tags_[first.tag]->requests.OnDelivered(first, packets);
    Update(first.tag);
  }
}

void TagSet::OnRefused(const PacketId& id, Time now, Duration backoff) {
  if (id.response || !Wants(id)) return Requeue(id);
  tags_[id.tag]->requests.OnRefused(id, now, backoff);
  backing_off_.Set(id.tag);
  deadline_ = std::min(deadline_, now + backoff);
  Update(id.tag);
}

void TagSet::Requeue(const PacketId& id) {
  if (!Wants(id)) return;
  Tag& tag = *tags_[id.tag];
  id.response ? tag.responder.responses().Requeue(id) : tag.requests.Requeue(id);
  Update(id.tag);
  UpdateResponses(id.tag);
}

bool TagSet::OnNak(const PacketId& id, wire::AckStatus status, wire::Msn msn) {
  if (!Wants(id)) return false;
  Tag& tag = *tags_[id.tag];
  if (id.response) tag.responder.OnResponseNak(id);
  const bool delivered = !id.response && tag.requests.OnNak(id, status, msn);
  Update(id.tag);
  UpdateResponses(id.tag);
  return delivered;
}

// ---- Inbound packets

PacketOutcome TagSet::Deliver(const wire::DataPacket& packet) {
  const uint8_t number = packet.meth.tag;
  const bool response = IsResponse(packet.base.opcode);
  if (!Has(number)) {
    // §5.2.2: it may be a tag that the application has yet to create.
    if (!response) {
      missed_.Set(number);
      return PacketOutcome::kNoReceive;
    }
    ++context_.counters.unmatched_responses;
    return PacketOutcome::kDropped;
  }
  Tag& tag = *tags_[number];
  const PacketOutcome outcome =
      response ? tag.requests.DeliverResponse(packet) : tag.responder.Deliver(packet);
  if (tag.responder.receives().is_shared() && !tag.responder.receives().empty())
    drawing_.Set(number);
  if (outcome != PacketOutcome::kPlaced) response ? Update(number) : UpdateResponses(number);
  return outcome;
}

Placement::Run TagSet::RoomForTrain(const wire::DataPacket& leader, uint32_t most) {
  Tag& tag = *tags_[leader.meth.tag];
  return IsResponse(leader.base.opcode) ? tag.requests.RoomForTrain(leader, most)
                                        : tag.responder.RoomForTrain(leader, most);
}

void TagSet::OnTrain(const wire::DataPacket& leader, uint32_t packets, const ProgramBytes& stored) {
  Tag& tag = *tags_[leader.meth.tag];
  IsResponse(leader.base.opcode) ? tag.requests.OnTrain(leader, packets, stored)
                                 : tag.responder.OnTrain(leader, packets, stored);
}

uint32_t TagSet::DeliverRun(const wire::DataPacket& leader, wire::MessageRun& run,
                            const Route& route, std::span<const Datagram> rest) {
  return tags_[leader.meth.tag]->responder.DeliverRun(leader, run, route, rest);
}

wire::Msn TagSet::FailedMsn(const wire::DataPacket& packet) const {
  const wire::Meth& meth = packet.meth;
  if (IsResponse(packet.base.opcode) || !Has(meth.tag)) return meth.msn;
  return tags_[meth.tag]->responder.FailedMsn(meth.msn);
}

void TagSet::OnRnrCancel(uint8_t tag, wire::Csn posted, Time now) {
  if (!Has(tag)) return;
  tags_[tag]->requests.OnRnrCancel(posted, now);
  Update(tag);
}

void TagSet::OnUnanswerable(uint8_t tag, uint16_t msn, uint16_t msn_mask,
                            const std::string& planes) {
  if (!Has(tag)) return;
  tags_[tag]->requests.OnUnanswerable(msn, msn_mask, planes);
  Update(tag);
}

void TagSet::OnRequesterStopped(uint8_t tag) {
  if (!drawing_.Test(tag)) return;
  tags_[tag]->responder.OnRequesterStopped();
  UpdateResponses(tag);
}

void TagSet::HandleTimers(Time now) {
  if (now < deadline_) return;
  deadline_ = kNever;
  backing_off_.ForEach([&](size_t tag) {
    SendQueue& requests = tags_[tag]->requests;
    requests.HandleTimer(now);
    backing_off_.Assign(tag, requests.deadline() != kNever);
    deadline_ = std::min(deadline_, requests.deadline());
    Update(tag);
  });
}

// ---- Stopping

void TagSet::Abort(uint8_t tag, const Failure& failure) {
  tags_[tag]->fails_whole = false;
  tags_[tag]->requests.Abort(failure);
  tags_[tag]->responder.Abort(failure);
  Update(tag);
  UpdateResponses(tag);
}

// Receives taken from a shared queue are flushed with a completion, because that queue outlives the
// tag and the program needs its buffers back.
void TagSet::Close(uint8_t tag) {
  CompletionSink& sink = tags_[tag]->sink;
  sink.MuteRequests();
  if (!receives(tag).is_shared()) sink.MuteReceives();
  Abort(tag, {CompletionStatus::kFlushed, "its tag was destroyed"});
  sink.MuteReceives();
  // The connection may linger, but then needs only the sequence numbers for its acks.
  tags_[tag]->requests.FreeMemory();
  tags_[tag]->responder.FreeMemory();
}

void TagSet::AbortAll(const Failure& failure, bool report) {
  if (!aborted_) aborted_ = failure;
  for (size_t tag = 0; tag < tags_.size(); ++tag) {
    if (!Has(tag)) continue;
    if (tags_[tag]->best_effort && failure.IsRemote()) {
      tags_[tag]->requests.Abort(failure);
      Update(tag);
      continue;
    }
    if (report && tags_[tag]->responder.busy()) {
      context_.Report(EventKind::kTagError, tag, failure, unfinished_.Test(tag));
    }
    Abort(tag, failure);
  }
}

// For tags with `fails_whole`: once the send queue or the responder has stopped, stops the other. A
// responder reports its own failure, so only that of a send queue is reported here.
void TagSet::StopOtherHalves() {
  std::exchange(half_stopped_, {}).ForEach([&](size_t number) {
    const Tag& tag = *tags_[number];
    if (!tag.fails_whole) return;
    if (!tag.responder.receives().stopped()) {
      context_.Report(EventKind::kTagError, number, *tag.requests.failure(), true);
    }
    Abort(number, {CompletionStatus::kFlushed, std::string(error(number).message())});
  });
}

void TagSet::FailOverflowedTags() {
  std::exchange(context_.tags_to_fail, {}).ForEach([&](size_t tag) {
    Abort(tag, {CompletionStatus::kFlushed, "a completion queue of its tag overflowed"});
  });
}

}  // namespace metaroce::transport
