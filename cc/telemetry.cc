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

// The share of the backlog's error that one round corrects. The effect takes two rounds to show.
constexpr double kGain = 0.3;

// After so many rounds with a short queue, growth doubles from round to round. That is what fills a
// long path. Soon after a queue it stops at a part of QWND, since it overshoots by two rounds'
// worth. A QP starts out as if it had seen no queue for a long time.
constexpr int kRoundsBeforeDoubling = 3;
constexpr double kCautiousGrowth = 1.0 / 6;
constexpr int kManyRounds = 64;

// The allowance loses these times the rates of marks and of congestive loss in a round. It regains
// a part of its present size, so as not to overshoot a shallow queue, and a part of its full size,
// so that QPs come to the same. All of it goes by rounds, so the balance does not depend on the
// RTT.
constexpr double kMarkWeight = 2;
constexpr double kLossWeight = 16;
constexpr double kGrowth = 1.0 / 48;
constexpr double kRecovery = 1.0 / 96;
constexpr double kLeastRestraint = 1.0 / 16;

// The loosest that §6.3.2 foresees.
constexpr double kLooseGamma = 2;

// How long a software end commonly stays away from its sockets.
constexpr Duration kPause = std::chrono::microseconds(100);

double Ns(Duration duration) { return static_cast<double>(duration.count()); }

double PacketsPerNs(double gbps, const QueuePairSignals& signals) {
  return gbps / (8.0 * signals.mtu);
}

// Large bursts mean that a send costs much and a packet little, and that each end works through
// many bursts before it looks at the next.
bool WorksInBatches(const QueuePairSignals& signals) { return signals.burst > 4; }

// Whether the whole device sends less than a burst in one pause. One QP's own rate would not tell a
// slow path from a busy host.
bool IsSlow(const QueuePairSignals& signals) {
  return PacketsPerNs(signals.device_gbps, signals) * Ns(kPause) < signals.burst;
}

// What the peer offers this QP, as a part of what we could send. 1 if either is unknown.
double ShareOfLink(const QueuePairSignals& signals) {
  if (signals.link_gbps == 0 || signals.target_gbps == 0) return 1;
  return std::min(1.0, signals.target_gbps / signals.link_gbps);
}

// What keeps two ends that work in bursts busy. On a slow path so many large bursts would be
// milliseconds of queue, for every small message to wait behind, so there it tends towards what is
// sent in one of the ends' pauses. But a burst that loses its tail or its ack idles its flow, and
// then the others need more in hand.
double LeastTarget(const QueuePairSignals& signals, double rate, double random_loss) {
  if (!WorksInBatches(signals)) return (4 + 2 * signals.planes) * signals.burst;
  const double most = (16 + 2 * signals.planes) * signals.burst;
  if (!IsSlow(signals)) return most;
  const double brief = std::clamp<double>(std::sqrt(most * rate * Ns(kPause)), signals.burst, most);
  // That matters once several flows are likely to be idle together.
  const double mishaps = 2 * random_loss * signals.burst;
  return std::lerp(brief, most, std::min(1.0, mishaps * mishaps));
}

// target_delay's worth of packets, and at least the above. QPs that share a receiver share this
// too, so that its queue does not grow with their number.
double FullTarget(const CongestionContext& qp, double rate, double random_loss) {
  const QueuePairSignals& signals = qp.signals();
  const double delay = Ns(qp.config().target_delay);
  const double least = LeastTarget(signals, rate, random_loss);
  // The QP's own rate may stand in for the link's only in part, or any split of a link would be
  // stable.
  const double wanted = signals.link_gbps > 0 ? PacketsPerNs(signals.link_gbps, signals) * delay
                                              : std::sqrt(least * rate * delay);
  return ShareOfLink(signals) * std::max(wanted, least);
}

// What packets wait for each other with no congestion: in their own burst, and behind those that
// pacing keeps ahead of the link.
double HarmlessDelay(const CongestionContext& qp, Duration base_rtt) {
  const QueuePairSignals& signals = qp.signals();
  const double jitter = Ns(std::min(base_rtt, qp.config().target_delay)) / 3;
  if (signals.link_gbps == 0) return jitter;
  return std::max(jitter,
                  3 * signals.burst / PacketsPerNs(signals.link_gbps / signals.planes, signals));
}

class Telemetry final : public CongestionController {
 public:
  // Until the first ack tells how many others there are, a few packets on each plane are all that
  // is safe.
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
    calm_rounds_ = kManyRounds;
  }

  void Evaluate(CongestionContext& qp) override {
    const QueuePairSignals& signals = qp.signals();
    if (signals.recent.delivered == 0) return;
    base_.Update(signals, calm_rounds_ > 0 || !signals.window_limited);
    const double delay = std::max(0.0, Ns(signals.recent.mean_rtt - base_.value()));
    const double rate = signals.recent.delivered / std::max(1.0, Ns(signals.elapsed));
    if (base_.probing()) return EmptyTheQueue(qp, rate);

    const bool pressed = Restrain(qp, delay);
    const double random_loss = loss_.rate() - loss_.Excess(qp.config().max_random_loss);
    const double target = std::max(2.0, restraint_ * FullTarget(qp, rate, random_loss));
    const double backlog = Backlog(signals, rate, delay, target);
    if (pressed || backlog > target / 2) {
      calm_rounds_ = 0;
    } else if (signals.window_limited || calm_rounds_ == 0) {
      calm_rounds_ = std::min(calm_rounds_ + 1, kManyRounds);
    }

    // On a slow path a flow with one burst under way would idle for its ack, and sends are no
    // burden.
    qp.parameters().whole_bursts = WorksInBatches(signals) && !IsSlow(signals);
    HeedHint(qp, pressed);
    if (calm_rounds_ > 0 && signals.window_limited) JumpToHint(qp, target);
    const double step = Hasten(kGain * (target - backlog), signals.qwnd);
    Move(qp, step + balancer_.Shift(qp, delay, rate));
    FlowBalancer::PlanFlows(qp, signals.qwnd);
    FlowBalancer::CloseSpareFlows(qp);
  }

 private:
  void EmptyTheQueue(CongestionContext& qp, double rate) {
    ++qp.counters()[kDrainingRounds];
    qp.parameters().epsilon = 0;
    const double half_path = std::min<double>(qp.signals().qwnd, rate * Ns(base_.value()) / 2);
    qp.SetQwnd(std::max(qp.signals().burst, static_cast<uint32_t>(half_path)));
    calm_rounds_ = kManyRounds;
  }

  // Fast growth leaves in bursts, and so queues for a moment even on a path that is far from full.
  // Only what every packet of the round saw is sure to be a standing queue.
  double Backlog(const QueuePairSignals& signals, double rate, double delay, double target) {
    const double growth = signals.qwnd - std::min(signals.qwnd, qwnd_before_[1]);
    qwnd_before_ = {signals.qwnd, qwnd_before_[0]};
    if (growth <= 2 * target) return rate * delay;
    return std::max(rate * delay - growth / 2, rate * Ns(signals.recent_min_rtt - base_.value()));
  }

  // Returns whether the round had marks or congestive loss.
  bool Restrain(CongestionContext& qp, double delay) {
    const AckTally& round = qp.signals().recent;
    loss_.Update(round, delay, HarmlessDelay(qp, base_.value()));
    const double excess = loss_.Excess(qp.config().max_random_loss);
    qp.counters()[excess > 0 ? kCongestionLosses : kRandomLosses] += round.retransmissions;
    // Only when the allowance has no more to give does loss cut into the window itself.
    const bool cuts = excess > 0 && restraint_ < 2 * kLeastRestraint;
    qp.parameters().lambda = cuts ? qp.config().lambda * excess / loss_.rate() : 0;

    double pressure = kMarkWeight * round.marked / round.delivered;
    if (round.retransmissions > 0) pressure += kLossWeight * excess;
    restraint_ = std::clamp(restraint_ * (1 + kGrowth - std::min(pressure, 0.5)) + kRecovery,
                            kLeastRestraint, 1.0);
    return pressure > 0;
  }

  // QPs that start into a queue overrate their base RTTs, each by its own amount, and so would get
  // unequal shares. Where they share the receiver, its hint evens them out. Elsewhere a strict hint
  // would only leave no room to catch up.
  void HeedHint(CongestionContext& qp, bool pressed) const {
    const QueuePairSignals& signals = qp.signals();
    const bool strict =
        signals.link_gbps > 0 ? ShareOfLink(signals) < 0.75 && calm_rounds_ == 0 : pressed;
    qp.parameters().gamma = strict ? qp.config().gamma : kLooseGamma;
    qp.parameters().omega = strict && signals.link_gbps > 0 ? Duration::zero() : qp.config().omega;
    if (WorksInBatches(signals) && signals.target_gbps > 0) {
      // A QP that waits its turn among many keeps to its hint with a whole burst each time.
      const Duration a_burst(
          static_cast<int64_t>(signals.burst / PacketsPerNs(signals.target_gbps, signals)));
      qp.parameters().omega +=
          std::clamp(signals.elapsed - signals.smoothed_rtt, Duration::zero(), a_burst);
    }
    // Acks leave every flow its fwnd_floor, which can hold a small window above the cap for good.
    if (signals.qwnd > signals.qwnd_max) qp.SetQwnd(signals.qwnd - 1);
  }

  // Saves the first few doublings. Even if all of it queues, it is within the allowance.
  void JumpToHint(CongestionContext& qp, double target) const {
    const QueuePairSignals& signals = qp.signals();
    const double gbps = std::min<double>(signals.target_gbps, signals.link_gbps);
    const double packets = std::min(target, PacketsPerNs(gbps, signals) * Ns(base_.value()));
    if (packets <= signals.qwnd) return;
    FlowBalancer::PlanFlows(qp, static_cast<uint32_t>(packets));
    qp.SetQwnd(static_cast<uint32_t>(packets));
  }

  double Hasten(double step, uint32_t qwnd) const {
    if (calm_rounds_ <= kRoundsBeforeDoubling) return step;
    const double doubled = std::ldexp(step, calm_rounds_ - kRoundsBeforeDoubling);
    return calm_rounds_ == kManyRounds ? doubled
                                       : std::max(step, std::min(doubled, kCautiousGrowth * qwnd));
  }

  // Growth is left to the acks, which spread it over the round. A cut is made at once.
  void Move(CongestionContext& qp, double step) {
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
  double restraint_ = 1;                      // The allowance, as a part of its full size.
  int calm_rounds_ = 0;                       // In a row, with less than half the allowance queued.
  double owed_ = 0;                           // The part of a cut that is less than a packet.
};

}  // namespace

std::unique_ptr<CongestionController> MakeTelemetry() { return std::make_unique<Telemetry>(); }

}  // namespace metaroce::cc
