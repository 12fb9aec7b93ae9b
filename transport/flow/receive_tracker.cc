#include "transport/flow/receive_tracker.h"

#include <algorithm>

namespace metaroce::transport {
namespace {

// How far UNA may move the window in one step. A sender skips FSNs that were refused or that belong
// to a failed tag, and if the window stayed behind those, no later packet could ever enter it. A
// stale packet from before the FSNs wrapped is much further off than this.
constexpr uint32_t kMaxSkip = 4096;

}  // namespace

ReceiveTracker::Arrival ReceiveTracker::ClassifyOutOfOrder(wire::Fsn fsn, wire::Fsn una) const {
  if (fsn < next_) return Arrival::kRepeat;
  const uint32_t offset = fsn.Since(next_);
  const uint32_t skip = una > next_ ? una.Since(next_) : 0;
  if (skip > std::min(offset, kMaxSkip) || offset - skip >= Bitset256::kSize) {
    return Arrival::kOutOfWindow;
  }
  const bool seen = offset < Bitset256::kSize && (delivered_.Test(offset) || refused_.Test(offset));
  return seen ? Arrival::kRepeat : Arrival::kNew;
}

void ReceiveTracker::Record(wire::Fsn fsn, wire::Fsn una, Bitset256& outcomes) {
  if (una > next_) Advance(una.Since(next_));
  outcomes.Set(fsn.Since(next_));
  end_ = std::max(end_, fsn + 1);
  Advance(delivered_.FirstMissing());
}

void ReceiveTracker::Advance(uint32_t count) {
  if (count == 0) return;
  delivered_.ShiftDown(count);
  refused_.ShiftDown(count);
  next_ = next_ + count;
}

void ReceiveTracker::Describe(wire::AckPacket& ack) const {
  ack.cumulative_fsn = next_ - 1;
  ack.max_fsn = end_ - 1;
  if (in_order()) return;
  ack.status = refused_.any() ? wire::AckStatus::kBrnr : wire::AckStatus::kOutOfOrder;
  ack.delivered = delivered_;
  ack.refused = refused_;
}

}  // namespace metaroce::transport
