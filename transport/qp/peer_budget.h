#ifndef METAROCE_TRANSPORT_QP_PEER_BUDGET_H_
#define METAROCE_TRANSPORT_QP_PEER_BUDGET_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>

#include "base/intrusive_queue.h"
#include "base/ring.h"
#include "metaroce/address.h"
#include "metaroce/time.h"

namespace metaroce::transport {

class QueuePairSlot;

// A peer's host and UDP port on its first plane, and its Address::device.
using PeerIdentity = std::tuple<decltype(Endpoint::host), uint32_t, uint64_t>;
// How many shards of our device have several packets in flight to one peer.
using SendingShards = std::atomic<uint32_t>;

// Limits the packets that all of our QPs together have waiting in one peer device's socket. That
// drops without ECN marks, so congestion control would find its size only by losing packets.
//
// So the limit is what the path holds, and half the socket; the other half is for packets that
// arrive while the peer is not reading. However short the path, the whole socket may be in flight.
// The path holds the delivery rate times the round trip or, while the rate grows, what was sent in
// the last round trip.
//
// That round trip must include queues in the network, but no wait in the socket. If the peer's rate
// hint shows that it could read far faster, it is the mean RTT. Otherwise it is the least sample.
// That may have to grow, so while QPs wait for the budget it is now and then measured anew, after a
// pause in which a socketful of packets is acknowledged.
//
// Each shard has a budget of its own. Those that are sending take equal parts of the socket.
class PeerBudget {
 public:
  struct AckSample {
    Duration rtt = Duration::zero();
    uint32_t delivered = 0;
    uint32_t hint_gbps = 0;
    uint32_t mtu = 0;
  };

  explicit PeerBudget(std::shared_ptr<SendingShards> senders) : senders_(std::move(senders)) {
    slices_.Reserve(2 * kSlicesPerRoundTrip);
  }

  // Lowers the socket's capacity to `packets`, unless that is 0.
  void Limit(uint32_t packets) {
    if (packets > 0) capacity_ = std::min(capacity_, packets);
  }

  // One QP's packets in flight went from `before` to `after`.
  void Update(uint32_t before, uint32_t after) {
    const bool was_sending = sending();
    in_flight_ += after - before;
    if (sending() != was_sending)
      senders_->fetch_add(was_sending ? -1 : 1, std::memory_order_relaxed);
  }
  void OnSent(Time now, uint32_t packets);
  void OnResent(uint32_t packets) { period_.resent += packets; }
  void OnAck(Time now, const AckSample& ack) {
    round_trip_ = std::min(round_trip_, ack.rtt);
    period_.delivered += ack.delivered;
    period_.rtt_sum += ack.rtt * ack.delivered;
    if (now >= period_.end) [[unlikely]]
      EndPeriod(now, ack);
    if (now >= measure_at_ && (resumed_ || (!waiting_.empty() && !peer_keeps_up_))) [[unlikely]]
      Measure(now, ack.rtt);
  }
  // Call before each turn, and whenever a QP's timer fires.
  void Advance(Time now);

  // How many new packets may be sent now. It is 0 until there is room for a burst, or for half the
  // limit, because smaller sends are inefficient.
  uint32_t Available(uint32_t burst) const {
    if (pause_ && in_flight_ > pause_->until_in_flight) return 0;
    const uint64_t growing = std::min<uint64_t>(on_path_, most_on_path_);
    const auto limit = std::max<uint64_t>(share(), share() / 2 + std::max(growing, path_size_));
    const auto room = static_cast<uint32_t>(limit - std::min<uint64_t>(limit, in_flight_));
    return room >= std::min(burst, (share() - 1) / 2 + 1) ? room : 0;
  }

  // The QPs that have data and window, but found nothing available.
  IntrusiveQueue<QueuePairSlot>& waiting() { return waiting_; }

 private:
  // Packets count as on the path for up to one slice too long, which also allows for jitter.
  static constexpr int kSlicesPerRoundTrip = 16;

  // The packets that were sent in a small part of a round trip, which ended at `end`.
  struct Slice {
    Time end = {};
    uint32_t packets = 0;
  };
  struct Period {
    Time start = {};
    Time end = {};
    uint32_t delivered = 0;
    uint32_t resent = 0;
    Duration rtt_sum = Duration::zero();
  };
  struct Pause {
    uint32_t until_in_flight;
    Time give_up_at;  // Some of the packets in flight may never be acknowledged.
  };

  // One packet does not count, so that a ping-pong writes nothing that shards share.
  bool sending() const { return in_flight_ > 1; }
  uint32_t share() const {
    const uint32_t others = senders_->load(std::memory_order_relaxed) - (sending() ? 1 : 0);
    return others == 0 ? capacity_ : std::max(capacity_ / (others + 1), 1U);
  }
  void EndPeriod(Time now, const AckSample& ack);
  void Measure(Time now, Duration sample);

  std::shared_ptr<SendingShards> senders_;
  uint32_t capacity_ = UINT32_MAX;
  uint32_t in_flight_ = 0;
  uint32_t on_path_ = 0;  // The sum of `slices_`.
  Ring<Slice> slices_;
  Period period_;
  uint64_t path_size_ = 0;
  Duration round_trip_ = Duration::max();
  uint64_t most_on_path_ = 0;
  double growth_ = 1;  // The part of the usual growth that the peer has been seen to bear.
  double peak_rate_ = 0;
  bool peer_keeps_up_ = false;
  int periods_of_doubt_ = 0;
  Duration last_measured_ = Duration::zero();
  Time measure_at_ = {};
  std::optional<Pause> pause_;
  std::optional<Time> resumed_;  // When the first packet after a pause was sent, until its ack.
  IntrusiveQueue<QueuePairSlot> waiting_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_PEER_BUDGET_H_
