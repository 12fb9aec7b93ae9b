#include "cc/telemetry/target_backlog.h"

#include <algorithm>
#include <cmath>

namespace metaroce::cc {
namespace {

constexpr double kSmallest = 2;
constexpr uint32_t kUsualBurst = 16;

// In each round the scale shrinks by kMarkWeight times the rate of marks. It regains kGrowth of its
// present size, which does not overshoot a shallow queue, and kRecovery of its full size, which
// makes QPs converge. All are applied once a round, so the equilibrium does not depend on the RTT.
constexpr double kMarkWeight = 2;
constexpr double kGrowth = 1.0 / 48;
constexpr double kRecovery = 1.0 / 96;
constexpr double kLeastScale = 1.0 / 16;

// A cut takes kCutPerLoss from the ceiling for each lost packet, and leaves from half to kLeftByCut
// of it. The next waits until losses can show its effect.
constexpr double kCutPerLoss = 2;
constexpr double kLeftByCut = 0.85;
constexpr uint32_t kRoundsBetweenCuts = 2;
// At this ceiling a QP adds under one packet a round, and so loses fewer than the baseline.
constexpr double kLeastCeiling = 3;
// The ceiling then rises, ever faster, until it is out of reach.
constexpr double kFirstStep = 0.5;
constexpr double kAcceleration = 1.07;
constexpr double kOutOfReach = 1 << 16;

// Long pauses are rare, so the estimate of jitter rises within a few rounds and falls slowly.
constexpr double kJitterRise = 0.5;
constexpr double kJitterMemoryNs = 500e6;

// The smallest backlog that keeps two ends busy, given that they work in bursts. On a slow path
// that many large bursts would be milliseconds of queue for every small message to wait behind, so
// there it tends towards what is sent in a pause. But a burst that loses its last packet or its ack
// idles its flow, so random loss raises it again for the other flows to make up for that.
double LeastTarget(const QueuePairSignals& signals, const Round& round, double random_loss) {
  if (!WorksInBatches(signals)) return (4 + 2 * signals.planes) * signals.burst;
  const double most = (16 + 2 * signals.planes) * signals.burst;
  if (!IsSlow(signals)) return most;
  // A burst of small packets is many, which is too long a queue only beside a short path.
  const double one_burst =
      std::min<double>(signals.burst, kUsualBurst + round.rate * round.base / 8);
  const double brief = std::clamp(std::sqrt(most * round.rate * kPauseNs), one_burst, most);
  // This grows with the chance that several flows are idle at the same time.
  const double idle_flows = 2 * random_loss * std::min(round.burst, kUsualBurst);
  return std::lerp(brief, most, std::min(1.0, idle_flows * idle_flows));
}

// `target_delay`'s worth of packets, and at least LeastTarget(). QPs that share a receiver divide
// it, so its queue does not grow with their number.
double FullTarget(const CongestionContext& qp, const Round& round, double random_loss) {
  const QueuePairSignals& signals = qp.signals();
  const double delay = Ns(qp.config().target_delay);
  const double least = LeastTarget(signals, round, random_loss);
  // If the link's rate is unknown, the QP's own rate replaces it, but under a square root. A target
  // proportional to that rate would make any unfair split of a link stable.
  const double wanted = signals.link_gbps > 0 ? PacketsPerNs(signals.link_gbps, signals) * delay
                                              : std::sqrt(least * round.rate * delay);
  return ShareOfLink(signals) * std::max(wanted, least);
}

}  // namespace

double ShareOfLink(const QueuePairSignals& signals) {
  if (signals.link_gbps == 0 || signals.target_gbps == 0) return 1;
  return std::min(1.0, signals.target_gbps / signals.link_gbps);
}

double TargetBacklog::congestion_limit() const { return scale_ < 0.5 ? value_ : ceiling_; }

bool TargetBacklog::at_least_ceiling() const { return ceiling_ < kLeastCeiling + 1; }

void TargetBacklog::OnRound(const CongestionContext& qp, const Round& round, double lost,
                            double random_loss) {
  const AckTally& tally = qp.signals().recent;
  const double cut = std::min(kMarkWeight * tally.marked / tally.delivered, 0.5);
  scale_ = std::clamp(scale_ * (1 + kGrowth - cut) + kRecovery, kLeastScale, 1.0);
  MoveCeiling(round.backlog(), lost);

  // The queue must also last while either host does not run.
  const double jitter = std::min(round.jitter, kTimeSliceNs);
  const double fall = std::min(Ns(qp.signals().elapsed) / kJitterMemoryNs, kJitterRise);
  jitter_ += (jitter - jitter_) * (jitter > jitter_ ? kJitterRise : fall);
  const double full = std::hypot(FullTarget(qp, round, random_loss), round.rate * jitter_);
  value_ = std::max(kSmallest, std::min(ceiling_, scale_ * std::max(full, matched_)));
}

void TargetBacklog::MoveCeiling(double backlog, double lost) {
  const bool may_cut = rounds_before_cut_ == 0;
  if (!may_cut) --rounds_before_cut_;
  if (lost == 0) {
    ceiling_ += ceiling_step_;
    ceiling_step_ *= kAcceleration;
    if (ceiling_ < kOutOfReach) return;
    ceiling_ = kNoCeiling;
    ceiling_step_ = 0;
  } else if (may_cut) {
    // The backlog that overflowed is known only to within a few packets.
    const double before = std::min({ceiling_, value_, backlog + 4});
    const double left = std::clamp(before - kCutPerLoss * lost, before / 2, kLeftByCut * before);
    ceiling_ = std::max(kLeastCeiling, left);
    ceiling_step_ = kFirstStep;
    rounds_before_cut_ = kRoundsBetweenCuts;
  }
}

// Equal backlogs give equal shares. The estimate is rough, so one step goes only part of the way.
void TargetBacklog::MatchOthers(double backlog, double share) {
  const double factor = std::pow(std::clamp((1 - share) / share, 0.4, 6.0), 0.75);
  matched_ = factor * std::min(backlog, value_);
  value_ = std::max(value_, std::min(matched_, ceiling_));
}

}  // namespace metaroce::cc
