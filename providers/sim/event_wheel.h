#ifndef METAROCE_PROVIDERS_SIM_EVENT_WHEEL_H_
#define METAROCE_PROVIDERS_SIM_EVENT_WHEEL_H_

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <queue>
#include <tuple>
#include <vector>

#include "metaroce/time.h"

namespace metaroce::sim {

// Items ordered by time, and first in, first out among equals. Nearly all of a fabric's events are
// a few microseconds away, and take constant time here: each nanosecond has a list, threaded
// through the member `T* next`. Those further off wait in a heap.
template <typename T>
class EventWheel {
 public:
  bool empty() const { return near_time_ == kNever && far_.empty(); }
  Time next_time() const {
    return far_.empty() ? near_time_ : std::min(near_time_, far_.top().time);
  }

  // `now` never goes back, and never passes an item that is waiting.
  void Push(Time now, Time time, T* item) {
    if (time - now >= Duration(kSlots)) return far_.push({time, far_pushes_++, item});
    const size_t slot = SlotOf(time);
    List& list = lists_[slot];
    item->next = nullptr;
    if (IsOccupied(slot)) {
      list.last->next = item;
    } else {
      list.first = item;
      occupied_[slot / 64] |= uint64_t{1} << slot % 64;
    }
    list.last = item;
    ++near_items_;
    near_time_ = std::min(near_time_, time);
  }

  T* Pop() {
    // Of two items with one time, the one in the heap was pushed from further back.
    if (!far_.empty() && far_.top().time <= near_time_) {
      T* item = far_.top().item;
      far_.pop();
      return item;
    }
    const size_t slot = SlotOf(near_time_);
    T* first = lists_[slot].first;
    lists_[slot].first = first->next;
    --near_items_;
    if (first->next == nullptr) {
      occupied_[slot / 64] &= ~(uint64_t{1} << slot % 64);
      near_time_ = near_items_ == 0 ? kNever : near_time_ + Duration(GapAfter(slot));
    }
    // In a large fabric an item has left the cache by the time it is due.
    if (near_items_ > 0) __builtin_prefetch(lists_[SlotOf(near_time_)].first);
    return first;
  }

 private:
  static constexpr size_t kSlots = size_t{1} << 16;

  struct List {
    T* first;
    T* last;
  };

  struct Far {
    Time time;
    uint64_t order;
    T* item;

    bool operator>(const Far& other) const {
      return std::tie(time, order) > std::tie(other.time, other.order);
    }
  };

  static size_t SlotOf(Time time) {
    return static_cast<size_t>(time.time_since_epoch().count()) % kSlots;
  }
  bool IsOccupied(size_t slot) const { return (occupied_[slot / 64] >> slot % 64 & 1) != 0; }

  // To the next slot that is occupied. There must be one.
  size_t GapAfter(size_t slot) const {
    for (size_t at = slot;; at = at / 64 * 64 + 64) {
      const uint64_t bits = occupied_[at % kSlots / 64] >> at % 64;
      if (bits != 0) return at + std::countr_zero(bits) - slot;
    }
  }

  std::array<uint64_t, kSlots / 64> occupied_ = {};
  // Only the entries of occupied slots are set.
  std::unique_ptr<List[]> lists_ = std::make_unique_for_overwrite<List[]>(kSlots);
  size_t near_items_ = 0;
  Time near_time_ = kNever;
  std::priority_queue<Far, std::vector<Far>, std::greater<>> far_;
  uint64_t far_pushes_ = 0;
};

}  // namespace metaroce::sim

#endif  // METAROCE_PROVIDERS_SIM_EVENT_WHEEL_H_
