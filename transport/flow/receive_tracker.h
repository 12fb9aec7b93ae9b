#ifndef METAROCE_TRANSPORT_FLOW_RECEIVE_TRACKER_H_
#define METAROCE_TRANSPORT_FLOW_RECEIVE_TRACKER_H_

#include <cstdint>

#include "base/bitset256.h"
#include "transport/wire/packets.h"

namespace metaroce::transport {

// What became of each FSN of one inbound flow (§4.4.2): not seen, delivered or refused. The last
// two are final. The cumulative FSN stops before a refused one until the sender's UNA passes it
// (§4.10).
class ReceiveTracker {
 public:
  enum class Arrival : uint8_t { kNew, kRepeat, kOutOfWindow };

  bool IsNext(wire::Fsn fsn, wire::Fsn una) const {
    return fsn == next_ && in_order() && una <= fsn;
  }
  Arrival Classify(wire::Fsn fsn, wire::Fsn una) const {
    return IsNext(fsn, una) ? Arrival::kNew : ClassifyOutOfOrder(fsn, una);
  }

  // Each takes a packet that Classify() called new.
  void Deliver(wire::Fsn fsn, wire::Fsn una) {
    if (fsn == next_ && in_order()) {
      end_ = ++next_;
    } else {
      Record(fsn, una, delivered_);
    }
  }
  // For the next FSNs of a flow that is in order.
  void DeliverNext(uint32_t packets) { end_ = next_ = next_ + packets; }
  void Refuse(wire::Fsn fsn, wire::Fsn una) { Record(fsn, una, refused_); }

  bool in_order() const { return next_ == end_; }

  // Fills in the FSN fields, the bit vectors and the status.
  void Describe(wire::AckPacket& ack) const;

 private:
  Arrival ClassifyOutOfOrder(wire::Fsn fsn, wire::Fsn una) const;
  void Record(wire::Fsn fsn, wire::Fsn una, Bitset256& outcomes);
  void Advance(uint32_t count);

  wire::Fsn next_;  // rcv.nxt, which bit 0 of both sets stands for.
  wire::Fsn end_;   // One past the highest FSN that was delivered or refused.
  Bitset256 delivered_;
  Bitset256 refused_;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_FLOW_RECEIVE_TRACKER_H_
