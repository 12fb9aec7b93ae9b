#include "transport/message/send_queue.h"

#include <tuple>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "transport/memory/copy_series.h"
#include "transport/message/work_checks.h"

namespace metaroce::transport {
namespace {

bool Later(const PacketId& a, const PacketId& b) {
  return a.request == b.request ? a.index > b.index : PostedBefore(b.request, a.request);
}

}  // namespace

SendQueue::SendQueue(QueueContext& context, CompletionSink& sink, const Options& options)
    : context_(context),
      sink_(sink),
      slots_(sink, options.depth),
      max_send_bytes_(options.max_send_bytes),
      unordered_(options.unordered),
      best_effort_(options.best_effort),
      next_{.tag = sink.tag()},
      next_msn_(options.first_msn),
      next_csn_(options.first_csn) {}

[[gnu::flatten]] absl::Status SendQueue::Post(std::span<const WorkRequest> list) {
  METAROCE_RETURN_IF_ERROR(CheckList(list, context_, {max_send_bytes_, best_effort_}));
  METAROCE_RETURN_IF_ERROR(slots_.Take(list.size()));
  for (const WorkRequest& work : list) Add(work);
  return absl::OkStatus();
}

inline void SendQueue::Add(const WorkRequest& work) {
  std::optional<Failure> error;
  if (work.options.defer_errors) error = CheckWork(work, context_, max_send_bytes_);
  Request& request = requests_.Extend();
  const bool must_fail = error && PeerJudgesFirst(work, *error, context_);
  if (error && !must_fail) [[unlikely]] {
    request.Assign({.operation = work.operation, .options = work.options}, context_, next_msn_,
                   next_csn_);
  } else {
    request.Assign(work, context_, next_msn_, next_csn_);
  }
  if (must_fail && !failure_to_come_) {
    failure_to_come_ = error;
    request.must_fail = true;
  }
  // A misaligned atomic fails the peer's whole QP, and with it any earlier request still under way.
  if (failure_to_come_) request.options.fence = true;
  if (discards_) request.packets = request.awaited = 0;
  if (work.operation == Operation::kBind &&
      !(best_effort_ ? own_failure_.has_value() : failure_.has_value())) {
    bindings_.Push(*work.binding);
    request.remote.key = work.binding->key;
  }
  next_msn_ = next_msn_ + request.messages;
  if (request.TakesReceive()) ++next_csn_;
  if (!failure_) context_.unsent_packets += request.packets;

  if (failure_ && requests_.size() == 1) [[unlikely]] {
    const Failure flushed = failure_->Flushed();
    Complete(request, &flushed);
    requests_.Pop();
    failed_ = ++head_;
  } else if (error && !must_fail) {
    Fail(end() - 1, *error);
  } else if (request.packets == 0) {
    CompleteInOrder();
  }
}

bool SendQueue::Renumber(wire::Msn first_msn, wire::Csn first_csn) {
  if (end() != 0) return false;
  next_msn_ = first_msn;
  next_csn_ = first_csn;
  return true;
}

void SendQueue::Recut() {
  if (empty()) return;
  next_msn_ = requests_.front().msn;
  for (uint32_t number = head_; Wants({.request = number}); ++number) {
    Request& request = At(number);
    if (const std::optional<Failure> error = request.CheckLength(context_)) {
      return Fail(number, *error);
    }
    context_.unsent_packets -= request.packets;
    request.Cut(context_, next_msn_);
    context_.unsent_packets += request.packets;
    next_msn_ = next_msn_ + request.messages;
  }
}

// ---- Handing out packets

SendQueue::Next SendQueue::next() const {
  if (!returned_.empty()) {
    return rnr_.Permits(returned_.front().request) ? Next::kPacket : Next::kNothing;
  }
  if (!Wants(next_) || !rnr_.Permits(next_.request)) return Next::kNothing;
  const Request& request = At(next_.request);
  if (!MayStart(request)) return Next::kNothing;
  if (request.messages > 1 && NextPartMustWait(request)) return Next::kNothing;
  // An earlier read may still need the key.
  if (request.options.invalidate_key && awaits_response()) return Next::kNothing;
  if (!request.HasResponse()) {
    // The peer keeps data from overtaking an atomic only once it has seen one on this tag, so data
    // waits until the first is acknowledged.
    return atomics_ == Atomics::kSent && context_.peer_holds_writes ? Next::kNothing
                                                                    : Next::kPacket;
  }
  return awaited_.count() < context_.config.max_reads ? Next::kRead : Next::kNothing;
}

bool SendQueue::NextPartMustWait(const Request& request) const {
  // The peer takes the last packet of the last part to mean that all the others have arrived.
  if (request.TakesReceive() && next_.index + 1 == request.packets) {
    return request.awaited > (request.HasResponse() ? 2 : 1);
  }
  // Only the first part shows the peer the whole range. No other part may be written until the peer
  // has checked that, as the ack of any packet shows.
  return !request.HasResponse() && next_.index == request.first_packets &&
         request.awaited == request.packets;
}

bool SendQueue::MayStart(const Request& request) const {
  return (!request.options.fence || next_.request == head_) &&
         request.msn.Since(requests_.front().msn) + request.messages <= kMessageWindow;
}

// Starts the requests that have nothing to send. Their fences still apply.
void SendQueue::SkipEmptyRequests() {
  while (Wants(next_) && At(next_.request).packets == 0 && MayStart(At(next_.request))) {
    if (At(next_.request).ChangesWindow() && !ChangeWindow(next_.request)) return;
    ++next_.request;
  }
}

// Returns false if that fails the request.
bool SendQueue::ChangeWindow(uint32_t number) {
  const Request& request = At(number);
  RegionTable& regions = context_.engine.regions;
  absl::Status status;
  if (request.operation == Operation::kBind) {
    status = regions.BindWindow(context_.key_user(), bindings_.front());
    bindings_.Pop();
  } else {
    status = regions.InvalidateWindow(context_.key_user(), request.remote.key);
  }
  if (status.ok()) return true;
  Fail(number, {CompletionStatus::kWindowError,
                absl::StrFormat("%s failed: %s", request.Summary(), status.message())});
  return false;
}

PacketId SendQueue::TakePacket() {
  PacketId id = next_;
  if (!returned_.empty()) {
    std::pop_heap(returned_.begin(), returned_.end(), Later);
    id = returned_.back();
    returned_.pop_back();
  } else {
    const Request& request = At(id.request);
    if (request.HasResponse()) {
      const uint64_t packets = context_.PacketsFor(request.BytesOf(id.index, context_));
      awaited_.Add({id, static_cast<uint32_t>(packets), request.msn + id.index});
      if (request.is_atomic()) atomics_ = std::max(atomics_, Atomics::kSent);
    }
    --context_.unsent_packets;
    if (++next_.index == request.packets) {
      next_.index = 0;
      ++next_.request;
      SkipEmptyRequests();
    }
  }
  if (rnr_.OnSent(id)) ++context_.counters.brnr_probes_sent;
  return id;
}

uint32_t SendQueue::TakeTrain(const PacketId& leader, uint32_t most) {
  const Request& request = At(leader.request);
  if (next_ != leader.After(1) || !returned_.empty() || rnr_.blocked() ||
      !request.local.contiguous()) {
    return 0;
  }
  const uint32_t packets =
      std::min(most, LongestTrain(leader.index, request.EndOf(request.MessageOf(leader.index))));
  next_.index += packets;
  context_.unsent_packets -= packets;
  return packets;
}

// A request whose memory cannot be read ends the run. It is then taken by itself, and fails.
uint32_t SendQueue::TakeRun(const PacketId& leader, uint32_t most, wire::MessageRun& run,
                            Outbox& outbox) {
  if (next_ != leader.InLaterRequest(1) || !returned_.empty() || rnr_.blocked() ||
      next() != Next::kPacket) {
    return 0;
  }
  const Request& first = At(leader.request);
  const uint32_t in_window = kMessageWindow - 1 - first.msn.Since(requests_.front().msn);
  most = std::min({most, in_window, wanted() - (next_.request - head_)});
  const size_t before = outbox.datagrams().size();
  CopySeries::Run(context_.engine.regions, [&](CopySeries& copies) {
    const Route route = outbox.datagrams().back().route;
    for (uint32_t number = next_.request, end = number + most; number != end; ++number) {
      Request& request = At(number);
      if (!request.MayFollow(first) ||
          !request.local.StillRegistered(context_, Access::kLocalRead) ||
          !copies.Encode(run, request.RunFields(), request.local.contiguous(), outbox.next())) {
        return;
      }
      outbox.Commit(run.pdu_bytes(), route);
    }
  });
  const uint32_t packets = outbox.datagrams().size() - before;
  next_.request += packets;
  context_.unsent_packets -= packets;
  SkipEmptyRequests();
  return packets;
}

bool SendQueue::Describe(const PacketId& id, wire::DataPacket& packet) {
  Request& request = At(id.request);
  // This is checked now and not at the post, since discovery may then still have been under way.
  if (request.messages > 1) {
    if (const std::optional<Failure> error = request.CheckPeer(context_)) {
      Fail(id.request, *error);
      return false;
    }
  }
  if (!request.HasResponse() && !request.local.StillRegistered(context_, Access::kLocalRead)) {
    Fail(id.request, request.RegionGone());
    return false;
  }
  if (request.Describe(id.index, context_, packet)) return true;
  Fail(id.request, request.MemoryGone());
  return false;
}

// ---- Acks, NAKs and responses

void SendQueue::OnDelivered(const PacketId& first, uint32_t packets) {
  const Request& request = At(first.request);
  if (packets > request.packets) return OnRunDelivered(first, packets);
  for (uint32_t i = 0; i < packets && (rnr_.blocked() || request.HasResponse()); ++i) {
    const PacketId id = first.After(i);
    rnr_.OnDelivered(id, request.PacketTakesReceive(id.index));
    if (!request.HasResponse()) continue;
    if (AwaitedResponses::Entry* entry = awaited_.Find(request.msn + id.index)) {
      entry->acknowledged = true;
    }
    if (request.is_atomic()) atomics_ = Atomics::kAcknowledged;
  }
  CountDown(first.request, packets);
}

void SendQueue::OnRunDelivered(const PacketId& first, uint32_t packets) {
  if (first.request == head_ && !rnr_.blocked() && !failure_) {
    for (uint32_t i = 0; i < packets; ++i) requests_[i].awaited = 0;
    return CompleteInOrder();
  }
  for (uint32_t i = 0; i < packets && Wants(first.InLaterRequest(i)); ++i) {
    OnDelivered(first.InLaterRequest(i), 1);
  }
}

bool SendQueue::OnNak(const PacketId& id, wire::AckStatus status, wire::Msn msn) {
  uint32_t failed = id.request;
  if (context_.peer_has_extensions) {
    while (failed != end() && msn.Since(At(failed).msn) >= At(failed).messages) ++failed;
    if (failed == end() || !MayBeHeld(At(failed))) failed = id.request;
  }
  // If the first NAK for a misaligned atomic was lost, this one says only that the QP has failed.
  const bool misaligned =
      At(failed).must_fail && failure_to_come_->status == CompletionStatus::kRemoteInvalidRequest;
  Fail(failed, misaligned ? *failure_to_come_ : At(failed).NakFailure(status, context_));
  if (failed == id.request) return false;
  OnDelivered(id, 1);
  return true;
}

void SendQueue::OnRefused(const PacketId& id, Time now, Duration backoff) {
  Requeue(id);
  // If another packet of the message was accepted, its receive is there by now, and there is no
  // need to block (§4.10.2). The exception is a packet that the peer may have refused because its
  // HeldPackets was full.
  const Request& request = At(id.request);
  const bool found_receive =
      request.TakesReceive() && request.messages == 1 && request.awaited < request.packets;
  const bool holdable =
      MayBeHeld(request) && (atomics_ != Atomics::kNone || id.index + 1 == request.packets);
  if (found_receive && !holdable) return;
  rnr_.OnRefused(id.request, now, backoff);
}

void SendQueue::Requeue(const PacketId& id) {
  rnr_.OnReturned(id);
  returned_.push_back(id);
  std::push_heap(returned_.begin(), returned_.end(), Later);
}

PacketOutcome SendQueue::DeliverResponse(const wire::DataPacket& packet) {
  AwaitedResponses::Entry* entry = awaited_.Find(packet.meth.msn);
  const bool for_read = packet.base.opcode == wire::Opcode::kReadResponse;
  if (entry == nullptr || for_read != (At(entry->request.request).operation == Operation::kRead)) {
    ++context_.counters.unmatched_responses;
    // Without a NAK, the peer would resend the response to a flushed read until its QP failed.
    return failure_ ? PacketOutcome::kOperationalError : PacketOutcome::kDropped;
  }
  const PacketId asked = entry->request;
  if (const std::optional<Refusal> refusal =
          At(asked.request).PlaceResponse(packet, asked.index, context_, PlacementOf(*entry))) {
    Fail(asked.request, refusal->failure);
    return refusal->outcome;
  }
  response_came_ = true;
  if (!awaited_.OnPacket(*entry)) return PacketOutcome::kPlaced;
  Request& request = At(asked.request);
  if (request.must_fail && request.unanswered == 1) {
    Fail(asked.request, *failure_to_come_);
  } else {
    --request.unanswered;
    CountDown(asked.request, 1);
  }
  return PacketOutcome::kPlacedLast;
}

// The train stops short of the packet that completes the response.
Placement::Run SendQueue::RoomForTrain(const wire::DataPacket& leader, uint32_t most) {
  const AwaitedResponses::Entry& entry = *awaited_.Find(leader.meth.msn);
  const Request& request = At(entry.request.request);
  const ProgramBytes memory = request.local.contiguous();
  if (!memory || request.must_fail) return {};
  const uint32_t message = entry.request.index;
  const uint64_t bytes = request.BytesOf(message, context_);
  return context_.RoomForTrain(leader, memory.Slice(request.OffsetOf(message, context_), bytes),
                               context_.PacketsFor(bytes), std::min(most, entry.missing - 1),
                               PlacementOf(entry));
}

void SendQueue::OnRnrCancel(wire::Csn posted, Time now) {
  if (!rnr_.blocked()) return;
  uint32_t request = PostedBefore(rnr_.first_blocked(), head_) ? head_ : rnr_.first_blocked();
  while (request != end() && (!At(request).TakesReceive() || At(request).csn <= posted)) ++request;
  if (request == end()) return rnr_.Open();
  rnr_.OnReady(request, now);
}

// ---- Giving up

void SendQueue::HandleTimer(Time now) {
  if (now < rnr_.deadline()) return;
  const Duration limit = context_.config.brnr_timeout;
  if (limit == Duration::zero() || now - rnr_.since() < limit || returned_.empty()) {
    return rnr_.AllowProbe();
  }
  const PacketId refused = returned_.front();
  // The peer may lack only room in its HeldPackets. The earlier packets will either free that or
  // time out themselves.
  const Request& request = At(refused.request);
  const bool has_receive = request.awaited < request.packets &&
                           (request.messages == 1 || !request.PacketTakesReceive(refused.index));
  if (MayBeHeld(request) && (refused.request != head_ || has_receive)) {
    rnr_.RestartWait(now);
    return rnr_.AllowProbe();
  }
  Fail(refused.request,
       {CompletionStatus::kPeerHasNoReceive,
        absl::StrFormat("%s posted no receive on tag %d for %s within %s", context_.peer,
                        sink_.tag(), request.Summary(), InWords(limit))});
}

std::optional<wire::Msn> SendQueue::Watch(Time now) {
  if (std::exchange(watched_head_, head_) != head_) head_since_ = now;
  const Duration limit = context_.config.request_timeout;
  if (limit > Duration::zero() && now - head_since_ >= limit) {
    Fail(head_, {CompletionStatus::kTimedOut,
                 absl::StrFormat("%s with %s took longer than %s", requests_.front().Summary(),
                                 context_.peer, InWords(limit))});
  }
  const bool quiet = !std::exchange(response_came_, false);
  if (!quiet || awaited_.count() == 0 || !awaited_.oldest().acknowledged) return std::nullopt;
  return awaited_.oldest().msn;
}

void SendQueue::OnUnanswerable(uint16_t msn, uint16_t msn_mask, const std::string& planes) {
  if (awaited_.count() == 0) return;
  const AwaitedResponses::Entry oldest = awaited_.oldest();
  if (!oldest.acknowledged || ((oldest.msn.value() ^ msn) & msn_mask) != 0) return;
  const uint32_t request = oldest.request.request;
  Fail(request, {CompletionStatus::kRemoteOperationError,
                 absl::StrFormat("%s accepted %s but will not answer: its queue has failed or been "
                                 "destroyed, or payloads of %d bytes do not pass on %s",
                                 context_.peer, At(request).Summary(),
                                 std::min<uint64_t>(context_.config.mtu, At(request).local.size()),
                                 planes)});
}

// A whole response shows that its request arrived, even without an ack (§4.2.1), so such requests
// succeed. It says nothing of a later write that the peer held, whose NAK may have been lost.
void SendQueue::Abort(const Failure& failure) {
  uint32_t first = head_;
  while (Wants({.request = first}) && At(first).HasResponse() && At(first).unanswered == 0) ++first;
  Fail(first, failure);
  while (Wants({.request = head_})) {
    context_.packets_abandoned = true;
    CountDown(head_, At(head_).awaited);
  }
}

void SendQueue::Fail(uint32_t request, const Failure& failure) {
  if (best_effort_ && !failure.IsRemote() &&
      (!own_failure_ || PostedBefore(request, own_failure_->first))) {
    own_failure_.emplace(request, failure);
  }
  if (failure_ && !PostedBefore(request, failed_)) return;
  for (PacketId id = PostedBefore(next_.request, request) ? PacketId{.request = request} : next_;
       Wants(id); ++id.request) {
    context_.unsent_packets -= At(id.request).packets - std::exchange(id.index, 0);
  }
  failure_ = failure;
  failed_ = request;
  const auto unwanted = [&](const PacketId& id) { return !Wants(id); };
  std::erase_if(returned_, unwanted);
  std::make_heap(returned_.begin(), returned_.end(), Later);
  awaited_.Abandon(unwanted);
  context_.packets_abandoned = true;
  // The RNR probe, or the request that was refused, may be among the packets just given up.
  rnr_.Open();
  CompleteInOrder();
}

// ---- Completing

void SendQueue::CountDown(uint32_t number, uint32_t steps) {
  Request& request = At(number);
  request.awaited -= steps;
  if (request.awaited > 0) return;
  if (number == head_) {
    CompleteInOrder();
  } else if (unordered_ && !request.options.completion_fence && DoneByItself(request)) {
    Complete(request, nullptr);
  }
}

[[gnu::flatten]] void SendQueue::CompleteInOrder() {
  const auto head_is_done = [&] { return wanted() > 0 && requests_.front().awaited == 0; };
  for (SkipEmptyRequests(); head_is_done(); SkipEmptyRequests()) {
    do {
      Complete(requests_.front(), nullptr);
      requests_.Pop();
    } while (++head_ != next_.request && head_is_done());
  }
  if (failure_ && head_ == failed_) CompleteFailed();
}

// The failed request is the oldest, if there is any.
void SendQueue::CompleteFailed() {
  if (best_effort_ && failure_->IsRemote()) return StartDiscarding();
  if (requests_.empty()) return;

  Complete(requests_.front(), &*failure_);
  const Failure flushed = failure_->Flushed();
  const Failure complete = failure_->Flushed(CompletionStatus::kCompleteFlushed);
  for (; !requests_.empty(); requests_.Pop(), ++head_) {
    Request& request = requests_.front();
    Complete(request, DoneByItself(request) ? &complete : &flushed);
  }
  failed_ = head_;
}

// Fail() has given up the packets of all the requests that are left.
void SendQueue::StartDiscarding() {
  discards_ = true;
  failure_.reset();
  for (uint32_t number = head_; number != end(); ++number) {
    At(number).packets = At(number).awaited = 0;
  }
  if (PostedBefore(next_.request, head_)) next_.request = head_;
  next_.index = 0;
  if (own_failure_) std::tie(failed_, failure_) = *own_failure_;
  CompleteInOrder();
}

inline void SendQueue::Complete(Request& request, const Failure* failure) {
  if (std::exchange(request.completed, true)) return;
  slots_.Complete(request.options, request.operation, request.local.size(), failure);
}

}  // namespace metaroce::transport
