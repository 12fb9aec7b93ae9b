#ifndef METAROCE_TRANSPORT_MESSAGE_UNPOLLED_SLOTS_H_
#define METAROCE_TRANSPORT_MESSAGE_UNPOLLED_SLOTS_H_

#include <atomic>
#include <cstdint>
#include <memory>

namespace metaroce::transport {

// Counts the slots of a work queue that stay in use until a completion is polled. The queue and its
// completions share the count, because either may be destroyed first.
//
// Add() and count() need the work queue's lock. Remove() does not, since the completion queue may
// be on another shard.
class UnpolledSlots {
 public:
  // For a queue whose slots are free as soon as their work completes. Its count stays zero.
  UnpolledSlots() = default;
  explicit UnpolledSlots(bool counts) : totals_(counts ? std::make_shared<Totals>() : nullptr) {}

  uint32_t count() const {
    if (totals_ == nullptr) return 0;
    return totals_->added - totals_->removed.load(std::memory_order_relaxed);
  }
  void Add() {
    if (totals_ != nullptr) ++totals_->added;
  }
  void Remove(uint32_t slots) const {
    if (totals_ != nullptr) totals_->removed.fetch_add(slots, std::memory_order_relaxed);
  }

  // Whether they share one count.
  friend bool operator==(const UnpolledSlots&, const UnpolledSlots&) = default;

 private:
  struct Totals {
    uint32_t added = 0;
    std::atomic<uint32_t> removed = 0;
  };

  std::shared_ptr<Totals> totals_;
};

// The slots that polling one completion frees.
struct SlotsToFree {
  void Free() const {
    if (queue != nullptr) queue->Remove(slots);
  }

  const UnpolledSlots* queue = nullptr;
  uint32_t slots = 0;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_UNPOLLED_SLOTS_H_
