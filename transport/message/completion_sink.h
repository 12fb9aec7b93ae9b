#ifndef METAROCE_TRANSPORT_MESSAGE_COMPLETION_SINK_H_
#define METAROCE_TRANSPORT_MESSAGE_COMPLETION_SINK_H_

#include <cstdint>
#include <utility>

#include "metaroce/request.h"
#include "transport/message/completion_ring.h"
#include "transport/message/failure.h"
#include "transport/message/queue_context.h"

namespace metaroce::transport {

// Where one tag's completions go, and what happens when they do not fit (§5.3.5).
class CompletionSink {
 public:
  CompletionSink(QueueContext& context, uint8_t tag, CompletionRing& requests,
                 CompletionRing& receives, bool slots_until_polled)
      : context_(context),
        requests_(&requests),
        receives_(&receives),
        tag_(tag),
        slots_until_polled_(slots_until_polled) {}

  uint8_t tag() const { return tag_; }
  // See QueuePairOptions.
  bool slots_until_polled() const { return slots_until_polled_; }
  bool muted() const { return requests_ == nullptr; }
  // In its completion queues, from whichever tag. It must not be muted.
  size_t unpolled() const {
    return requests_->size() + (receives_ != requests_ ? receives_->size() : 0);
  }

  // A `failure`, if given, supplies the status and the cause.
  void PushRequest(Completion completion, const Failure* failure, SlotsToFree slots = {}) {
    Push(requests_, std::move(completion), failure, std::move(slots));
  }
  void PushReceive(Completion completion, const Failure* failure, SlotsToFree slots = {}) {
    Push(receives_, std::move(completion), failure, std::move(slots));
  }

  // For a tag that is going, and with it perhaps its completion queues.
  void MuteRequests() { Mute(requests_); }
  void MuteReceives() { Mute(receives_); }

 private:
  void Mute(CompletionRing*& ring) const {
    if (ring != nullptr && slots_until_polled_) ring->StopCountingWaiting();
    ring = nullptr;
  }

  void Push(CompletionRing* ring, Completion&& completion, const Failure* failure,
            SlotsToFree&& slots) {
    if (ring == nullptr) return slots.Free();
    completion.qp_number = context_.qp_number;
    completion.tag = tag_;
    if (failure != nullptr) {
      completion.status = failure->status;
      completion.cause = failure->cause;
    }
    const bool had_overflowed = ring->overflowed();
    ring->Push(std::move(completion), std::move(slots));
    if (ring->overflowed()) ReportLoss(*ring, !had_overflowed);
  }

  void ReportLoss(const CompletionRing& ring, bool first_of_ring) {
    const auto report = [&](EventKind kind) {
      context_.device.events.Push({kind, context_.qp_number, tag_, ring.id(), ring.error()});
    };
    if (first_of_ring) report(EventKind::kCompletionQueueOverflow);
    if (std::exchange(lost_one_, true)) return;
    report(EventKind::kCompletionLost);
    if (context_.config.fail_on_overflow) context_.tags_to_fail.Set(tag_);
  }

  QueueContext& context_;
  CompletionRing* requests_;
  CompletionRing* receives_;
  uint8_t tag_;
  bool slots_until_polled_;
  bool lost_one_ = false;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_COMPLETION_SINK_H_
