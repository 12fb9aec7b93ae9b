#include "transport/path/silence_watch.h"

#include <algorithm>

namespace metaroce::transport {
namespace {

// Long enough for a tail probe to be sent and answered first.
constexpr int kAnswerTimeoutRtts = 4;
// Each takes another path, so that neither random loss nor one bad switch makes a pair seem dead.
constexpr int kProbesWhenSuspected = 3;
// A QP that sent fewer packets than this since its last probe of a dead pair waits kQuietIntervals
// times as long for the next, so that thousands of quiet QPs do not fill a link with probes.
constexpr uint64_t kPacketsPerProbe = 64;
constexpr int kQuietIntervals = 20;

// A pair's counts of sent and lost packets are halved when this many have been sent.
constexpr uint32_t kLossHorizon = 256;
constexpr uint32_t kLeastLosses = 8;
constexpr uint32_t kLossRatio = 4;

// Follows a rise in RTT at once, and a fall slowly.
void TrackPeak(Duration& rtt, Duration sample) { rtt = std::max(sample, rtt - rtt / 16); }

}  // namespace

void SilenceWatch::OnSent(uint32_t pair, Time now, uint32_t packets) {
  Pair& state = pairs_[pair];
  state.last_sent = now;
  state.waiting_from = std::min(state.waiting_from, now);
  packets_ += packets;
  state.sent += packets;
  if (state.sent < kLossHorizon) return;
  state.sent /= 2;
  state.lost /= 2;
}

void SilenceWatch::OnLoss(uint32_t pair, Time now) {
  Pair& state = pairs_[pair];
  if (++state.lost < kLeastLosses || state.state == State::kDead || !LosesFarMore(state)) return;
  state.state = State::kLossy;
  state.probed = deadline_ = now;
}

// Congestion can hit one plane after another, so only about a quarter may be given up for loss.
bool SilenceWatch::LosesFarMore(const Pair& pair) const {
  if (std::min(pair.lost, pair.sent) <= config_.max_plane_loss * pair.sent) return false;
  uint64_t sent = 0;
  uint64_t lost = 1;
  size_t given_up = 0;
  for (const Pair& other : pairs_) {
    if (&other == &pair) continue;
    given_up += other.state >= State::kLossy ? 1 : 0;
    sent += other.sent;
    lost += other.lost;
  }
  return 4 * given_up < pairs_.size() && pair.lost * sent > kLossRatio * lost * pair.sent;
}

bool SilenceWatch::OnAnswer(uint32_t pair, Time sent, Time now) {
  Pair& state = pairs_[pair];
  TrackPeak(state.rtt, now - sent);
  TrackPeak(rtt_, now - sent);
  state.answered = std::max(state.answered, sent);
  state.waiting_from = state.last_sent > state.answered ? state.answered : kNever;
  answered_ = std::max(answered_, sent);
  last_heard_ = pair;

  const bool was_dead = state.state == State::kDead;
  if (was_dead) ++counters_.plane_recoveries;
  if (state.state != State::kLossy) state.state = State::kHealthy;
  if (pairs_.size() > 1) Arm(now);
  return was_dead;
}

void SilenceWatch::Reset(uint32_t pair) {
  Pair& state = pairs_[pair];
  state.state = State::kHealthy;
  state.waiting_from = kNever;
  state.last_sent = {};
}

Duration SilenceWatch::AnswerTimeout(const Pair& pair) const {
  return kAnswerTimeoutRtts * std::max({pair.rtt, rtt_, Duration(1)});
}

Time SilenceWatch::NextStep(const Pair& pair) const {
  switch (pair.state) {
    case State::kHealthy:
      return pair.waiting_from <= answered_ ? pair.waiting_from + AnswerTimeout(pair) : kNever;
    case State::kSuspected:
      return pair.other_answered_at != kNever ? pair.other_answered_at + AnswerTimeout(pair)
                                              : kNever;
    case State::kLossy:
      return pair.probed;
    case State::kDead:
      break;
  }
  if (packets_ == pair.packets_when_probed) return kNever;
  const bool busy = packets_ - pair.packets_when_probed >= kPacketsPerProbe;
  return pair.probed + config_.probe_interval * (busy ? 1 : kQuietIntervals);
}

void SilenceWatch::Arm(Time now) {
  deadline_ = kNever;
  for (Pair& pair : pairs_) {
    if (pair.state == State::kSuspected && answered_ >= pair.probed) {
      pair.other_answered_at = std::min(pair.other_answered_at, now);
    }
    deadline_ = std::min(deadline_, NextStep(pair));
  }
}

bool SilenceWatch::HandleTimer(Time now, std::vector<Probe>& probes) {
  bool died = false;
  bool suspected = false;
  for (uint32_t id = 0; id < pairs_.size(); ++id) {
    Pair& pair = pairs_[id];
    if (now < NextStep(pair)) continue;
    if (pair.state == State::kSuspected || pair.state == State::kLossy) {
      pair.state = State::kDead;
      pair.sent = pair.lost = 0;
      ++counters_.plane_failures;
      died = true;
      continue;
    }
    if (pair.state == State::kHealthy) {
      // A pair is suspected only because another answered later, which is never so for this one.
      if (id == last_heard_) {
        pair.waiting_from = now;
        continue;
      }
      pair.state = State::kSuspected;
      pair.other_answered_at = kNever;
      suspected = true;
    }
    probes.insert(probes.end(), pair.state == State::kSuspected ? kProbesWhenSuspected : 1, {id});
    pair.probed = now;
    pair.packets_when_probed = packets_;
  }
  if (suspected) probes.push_back({last_heard_, /*full_size=*/false});
  Arm(now);
  return died;
}

}  // namespace metaroce::transport
