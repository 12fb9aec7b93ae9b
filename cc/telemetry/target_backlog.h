#ifndef METAROCE_CC_TELEMETRY_TARGET_BACKLOG_H_
#define METAROCE_CC_TELEMETRY_TARGET_BACKLOG_H_

#include <cstdint>
#include <limits>

#include "cc/telemetry/round.h"
#include "metaroce/congestion.h"

namespace metaroce::cc {

// The peer's rate hint to this QP, as a fraction of our link rate. 1 if either is unknown.
double ShareOfLink(const QueuePairSignals& signals);

// How many packets a QP aims to keep queued. Its full size is what keeps the two ends busy, or what
// a TCP flow at the same queue keeps there. Marks scale that down, and congestive loss puts a
// ceiling on it.
class TargetBacklog {
 public:
  double value() const { return value_; }
  // The target, if congestion is what keeps it low. Otherwise infinity.
  double congestion_limit() const;
  bool has_ceiling() const { return ceiling_ != kNoCeiling; }
  bool at_ceiling() const { return value_ >= ceiling_; }
  bool at_least_ceiling() const;
  bool lowered() const { return at_ceiling() || scale_ < 0.9; }  // By loss or marks.

  // Call for each round outside a drain, with its congestive losses.
  void OnRound(const CongestionContext& qp, const Round& round, double lost, double random_loss);
  // The loss has turned out to be random.
  void RemoveCeiling() { ceiling_ = kNoCeiling; }
  // Others keep a queue, in which the QP's `backlog` gave it this share of the link.
  void MatchOthers(double backlog, double share);
  void StopMatching() { matched_ = 0; }

 private:
  static constexpr double kNoCeiling = std::numeric_limits<double>::infinity();

  void MoveCeiling(double backlog, double lost);

  double value_ = kNoCeiling;
  double scale_ = 1;
  double ceiling_ = kNoCeiling;
  double ceiling_step_ = 0;
  double matched_ = 0;
  double jitter_ = 0;
  uint32_t rounds_before_cut_ = 0;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_TELEMETRY_TARGET_BACKLOG_H_
