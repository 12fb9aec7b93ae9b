#ifndef METAROCE_TRANSPORT_MESSAGE_AWAITED_RESPONSES_H_
#define METAROCE_TRANSPORT_MESSAGE_AWAITED_RESPONSES_H_

#include <cstdint>

#include "base/packet_id.h"
#include "base/ring.h"
#include "transport/wire/sequence.h"

namespace metaroce::transport {

// The reads and atomics of one tag that have been sent and not yet answered in full, by MSN.
class AwaitedResponses {
 public:
  struct Entry {
    PacketId request = {};  // The packet that carried the read or atomic request.
    uint32_t missing = 0;   // How many packets of the response have yet to arrive.
    wire::Msn msn = {};
    bool acknowledged = false;
    uint64_t number = 0;  // Set by Add(): how many entries were added before. It never wraps.
  };

  uint32_t count() const { return count_; }
  // count() must not be 0.
  const Entry& oldest() const { return entries_.front(); }

  // Entries must be added in MSN order.
  void Add(Entry entry) {
    entry.number = added_++;
    entries_.Push(entry);
    ++count_;
  }

  Entry* Find(wire::Msn msn) {
    if (entries_.empty()) return nullptr;
    const wire::Msn base = entries_.front().msn;
    size_t low = 0;
    for (size_t high = entries_.size(); low < high && entries_[low].msn != msn;) {
      const size_t middle = (low + high) / 2;
      entries_[middle].msn.Since(base) < msn.Since(base) ? low = middle + 1 : high = middle;
    }
    const bool found =
        low < entries_.size() && entries_[low].msn == msn && entries_[low].missing > 0;
    return found ? &entries_[low] : nullptr;
  }

  // Counts one packet of the response. Returns whether it was the last, which invalidates `entry`.
  bool OnPacket(Entry& entry) {
    if (--entry.missing > 0) return false;
    --count_;
    DropFinished();
    return true;
  }

  template <typename Unwanted>
  void Abandon(Unwanted unwanted) {
    for (size_t i = 0; i < entries_.size(); ++i) {
      if (entries_[i].missing == 0 || !unwanted(entries_[i].request)) continue;
      entries_[i].missing = 0;
      --count_;
    }
    DropFinished();
  }

 private:
  void DropFinished() {
    while (!entries_.empty() && entries_.front().missing == 0) entries_.Pop();
  }

  Ring<Entry> entries_;
  uint64_t added_ = 0;
  uint32_t count_ = 0;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_AWAITED_RESPONSES_H_
