#ifndef METAROCE_LIB_CORE_MEMORY_RANGE_COUNTS_H_
#define METAROCE_LIB_CORE_MEMORY_RANGE_COUNTS_H_

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>

#include "base/address_range.h"

namespace metaroce::internal {

// How many of a set of ranges cover each address. No range may be empty.
class RangeCounts {
 public:
  void Add(AddressRange range) {
    Change(range, 1, [](AddressRange /*unused*/) {});
  }
  // Removes part or all of an added range. Calls uncovered(part) for what no other range covers.
  template <typename Uncovered>
  void Remove(AddressRange range, Uncovered uncovered) {
    Change(range, -1, uncovered);
  }

  // The first covered address from `address` on, or UINTPTR_MAX.
  uintptr_t NextCovered(uintptr_t address) const {
    const auto next = counts_.upper_bound(address);
    if (CountBefore(next) > 0) return address;
    return next == counts_.end() ? UINTPTR_MAX : next->first;
  }
  // How many separate runs of addresses are covered.
  size_t runs() const { return zeros_; }

 private:
  using Counts = std::map<uintptr_t, int>;

  int CountBefore(Counts::const_iterator entry) const {
    return entry == counts_.begin() ? 0 : std::prev(entry)->second;
  }

  Counts::iterator Split(uintptr_t address) {
    const auto [entry, added] = counts_.try_emplace(address);
    if (added) entry->second = CountBefore(entry);
    if (added && entry->second == 0) ++zeros_;
    return entry;
  }

  void Merge(Counts::iterator entry) {
    if (entry->second != CountBefore(entry)) return;
    if (entry->second == 0) --zeros_;
    counts_.erase(entry);
  }

  template <typename Uncovered>
  void Change(AddressRange range, int by, Uncovered uncovered) {
    const auto first = Split(range.begin);
    const auto last = Split(range.end);
    for (auto entry = first; entry != last; ++entry) {
      if (entry->second == 0) --zeros_;
      entry->second += by;
      if (entry->second > 0) continue;
      ++zeros_;
      uncovered(AddressRange{entry->first, std::next(entry)->first});
    }
    Merge(last);
    Merge(first);
  }

  Counts counts_;     // Each count applies up to the next key. Neighbours differ.
  size_t zeros_ = 0;  // The entries with count 0. One ends each run.
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_MEMORY_RANGE_COUNTS_H_
