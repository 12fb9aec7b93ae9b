#ifndef METAROCE_CC_LOSS_SORTER_H_
#define METAROCE_CC_LOSS_SORTER_H_

#include <algorithm>
#include <utility>

#include "metaroce/congestion.h"

namespace metaroce::cc {

// Tells congestion from random loss. A queue drops only when it is long, and a bad link drops at
// any time. So the loss rate of the rounds with a short queue is the path's random loss, and only
// what the other rounds lose beyond that is due to congestion.
//
// Mistaking random loss for congestion corrects itself: the queue gets shorter, and the loss stays.
// The opposite mistake would not, so the estimate of random loss decays until it is next measured.
class LossSorter {
 public:
  // Call once a round, with its mean queueing delay and the delay that bursts alone cause.
  void Update(const AckTally& round, double delay, double burst_delay) {
    peak_delay_ = std::max(delay, kPeakDecay * peak_delay_);
    // A loss shows a round or two after the queue that caused it.
    const bool was_short =
        std::exchange(short_queue_, delay <= std::max(peak_delay_ / 2, burst_delay));
    all_.Add(round);
    if (short_queue_ && was_short) {
      random_.Add(round);
    } else {
      random_.Fade(kFading);
    }
  }

  double rate() const { return all_.value(); }
  // The part of rate() that is due to congestion. A policer drops with no queue at all, and is
  // recognised only by a rate above `max_random_loss`.
  double Excess(double max_random_loss) const {
    const double explained = short_queue_ ? 1 : kMargin * random_.value() + kNoise;
    return std::max(0.0, rate() - std::min(explained, max_random_loss));
  }

 private:
  // Factors applied in each round.
  static constexpr double kPeakDecay = 0.96;
  static constexpr double kFading = 0.95;
  // Margins for error, since both rates are estimated from few losses.
  static constexpr double kMargin = 1.5;
  static constexpr double kNoise = 0.002;

  // A loss rate over about the last thousand packets.
  class Rate {
   public:
    void Add(const AckTally& round) {
      const double sent = round.delivered + round.retransmissions;
      const double kept = 1024 / (1024 + sent);
      lost_ = kept * lost_ + round.retransmissions;
      sent_ = kept * sent_ + sent;
    }
    void Fade(double factor) { lost_ *= factor; }
    double value() const { return lost_ / sent_; }

   private:
    double lost_ = 0;
    double sent_ = 64;  // So that one early loss is not a high rate.
  };

  Rate all_;
  Rate random_;
  double peak_delay_ = 0;
  bool short_queue_ = true;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_LOSS_SORTER_H_
