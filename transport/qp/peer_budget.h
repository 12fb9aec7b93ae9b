#ifndef METAROCE_TRANSPORT_QP_PEER_BUDGET_H_
#define METAROCE_TRANSPORT_QP_PEER_BUDGET_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <tuple>
#include <utility>

#include "base/intrusive_queue.h"
#include "metaroce/address.h"

namespace metaroce::transport {

class QueuePairSlot;

// A peer's host and UDP port on its first plane, and its Address::device.
using PeerIdentity = std::tuple<decltype(Endpoint::host), uint32_t, uint64_t>;
// How many shards of our device have several packets in flight to one peer.
using SendingShards = std::atomic<uint32_t>;

// Limits the packets that all of our QPs together have in flight to one peer device. A software
// receiver's socket buffer drops without ECN marks, so congestion control would find its size only
// by losing packets.
//
// Each shard has a budget of its own. Those that are sending take equal parts of the limit.
class PeerBudget {
 public:
  explicit PeerBudget(std::shared_ptr<SendingShards> senders) : senders_(std::move(senders)) {}

  // Lowers the limit to `packets`, unless that is 0.
  void Limit(uint32_t packets) {
    if (packets > 0) limit_ = std::min(limit_, packets);
  }

  // One QP's packets in flight went from `before` to `after`.
  void Update(uint32_t before, uint32_t after) {
    const bool was_sending = sending();
    in_flight_ += after - before;
    if (sending() != was_sending)
      senders_->fetch_add(was_sending ? -1 : 1, std::memory_order_relaxed);
  }

  // How many new packets may be sent now. It is 0 until there is room for a burst, or for half the
  // limit, because smaller sends are inefficient.
  uint32_t Available(uint32_t burst) const {
    const uint32_t others = senders_->load(std::memory_order_relaxed) - (sending() ? 1 : 0);
    const uint32_t limit = others == 0 ? limit_ : std::max(limit_ / (others + 1), 1U);
    const uint32_t room = limit - std::min(limit, in_flight_);
    return room >= std::min(burst, (limit - 1) / 2 + 1) ? room : 0;
  }

  // The QPs that have data and window, but found nothing available.
  IntrusiveQueue<QueuePairSlot>& waiting() { return waiting_; }

 private:
  // One packet does not count, so that a ping-pong writes nothing that shards share.
  bool sending() const { return in_flight_ > 1; }

  std::shared_ptr<SendingShards> senders_;
  uint32_t limit_ = UINT32_MAX;
  uint32_t in_flight_ = 0;
  IntrusiveQueue<QueuePairSlot> waiting_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_PEER_BUDGET_H_
