#ifndef METAROCE_CC_TELEMETRY_LOSS_SORTER_H_
#define METAROCE_CC_TELEMETRY_LOSS_SORTER_H_

#include <cstdint>

#include "cc/telemetry/round.h"
#include "metaroce/congestion.h"

namespace metaroce::cc {

// Tells congestion from random loss. A queue or a policer drops only what exceeds its rate, and a
// bad link drops at any rate. So what is lost in a test, while the QP has drained its backlog and
// slowed down, is the path's random loss. Only what other rounds lose beyond that is congestion.
//
// A little loss counts as random without a test, so that it does not end a QP's start. After that
// it does not if the queue is at its longest.
class LossSorter {
 public:
  void SetMaxRandomLoss(double rate) { max_random_loss_ = rate; }

  double recent_rate() const { return recent_.rate(); }
  double random_rate() const;
  // The part of recent losses that is due to congestion.
  double congestive_share() const;

  // Call for each round outside a drain. Returns how many of its losses were due to congestion.
  double OnRound(const AckTally& tally, const Round& round, bool starting);
  // Either congestive loss has persisted, and may be random after all, or it is time to check that
  // what counts as random still is.
  bool WantsTest(const Round& round) const;
  bool CanTest(const Round& round) const;

  // Call for each round of a drain in which the queue was short.
  void OnTestRound(const AckTally& tally);
  bool TestNeedsMore() const;
  // Returns whether the recent loss has turned out to be random.
  bool EndTest();
  // Loss at this rate has stayed although the QP slowed down.
  void TakeForRandom(double rate);
  // Their result is in doubt, as when the base RTT falls and what seemed a short queue was not.
  void ForgetTests();

 private:
  static constexpr double kUntestedRandom = 0.02;
  static constexpr double kUntestedLosses = 3;
  static constexpr uint32_t kLossyRoundsBeforeTest = 3;
  static constexpr uint32_t kRoundsBeforeTest = 32;

  struct Count {
    double lost = 0;
    double sent = 0;

    double rate() const { return sent > 0 ? lost / sent : 0; }
    // Earlier packets fade, so that about the last `memory` count.
    void Add(const AckTally& tally, double memory);
  };

  double Explained(double random_rate) const;

  double max_random_loss_ = 0;
  // Over the last few dozen packets, the last few hundred, and the last few thousand.
  Count latest_;
  Count recent_;
  Count long_run_;
  Count test_;
  Count earlier_tests_;
  double random_ = kUntestedRandom;
  // Losses that random loss would have explained, and that did not occur.
  double credit_ = kUntestedLosses;
  double peak_delay_ = 0;
  uint32_t clean_rounds_ = 0;  // In a row.
  // Since the last test, and how many call for the next.
  uint32_t rounds_ = 0;
  uint32_t rounds_before_test_ = kRoundsBeforeTest;
  uint32_t lossy_rounds_ = 0;
  uint32_t lossy_rounds_before_test_ = kLossyRoundsBeforeTest;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_TELEMETRY_LOSS_SORTER_H_
