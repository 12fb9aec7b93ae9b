#ifndef METAROCE_TRANSPORT_PEER_BUDGET_H_
#define METAROCE_TRANSPORT_PEER_BUDGET_H_

#include <algorithm>
#include <cstdint>

#include "base/intrusive_queue.h"

namespace metaroce::transport {

class QueuePairSlot;

// Bounds the packets that all of our QPs together have in flight to one peer device. A software
// receiver's buffer drops without marking, so windows alone would find its size only by loss.
class PeerBudget {
 public:
  // 0 adds no limit.
  void Limit(uint32_t packets) {
    if (packets > 0) limit_ = std::min(limit_, packets);
  }

  // One QP's share went from `before` to `after`.
  void Update(uint32_t before, uint32_t after) { in_flight_ += after - before; }

  // How many new packets may go now. Less than a burst is not worth waking anyone for.
  uint32_t Available(uint32_t burst) const {
    const uint32_t room = limit_ - std::min(limit_, in_flight_);
    return room >= std::min(burst, (limit_ - 1) / 2 + 1) ? room : 0;
  }

  // The QPs that have data and window, but found nothing available.
  IntrusiveQueue<QueuePairSlot>& waiting() { return waiting_; }

 private:
  uint32_t limit_ = UINT32_MAX;
  uint32_t in_flight_ = 0;
  IntrusiveQueue<QueuePairSlot> waiting_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_PEER_BUDGET_H_
