#include "cc/telemetry/window_control.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "cc/telemetry/flow_balancer.h"
#include "cc/telemetry/telemetry.h"

namespace metaroce::cc {
namespace {

// The fraction of the backlog's error that one round corrects. The effect takes two rounds to show.
constexpr double kGain = 0.3;

// Doubling begins after kRoundsBeforeDoubling rounds with a short queue. It overshoots by two
// rounds' growth, so until there have been kManyRounds it is capped at kCautiousGrowth of QWND, or
// at kGrowthUnderCongestion where the queue is known to be shallow.
constexpr int kRoundsBeforeDoubling = 3;
constexpr int kManyRounds = 64;
constexpr double kFirstGrowth = 1.0 / 256;  // Of QWND, at the least.
constexpr double kCautiousGrowth = 1.0 / 6;
constexpr double kGrowthUnderCongestion = 1.0 / 16;

// Above this share of a round, loss shows that the window is far beyond what the path holds.
constexpr double kOvershootLoss = 0.1;
// Below this window, losses are found by timeouts. Only λ goes lower.
constexpr double kLeastAfterLoss = 8;

// From this base RTT on, a round saved is worth the risk of a wrong guess at the path's size.
constexpr double kLongPathNs = 5e6;
constexpr double kLargestJump = 4;

}  // namespace

bool WindowControl::starting() const { return short_queue_rounds_ == kManyRounds; }

void WindowControl::Start(CongestionContext& qp) {
  qp.parameters().epsilon = UINT16_MAX;
  qp.parameters().max_growth_rtt = Duration::max();
  short_queue_rounds_ = kManyRounds;
  saw_first_window_ = false;
}

void WindowControl::Hurry() { short_queue_rounds_ = kRoundsBeforeDoubling; }

void WindowControl::Cut(CongestionContext& qp, double packets) {
  if (packets <= 0) return;
  owed_ = std::min(owed_ + packets, qp.signals().qwnd / 2.0);
  const auto whole = static_cast<uint32_t>(owed_);
  if (whole == 0) return;
  ++qp.counters()[kDelayCuts];
  owed_ -= whole;
  qp.SetQwnd(qp.signals().qwnd - whole);
}

void WindowControl::OnLoss(CongestionContext& qp, const Round& round, double lost) {
  const QueuePairSignals& signals = qp.signals();
  if (lost > kOvershootLoss * signals.recent.delivered + kLeastAfterLoss / 2) {
    // One cut, to what the path carried, answers all the losses of that overshoot.
    const double carried = std::max(round.rate, rate_before_) * (round.base + round.mean_delay);
    qp.SetQwnd(std::min(signals.qwnd, static_cast<uint32_t>(std::max(carried, kLeastAfterLoss))));
    if (carried > kLeastAfterLoss) qp.parameters().ignore_losses_before = signals.now;
  } else if (qp.parameters().lambda == 0) {
    Cut(qp, std::min(lost, signals.qwnd - kLeastAfterLoss));
  }
}

void WindowControl::Measure(const QueuePairSignals& signals, const Round& round, double target,
                            bool congested) {
  // A fast-growing window is sent in bursts, which queue briefly even on a path that is far from
  // full. Then only the delay that every packet of the round saw is sure to be a standing queue.
  const double growth = signals.qwnd - std::min(signals.qwnd, qwnd_before_[1]);
  qwnd_before_ = {signals.qwnd, qwnd_before_[0]};
  backlog_ = growth <= 2 * target
                 ? round.backlog()
                 : std::max(round.backlog() - growth / 2, round.rate * round.least_delay);
  if (congested || backlog_ > target / 2) {
    short_queue_rounds_ = 0;
  } else if (signals.window_limited || short_queue_rounds_ == 0) {
    short_queue_rounds_ = std::min(short_queue_rounds_ + 1, kManyRounds);
  }
}

// Skips some doublings.
void WindowControl::Jump(CongestionContext& qp, const Round& round, double target) {
  const QueuePairSignals& signals = qp.signals();
  const bool first_window = signals.recent.delivered >= qp.parameters().initial_qwnd_max / 2 &&
                            !std::exchange(saw_first_window_, true);
  if (fills_queue() || !signals.window_limited) return;
  // To what the rate hint allows. Even if all of that queues, it is within the target.
  const double gbps = std::min<double>(signals.target_gbps, signals.link_gbps);
  double packets = std::min(target, PacketsPerNs(gbps, signals) * round.base);
  if (first_window && round.base > kLongPathNs) {
    // That left all at once, so the bottleneck spread it over twice its mean delay. At that rate,
    // to half the path.
    const double rate = signals.recent.delivered / std::max(1.0, 2 * round.mean_delay);
    packets = std::max(packets, std::min(rate * round.base / 2, kLargestJump * signals.qwnd));
  }
  if (packets <= signals.qwnd) return;
  FlowBalancer::PlanFlows(qp, static_cast<uint32_t>(packets));
  qp.SetQwnd(static_cast<uint32_t>(packets));
}

// Growth is left to the acks, which spread it over the round. A cut is made at once.
void WindowControl::Move(CongestionContext& qp, const Round& round, const TargetBacklog& target,
                         int shifted) {
  CongestionParameters& parameters = qp.parameters();
  const double step =
      Accelerate(kGain * (target.value() - backlog_), qp.signals().qwnd, target.congestion_limit());
  parameters.epsilon = std::max(0.0, step + shifted);
  if (parameters.epsilon > 0) owed_ = 0;
  Cut(qp, -(step + shifted));

  // Fast growth must stop within the round, at the delay of half the target at the coming rate.
  const double speed_up = std::clamp(round.rate / std::max(rate_before_, round.rate / 2), 1.0, 2.0);
  rate_before_ = round.rate;
  const double delay = std::max(target.value() / 2 / (speed_up * round.rate), round.base / 8);
  parameters.max_growth_rtt =
      step > target.value() ? Duration(static_cast<int64_t>(round.base + delay)) : Duration::max();
}

double WindowControl::Accelerate(double step, uint32_t qwnd, double congestion_limit) const {
  if (short_queue_rounds_ <= kRoundsBeforeDoubling) return step;
  const double first = step > 0 ? std::max(step, kFirstGrowth * qwnd) : step;
  const double doubled = std::ldexp(first, short_queue_rounds_ - kRoundsBeforeDoubling);
  if (starting()) return doubled;
  const double most =
      std::clamp(congestion_limit, kGrowthUnderCongestion * qwnd, kCautiousGrowth * qwnd);
  return std::max(step, std::min(doubled, most));
}

}  // namespace metaroce::cc
