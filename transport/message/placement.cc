#include "transport/message/placement.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace metaroce::transport {

AddressRange PlacedRanges::FirstLater(AddressRange range, uint64_t message) const {
  for (auto entry = HasLaterThan(message) ? entries_.upper_bound(range.begin) : entries_.end();
       entry != entries_.end() && entry->second.begin < range.end; ++entry) {
    if (entry->second.message > message) {
      return {std::max(entry->second.begin, range.begin), std::min(entry->first, range.end)};
    }
  }
  return {range.end, range.end};
}

void PlacedRanges::Add(AddressRange range, uint64_t message, uint64_t oldest) {
  if (range.begin == range.end) return;
  if (latest_ <= oldest || entries_.size() >= forget_at_) ForgetUpTo(oldest);
  latest_ = std::max(latest_, message);

  auto next = entries_.upper_bound(range.begin);
  if (next != entries_.end() && next->second.begin < range.begin) {
    Insert(next, {std::exchange(next->second.begin, range.begin), range.begin},
           next->second.message);
  }
  while (next != entries_.end() && next->first <= range.end) next = Erase(next);
  if (next != entries_.end()) next->second.begin = std::max(next->second.begin, range.end);

  if (next != entries_.begin()) {
    const auto before = std::prev(next);
    if (before->first == range.begin && before->second.message == message) {
      range.begin = before->second.begin;
      Erase(before);
    }
  }
  Insert(next, range, message);
}

void PlacedRanges::Insert(Entries::iterator before, AddressRange range, uint64_t message) {
  if (spare_.empty()) {
    entries_.emplace_hint(before, range.end, Entry{range.begin, message});
    return;
  }
  spare_.back().key() = range.end;
  spare_.back().mapped() = {range.begin, message};
  entries_.insert(before, std::move(spare_.back()));
  spare_.pop_back();
}

PlacedRanges::Entries::iterator PlacedRanges::Erase(Entries::iterator entry) {
  spare_.push_back(entries_.extract(entry++));
  return entry;
}

// This runs only when it will remove every entry or their number has doubled, so its amortised cost
// for each entry is constant.
void PlacedRanges::ForgetUpTo(uint64_t oldest) {
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    entry = entry->second.message <= oldest ? Erase(entry) : std::next(entry);
  }
  forget_at_ = 2 * entries_.size() + 16;
}

bool Placement::StorePieces(const ProgramBytes& to, size_t offset, std::span<const std::byte> bytes,
                            StoreCall store) const {
  const AddressRange all = RangeOf(to.Slice(offset, bytes.size()));
  for (uintptr_t at = all.begin; at < all.end;) {
    const AddressRange later = ranges_->FirstLater({at, all.end}, message_);
    const size_t done = at - all.begin;
    if (!(to.*store)(offset + done, bytes.subspan(done, later.begin - at))) return false;
    ranges_->Add({at, later.begin}, message_, oldest_);
    at = later.end;
  }
  return true;
}

}  // namespace metaroce::transport
