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
// A cut leaves this part of what was delivered, so that QPs which share a policer converge. A few
// losses are much of a slow QP's interval, and leave at least kLeftByFewLosses of the limit.
constexpr double kLeftOfRate = 0.93;
constexpr double kFewLosses = 6;
constexpr double kLeftByFewLosses = 0.85;

// A descent to kDeepDescent of its peak is judged by at least this many packets below kWellBelow.
constexpr double kPacketsOfDescent = 512;
constexpr double kDeepDescent = 0.5;
constexpr double kWellBelow = 0.75;
// Random loss of a third seems to overwhelm at each cut, so no descent lasts. It shows as so many
// cuts, to this part of the limit, without a pause of kPauseOfPolicer packets.
constexpr uint32_t kCutsOfPlunge = 10;
constexpr double kPlunge = 1.0 / 16;
constexpr double kPauseOfPolicer = 32;
// Losses that were due in a pause: so many keep loss from being taken for random, or take that
// back.
constexpr double kMissedToDoubt = 8;
constexpr double kMissedToRefute = 12;

// A queue that lasts this many rounds explains the losses of the next kRoundsAfterQueue.
constexpr uint32_t kRoundsOfQueue = 6;
constexpr uint32_t kRoundsAfterQueue = 16;

// The limit's growth in an interval starts at one packet, and rises to at most kMostGrowth.
constexpr double kSpeedUp = 1.25;
constexpr double kMostGrowth = 0.25;
constexpr double kEndsAtTimesTheCut = 16;

}  // namespace

// Loss ends an interval early, and so does time at a low rate.
bool Policer::Interval::IsLongEnough() const {
  const double wanted = elapsed > kLongInterval ? kPacketsForARate : kPacketsOfInterval;
  return rounds >= 2 && delivered >= 6 &&
         (delivered + 8 * lost >= wanted || elapsed > 4 * kLongInterval);
}

double Policer::DeliveryRate(uint32_t delivered, double rate) const {
  const bool few = delivered < kPacketsForARate && delivery_rate_ != kNoLimit;
  return few ? delivery_rate_ : std::min(rate, delivery_rate_);
}

Policer::Findings Policer::OnRound(const QueuePairSignals& signals, const Losses& round) {
  rounds_with_queue_ = round.sees_queue ? rounds_with_queue_ + 1 : 0;
  rounds_to_wait_ -= std::min(rounds_to_wait_, 1U);
  if (rounds_with_queue_ >= kRoundsOfQueue) rounds_to_wait_ = kRoundsAfterQueue;
  interval_.elapsed += signals.elapsed;
  interval_.delivered += signals.recent.delivered;
  interval_.lost += round.lost;
  ++interval_.rounds;
  TrackDescent(signals.recent);

  Findings findings;
  if (interval_.IsLongEnough()) findings = OnInterval(std::exchange(interval_, {}), round);
  findings.not_random = limits() && pause_ * round.random_loss >= kMissedToRefute;
  return findings;
}

void Policer::TrackDescent(const AckTally& tally) {
  pause_ = tally.retransmissions > 0 ? 0 : pause_ + tally.delivered;
  if (limit_ > descent_.peak || !limits()) descent_ = {.peak = limit_};
  descent_.longest_pause = std::max(descent_.longest_pause, pause_);
  if (pause_ >= kPauseOfPolicer) plunge_ = {.peak = limit_};
  if (limit_ >= kWellBelow * descent_.peak) return;
  descent_.sent += tally.delivered + tally.retransmissions;
  descent_.resent += tally.retransmissions;
}

std::optional<double> Policer::JudgeDescent() {
  if (descent_.sent < kPacketsOfDescent || limit_ >= kDeepDescent * descent_.peak) return {};
  const Descent descent = std::exchange(descent_, {.peak = limit_});
  const double loss = descent.resent / descent.sent;
  if (descent.longest_pause * loss >= kMissedToDoubt) return {};
  limit_ = descent.peak;
  growth_ = kMostGrowth;
  since_cut_ = {};
  return loss;
}

// After a plunge the QP goes without a limit until loss pauses. If it then loses more than it
// delivers, there was a policer after all, and many QPs behind it.
bool Policer::CutsAreFutile(const Interval& done) {
  if (has_refuted_plunge_) return false;
  if (!plunge_.since) {
    if (plunge_.cuts < kCutsOfPlunge || !limits() || limit_ >= kPlunge * plunge_.peak) return false;
    plunge_.since = Interval();
    plunge_.limit = limit_;
    return true;
  }
  Interval& since = *plunge_.since;
  since.delivered += done.delivered;
  since.lost += done.lost;
  has_refuted_plunge_ = since.lost > since.delivered + kPauseOfPolicer;
  if (has_refuted_plunge_) limit_ = plunge_.limit;
  return !has_refuted_plunge_;
}

Policer::Findings Policer::OnInterval(const Interval& done, const Losses& round) {
  delivery_rate_ = done.delivered / std::max(1.0, Ns(done.elapsed));
  const bool binds = limit_ < 1.5 * delivery_rate_;
  since_cut_.elapsed += done.elapsed;
  since_cut_.delivered += done.delivered;
  if (done.lost <= std::max(2.0, done.delivered * (binds ? kSomeLoss : kHeavyLoss))) {
    lossy_intervals_ = 0;
    if (binds && done.lost <= done.delivered * kSomeLoss) Raise(done);
    return {};
  }
  ++lossy_intervals_;
  if (rounds_to_wait_ > 0 || CutsAreFutile(done)) {
    lossy_intervals_ = 0;
    if (limits()) delivery_rate_ = kNoLimit;  // It was the limit's, and not the path's.
    limit_ = kNoLimit;
    return {};
  }
  if (const std::optional<double> loss = JudgeDescent()) return {.random_loss = loss};
  // One lossy interval may be an overshoot or a pause, and its rate includes a policer's bucket.
  const bool overwhelmed = done.lost > done.delivered / 2;
  if (!limits() && (lossy_intervals_ < 2 || !(round.has_least_target || overwhelmed))) return {};
  Cut(done, round.random_loss, overwhelmed);
  return {.cut = true};
}

void Policer::Cut(const Interval& done, double random_loss, bool overwhelmed) {
  const bool first = !limits();
  // The bucket was as empty at the last cut as now, so the policer allows what has passed since.
  const Interval since = std::exchange(since_cut_, {});
  const double passed = first ? 0 : since.delivered / Ns(since.elapsed);
  const double rate = std::max(delivery_rate_, passed) / (1 - random_loss);
  const double least = first || done.lost > kFewLosses ? 0 : kLeftByFewLosses * limit_;
  last_cut_ = limit_ = std::max(least, kLeftOfRate * std::min(limit_, rate));
  if (first || overwhelmed) descent_ = {.peak = limit_};
  if (first) plunge_ = {.peak = limit_};
  ++plunge_.cuts;
  // With so much loss the QP waited for timeouts, and the policer may allow far more.
  growth_ = overwhelmed && passed <= delivery_rate_ ? kMostGrowth : 0;
}

void Policer::Raise(const Interval& interval) {
  // A slow QP has fewer intervals, and must still catch up with faster ones.
  const double packets = std::max(1.0, Ns(interval.elapsed) / Ns(kLongInterval));
  growth_ = std::min(std::max(kSpeedUp * growth_, packets / interval.delivered), kMostGrowth);
  limit_ *= 1 + growth_;
  if (limit_ > kEndsAtTimesTheCut * last_cut_) limit_ = kNoLimit;
}

}  // namespace metaroce::cc
