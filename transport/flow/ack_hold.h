#ifndef METAROCE_TRANSPORT_FLOW_ACK_HOLD_H_
#define METAROCE_TRANSPORT_FLOW_ACK_HOLD_H_

#include <algorithm>
#include <cstdint>

#include "metaroce/time.h"

namespace metaroce::transport {

// Learns whether the application answers small messages at once. If it does, an ack that goes
// first delays the reply by a whole send, so the ack should wait and leave behind the reply.
//
// A wait that runs out has delayed the peer for nothing. After one, it takes a number of prompt
// replies before acks wait again, and that number doubles while waits keep failing.
class AckHold {
 public:
  explicit AckHold(Duration limit) : limit_(limit) {}

  // Returns whether this message's ack should wait.
  bool OnSmallMessage(Time now) {
    reply_by_ = now + limit_;
    return doubt_ == 0 && limit_ > Duration::zero();
  }
  Time reply_by() const { return reply_by_; }

  void OnDataSent(Time now) {
    if (now > reply_by_) return;
    reply_by_ = {};
    if (doubt_ > 0) {
      --doubt_;
    } else if (++successes_ == kTrusted) {
      penalty_ = kLeastPenalty;
    }
  }

  void OnExpired() {
    doubt_ = penalty_;
    penalty_ = std::min(2 * penalty_, kMostPenalty);
    successes_ = 0;
  }

 private:
  static constexpr uint32_t kLeastPenalty = 2;
  static constexpr uint32_t kMostPenalty = 1024;
  static constexpr uint32_t kTrusted = 16;

  Duration limit_;
  Time reply_by_ = {};
  uint32_t doubt_ = kLeastPenalty;
  uint32_t penalty_ = kLeastPenalty;
  uint32_t successes_ = 0;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_FLOW_ACK_HOLD_H_
