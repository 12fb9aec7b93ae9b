#ifndef METAROCE_TRANSPORT_FLOW_ACK_DELAY_H_
#define METAROCE_TRANSPORT_FLOW_ACK_DELAY_H_

#include "base/streak_predictor.h"
#include "metaroce/time.h"

namespace metaroce::transport {

// Decides whether to delay the ack of a small message. If the program replies to such messages at
// once, an ack that goes first delays the reply by a whole system call, so it should follow the
// reply instead.
//
// A delay that expires without a reply has kept the peer waiting for nothing, so acks are then sent
// at once until the program has replied promptly several times in a row.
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
