#include "transport/message/send_queue.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "base/status.h"

namespace metaroce::transport {
namespace {

bool Later(const PacketId& a, const PacketId& b) {
  return a.request == b.request ? a.index > b.index : PostedBefore(b.request, a.request);
}

std::string Summary(const Request& request) {
  if (request.operation == Operation::kSend) {
    return absl::StrFormat("a send of %d bytes", request.local.size());
  }
  return absl::StrFormat("a write of %d bytes to %#x with key %#x", request.local.size(),
                         request.remote_address, request.remote_key);
}

Failure NakFailure(wire::AckStatus status, const Request& request, const std::string& peer) {
  const std::string refused = absl::StrFormat("%s refused %s: ", peer, Summary(request));
  switch (status) {
    case wire::AckStatus::kAddressInvalid:
      return {CompletionStatus::kRemoteAccessError,
              refused + "no region has that key, holds that range and allows that access"};
    case wire::AckStatus::kInvalidRequest:
      return {CompletionStatus::kRemoteInvalidRequest,
              refused + (request.operation == Operation::kSend
                             ? "it is longer than the receive, or the two MTUs differ"
                             : "it calls the request invalid; the two MTUs may differ")};
    default:  // §8.5.6 has a code that we do not know fail the request too.
      return {CompletionStatus::kRemoteOperationError,
              refused + "its queue has failed or been destroyed"};
  }
}

}  // namespace

SendQueue::SendQueue(const QueueContext& context, uint8_t tag, uint32_t depth,
                     CompletionRing& completions, wire::Msn first_msn, wire::Csn first_csn)
    : context_(context),
      completions_(completions),
      depth_(depth),
      next_{.tag = tag},
      next_msn_(first_msn),
      next_csn_(first_csn) {}

absl::Status SendQueue::Post(const WorkRequest& work) {
  METAROCE_ASSIGN_OR_RETURN(const uint32_t packets, CountPackets(work, context_));
  if (requests_.size() == depth_) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "the send queue holds %d requests; wait for a completion, or raise send_depth", depth_));
  }
  Request& request = requests_.Extend();
  request = {.id = work.options.id,
             .local = {work.local, context_},
             .remote_address = work.remote.address,
             .remote_key = work.remote.key,
             .immediate = work.options.immediate,
             .packets = packets,
             .unacknowledged = packets,
             .msn = next_msn_,
             .csn = next_csn_,
             .operation = work.operation};
  next_msn_ = next_msn_ + request.messages();
  if (request.TakesReceive()) ++next_csn_;

  if (failure_ && requests_.size() == 1) {
    const Failure flushed = failure_->Flushed();
    CompleteOldest(&flushed);
    failed_ = head_;
  } else if (packets == 0 && !failure_) {
    SkipEmptyRequests();
    CompleteFinished();
  }
  return absl::OkStatus();
}

void SendQueue::SkipEmptyRequests() {
  while (next_.request != end() && At(next_.request).packets == 0) ++next_.request;
}

bool SendQueue::HasPacket() const {
  if (!returned_.empty()) return hold_.Permits(returned_.front().request);
  if (!Wants(next_) || !hold_.Permits(next_.request)) return false;
  const Request& request = At(next_.request);
  return request.msn.Since(requests_.front().msn) + request.messages() <= kMessageWindow;
}

PacketId SendQueue::TakePacket() {
  PacketId id = next_;
  if (!returned_.empty()) {
    std::pop_heap(returned_.begin(), returned_.end(), Later);
    id = returned_.back();
    returned_.pop_back();
  } else if (++next_.index == At(next_.request).packets) {
    next_.index = 0;
    ++next_.request;
    SkipEmptyRequests();
  }
  if (hold_.OnSent(id)) ++context_.counters.brnr_probes_sent;
  return id;
}

bool SendQueue::Describe(const PacketId& id, wire::DataPacket& packet) {
  Request& request = At(id.request);
  if (!request.local.StillRegistered(context_, Access::kLocalRead)) {
    Fail(id.request, {CompletionStatus::kLocalProtectionError,
                      "the local region of " + Summary(request) + " was destroyed too early"});
    return false;
  }
  packet.meth.tag = id.tag;
  request.Describe(id.index, context_.config, packet);
  return true;
}

void SendQueue::OnDelivered(const PacketId& id) {
  Request& request = At(id.request);
  hold_.OnDelivered(id, request.PacketTakesReceive(id.index));
  if (--request.unacknowledged == 0 && id.request == head_) CompleteFinished();
}

void SendQueue::OnRefused(const PacketId& id, Time now, Duration backoff) {
  Requeue(id);
  hold_.OnRefused(id.request, now, backoff);
}

void SendQueue::Requeue(const PacketId& id) {
  hold_.OnReturned(id);
  returned_.push_back(id);
  std::push_heap(returned_.begin(), returned_.end(), Later);
}

void SendQueue::OnNak(const PacketId& id, wire::AckStatus status) {
  Fail(id.request, NakFailure(status, At(id.request), context_.peer));
}

void SendQueue::OnRnrCancel(wire::Csn posted, Time now) {
  if (!hold_.holding()) return;
  uint32_t request = PostedBefore(hold_.first_held(), head_) ? head_ : hold_.first_held();
  while (request != end() && (!At(request).TakesReceive() || At(request).csn <= posted)) ++request;
  if (request == end()) return hold_.Open();
  hold_.OnReady(request, now);
}

void SendQueue::HandleTimer(Time now) {
  if (now < hold_.deadline()) return;
  const Duration limit = context_.config.brnr_timeout;
  const PacketId held = {.request = hold_.first_held()};
  if (limit == Duration::zero() || now - hold_.since() < limit || !Wants(held)) {
    return hold_.AllowProbe();
  }
  Fail(held.request,
       {CompletionStatus::kPeerNotReady,
        absl::StrFormat("%s posted no receive for %s within %s", context_.peer,
                        Summary(At(held.request)), absl::FormatDuration(absl::FromChrono(limit)))});
}

void SendQueue::Fail(uint32_t request, const Failure& failure) {
  if (failure_ && !PostedBefore(request, failed_)) return;
  failure_ = failure;
  failed_ = request;
  std::erase_if(returned_, [&](const PacketId& id) { return !Wants(id); });
  std::make_heap(returned_.begin(), returned_.end(), Later);
  // The probe, or the reason for the hold, may be among the packets just given up.
  hold_.Open();
  CompleteFinished();
}

void SendQueue::CompleteFinished() {
  while (Wants({.request = head_}) && requests_.front().unacknowledged == 0)
    CompleteOldest(nullptr);
  if (!failure_ || head_ != failed_ || requests_.empty()) return;

  CompleteOldest(&*failure_);
  const Failure flushed = failure_->Flushed();
  const Failure complete = failure_->Flushed(CompletionStatus::kCompleteFlushed);
  while (!requests_.empty()) {
    const Request& request = requests_.front();
    CompleteOldest(request.packets > 0 && request.unacknowledged == 0 ? &complete : &flushed);
  }
  failed_ = head_;
}

void SendQueue::CompleteOldest(const Failure* failure) {
  const Request& request = requests_.front();
  Completion completion = {.id = request.id,
                           .qp_number = context_.qp_number,
                           .tag = next_.tag,
                           .operation = request.operation};
  if (failure == nullptr) {
    completion.bytes = request.local.size();
  } else {
    completion.status = failure->status;
    completion.cause = failure->cause;
  }
  completions_.Push(std::move(completion));
  requests_.Pop();
  ++head_;
}

}  // namespace metaroce::transport
