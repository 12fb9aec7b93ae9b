#ifndef METAROCE_TRANSPORT_PEER_BUDGET_H_
#define METAROCE_TRANSPORT_PEER_BUDGET_H_

#include <algorithm>
#include <cstdint>

#include "base/intrusive_queue.h"

namespace metaroce::transport {

class QueuePairSlot;

// Limits the packets that all of our QPs together have in flight to one peer device. A software
// receiver's socket buffer drops without ECN marks, so congestion control would find its size only
// by losing packets.
class PeerBudget {
 public:
  // Lowers the limit to `packets`, unless that is 0.
  void Limit(uint32_t packets) {
    if (packets > 0) limit_ = std::min(limit_, packets);
  }

  // One QP's packets in flight went from `before` to `after`.
  void Update(uint32_t before, uint32_t after) { in_flight_ += after - before; }

  // How many new packets may be sent now. It is 0 until there is room for a burst, or for half the
  // limit, because smaller sends are inefficient.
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
