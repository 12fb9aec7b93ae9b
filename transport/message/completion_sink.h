#ifndef METAROCE_TRANSPORT_MESSAGE_COMPLETION_SINK_H_
#define METAROCE_TRANSPORT_MESSAGE_COMPLETION_SINK_H_

#include <cstdint>
#include <mutex>
#include <utility>

#include "metaroce/request.h"
#include "transport/message/completion_ring.h"
#include "transport/message/failure.h"
#include "transport/message/queue_context.h"

namespace metaroce::transport {

// Where one tag's completions go, and what happens when they do not fit (§5.3.5).
class CompletionSink {
 public:
  // A work queue's completion queue, and how many slots of its own it has.
  struct Source {
    CompletionRing& ring;
    uint32_t slots;
  };

  CompletionSink(QueueContext& context, uint8_t tag, Source requests, Source receives,
                 bool slots_until_polled)
      : context_(context),
        requests_(&requests.ring),
        receives_(&receives.ring),
        request_slots_(requests.slots),
        receive_slots_(receives.slots),
        tag_(tag),
        slots_until_polled_(slots_until_polled) {
    for (const Source& source : {requests, receives}) {
      const std::lock_guard hold(source.ring.mutex());
      source.ring.AddSlots(source.slots);
    }
  }

  uint8_t tag() const { return tag_; }
  // See QueuePairOptions.
  bool slots_until_polled() const { return slots_until_polled_; }
  // Whether a work queue's slot stays occupied until its completion is polled. With
  // `slots_until_polled` it always does. Otherwise it does only while more work could overflow the
  // completion queue.
  bool RequestsKeepSlots() const { return KeepsSlots(requests_); }
  bool ReceivesKeepSlots() const { return KeepsSlots(receives_); }
  bool muted() const { return requests_ == nullptr; }
  const CompletionRing* request_ring() const { return requests_; }
  // The completions in this tag's completion queues, from any tag. The sink must not be muted.
  size_t unpolled() const {
    return SizeOf(*requests_) + (receives_ != requests_ ? SizeOf(*receives_) : 0);
  }

  // make() returns the completion, so that it is built in place. A `failure`, if given, supplies
  // the status and the cause.
  template <typename Make>
  void PushRequest(Make make, const Failure* failure, SlotsToFree slots = {}) {
    Push(requests_, make, failure, slots);
  }
  template <typename Make>
  void PushReceive(Make make, const Failure* failure, SlotsToFree slots = {}) {
    Push(receives_, make, failure, slots);
  }

  // Discards further completions, for a tag that is being destroyed and may outlast its CQs.
  void MuteRequests() { Mute(requests_, request_slots_); }
  void MuteReceives() { Mute(receives_, receive_slots_); }

 private:
  static size_t SizeOf(CompletionRing& ring) {
    const std::lock_guard hold(ring.mutex());
    return ring.size();
  }

  bool KeepsSlots(CompletionRing* ring) const {
    if (slots_until_polled_ || ring == nullptr) return slots_until_polled_;
    const std::lock_guard hold(ring->mutex());
    return !ring->has_spare_room();
  }

  void Mute(CompletionRing*& ring, uint32_t slots) const {
    if (ring == nullptr) return;
    const std::lock_guard hold(ring->mutex());
    ring->RemoveSlots(slots);
    if (slots_until_polled_) ring->StopCountingWaiting();
    ring = nullptr;
  }

  template <typename Make>
  void Push(CompletionRing* ring, Make make, const Failure* failure, SlotsToFree slots) {
    if (ring == nullptr) return slots.Free();
    const std::lock_guard hold(ring->mutex());
    if (ring->full()) [[unlikely]]
      return Lose(*ring, slots);
    ring->Push(slots, [&] {
      Completion completion = make();
      completion.qp_number = context_.qp_number;
      completion.tag = tag_;
      if (failure != nullptr) {
        completion.status = failure->status;
        completion.cause = failure->cause;
      }
      return completion;
    });
  }

  [[gnu::cold, gnu::noinline]] void Lose(CompletionRing& ring, SlotsToFree slots) {
    const bool first_of_ring = !ring.overflowed();
    slots.Free();
    ring.Overflow();
    const auto report = [&](EventKind kind) {
      context_.engine.on_event({kind, context_.qp_number, tag_, ring.id(), ring.error()});
    };
    if (first_of_ring) report(EventKind::kCompletionQueueOverflow);
    if (std::exchange(lost_one_, true)) return;
    report(EventKind::kCompletionLost);
    if (context_.config.fail_on_overflow) context_.tags_to_fail.Set(tag_);
  }

  QueueContext& context_;
  CompletionRing* requests_;
  CompletionRing* receives_;
  uint32_t request_slots_;
  uint32_t receive_slots_;
  uint8_t tag_;
  bool slots_until_polled_;
  bool lost_one_ = false;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_COMPLETION_SINK_H_
