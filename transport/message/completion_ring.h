#ifndef METAROCE_TRANSPORT_MESSAGE_COMPLETION_RING_H_
#define METAROCE_TRANSPORT_MESSAGE_COMPLETION_RING_H_

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/optional_mutex.h"
#include "base/ring.h"
#include "metaroce/completion_queue.h"
#include "metaroce/request.h"
#include "transport/message/unpolled_slots.h"

namespace metaroce::transport {

// The completions that wait in one completion queue.
class CompletionRing {
 public:
  // `on_ready` is called whenever the queue stops being empty.
  CompletionRing(CompletionQueueOptions options, std::function<void()> on_ready)
      : options_(std::move(options)), on_ready_(std::move(on_ready)) {}

  // Hold it for every other call. It is enabled only if tags of several shards complete here.
  OptionalMutex& mutex() { return mutex_; }

  bool empty() const { return ring_.empty(); }
  size_t size() const { return ring_.size(); }
  uint64_t id() const { return options_.id; }
  void StampWith(std::function<Time()> clock) { clock_ = std::move(clock); }
  void SetCapacity(uint32_t capacity) { options_.capacity = capacity; }

  // The total depth of the work queues that complete here.
  void AddSlots(uint32_t slots) { slots_ += slots; }
  void RemoveSlots(uint32_t slots) { slots_ -= slots; }
  // Whether the unpolled completions would still fit if all those work queues filled up and all
  // their work completed.
  bool has_spare_room() const { return ring_.size() - uncounted_ + slots_ <= options_.capacity; }

  bool will_notify() const { return notify_.has_value(); }
  void RequestNotification(Notify which, bool or_waiting) {
    notify_ = std::max(notify_.value_or(which), which);
    for (size_t i = 0; or_waiting && i < ring_.size(); ++i) {
      if (IsAwaited(ring_[i].completion)) return NotifyNow();
    }
  }
  // Whether a completion did not fit. None is taken after that, so no gap goes unnoticed (§5.3.5).
  bool overflowed() const { return overflowed_; }

  // The error to report after an overflow.
  absl::Status error() const {
    return absl::DataLossError(absl::StrFormat(
        "the completion queue overflowed its capacity of %d; poll sooner, or make it larger",
        options_.capacity));
  }

  bool full() const { return overflowed_ || ring_.size() - uncounted_ >= options_.capacity; }
  // Call in place of Push() if it is full.
  void Overflow() {
    overflowed_ = true;
    if (notify_) NotifyNow();
  }

  // Adds what make() returns, without a copy.
  template <typename Make>
  void Push(SlotsToFree slots, Make make) {
    Entry& entry = ring_.Extend();
    std::destroy_at(&entry.completion);
    ::new (&entry.completion) Completion(make());
    if (clock_) entry.completion.time = clock_();
    entry.slots = slots.slots;
    if (slots.queue != nullptr && entry.queue != *slots.queue) entry.queue = *slots.queue;
    if (ring_.size() == 1 && on_ready_) on_ready_();
    if (IsAwaited(entry.completion)) NotifyNow();
  }

  size_t Pop(std::span<Completion> out) {
    const size_t count = std::min(out.size(), ring_.size());
    // Neighbours are mostly of one work queue, and then free their slots together.
    SlotsToFree freed;
    for (size_t i = 0; i < count; ++i) {
      Entry& entry = ring_[i];
      out[i] = std::move(entry.completion);
      if (i == 0 || entry.queue != *freed.queue) std::exchange(freed, {&entry.queue}).Free();
      freed.slots += entry.slots;
    }
    freed.Free();
    ring_.Pop(count);
    uncounted_ -= std::min(uncounted_, count);
    return count;
  }

  // Call when a work queue is destroyed or reset. Its completions stay, but must no longer count
  // against the capacity or occupy slots of a shared receive queue. To avoid searching for them,
  // this applies to every completion that is now in the queue.
  void StopCountingWaiting() {
    for (; uncounted_ < ring_.size(); ++uncounted_) ring_[uncounted_].FreeSlots();
  }

  void Discard(uint32_t qp_number, uint8_t tag) {
    // Those that stay move towards the back, since the ring gives up only its front.
    size_t dropped = 0;
    for (size_t i = ring_.size(); i-- > 0;) {
      Entry& entry = ring_[i];
      if (entry.completion.qp_number == qp_number && entry.completion.tag == tag) {
        entry.FreeSlots();
        if (i < uncounted_) --uncounted_;
        ++dropped;
      } else if (dropped > 0) {
        ring_[i + dropped] = std::move(entry);
      }
    }
    ring_.Pop(dropped);
  }

 private:
  struct Entry {
    void FreeSlots() { queue.Remove(std::exchange(slots, 0)); }

    Completion completion;
    // It stays once the entry is popped, since changing it takes two atomic operations.
    UnpolledSlots queue;
    uint32_t slots = 0;
  };

  bool IsAwaited(const Completion& completion) const {
    return notify_ &&
           (*notify_ == Notify::kAny || completion.solicited || !completion.ok() || overflowed_);
  }
  void NotifyNow() {
    notify_.reset();
    if (options_.on_notification) options_.on_notification();
  }

  Ring<Entry> ring_;
  size_t uncounted_ = 0;  // The oldest entries, which count against no capacity.
  size_t slots_ = 0;
  CompletionQueueOptions options_;
  std::optional<Notify> notify_;
  std::function<void()> on_ready_;
  std::function<Time()> clock_;
  bool overflowed_ = false;
  OptionalMutex mutex_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_COMPLETION_RING_H_
