#ifndef METAROCE_TRANSPORT_MESSAGE_PLACEMENT_H_
#define METAROCE_TRANSPORT_MESSAGE_PLACEMENT_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "base/address_range.h"
#include "transport/memory/program_bytes.h"

namespace metaroce::transport {

// Which message last stored each byte, among those that have overtaken an earlier one. It goes by
// addresses in this process, and by numbers that count a queue's messages and never wrap.
class PlacedRanges {
 public:
  // False if there is surely none, anywhere.
  bool HasLaterThan(uint64_t message) const { return latest_ > message; }
  // The first piece of `range` that a later message has stored; if none, an empty one at its end.
  AddressRange FirstLater(AddressRange range, uint64_t message) const;
  // No later message may have stored any of `range`. Those up to `oldest` may be forgotten.
  void Add(AddressRange range, uint64_t message, uint64_t oldest);

  size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    uintptr_t begin;
    uint64_t message;
  };
  using Entries = std::map<uintptr_t, Entry>;  // By their ends. None overlap.

  void Insert(Entries::iterator before, AddressRange range, uint64_t message);
  Entries::iterator Erase(Entries::iterator entry);
  void ForgetUpTo(uint64_t oldest);

  Entries entries_;
  std::vector<Entries::node_type> spare_;  // So that a queue in steady use allocates nothing.
  uint64_t latest_ = 0;
  size_t forget_at_ = 0;
};

// How one message's bytes go into memory. With rc_ordering, it leaves out those that a later
// message has already stored, so memory ends up as if the two had arrived in order. A byte is left
// out only for one that is really there, whatever becomes of the rest of the later message.
class Placement {
 public:
  struct Run {
    ProgramBytes bytes = {};
    bool left_out = false;
  };

  // Stores everything.
  Placement() = default;
  // `oldest` is the first message that may still store anything.
  Placement(PlacedRanges& ranges, uint64_t message, uint64_t oldest)
      : ranges_(message > oldest || ranges.HasLaterThan(message) ? &ranges : nullptr),
        message_(message),
        oldest_(oldest) {}

  // As in ProgramBytes.
  [[nodiscard]] bool Store(const ProgramBytes& to, size_t offset,
                           std::span<const std::byte> bytes) const {
    return ranges_ == nullptr ? to.Store(offset, bytes)
                              : StorePieces(to, offset, bytes, &ProgramBytes::Store);
  }
  [[nodiscard]] bool StoreInOrder(const ProgramBytes& to, size_t offset,
                                  std::span<const std::byte> bytes) const {
    return ranges_ == nullptr ? to.StoreInOrder(offset, bytes)
                              : StorePieces(to, offset, bytes, &ProgramBytes::StoreInOrder);
  }

  // For a caller that stores by itself. The first gives the longest start of `bytes` that is to be
  // either stored in whole or left out in whole.
  Run FirstRun(const ProgramBytes& bytes) const {
    if (ranges_ == nullptr) return {bytes};
    const AddressRange later = ranges_->FirstLater(RangeOf(bytes), message_);
    const bool left_out = later.begin == bytes.address();
    return {bytes.Slice(0, (left_out ? later.end : later.begin) - bytes.address()), left_out};
  }
  void OnStored(const ProgramBytes& stored) const {
    if (ranges_ != nullptr) ranges_->Add(RangeOf(stored), message_, oldest_);
  }

 private:
  using StoreCall = bool (ProgramBytes::*)(size_t, std::span<const std::byte>) const;

  static AddressRange RangeOf(const ProgramBytes& bytes) {
    return {bytes.address(), bytes.address() + bytes.size()};
  }
  bool StorePieces(const ProgramBytes& to, size_t offset, std::span<const std::byte> bytes,
                   StoreCall store) const;

  PlacedRanges* ranges_ = nullptr;  // Null for a message that is in order.
  uint64_t message_ = 0;
  uint64_t oldest_ = 0;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_PLACEMENT_H_
