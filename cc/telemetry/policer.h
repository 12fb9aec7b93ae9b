#ifndef METAROCE_CC_TELEMETRY_POLICER_H_
#define METAROCE_CC_TELEMETRY_POLICER_H_

#include <cstdint>
#include <limits>

#include "metaroce/congestion.h"

namespace metaroce::cc {

// Follows the rate of a policer. That drops without delay, and on a short path even the least
// window is too fast for it. So when heavy loss goes on though there is no queue, the QP's rate is
// limited to what is delivered. The limit rises ever faster while nothing is lost, until it ends.
//
// Rates are in packets a nanosecond, and are measured over intervals of several rounds.
class Policer {
 public:
  static constexpr double kNoLimit = std::numeric_limits<double>::infinity();

  // What a round showed.
  struct Losses {
    double lost = 0;  // To congestion.
    double random_loss = 0;
    bool sees_queue = false;
    bool has_least_target = false;
  };

  double limit() const { return limit_; }
  // The lower of a round's rate and the last interval's, unless the round had too few packets.
  double DeliveryRate(uint32_t delivered, double rate) const;

  // Returns whether it has cut the limit.
  bool OnRound(const QueuePairSignals& signals, const Losses& round);

  // Other QPs at the same policer go on causing loss during this one's test, which would take that
  // for random. So there is no test while this holds, and one that finds random loss only makes the
  // limit rise fast.
  bool ExplainsLoss() const;
  void OnTested(bool random);

 private:
  struct Interval {
    Duration elapsed = Duration::zero();
    uint32_t rounds = 0;
    double delivered = 0;
    double lost = 0;

    bool IsLongEnough() const;
  };

  void Raise(const Interval& interval);
  void Lift() {
    limit_ = kNoLimit;
    peak_ = 0;
  }

  Interval interval_;
  Interval since_cut_;
  double delivery_rate_ = kNoLimit;
  double limit_ = kNoLimit;
  double last_cut_ = 0;  // The limit just after it.
  double peak_ = 0;      // The highest limit since the last test.
  double growth_ = 0;
  uint32_t lossy_intervals_ = 0;  // In a row.
  uint32_t rounds_with_queue_ = 0;
  uint32_t rounds_to_wait_ = 0;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_TELEMETRY_POLICER_H_
