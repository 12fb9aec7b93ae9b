// Detects the port pairs of one QP that have failed without a link going down, and their recovery.
//
//   healthy --silent while another answers--> suspected --its probes go unanswered--> dead
//
// A timeout cannot tell a dead plane from a descheduled peer, unless it is far too long. So a pair
// is compared with the QP's other pairs. It is suspected only once a packet sent no earlier has
// been answered on another pair. It is then probed with pings, and is dead if another pair answers
// its probe and this one does not. Any answer makes it healthy again. A dead pair is probed for as
// long as the QP has traffic.
//
// A pair that loses far more packets than the others is treated as dead too. Its packets would get
// through in the end, but nearly every message would have to wait for one of them.

#ifndef METAROCE_TRANSPORT_PATH_SILENCE_WATCH_H_
#define METAROCE_TRANSPORT_PATH_SILENCE_WATCH_H_

#include <cstdint>
#include <vector>

#include "metaroce/config.h"
#include "metaroce/counters.h"
#include "metaroce/time.h"

namespace metaroce::transport {

class SilenceWatch {
 public:
  // A ping to send. One that tests a pair is as long as a full data packet, since a faulty path may
  // drop only long ones.
  struct Probe {
    uint32_t pair = 0;
    bool full_size = true;
  };

  SilenceWatch(const TransportConfig& config, Counters& counters)
      : config_(config), counters_(counters) {}

  // Pairs are numbered from 0 as they are added.
  void AddPair() { pairs_.emplace_back(); }

  bool dead(uint32_t pair) const { return pairs_[pair].state == State::kDead; }
  bool HeardSince(uint32_t pair, Time time) const { return pairs_[pair].answered >= time; }
  uint32_t last_heard() const { return last_heard_; }
  uint32_t lately_sent(uint32_t pair) const { return pairs_[pair].sent; }
  uint32_t lately_lost(uint32_t pair) const { return pairs_[pair].lost; }

  void OnSent(uint32_t pair, Time now, uint32_t packets);
  void OnLoss(uint32_t pair, Time now);
  // Something that was sent on the pair at `sent` has been answered. Returns whether it was dead.
  bool OnAnswer(uint32_t pair, Time sent, Time now);
  // Treats the pair as if something had been sent on it, so it is probed unless it answers soon.
  void ExpectAnswer(uint32_t pair, Time now) {
    if (pairs_[pair].waiting_from == kNever) pairs_[pair].waiting_from = now;
  }
  // Forgets the pair's silence, which has a known cause such as a port that is down.
  void Reset(uint32_t pair);

  // There may turn out to be nothing to do then.
  Time deadline() const { return deadline_; }
  // Appends the pings to send to `probes`, and returns whether a pair was found dead.
  bool HandleTimer(Time now, std::vector<Probe>& probes);

 private:
  enum class State : uint8_t { kHealthy, kSuspected, kLossy, kDead };

  struct Pair {
    Time last_sent = {};
    Time answered = Time::min();  // When the latest packet to be answered was sent.
    // Packets were sent after this time, and none of them has been answered.
    Time waiting_from = kNever;
    Time probed = {};
    // When another pair answered something that was sent after this pair's probes.
    Time other_answered_at = kNever;
    Duration rtt = Duration::zero();
    uint64_t packets_when_probed = 0;
    uint32_t sent = 0;  // Recent packets; see kLossHorizon.
    uint32_t lost = 0;
    State state = State::kHealthy;
  };

  bool LosesFarMore(const Pair& pair) const;
  Duration AnswerTimeout(const Pair& pair) const;
  Time NextStep(const Pair& pair) const;
  void Arm(Time now);

  const TransportConfig& config_;
  Counters& counters_;
  std::vector<Pair> pairs_;
  uint32_t last_heard_ = 0;
  Time answered_ = Time::min();  // The latest `answered` of any pair.
  Duration rtt_ = Duration::zero();
  uint64_t packets_ = 0;
  Time deadline_ = kNever;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_PATH_SILENCE_WATCH_H_
