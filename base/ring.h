#ifndef METAROCE_BASE_RING_H_
#define METAROCE_BASE_RING_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>
#include <utility>
#include <vector>

namespace metaroce {

// A queue with random access from its front. It doubles when full and never shrinks, so a queue in
// steady use allocates nothing. Growing moves the elements.
template <typename T>
class Ring {
 public:
  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }

  T& operator[](size_t index) { return slots_[(head_ + index) & mask_]; }
  const T& operator[](size_t index) const { return slots_[(head_ + index) & mask_]; }
  T& front() { return slots_[head_]; }
  const T& front() const { return slots_[head_]; }

  void Reserve(uint32_t count) {
    while (count > capacity_) Grow();
  }
  // Adds a slot at the back. It holds whatever its last use left, so its memory can be reused.
  T& Extend() {
    if (size_ == capacity_) Grow();
    return (*this)[size_++];
  }
  void Push(T value) { Extend() = std::move(value); }
  // Adds make(0) to make(count - 1), built in place.
  template <typename Make>
    requires std::is_trivially_destructible_v<T>
  void PushEach(uint32_t count, Make make) {
    Reserve(size_ + count);
    const uint32_t end = head_ + size_;
    const uint32_t mask = mask_;
    for (uint32_t i = 0; i < count; ++i) ::new (&slots_[(end + i) & mask]) T(make(i));
    size_ += count;
  }

  void Pop(uint32_t count = 1) {
    head_ = (head_ + count) & mask_;
    size_ -= count;
  }

 private:
  [[gnu::cold, gnu::noinline]] void Grow() {
    const uint32_t capacity = std::max<uint32_t>(4, 2 * capacity_);
    std::vector<T> slots(capacity);
    for (size_t i = 0; i < size_; ++i) slots[i] = std::move((*this)[i]);
    slots_ = std::move(slots);
    capacity_ = capacity;
    mask_ = capacity - 1;
    head_ = 0;
  }

  std::vector<T> slots_;
  uint32_t capacity_ = 0;
  uint32_t mask_ = 0;
  uint32_t head_ = 0;
  uint32_t size_ = 0;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_RING_H_
