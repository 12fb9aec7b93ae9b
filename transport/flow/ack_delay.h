#ifndef METAROCE_TRANSPORT_FLOW_ACK_DELAY_H_
#define METAROCE_TRANSPORT_FLOW_ACK_DELAY_H_

#include "base/streak_predictor.h"
#include "metaroce/time.h"

namespace metaroce::transport {

// Learns whether the application answers small messages at once. If it does, an ack that goes
// first delays the reply by a whole send, so the ack should wait and leave behind the reply.
//
// A wait that runs out has delayed the peer for nothing, and breaks that habit.
class AckDelay {
 public:
  explicit AckDelay(Duration limit) : limit_(limit) {}

  // Returns whether this message's ack should wait.
  bool OnSmallMessage(Time now) {
    reply_by_ = now + limit_;
    return replies_.confident() && limit_ > Duration::zero();
  }
  Time reply_by() const { return reply_by_; }

  void OnDataSent(Time now) {
    if (now > reply_by_) return;
    reply_by_ = {};
    replies_.OnHit();
  }

  void OnExpired() { replies_.OnMiss(); }

 private:
  Duration limit_;
  Time reply_by_ = {};
  StreakPredictor replies_{/*min_streak=*/2, /*max_streak=*/1024, /*reset_after=*/16};
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_FLOW_ACK_DELAY_H_
