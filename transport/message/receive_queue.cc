#include "transport/message/receive_queue.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "absl/strings/str_format.h"

namespace metaroce::transport {

ReceiveQueue::ReceiveQueue(QueueContext& context, CompletionSink& sink, const Options& options)
    : context_(context), sink_(sink), options_(options) {
  if (is_shared() && !sink.slots_until_polled()) return;
  unpolled_ = is_shared() ? options.shared->unpolled() : UnpolledSlots(true);
}

absl::Status ReceiveQueue::Post(std::span<const LocalBuffer> list, const ReceiveOptions& options) {
  if (is_shared()) {
    return absl::FailedPreconditionError("this tag draws on a shared receive queue; post to that");
  }
  const RegionTable& regions = context_.engine.regions;
  absl::Status checked = CheckBuffers(list, regions, context_.domain, Access::kLocalWrite).status();
  if (!checked.ok() && !options.defer_errors) return checked;
  if (pending_ + (sink_.ReceivesKeepSlots() ? unpolled_.count() : 0) >= options_.depth) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "the receive queue holds %d receives; wait for a completion, or raise receive_depth",
        options_.depth));
  }
  refusals_.reset();
  Receive& receive = Add();
  receive.posted.Assign(list, options, regions, context_.domain, checked);
  if (stopped()) {
    Complete(receive, &*flushed_);
    receives_.Pop();
  }
  return absl::OkStatus();
}

size_t ReceiveQueue::posted() const {
  if (!is_shared()) return pending_;
  const std::lock_guard hold(options_.shared->mutex());
  return pending_ + options_.shared->size();
}

ReceiveQueue::Receive& ReceiveQueue::Add() {
  Receive& receive = receives_.Extend();
  receive.result.reset();
  receive.deferred = receive.response_failed = receive.completed = false;
  ++pending_;
  return receive;
}

PostedBuffers* ReceiveQueue::Claim(wire::Csn csn) {
  if (Find(csn) != nullptr) return Claimed(csn);
  if (is_shared()) {
    const std::lock_guard hold(options_.shared->mutex());
    if (options_.shared->size() > 0) refusals_.reset();
    if (Draw(csn)) return Claimed(csn);
    if (!awaited_) options_.shared->AddWaiter({context_.qp_number, sink_.tag()});
  }
  awaited_ = std::min(awaited_.value_or(csn), csn);
  return AddDiscarding(csn) ? Claimed(csn) : nullptr;
}

void ReceiveQueue::OnRefused(Time now) {
  if (options_.best_effort && awaited_) refusals_ = {refusals_ ? refusals_->first : now, now};
}

bool ReceiveQueue::AddDiscarding(wire::Csn csn) {
  const size_t last = csn.Since(oldest_);
  if (!refusals_ || refusals_->second - refusals_->first < kWaitForReceives ||
      last >= 4 * kMessageWindow) {
    return false;
  }
  while (receives_.size() <= last) {
    PostedReceive& posted = Add().posted;
    posted.options = {};
    posted.buffers.Discard(context_.engine.regions);
    --pending_;
    ++context_.counters.datagrams_dropped;
  }
  return true;
}

bool ReceiveQueue::Draw(wire::Csn csn) {
  const size_t first = receives_.size();
  const size_t last = csn.Since(oldest_);
  // Each CSN has an MSN, so a sender within the message window cannot skip more than this.
  if (last - first >= std::min<size_t>(options_.shared->size(), kMessageWindow) ||
      last >= 4 * kMessageWindow) {
    return false;
  }
  for (size_t i = first; i <= last; ++i) {
    Add();
    unpolled_.Add();
  }
  options_.shared->DrawInto(receives_[last].posted, context_.engine);
  for (size_t i = first; i < last; ++i) {
    options_.shared->DrawInto(receives_[i].posted, context_.engine);
  }
  return true;
}

// With a shared queue we can report only the next CSN expected. The count is capped, because a CSN
// further ahead than the sender can be might wrap and compare as older.
wire::Csn ReceiveQueue::posted_csn() const {
  const size_t count = std::min<size_t>(receives_.size(), 2 * kMessageWindow);
  return oldest_ + count - (is_shared() ? 0 : 1);
}

std::optional<wire::Csn> ReceiveQueue::TakeRnrCancel() {
  if (!awaited_ || stopped() || (!is_shared() && posted_csn() < *awaited_)) return std::nullopt;
  awaited_.reset();
  return posted_csn();
}

// A message that invalidates a key may not overtake, since an earlier one may still need that key.
bool ReceiveQueue::MayOvertake(wire::Csn csn, const Result& result) {
  const Receive* receive = Find(csn);
  return options_.unordered && !result.invalidate_key && receive != nullptr &&
         !receive->posted.options.completion_fence;
}

bool ReceiveQueue::Settle(wire::Csn csn, const Result& result) {
  Receive* receive = Find(csn);
  if (receive == nullptr || receive->result) return false;
  if (result.operation == Operation::kReceive && result.bytes > receive->posted.buffers.size())
    return false;
  receive->result = result;
  CompleteWhatMay(*receive);
  return true;
}

void ReceiveQueue::Defer(wire::Csn csn) { Find(csn)->deferred = true; }

void ReceiveQueue::EndDeferral(wire::Csn csn, const Failure* failure) {
  Receive* receive = Find(csn);
  if (receive == nullptr) return;
  receive->deferred = false;
  receive->response_failed = failure != nullptr;
  if (failure != nullptr) response_failure_ = *failure;
  CompleteWhatMay(*receive);
}

void ReceiveQueue::CompleteWhatMay(Receive& changed) {
  const auto complete_if_ready = [&](Receive& receive) {
    if (receive.result && !receive.deferred)
      Complete(receive, receive.response_failed ? &*response_failure_ : nullptr);
    return receive.completed;
  };
  if (options_.unordered && !changed.posted.options.completion_fence) complete_if_ready(changed);
  for (; !receives_.empty() && complete_if_ready(receives_.front()); ++oldest_) receives_.Pop();
}

void ReceiveQueue::FailOldest(const Failure& failure) {
  Complete(receives_.front(), &failure);
  receives_.Pop();
  ++oldest_;
}

void ReceiveQueue::Stop(const Failure& failure, std::optional<wire::Csn> failed) {
  if (stopped()) return;
  cause_ = failure.cause;
  flushed_ = failure.Flushed();
  const Failure complete = failure.Flushed(CompletionStatus::kCompleteFlushed);
  for (; !receives_.empty(); receives_.Pop(), ++oldest_) {
    Receive& receive = receives_.front();
    const bool whole = receive.result && !receive.deferred && !receive.response_failed;
    Complete(receive, oldest_ == failed ? &failure : whole ? &complete : &*flushed_);
  }
}

void ReceiveQueue::Complete(Receive& receive, const Failure* failure) {
  if (std::exchange(receive.completed, true) || receive.posted.buffers.discards()) return;
  --pending_;
  if (!is_shared()) unpolled_.Add();
  static constexpr Result kNone;
  const Result& result = failure == nullptr ? *receive.result : kNone;
  if (result.invalidate_key)
    context_.engine.regions.Invalidate(context_.key_user(), *result.invalidate_key);
  const auto make = [&]() -> Completion {
    return {.id = receive.posted.options.id,
            .bytes = result.bytes,
            .immediate = result.immediate,
            .invalidated_key = result.invalidate_key,
            .operation = result.operation,
            .solicited = result.solicited,
            .source_qp_number = result.source_qp_number};
  };
  sink_.PushReceive(make, failure, {&unpolled_, 1});
}

}  // namespace metaroce::transport
