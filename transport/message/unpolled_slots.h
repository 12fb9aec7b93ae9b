#ifndef METAROCE_TRANSPORT_MESSAGE_UNPOLLED_SLOTS_H_
#define METAROCE_TRANSPORT_MESSAGE_UNPOLLED_SLOTS_H_

#include <cstdint>
#include <memory>

namespace metaroce::transport {

// Counts the slots of a work queue that stay in use until a completion is polled. The queue and its
// completions share the count, because either may be destroyed first.
class UnpolledSlots {
 public:
  // For a queue whose slots are free as soon as their work completes. Its count stays zero.
  UnpolledSlots() = default;
  explicit UnpolledSlots(bool counts) : count_(counts ? std::make_shared<uint32_t>() : nullptr) {}

  uint32_t count() const { return count_ != nullptr ? *count_ : 0; }
  void Add() {
    if (count_ != nullptr) ++*count_;
  }
  void Remove(uint32_t slots) {
    if (count_ != nullptr) *count_ -= slots;
  }

 private:
  std::shared_ptr<uint32_t> count_;
};

// The slots that polling one completion frees.
struct SlotsToFree {
  void Free() {
    queue.Remove(slots);
    queue = {};
  }

  UnpolledSlots queue = {};
  uint32_t slots = 0;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_UNPOLLED_SLOTS_H_
