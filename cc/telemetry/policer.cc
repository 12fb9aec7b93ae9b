#include "cc/telemetry/policer.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "cc/telemetry/round.h"

namespace metaroce::cc {
namespace {

constexpr double kPacketsForARate = 32;
constexpr double kPacketsOfInterval = 256;
constexpr Duration kLongInterval = std::chrono::milliseconds(50);

// The share of an interval's packets whose loss sets the limit, and the share that cuts it again.
constexpr double kHeavyLoss = 0.03;
constexpr double kSomeLoss = 0.01;
// A cut goes this many packets below what was delivered, within bounds, so that QPs which share a
// policer leave each other room.
constexpr double kPacketsOfCut = 3;
constexpr double kLeastLeftByCut = 0.85;
constexpr double kMostLeftByCut = 0.98;
// Loss that goes on at these fractions of the highest limit may not depend on this QP's rate, and
// surely does not.
constexpr double kInDoubt = 1.0 / 3;
constexpr double kInVain = 1.0 / 32;

// A queue that lasts this many rounds explains the losses of the next kRoundsAfterQueue.
constexpr uint32_t kRoundsOfQueue = 6;
constexpr uint32_t kRoundsAfterQueue = 16;

// The limit's growth in an interval starts at one packet, and rises to at most kMostGrowth.
constexpr double kSpeedUp = 1.5;
constexpr double kMostGrowth = 0.25;
constexpr double kEndsAtTimesTheCut = 16;

}  // namespace

// Loss ends an interval early, and so does time at a low rate.
bool Policer::Interval::IsLongEnough() const {
  const double wanted = elapsed > kLongInterval ? kPacketsForARate : kPacketsOfInterval;
  return rounds >= 2 && delivered >= 6 &&
         (delivered + 8 * lost >= wanted || elapsed > 4 * kLongInterval);
}

bool Policer::ExplainsLoss() const { return limit_ != kNoLimit && limit_ > kInDoubt * peak_; }

void Policer::OnTested(bool random) {
  if (limit_ == kNoLimit) return;
  peak_ = limit_;
  if (random) growth_ = kMostGrowth;
}

double Policer::DeliveryRate(uint32_t delivered, double rate) const {
  const bool few = delivered < kPacketsForARate && delivery_rate_ != kNoLimit;
  return few ? delivery_rate_ : std::min(rate, delivery_rate_);
}

bool Policer::OnRound(const QueuePairSignals& signals, const Losses& round) {
  rounds_with_queue_ = round.sees_queue ? rounds_with_queue_ + 1 : 0;
  rounds_to_wait_ -= std::min(rounds_to_wait_, 1U);
  if (rounds_with_queue_ >= kRoundsOfQueue) rounds_to_wait_ = kRoundsAfterQueue;
  interval_.elapsed += signals.elapsed;
  interval_.delivered += signals.recent.delivered;
  interval_.lost += round.lost;
  ++interval_.rounds;
  if (!interval_.IsLongEnough()) return false;

  const Interval done = std::exchange(interval_, {});
  delivery_rate_ = done.delivered / std::max(1.0, Ns(done.elapsed));
  const bool binds = limit_ < 1.5 * delivery_rate_;
  since_cut_.elapsed += done.elapsed;
  since_cut_.delivered += done.delivered;
  if (done.lost <= std::max(2.0, done.delivered * (binds ? kSomeLoss : kHeavyLoss))) {
    lossy_intervals_ = 0;
    if (binds && done.lost <= done.delivered * kSomeLoss) Raise(done);
    return false;
  }
  ++lossy_intervals_;
  if (rounds_to_wait_ > 0 || limit_ < kInVain * peak_) {
    lossy_intervals_ = 0;
    Lift();
    return false;
  }
  // One lossy interval may be an overshoot or a pause, and its rate includes a policer's bucket.
  const bool overwhelmed = done.lost > done.delivered / 2;
  if (limit_ == kNoLimit && (lossy_intervals_ < 2 || !(round.has_least_target || overwhelmed))) {
    return false;
  }
  // The bucket was as empty at the last cut as now, so the policer allows what has passed since.
  const Interval since = std::exchange(since_cut_, {});
  const double passed = limit_ == kNoLimit ? 0 : since.delivered / Ns(since.elapsed);
  const double rate = std::max(delivery_rate_, passed) / (1 - round.random_loss);
  const double left =
      std::clamp(1 - kPacketsOfCut / done.delivered, kLeastLeftByCut, kMostLeftByCut);
  last_cut_ = limit_ = left * std::min(limit_, rate);
  peak_ = std::max(peak_, limit_);
  // With so much loss the QP waited for timeouts, and the policer may allow far more.
  growth_ = overwhelmed && passed <= delivery_rate_ ? kMostGrowth : 0;
  return true;
}

void Policer::Raise(const Interval& interval) {
  // A slow QP has fewer intervals, and must still catch up with faster ones.
  const double packets = std::max(1.0, Ns(interval.elapsed) / Ns(kLongInterval));
  growth_ = std::min(std::max(kSpeedUp * growth_, packets / interval.delivered), kMostGrowth);
  limit_ *= 1 + growth_;
  peak_ = std::max(peak_, limit_);
  if (limit_ > kEndsAtTimesTheCut * last_cut_) Lift();
}

}  // namespace metaroce::cc
