#ifndef METAROCE_TRANSPORT_MEMORY_LOST_PAGES_H_
#define METAROCE_TRANSPORT_MEMORY_LOST_PAGES_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace metaroce::transport {

// Which pages of a region have been unmapped since it was registered. What is mapped there later is
// not the region's. The other pages stay in use, as they would on a NIC.
//
// One thread may mark pages while others ask. Marking allocates nothing.
class LostPages {
 public:
  // No system has smaller pages.
  static constexpr uintptr_t kPageBytes = 4096;

  // A range is from `begin` up to `end`. Except in AnyOf(), both are multiples of kPageBytes.
  LostPages(uintptr_t begin, uintptr_t end)
      : begin_(begin), end_(end), words_((IndexOf(end) + 63) / 64) {}

  uintptr_t begin() const { return begin_; }
  uintptr_t end() const { return end_; }
  bool any() const { return any_.load(std::memory_order_relaxed); }

  // The range may reach outside the region.
  void Mark(uintptr_t begin, uintptr_t end) {
    for (begin = std::max(begin, begin_); begin < std::min(end, end_); begin += kPageBytes) {
      std::atomic<uint64_t>& word = words_[IndexOf(begin) / 64];
      word.store(word.load(std::memory_order_relaxed) | BitOf(begin), std::memory_order_relaxed);
      any_.store(true, std::memory_order_relaxed);
    }
  }

  // Whether any page of the range is lost. The range must lie within the region.
  bool AnyOf(uintptr_t begin, uintptr_t end) const {
    for (begin -= begin % kPageBytes; begin < end; begin += kPageBytes) {
      if ((words_[IndexOf(begin) / 64].load(std::memory_order_relaxed) & BitOf(begin)) != 0) {
        return true;
      }
    }
    return false;
  }

 private:
  size_t IndexOf(uintptr_t address) const { return (address - begin_) / kPageBytes; }
  uint64_t BitOf(uintptr_t address) const { return uint64_t{1} << IndexOf(address) % 64; }

  uintptr_t begin_;
  uintptr_t end_;
  std::vector<std::atomic<uint64_t>> words_;
  std::atomic<bool> any_ = false;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MEMORY_LOST_PAGES_H_
