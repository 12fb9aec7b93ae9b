#ifndef METAROCE_CC_TELEMETRY_POLICER_H_
#define METAROCE_CC_TELEMETRY_POLICER_H_

#include <cstdint>
#include <limits>
#include <optional>

#include "metaroce/congestion.h"

namespace metaroce::cc {

// Follows the rate of a policer. That drops without delay, and on a short path even the least
// window is too fast for it. So when heavy loss goes on though there is no queue, the QP's rate is
// limited to what is delivered. The limit rises ever faster while nothing is lost, until it ends.
//
// Random loss would cut the limit for ever. A drain cannot tell it apart here: it holds too few
// packets, and other QPs at the same policer go on causing loss. But a policer's loss pauses once
// all have slowed down, and random loss stays through any number of cuts.
//
// Rates are in packets a nanosecond, and are measured over intervals of several rounds.
class Policer {
 public:
  static constexpr double kNoLimit = std::numeric_limits<double>::infinity();

  // What a round showed.
  struct Losses {
    double lost = 0;  // To congestion.
    double random_loss = 0;
    bool sees_queue = false;
    bool has_least_target = false;
  };

  struct Findings {
    bool cut = false;
    // Loss has paused for too long to be as random as `Losses` says.
    bool not_random = false;
    // The rate of loss that stayed however low the limit went.
    std::optional<double> random_loss = std::nullopt;
  };

  double limit() const { return limit_; }
  bool limits() const { return limit_ != kNoLimit; }
  // The lower of a round's rate and the last interval's, unless the round had too few packets.
  double DeliveryRate(uint32_t delivered, double rate) const;

  Findings OnRound(const QueuePairSignals& signals, const Losses& round);

 private:
  struct Interval {
    Duration elapsed = Duration::zero();
    uint32_t rounds = 0;
    double delivered = 0;
    double lost = 0;

    bool IsLongEnough() const;
  };

  // Since the limit was at its highest.
  struct Descent {
    double peak = kNoLimit;
    double longest_pause = 0;
    // Well below the peak.
    double sent = 0;
    double resent = 0;
  };

  // Since loss last paused.
  struct Plunge {
    double peak = 0;
    uint32_t cuts = 0;
    // Once it has ended the limit: what that was, and what has happened since.
    double limit = 0;
    std::optional<Interval> since = std::nullopt;
  };

  bool CutsAreFutile(const Interval& done);
  void TrackDescent(const AckTally& tally);
  // Returns the rate of loss, if the descent has not ended it.
  std::optional<double> JudgeDescent();
  Findings OnInterval(const Interval& done, const Losses& round);
  void Cut(const Interval& done, double random_loss, bool overwhelmed);
  void Raise(const Interval& interval);

  Interval interval_;
  Interval since_cut_;
  Descent descent_;
  Plunge plunge_;
  double pause_ = 0;  // Packets delivered since the last resend.
  double delivery_rate_ = kNoLimit;
  double limit_ = kNoLimit;
  double last_cut_ = 0;  // The limit just after it.
  double growth_ = 0;
  uint32_t lossy_intervals_ = 0;  // In a row.
  uint32_t rounds_with_queue_ = 0;
  uint32_t rounds_to_wait_ = 0;
  bool has_refuted_plunge_ = false;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_TELEMETRY_POLICER_H_
