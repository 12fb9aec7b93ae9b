#include "cc/telemetry.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>

#include "cc/base_rtt.h"
#include "cc/flow_balancer.h"
#include "cc/loss_sorter.h"

namespace metaroce::cc {
namespace {

// The fraction of the backlog's error that one round corrects. The effect takes two rounds to show.
constexpr double kGain = 0.3;

// After kRoundsBeforeDoubling rounds with a short queue, growth doubles from round to round, so
// that a long path fills quickly. Doubling overshoots by two rounds' growth, so it is capped at
// kCautiousGrowth of QWND until there have been kManyRounds. A new QP starts with that many.
constexpr int kRoundsBeforeDoubling = 3;
constexpr double kCautiousGrowth = 1.0 / 6;
constexpr int kManyRounds = 64;

// In each round the target backlog shrinks by these weights times the rates of marks and of
// congestive loss. It regains kGrowth of its present size, which does not overshoot a shallow
// queue, and kRecovery of its full size, which makes QPs converge. All are applied once a round, so
// the equilibrium does not depend on the RTT.
constexpr double kMarkWeight = 2;
constexpr double kLossWeight = 16;
constexpr double kGrowth = 1.0 / 48;
constexpr double kRecovery = 1.0 / 96;
constexpr double kMinTargetScale = 1.0 / 16;

// The largest γ that §6.3.2 foresees.
constexpr double kLooseGamma = 2;

// How long a software endpoint commonly goes without polling its sockets.
constexpr Duration kPause = std::chrono::microseconds(100);

double Ns(Duration duration) { return static_cast<double>(duration.count()); }

double PacketsPerNs(double gbps, const QueuePairSignals& signals) {
  return gbps / (8.0 * signals.mtu);
}

// A provider has large bursts when a send costs much and a packet little. Each end then processes a
// batch of many bursts before it polls again.
bool WorksInBatches(const QueuePairSignals& signals) { return signals.burst > 4; }

// Whether the whole device sends less than a burst in kPause. One QP's own rate would not tell a
// slow path from a busy host.
bool IsSlow(const QueuePairSignals& signals) {
  return PacketsPerNs(signals.device_gbps, signals) * Ns(kPause) < signals.burst;
}

// The peer's rate hint to this QP, as a fraction of our link rate. 1 if either is unknown.
double ShareOfLink(const QueuePairSignals& signals) {
  if (signals.link_gbps == 0 || signals.target_gbps == 0) return 1;
  return std::min(1.0, signals.target_gbps / signals.link_gbps);
}

// The smallest backlog that keeps two ends busy, given that they work in bursts. On a slow path
// that many large bursts would be milliseconds of queue for every small message to wait behind, so
// there it tends towards what is sent in kPause. But a burst that loses its last packet or its ack
// idles its flow, so random loss raises it again for the other flows to make up for that.
double LeastTarget(const QueuePairSignals& signals, double rate, double random_loss) {
  if (!WorksInBatches(signals)) return (4 + 2 * signals.planes) * signals.burst;
  const double most = (16 + 2 * signals.planes) * signals.burst;
  if (!IsSlow(signals)) return most;
  const double brief = std::clamp<double>(std::sqrt(most * rate * Ns(kPause)), signals.burst, most);
  // This grows with the chance that several flows are idle at the same time.
  const double idle_flows = 2 * random_loss * signals.burst;
  return std::lerp(brief, most, std::min(1.0, idle_flows * idle_flows));
}

// The target backlog without marks or loss: `target_delay`'s worth of packets, and at least
// LeastTarget(). QPs that share a receiver divide it, so its queue does not grow with their number.
double FullTarget(const CongestionContext& qp, double rate, double random_loss) {
  const QueuePairSignals& signals = qp.signals();
  const double delay = Ns(qp.config().target_delay);
  const double least = LeastTarget(signals, rate, random_loss);
  // If the link's rate is unknown, the QP's own rate replaces it, but under a square root. A target
  // proportional to that rate would make any unfair split of a link stable.
  const double wanted = signals.link_gbps > 0 ? PacketsPerNs(signals.link_gbps, signals) * delay
                                              : std::sqrt(least * rate * delay);
  return ShareOfLink(signals) * std::max(wanted, least);
}

// The queueing delay without congestion: a packet waits behind its own burst, and behind those that
// pacing keeps queued at the link.
double BurstDelay(const CongestionContext& qp, Duration base_rtt) {
  const QueuePairSignals& signals = qp.signals();
  const double jitter = Ns(std::min(base_rtt, qp.config().target_delay)) / 3;
  if (signals.link_gbps == 0) return jitter;
  return std::max(jitter,
                  3 * signals.burst / PacketsPerNs(signals.link_gbps / signals.planes, signals));
}

class Telemetry final : public CongestionController {
 public:
  // Until the first ack's rate hint shows how many other senders there are, only a few packets on
  // each plane are safe.
  void Start(CongestionContext& qp) override {
    const QueuePairSignals& signals = qp.signals();
    CongestionParameters& parameters = qp.parameters();
    const uint32_t first_window = std::max({16U, 2 * signals.burst, 4 * signals.planes});
    parameters.initial_qwnd_max = std::min(qp.config().initial_qwnd_max, first_window);
    parameters.fast_start_burst =
        std::min(qp.config().fast_start_burst, std::max(signals.burst, 4U));
    parameters.whole_bursts = WorksInBatches(signals);
    parameters.epsilon = UINT16_MAX;
    parameters.lambda = 0;
    parameters.gamma = kLooseGamma;
    short_queue_rounds_ = kManyRounds;
  }

  void Evaluate(CongestionContext& qp) override {
    const QueuePairSignals& signals = qp.signals();
    if (signals.recent.delivered == 0) return;
    base_.Update(signals, short_queue_rounds_ > 0 || !signals.window_limited);
    const double delay = std::max(0.0, Ns(signals.recent.mean_rtt - base_.value()));
    const double rate = signals.recent.delivered / std::max(1.0, Ns(signals.elapsed));
    if (base_.probing()) return EmptyTheQueue(qp, rate);

    const bool congested = ScaleTarget(qp, delay);
    const double random_loss = loss_.rate() - loss_.Excess(qp.config().max_random_loss);
    const double target = std::max(2.0, target_scale_ * FullTarget(qp, rate, random_loss));
    const double backlog = Backlog(signals, rate, delay, target);
    if (congested || backlog > target / 2) {
      short_queue_rounds_ = 0;
    } else if (signals.window_limited || short_queue_rounds_ == 0) {
      short_queue_rounds_ = std::min(short_queue_rounds_ + 1, kManyRounds);
    }

    // On a slow path system calls are no bottleneck, and a flow with a single burst in flight would
    // idle until its ack.
    qp.parameters().whole_bursts = WorksInBatches(signals) && !IsSlow(signals);
    FollowRateHint(qp, congested);
    if (short_queue_rounds_ > 0 && signals.window_limited) JumpToHint(qp, target);
    const double step = Accelerate(kGain * (target - backlog), signals.qwnd);
    ChangeWindow(qp, step + balancer_.Shift(qp, delay, rate));
    FlowBalancer::PlanFlows(qp, signals.qwnd);
    FlowBalancer::CloseSpareFlows(qp);
  }

 private:
  void EmptyTheQueue(CongestionContext& qp, double rate) {
    ++qp.counters()[kDrainingRounds];
    qp.parameters().epsilon = 0;
    const double half_path = std::min<double>(qp.signals().qwnd, rate * Ns(base_.value()) / 2);
    qp.SetQwnd(std::max(qp.signals().burst, static_cast<uint32_t>(half_path)));
    short_queue_rounds_ = kManyRounds;
  }

  // A fast-growing window is sent in bursts, which queue briefly even on a path that is far from
  // full. Then only the delay that every packet of the round saw is sure to be a standing queue.
  double Backlog(const QueuePairSignals& signals, double rate, double delay, double target) {
    const double growth = signals.qwnd - std::min(signals.qwnd, qwnd_before_[1]);
    qwnd_before_ = {signals.qwnd, qwnd_before_[0]};
    if (growth <= 2 * target) return rate * delay;
    return std::max(rate * delay - growth / 2, rate * Ns(signals.recent_min_rtt - base_.value()));
  }

  // Scales the target backlog by the round's marks and congestive loss. Returns whether it had any.
  bool ScaleTarget(CongestionContext& qp, double delay) {
    const AckTally& round = qp.signals().recent;
    loss_.Update(round, delay, BurstDelay(qp, base_.value()));
    const double excess = loss_.Excess(qp.config().max_random_loss);
    qp.counters()[excess > 0 ? kCongestionLosses : kRandomLosses] += round.retransmissions;
    // Loss cuts the window itself only once the target backlog is near its minimum.
    const bool cuts = excess > 0 && target_scale_ < 2 * kMinTargetScale;
    qp.parameters().lambda = cuts ? qp.config().lambda * excess / loss_.rate() : 0;

    double congestion = kMarkWeight * round.marked / round.delivered;
    if (round.retransmissions > 0) congestion += kLossWeight * excess;
    target_scale_ =
        std::clamp(target_scale_ * (1 + kGrowth - std::min(congestion, 0.5)) + kRecovery,
                   kMinTargetScale, 1.0);
    return congestion > 0;
  }

  // QPs that start into a queue overestimate their base RTTs, each by its own amount, and so would
  // get unequal shares. Where they share the receiver, following its rate hint strictly evens them
  // out. Elsewhere that would only leave no room to catch up after a delay.
  void FollowRateHint(CongestionContext& qp, bool congested) const {
    const QueuePairSignals& signals = qp.signals();
    const bool strict =
        signals.link_gbps > 0 ? ShareOfLink(signals) < 0.75 && short_queue_rounds_ == 0 : congested;
    qp.parameters().gamma = strict ? qp.config().gamma : kLooseGamma;
    qp.parameters().omega = strict && signals.link_gbps > 0 ? Duration::zero() : qp.config().omega;
    if (WorksInBatches(signals) && signals.target_gbps > 0) {
      // A QP that waits for its turn among many needs a whole burst in each turn to reach its hint.
      const Duration a_burst(
          static_cast<int64_t>(signals.burst / PacketsPerNs(signals.target_gbps, signals)));
      qp.parameters().omega +=
          std::clamp(signals.elapsed - signals.smoothed_rtt, Duration::zero(), a_burst);
    }
    // Acks leave every flow its `fwnd_floor`, which could keep a small window above QWND_max.
    if (signals.qwnd > signals.qwnd_max) qp.SetQwnd(signals.qwnd - 1);
  }

  // Skips the first few doublings. Even if all of the new window queues, it is within the target.
  void JumpToHint(CongestionContext& qp, double target) const {
    const QueuePairSignals& signals = qp.signals();
    const double gbps = std::min<double>(signals.target_gbps, signals.link_gbps);
    const double packets = std::min(target, PacketsPerNs(gbps, signals) * Ns(base_.value()));
    if (packets <= signals.qwnd) return;
    FlowBalancer::PlanFlows(qp, static_cast<uint32_t>(packets));
    qp.SetQwnd(static_cast<uint32_t>(packets));
  }

  double Accelerate(double step, uint32_t qwnd) const {
    if (short_queue_rounds_ <= kRoundsBeforeDoubling) return step;
    const double doubled = std::ldexp(step, short_queue_rounds_ - kRoundsBeforeDoubling);
    return short_queue_rounds_ == kManyRounds
               ? doubled
               : std::max(step, std::min(doubled, kCautiousGrowth * qwnd));
  }

  // Growth is left to the acks, which spread it over the round. A cut is made at once.
  void ChangeWindow(CongestionContext& qp, double step) {
    if (step > 0) {
      owed_ = 0;
      qp.parameters().epsilon = step;
      return;
    }
    qp.parameters().epsilon = 0;
    owed_ = std::min(owed_ - step, qp.signals().qwnd / 2.0);
    const auto cut = static_cast<uint32_t>(owed_);
    if (cut == 0) return;
    ++qp.counters()[kDelayCuts];
    owed_ -= cut;
    qp.SetQwnd(qp.signals().qwnd - cut);
  }

  BaseRtt base_;
  LossSorter loss_;
  FlowBalancer balancer_;
  std::array<uint32_t, 2> qwnd_before_ = {};  // One and two rounds ago.
  double target_scale_ = 1;                   // The target backlog, as a fraction of FullTarget().
  int short_queue_rounds_ = 0;  // Rounds in a row with less than half the target queued.
  double owed_ = 0;             // The part of a cut that is less than a packet.
};

}  // namespace

std::unique_ptr<CongestionController> MakeTelemetry() { return std::make_unique<Telemetry>(); }

}  // namespace metaroce::cc
