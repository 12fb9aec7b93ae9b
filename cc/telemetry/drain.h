#ifndef METAROCE_CC_TELEMETRY_DRAIN_H_
#define METAROCE_CC_TELEMETRY_DRAIN_H_

#include <cstdint>

#include "cc/telemetry/round.h"
#include "metaroce/congestion.h"

namespace metaroce::cc {

// A few rounds in which a QP keeps in flight a little less than its part of the path, and so has no
// backlog. They show the base RTT, the loss that is random, and whether others keep a queue.
//
// The windows stay as they are, so that the flows keep their balance.
class Drain {
 public:
  // `before` is the last round with a backlog.
  Drain(const QueuePairSignals& signals, const Round& before);

  int rounds() const { return rounds_; }
  double rate() const { return rate_; }
  Duration least_rtt() const { return least_rtt_; }
  // These four go by the base RTT as it is now known.
  double path() const { return rate_ * base_; }
  double backlog_before() const { return rate_ * (mean_rtt_before_ - base_); }
  uint32_t max_in_flight() const;
  bool emptied_queue() const;
  // The QP's part of the bottleneck, if others kept the queue. It goes by how far the RTT fell.
  double own_share() const;
  bool HasShortQueue(const Round& round) const;

  void OnRound(const QueuePairSignals& signals, const Round& round);
  // It lasts longer while the base RTT still falls, or a test of loss needs more packets.
  bool IsOver(bool base_fell, bool testing) const;

 private:
  double rate_;
  double mean_rtt_before_;
  double least_rtt_before_;
  double stalled_;  // Packets in flight that are not in the network: lost ones, mostly.
  double noise_;
  double base_;
  int rounds_ = 0;
  Duration least_rtt_ = Duration::max();
};

// When a QP drains for the sake of fairness.
//
// A QP that starts behind others' backlogs takes those for part of the path, and so takes too large
// a share. It can see its error only if all the QPs at that queue drain together. So each does so
// on signs that all of them see:
//
// - It has a backlog for the first time, and may be that latecomer.
// - The queue has grown, as it does when a QP joins.
// - The queue has suddenly shrunk, or the base RTT has fallen, so others are draining.
// - The last drain did not empty the queue.
class DrainSchedule {
 public:
  struct State {
    bool has_backlog = false;  // One that is worth draining.
    bool base_fell = false;
    bool congested = false;  // Marks or loss limit the target, and even out shares by themselves.
  };

  // Call for each round outside a drain.
  bool WantsDrain(const QueuePairSignals& signals, const Round& round, const State& state);
  // Call after every drain, whatever it was for.
  void OnDrained(Time began, bool emptied_queue);

  // Whether drains have long failed to empty the queue, which others such as TCP must then keep.
  bool OthersKeepQueue(Time now) const;

 private:
  bool HasShrunk(const Round& round, double window) const;
  bool TrackGrowth(const Round& round);

  int rounds_ = 0;  // Since the last drain.
  int rounds_with_queue_ = 0;
  int failures_ = 0;  // Drains in a row that left a queue.
  Time first_failure_ = {};
  bool has_drained_ = false;
  bool had_backlog_ = false;
  double drains_allowed_ = 4;
  // Recent delays, and the highest that the first of them reached soon after the last drain.
  double usual_least_ = 0;
  double usual_mean_ = 0;
  double settled_least_ = 0;
  double usual_rate_ = 0;
  double usual_window_ = 0;
  uint32_t last_qwnd_ = 0;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_TELEMETRY_DRAIN_H_
