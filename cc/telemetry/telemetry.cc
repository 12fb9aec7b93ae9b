#include "cc/telemetry/telemetry.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "cc/telemetry/base_rtt.h"
#include "cc/telemetry/drain.h"
#include "cc/telemetry/flow_balancer.h"
#include "cc/telemetry/loss_sorter.h"
#include "cc/telemetry/policer.h"
#include "cc/telemetry/round.h"
#include "cc/telemetry/target_backlog.h"
#include "cc/telemetry/window_control.h"

namespace metaroce::cc {
namespace {

// The largest γ that §6.3.2 foresees.
constexpr double kLooseGamma = 2;

// The rate limit, over the rate at which the window would fill an empty path. The difference lets
// the QP catch up after a pause, but is also what a queue has to take in.
constexpr double kPacingGain = 1.25;
constexpr double kPacingGainInShallowQueue = 1.08;
// A burst holds what is sent in this time, so that a slow link gets small ones.
constexpr double kBurstNs = 200e3;

// The rate in a test of loss, over the delivery rate before it. With heavy loss it is lower, since
// that rate may have included a policer's bucket.
constexpr double kTestRate = 0.9;
constexpr double kTestRateUnderHeavyLoss = 0.85;
constexpr double kLossOfPolicer = 0.03;
constexpr double kLossThatStallsDrain = 0.005;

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
    // Rounds are too slow to move window off crowded paths. In software, RTTs are too noisy.
    parameters.fast_flows_first = !WorksInBatches(signals);
    parameters.lambda = 0;
    parameters.gamma = kLooseGamma;
    parameters.max_in_flight = UINT32_MAX;
    drain_.reset();
    loss_.SetMaxRandomLoss(qp.config().max_random_loss);
    window_.Start(qp);
  }

  void Evaluate(CongestionContext& qp) override {
    const QueuePairSignals& signals = qp.signals();
    if (signals.recent.delivered == 0) return;
    base_.OnRound(signals);
    if (base_.fell()) loss_.ForgetTests();
    const Round round(signals, base_.value(), qp.parameters().max_burst);
    // A round in which the QP ran out of data says nothing of the path's rate.
    const bool had_data = std::exchange(has_data_, signals.packets_to_send > 0);
    const bool busy = had_data && has_data_;

    if (drain_) {
      ContinueDrain(qp, round);
    } else if (WantsDrain(signals, round, busy)) {
      BeginDrain(qp, round);
    } else {
      Adjust(qp, round, busy);
    }
    if (drain_) ++qp.counters()[kDrainingRounds];
  }

 private:
  void Adjust(CongestionContext& qp, const Round& round, bool busy) {
    const QueuePairSignals& signals = qp.signals();
    CongestionParameters& parameters = qp.parameters();
    const double lost = loss_.OnRound(signals.recent, round, window_.starting());
    qp.counters()[lost > 0 ? kCongestionLosses : kRandomLosses] += signals.recent.retransmissions;
    if (busy) FollowPolicer(qp, round, lost);
    if (lost > 0) window_.OnLoss(qp, round, lost);
    target_.OnRound(qp, round, lost, loss_.random_rate());
    parameters.lambda = target_.at_ceiling() ? qp.config().lambda * loss_.congestive_share() : 0;

    // On a slow path system calls are no bottleneck, and a flow with a single burst in flight would
    // idle until its ack.
    parameters.whole_bursts = WorksInBatches(signals) && !IsSlow(signals) &&
                              target_.congestion_limit() >= 2 * signals.burst;
    const bool congested = lost > 0 || signals.recent.marked > 0;
    window_.Measure(signals, round, target_.value(), congested);
    FollowRateHint(qp, congested);
    window_.Jump(qp, round, target_.value());
    window_.Move(qp, round, target_, balancer_.Shift(qp, round.delay, round.rate));
    FlowBalancer::PlanFlows(qp, signals.qwnd);
    FlowBalancer::CloseSpareFlows(qp);
    FlowBalancer::TakePlanesInTurn(qp);
    Pace(qp);
  }

  void FollowPolicer(CongestionContext& qp, const Round& round, double lost) {
    const Policer::Findings found = policer_.OnRound(
        qp.signals(), {lost, loss_.random_rate(), round.sees_queue, target_.at_least_ceiling()});
    if (found.cut) qp.parameters().ignore_losses_before = qp.signals().now;
    if (found.not_random) loss_.ForgetTests();
    if (found.random_loss) {
      loss_.TakeForRandom(*found.random_loss);
      OnRandomLoss();
    }
  }

  void OnRandomLoss() {
    if (target_.has_ceiling()) window_.Hurry();
    target_.RemoveCeiling();
  }

  // QPs that start into a queue overestimate their base RTTs, each by its own amount, and so would
  // get unequal shares. Where they share the receiver, following its rate hint strictly evens them
  // out. Elsewhere that would only leave no room to catch up after a delay.
  void FollowRateHint(CongestionContext& qp, bool congested) const {
    const QueuePairSignals& signals = qp.signals();
    const bool strict =
        signals.link_gbps > 0 ? ShareOfLink(signals) < 0.75 && window_.fills_queue() : congested;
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

  // The limit goes by the window as it will be at the end of the round.
  void Pace(CongestionContext& qp) const {
    const double qwnd = qp.signals().qwnd;
    const double packets = qwnd + std::min(qwnd, qp.parameters().epsilon);
    const double gain = target_.at_ceiling() ? kPacingGainInShallowQueue : kPacingGain;
    LimitRate(qp, gain * packets / std::max(1.0, Ns(base_.value())));
  }

  void LimitRate(CongestionContext& qp, double rate) const {
    const QueuePairSignals& signals = qp.signals();
    rate = std::min(rate, policer_.limit());
    qp.parameters().rate_limit_gbps = rate * 8 * signals.mtu;
    // A busy device needs large bursts, however slow each of its QPs is.
    double burst = kBurstNs * std::max(rate, PacketsPerNs(signals.device_gbps, signals));
    if (WorksInBatches(signals)) burst = std::min(burst, target_.congestion_limit() / 2);
    qp.parameters().max_burst =
        static_cast<uint32_t>(std::max(2.0, std::min<double>(burst, signals.burst)));
  }

  bool HasBacklog(const QueuePairSignals& signals, const Round& round) const {
    return signals.window_limited && round.rate * round.least_delay >= 1 &&
           (window_.fills_queue() || (target_.has_ceiling() && !window_.starting()));
  }

  bool WantsDrain(const QueuePairSignals& signals, const Round& round, bool busy) {
    const bool has_backlog = HasBacklog(signals, round);
    if (!has_backlog) base_.Confirm(signals.now);
    const bool scheduled =
        schedule_.WantsDrain(signals, round, {has_backlog, base_.fell(), target_.lowered()});
    const bool test = loss_.WantsTest(round) && !policer_.limits();
    return base_.Expired(signals) || (busy && (scheduled || test));
  }

  void BeginDrain(CongestionContext& qp, const Round& round) {
    const QueuePairSignals& signals = qp.signals();
    CongestionParameters& parameters = qp.parameters();
    drain_.emplace(signals, round);
    drain_began_ = signals.now;
    drain_replaces_base_ = base_.Expired(signals);
    parameters.epsilon = parameters.lambda = 0;
    parameters.ignore_losses_before = signals.now;
    drain_tests_loss_ = loss_.CanTest(round) && has_data_ && !policer_.limits();
    if (!drain_tests_loss_ || round.sees_queue || HasBacklog(signals, round)) {
      parameters.max_in_flight = drain_->max_in_flight();
    }
    if (!drain_tests_loss_) return;
    if (loss_.recent_rate() <= kLossOfPolicer) return LimitRate(qp, kTestRate * round.rate);
    LimitRate(
        qp, kTestRateUnderHeavyLoss * policer_.DeliveryRate(signals.recent.delivered, round.rate));
  }

  void ContinueDrain(CongestionContext& qp, const Round& round) {
    const QueuePairSignals& signals = qp.signals();
    CongestionParameters& parameters = qp.parameters();
    const bool short_queue = drain_->HasShortQueue(round);
    if (!short_queue) {
      parameters.ignore_losses_before = signals.now - signals.recent_min_rtt / 2;
    } else if (drain_->rounds() >= 2) {  // Losses show a round later than deliveries.
      loss_.OnTestRound(signals.recent);
    }
    drain_->OnRound(signals, round);
    if (parameters.max_in_flight != UINT32_MAX) LimitDrain(qp);
    // The next message must not find limits that were meant for a few rounds.
    const bool idle = !has_data_ && !drain_replaces_base_;
    if (idle || drain_->IsOver(base_.fell(), drain_tests_loss_ && short_queue && has_data_ &&
                                                 loss_.TestNeedsMore())) {
      EndDrain(qp, *drain_);
      drain_.reset();
    }
  }

  // A short path holds a few packets, and in software the timers are far longer than it. If those
  // few were lost, the whole QP would wait. So under loss, pacing keeps an emptied queue empty.
  void LimitDrain(CongestionContext& qp) const {
    const bool paces = WorksInBatches(qp.signals()) && base_.value() < qp.config().min_rto &&
                       loss_.recent_rate() > kLossThatStallsDrain && drain_->emptied_queue();
    qp.parameters().max_in_flight = paces ? UINT32_MAX : drain_->max_in_flight();
    if (paces && !drain_tests_loss_) LimitRate(qp, kTestRate * drain_->rate());
  }

  void EndDrain(CongestionContext& qp, const Drain& drain) {
    const Time now = qp.signals().now;
    qp.parameters().max_in_flight = UINT32_MAX;
    schedule_.OnDrained(drain_began_, drain.emptied_queue());
    if (drain.emptied_queue()) base_.Confirm(now);
    if (drain_replaces_base_) base_.Replace(now, drain.least_rtt());
    // Only hosts that send in software share their networks with TCP.
    if (schedule_.OthersKeepQueue(now) && WorksInBatches(qp.signals())) {
      target_.MatchOthers(drain.backlog_before(), drain.own_share());
    } else {
      target_.StopMatching();
    }
    if (loss_.EndTest()) {
      OnRandomLoss();
    } else if (!drain_replaces_base_) {
      // The window may have been cut since that backlog was sent.
      const double above_path = qp.signals().qwnd - drain.path();
      window_.Cut(qp, std::min(drain.backlog_before(), above_path) - target_.value());
    }
    Pace(qp);
  }

  BaseRtt base_;
  DrainSchedule schedule_;
  LossSorter loss_;
  Policer policer_;
  TargetBacklog target_;
  WindowControl window_;
  FlowBalancer balancer_;
  std::optional<Drain> drain_;
  Time drain_began_ = {};
  bool drain_replaces_base_ = false;
  bool drain_tests_loss_ = false;
  bool has_data_ = false;
};

}  // namespace

std::unique_ptr<CongestionController> MakeTelemetry() { return std::make_unique<Telemetry>(); }

}  // namespace metaroce::cc
