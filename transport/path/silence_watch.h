// Finds the port pairs of one QP that have failed without a sign, and finds them again when they
// return.
//
//   well --silent while another answers--> doubted --its probes go unanswered--> dead
//
// A timeout cannot tell a dead plane from a descheduled peer, unless it is far too long. So a pair
// is judged against its siblings: it is doubted only once something sent no earlier has been
// answered elsewhere, and found dead only once a sibling has answered a probe and it has not. Any
// answer makes it well. A dead pair is probed for as long as the QP has traffic.
//
// A pair that loses far more than its siblings is given up in the same way. Its packets would get
// through in the end, but nearly every message would wait for one of them.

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
  // A ping to send. One that tests a pair is as long as a full packet, since only those may be
  // lost.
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
  // Has the pair probed unless it answers soon, as if something had been sent on it.
  void Question(uint32_t pair, Time now) {
    if (pairs_[pair].waiting_from == kNever) pairs_[pair].waiting_from = now;
  }
  // The pair's silence has a known cause.
  void Excuse(uint32_t pair);

  // May be early.
  Time deadline() const { return deadline_; }
  // Adds to `probes`, and returns whether a pair was found dead.
  bool HandleTimer(Time now, std::vector<Probe>& probes);

 private:
  enum class State : uint8_t { kWell, kDoubted, kLossy, kDead };

  struct Pair {
    Time last_sent = {};
    Time answered = Time::min();  // When the latest packet to be answered was sent.
    Time waiting_from = kNever;  // Nothing sent after this has been answered, though some was sent.
    Time probed = {};
    Time witnessed = kNever;  // When a sibling answered something sent after the probes.
    Duration rtt = Duration::zero();
    uint64_t packets_when_probed = 0;
    uint32_t sent = 0;  // These two lately.
    uint32_t lost = 0;
    State state = State::kWell;
  };

  bool LosesFarMore(const Pair& pair) const;
  Duration Patience(const Pair& pair) const;
  Time NextStep(const Pair& pair) const;
  void Arm(Time now);

  const TransportConfig& config_;
  Counters& counters_;
  std::vector<Pair> pairs_;
  uint32_t last_heard_ = 0;
  Time answered_ = Time::min();  // The latest of the pairs'.
  Duration rtt_ = Duration::zero();
  uint64_t packets_ = 0;
  Time deadline_ = kNever;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_PATH_SILENCE_WATCH_H_
