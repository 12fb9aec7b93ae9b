#include "cc/telemetry/drain.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace metaroce::cc {
namespace {

constexpr double kPathInUse = 0.9;
// What is left of a queue that counts as empty.
constexpr double kEmpty = 1.0 / 16;

// Others take two rounds to notice a drain, and theirs takes two to show.
constexpr int kLeastRounds = 4;
constexpr int kMostRounds = 8;
constexpr int kMostRoundsOfTest = 48;

// A queue stands once it has lasted this many rounds, and has settled this many after a drain.
constexpr int kRoundsToStand = 4;
constexpr int kRoundsToSettle = 10;
// Changes of the least and the mean delay that are signs. One QP that joins 40 adds about 15%.
constexpr double kGrown = 1.15;
constexpr double kLeastShrunk = 0.8;
constexpr double kMeanShrunk = 0.88;
// The RTT must fall by more than noise, and than the QP's own cut explains.
constexpr double kLeastRttFall = 1.0 / 32;
constexpr double kExplainedByCut = 0.75;
// The settled delay fades, so that a QP which joined while it settled is noticed in the end.
constexpr double kFading = 0.999;

// A drain costs up to half a round's throughput, so a queue that always changes gets few.
// So does one on a software host, whose delays are noisy.
constexpr double kRoundsPerDrain = 64;
constexpr double kNsPerDrainInSoftware = 500e6;
constexpr double kMostDrainsAtOnce = 4;

constexpr double kMostOfLink = 0.7;
// A receiver whose links have room raises its hint above this part of them.
constexpr double kSharedHint = 0.6;
constexpr double kNearHint = 0.15;
constexpr int kMostBackoffs = 3;
constexpr Duration kTimeToSuspectOthers = std::chrono::milliseconds(100);

}  // namespace

Drain::Drain(const QueuePairSignals& signals, const Round& before)
    : rate_(before.rate),
      mean_rtt_before_(before.base + before.mean_delay),
      least_rtt_before_(before.base + before.least_delay),
      stalled_(std::max(0.0, signals.in_flight - rate_ * mean_rtt_before_)),
      noise_(WorksInBatches(signals) ? std::min(2 * kPauseNs, before.mean_delay / 4) : 0),
      base_(before.base) {}

uint32_t Drain::max_in_flight() const {
  return static_cast<uint32_t>(kPathInUse * path() + stalled_);
}

bool Drain::emptied_queue() const {
  return Ns(least_rtt_) - base_ <= kEmpty * (mean_rtt_before_ - base_) + noise_;
}

// While there is a queue, the RTT is proportional to what all senders have in flight.
double Drain::own_share() const {
  const double fall_if_alone = mean_rtt_before_ - kPathInUse * base_;
  return std::clamp((least_rtt_before_ - Ns(least_rtt_)) / std::max(1.0, fall_if_alone), 0.01, 1.0);
}

bool Drain::HasShortQueue(const Round& round) const {
  return !round.sees_queue || round.mean_delay <= (mean_rtt_before_ - round.base) / 2;
}

void Drain::OnRound(const QueuePairSignals& signals, const Round& round) {
  ++rounds_;
  base_ = round.base;
  least_rtt_ = std::min(least_rtt_, signals.recent_min_rtt);
}

bool Drain::IsOver(bool base_fell, bool testing) const {
  if (testing) return rounds_ >= kMostRoundsOfTest;
  return rounds_ >= (base_fell || !emptied_queue() ? kMostRounds : kLeastRounds);
}

bool DrainSchedule::WantsDrain(const QueuePairSignals& signals, const Round& round,
                               const State& state) {
  ++rounds_;
  const double by_time = WorksInBatches(signals) ? Ns(signals.elapsed) / kNsPerDrainInSoftware : 1;
  drains_allowed_ += std::min(1 / kRoundsPerDrain, by_time);
  drains_allowed_ = std::min(drains_allowed_, kMostDrainsAtOnce);
  const double window = std::exchange(last_qwnd_, signals.qwnd);  // That sent the round's packets.
  const bool others_drain = HasShrunk(round, window) && drains_allowed_ >= 1;
  usual_window_ += (window - usual_window_) / 2;
  usual_rate_ += (round.rate - usual_rate_) / 4;
  // The base RTT also falls in a QP's first rounds, which is no sign.
  const bool saw_error = state.base_fell && had_backlog_ && signals.window_limited;
  had_backlog_ = had_backlog_ || state.has_backlog;
  // A QP that gets no more than a busy receiver offers takes nobody's share, and one that almost
  // fills its links shares little.
  const double link_rate = PacketsPerNs(signals.link_gbps, signals);
  const double hint = PacketsPerNs(signals.target_gbps, signals);
  const bool by_hint = hint < kSharedHint * link_rate && usual_rate_ < (1 + kNearHint) * hint;
  if (by_hint || (link_rate > 0 && round.rate > kMostOfLink * link_rate && !saw_error)) {
    rounds_with_queue_ = 0;
    return false;
  }
  if (others_drain || saw_error) return true;

  // If some path has no queue, any latecomer sees the base RTT there.
  const bool has_queue = state.has_backlog && round.least_delay > round.mean_delay / 2;
  rounds_with_queue_ = has_queue ? rounds_with_queue_ + 1 : 0;
  const bool has_grown = TrackGrowth(round);
  if (state.congested) return false;
  if (!has_drained_) return rounds_with_queue_ >= 2;
  return (has_grown && drains_allowed_ >= 1) ||
         (failures_ > 0 && rounds_with_queue_ >= kRoundsToStand << failures_);
}

bool DrainSchedule::HasShrunk(const Round& round, double window) const {
  if (rounds_with_queue_ == 0) return false;
  if (round.least_delay < usual_least_ / 2) return true;
  // Where all QPs cut their windows alike, the RTT falls in proportion.
  const double rtt_fall = (usual_mean_ - round.mean_delay) / (round.base + usual_mean_);
  const double own_cut = (usual_window_ - window) / usual_window_;
  if (rtt_fall < std::max(kLeastRttFall, own_cut / kExplainedByCut)) return false;
  return rounds_with_queue_ >= kRoundsToStand && round.least_delay < kLeastShrunk * usual_least_ &&
         round.mean_delay < kMeanShrunk * usual_mean_;
}

// Returns whether the queue has grown since it settled.
bool DrainSchedule::TrackGrowth(const Round& round) {
  usual_least_ += (round.least_delay - usual_least_) / 2;
  usual_mean_ += (round.mean_delay - usual_mean_) / 2;
  if (rounds_ <= kRoundsToSettle) {
    settled_least_ = std::max(settled_least_, usual_least_);
    return false;
  }
  settled_least_ *= kFading;
  return rounds_with_queue_ >= kRoundsToStand && usual_least_ > kGrown * settled_least_;
}

void DrainSchedule::OnDrained(Time began, bool emptied_queue) {
  if (failures_ == 0) first_failure_ = began;
  failures_ = emptied_queue ? 0 : std::min(failures_ + 1, kMostBackoffs);
  has_drained_ = true;
  drains_allowed_ = std::max(0.0, drains_allowed_ - 1);
  rounds_ = rounds_with_queue_ = 0;
  usual_least_ = usual_mean_ = settled_least_ = 0;
}

bool DrainSchedule::OthersKeepQueue(Time now) const {
  return failures_ > 0 && now - first_failure_ >= kTimeToSuspectOthers;
}

}  // namespace metaroce::cc
