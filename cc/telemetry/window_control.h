#ifndef METAROCE_CC_TELEMETRY_WINDOW_CONTROL_H_
#define METAROCE_CC_TELEMETRY_WINDOW_CONTROL_H_

#include <array>
#include <cstdint>

#include "cc/telemetry/round.h"
#include "cc/telemetry/target_backlog.h"
#include "metaroce/congestion.h"

namespace metaroce::cc {

// Moves QWND so as to bring the backlog to its target. While the queue stays short, growth doubles
// from round to round, so that a long path fills quickly. A new QP starts that way.
class WindowControl {
 public:
  // Whether the last round had congestion, or half the target queued.
  bool fills_queue() const { return short_queue_rounds_ == 0; }
  // Whether the window may double in each round.
  bool starting() const;

  void Start(CongestionContext& qp);
  // Makes growth double from the next round on, unless that finds a queue.
  void Hurry();
  // Lowers QWND at once, by at most half. It does nothing unless `packets` is positive.
  void Cut(CongestionContext& qp, double packets);

  // Call these in each round outside a drain, in this order. `lost` are congestive losses, and
  // `shifted` is what moving window between flows has just taken from QWND.
  void OnLoss(CongestionContext& qp, const Round& round, double lost);
  void Measure(const QueuePairSignals& signals, const Round& round, double target, bool congested);
  void Jump(CongestionContext& qp, const Round& round, double target);
  void Move(CongestionContext& qp, const Round& round, const TargetBacklog& target, int shifted);

 private:
  double Accelerate(double step, uint32_t qwnd, double congestion_limit) const;

  std::array<uint32_t, 2> qwnd_before_ = {};  // One and two rounds ago.
  double backlog_ = 0;
  double rate_before_ = 0;
  double owed_ = 0;             // The part of a cut that is less than a packet.
  int short_queue_rounds_ = 0;  // Rounds in a row with less than half the target queued.
  bool saw_first_window_ = false;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_TELEMETRY_WINDOW_CONTROL_H_
