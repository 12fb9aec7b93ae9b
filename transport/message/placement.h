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

// Records which message last stored each byte, for the messages that have overtaken an earlier one.
// Ranges are addresses in this process. Messages are numbered by a count that never wraps.
class PlacedRanges {
 public:
  // If this is false, no later message has stored anything.
  bool HasLaterThan(uint64_t message) const { return latest_ > message; }
  // The first piece of `range` that a later message has stored; if none, an empty one at its end.
  AddressRange FirstLater(AddressRange range, uint64_t message) const;
  // No later message may have stored any of `range`. Messages up to `oldest` may be forgotten.
  void Add(AddressRange range, uint64_t message, uint64_t oldest);

  size_t size() const { return entries_.size(); }

 private:
  struct Entry {
    uintptr_t begin;
    uint64_t message;
  };
  using Entries = std::map<uintptr_t, Entry>;  // Keyed by the end of the range. No two overlap.

  void Insert(Entries::iterator before, AddressRange range, uint64_t message);
  Entries::iterator Erase(Entries::iterator entry);
  void ForgetUpTo(uint64_t oldest);

  Entries entries_;
  std::vector<Entries::node_type> spare_;  // So that a queue in steady use allocates nothing.
  uint64_t latest_ = 0;
  size_t forget_at_ = 0;
};

// Stores one message's bytes. With `rc_ordering`, it leaves out the bytes that a later message has
// already stored, so memory ends up as if the two had arrived in order. Only bytes that the later
// message really has stored are left out, since the rest of that message may yet fail.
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

  // These two are for a caller that does the storing itself. FirstRun() gives the longest prefix of
  // `bytes` that is either all to be stored or all to be left out.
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
