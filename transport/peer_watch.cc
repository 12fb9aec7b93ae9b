#include "transport/peer_watch.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "transport/qp/advertiser.h"
#include "transport/qp/retries.h"

namespace metaroce::transport {
namespace {

// Two periods and the confirming rounds take 1.2 s in all, which allows for one lost hello.
constexpr Duration kPeriod = std::chrono::milliseconds(400);
constexpr Duration kRoundPeriod = std::chrono::milliseconds(50);
constexpr uint32_t kRounds = 8;
// Enough that neither loss nor one bad path makes a plane seem silent.
constexpr int kSurveyHellos = 4;
constexpr Duration kLeastSurveyWait = std::chrono::milliseconds(100);

// The low half of a challenge is a timestamp, with the path in these bits.
constexpr uint32_t kPathMask = kMaxPlanes - 1;
constexpr Duration kMostUnconfirmedRtt = std::chrono::milliseconds(400);

}  // namespace

PeerWatch::PeerWatch(const ConnectionContext& context, uint32_t key)
    : engine_(context.engine),
      id_(context.peer_device),
      key_(key),
      asked_qp_(AskedQp(context.theirs.number)) {
  PortSet reached = 0;
  for (const PortPair& pair : context.initial_pairs) {
    if ((reached & PortBit(pair.remote)) != 0) continue;
    reached |= PortBit(pair.remote);
    paths_.push_back({context.peer_planes[pair.remote], 0, pair.local,
                      static_cast<uint8_t>(context.config.ack_dscp << 2)});
  }
}

void PeerWatch::OnAnswer(Time now, const wire::Hello& answer) {
  const auto low_half = static_cast<uint32_t>(answer.response);
  const uint32_t path = low_half & kPathMask;
  if (path >= paths_.size()) return;
  if (id_ != 0 && answer.device != id_) {
    closed_ |= PortBit(path);
    return;
  }
  // The device is alive, so paths that reported it closed are unreliable until they answer again.
  answering_ = (answering_ & ~std::exchange(closed_, 0)) | PortBit(path);
  unanswered_ &= ~PortBit(path);
  silent_ &= ~PortBit(path);
  answered_ = true;
  rounds_ = 0;
  Measure(now, now - wire::Timestamp(low_half & ~kPathMask).AgeAt(now), path);
}

void PeerWatch::Measure(Time now, Time asked, uint32_t path) {
  latest_rtt_ = now - asked;
  least_rtt_ = std::min(least_rtt_, latest_rtt_);
  if (asked + Duration(kPathMask) >= first_answer_at_) measured_twice_ = true;
  if (first_answer_at_ != kNever) return;
  first_answer_at_ = now;
  // A slow first answer may have waited for either process.
  if (latest_rtt_ > kPromptAnswer) Ask(now, path);
}

Duration PeerWatch::round_trip() const {
  if (first_answer_at_ == kNever) return Duration::zero();
  return measured_twice_ ? least_rtt_ : std::min(least_rtt_, kMostUnconfirmedRtt);
}

void PeerWatch::OnClosed(const Endpoint& listener) {
  for (size_t path = 0; path < paths_.size(); ++path) {
    if (paths_[path].peer == listener) closed_ |= PortBit(path);
  }
}

void PeerWatch::OnReplaced(const Route& from, bool had_answered) {
  for (size_t path = 0; path < paths_.size(); ++path) {
    if (paths_[path].peer.host != from.peer.host) continue;
    closed_ |= PortBit(path);
    if (had_answered) answering_ |= PortBit(path);
  }
}

void PeerWatch::Survey(Time now, Time driven_at) {
  // Another implementation answers no hello.
  if (id_ == 0 || !CanJudgeSurvey(driven_at)) return;
  silent_ = std::exchange(unanswered_, 0);
  surveyed_at_ = now;
  for (int i = 0; i < kSurveyHellos; ++i, ++entropy_) {
    for (uint32_t path = 0; path < paths_.size(); ++path) {
      if (Ask(now, path)) unanswered_ |= PortBit(path);
    }
  }
}

bool PeerWatch::CanJudgeSurvey(Time driven_at) const {
  return driven_at >= surveyed_at_ + kLeastSurveyWait + 2 * latest_rtt_;
}

bool PeerWatch::IsSilent(const Endpoint& peer, Time driven_at) const {
  const size_t path = std::ranges::find(paths_, peer, &Route::peer) - paths_.begin();
  return path < paths_.size() &&
         ((CanJudgeSurvey(driven_at) ? unanswered_ : silent_) & PortBit(path)) != 0;
}

Time PeerWatch::Tick(Time now) {
  ++ticks_;
  ++entropy_;
  if (std::exchange(answered_, false) && closed_ == 0) {
    Ask(now, ticks_ % paths_.size());
    return now + kPeriod;
  }
  for (uint32_t path = 0; path < paths_.size(); ++path) Ask(now, path);
  const bool on_all = closed_ == (1U << paths_.size()) - 1;
  if (!on_all && (closed_ & answering_) == 0) return now + kPeriod;
  if (rounds_++ == 0) suspected_at_ = now;
  // A path that is not closed must have time to answer: the rounds then last two round trips.
  return now + (on_all ? kRoundPeriod : std::max(kRoundPeriod, 2 * latest_rtt_ / kRounds));
}

std::optional<Time> PeerWatch::TakeEnd() {
  if (rounds_ <= kRounds) return std::nullopt;
  rounds_ = 0;
  closed_ = 0;
  return suspected_at_;
}

bool PeerWatch::Ask(Time now, uint32_t path) {
  Route route = paths_[path];
  if ((engine_.ports.up() & PortBit(route.plane)) == 0) return false;
  // A drained port sends nothing, unless the peer is suspected and an answer could clear it.
  if ((engine_.ports.ready() & PortBit(route.plane)) == 0 && closed_ == 0) return false;
  route.entropy = entropy_;
  const uint32_t low_half = (wire::Timestamp(now).value() & ~kPathMask) | path;
  SendHello(engine_, asked_qp_, AskingQp(engine_.info.instance),
            {.wants_answer = true, .challenge = uint64_t{key_} << 32 | low_half}, route);
  return true;
}

}  // namespace metaroce::transport
