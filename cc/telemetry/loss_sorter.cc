#include "cc/telemetry/loss_sorter.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace metaroce::cc {
namespace {

// Rates are estimated from few losses, and random losses come in clusters. So they explain kMargin
// times their rate, and what they did not use of that in the last kCreditPackets.
constexpr double kMargin = 1.5;
constexpr double kCreditPackets = 1000;

// The queue counts as full above this part of its peak, which fades in each round.
constexpr double kNearPeak = 0.7;
constexpr double kPeakDecay = 0.9999;

// A test goes on until it would have seen kWantedLosses at the earlier rate, taken as at most
// kHighRate, and counts from kLeastLosses. A rate below kLowRate is not worth one.
constexpr double kWantedLosses = 6;
constexpr double kLeastLosses = 3;
constexpr double kLowRate = 0.002;
constexpr double kHighRate = 0.04;
constexpr double kRoundsOfTest = 20;

// Random loss above this rate is tested again, at ever longer intervals.
constexpr double kRateWorthRetesting = 0.005;
constexpr uint32_t kMostRoundsBeforeTest = 2048;
constexpr uint32_t kMostLossyRoundsBeforeTest = 48;

}  // namespace

void LossSorter::Count::Add(const AckTally& tally, double memory) {
  const double packets = tally.delivered + tally.retransmissions;
  const double kept = memory / (memory + packets);
  lost = kept * lost + tally.retransmissions;
  sent = kept * sent + packets;
}

// It cannot be above all the loss that there is.
double LossSorter::random_rate() const {
  return std::min(random_, (long_run_.lost + 2) / (long_run_.sent + 1));
}

double LossSorter::Explained(double random_rate) const {
  return std::min(kMargin * random_rate, max_random_loss_);
}

double LossSorter::congestive_share() const {
  const double explained = Explained(random_rate());
  return recent_.rate() > explained ? 1 - explained / recent_.rate() : 0;
}

double LossSorter::OnRound(const AckTally& tally, const Round& round, bool starting) {
  peak_delay_ = std::max(round.standing_delay, kPeakDecay * peak_delay_);
  const bool full = !starting && round.sees_queue && round.standing_delay > kNearPeak * peak_delay_;
  const double explained =
      Explained(full ? std::min(random_rate(), earlier_tests_.rate()) : random_rate());
  credit_ = std::min(credit_, explained * kCreditPackets + (full ? 0 : kUntestedLosses));
  credit_ += explained * (tally.delivered + tally.retransmissions) - tally.retransmissions;
  const double congestive = std::max(0.0, -credit_);
  credit_ += congestive;

  latest_.Add(tally, 48);
  recent_.Add(tally, 512);
  long_run_.Add(tally, 4096);
  if (random_ > 3 * random_rate()) {  // The link has got better.
    random_ = 3 * random_rate();
    earlier_tests_ = {};
  }
  ++rounds_;
  clean_rounds_ = congestive > 0 ? 0 : clean_rounds_ + 1;
  if (congestive > 0) ++lossy_rounds_;
  if (clean_rounds_ > kRoundsBeforeTest) lossy_rounds_ = 0;
  // No test could show this much to be random.
  if (latest_.rate() > kMargin * max_random_loss_) rounds_ = lossy_rounds_ = 0;
  return congestive;
}

// Whether a test would be over in time. Its rounds hold only what the path does.
bool LossSorter::CanTest(const Round& round) const {
  const double packets = kRoundsOfTest * std::max(2.0, round.rate * round.base);
  return packets * recent_.rate() >= kLeastLosses && recent_.rate() > kLowRate;
}

bool LossSorter::WantsTest(const Round& round) const {
  if (!CanTest(round)) return false;
  return lossy_rounds_ >= lossy_rounds_before_test_ ||
         (rounds_ >= rounds_before_test_ && random_rate() > kRateWorthRetesting);
}

void LossSorter::OnTestRound(const AckTally& tally) {
  test_.lost += tally.retransmissions;
  test_.sent += tally.delivered + tally.retransmissions;
}

bool LossSorter::TestNeedsMore() const {
  return test_.sent * std::min(recent_.rate(), kHighRate) < kWantedLosses;
}

bool LossSorter::EndTest() {
  const Count test = std::exchange(test_, {});
  // After an overshoot, the resends of a test still overflow single paths.
  const bool counts = test.sent * recent_.rate() >= kLeastLosses &&
                      std::max(test.rate(), recent_.rate()) <= kMargin * max_random_loss_;
  const bool stayed = counts && test.lost >= kLeastLosses && test.rate() >= recent_.rate() / 2;
  if (counts) {
    // Earlier tests count less, and not at all if this one is far below them.
    const bool differs = test.lost + kLeastLosses < test.sent * earlier_tests_.rate() / 2;
    const double kept = differs ? 0 : 0.75;
    earlier_tests_ = {kept * earlier_tests_.lost + test.lost,
                      kept * earlier_tests_.sent + test.sent};
    random_ = std::min(earlier_tests_.rate(), stayed ? 1 : std::max(random_, kUntestedRandom));
  }
  if (stayed) {
    // The rate before the test is from more packets, and is taken as far as the test allows.
    const double at_most = (test.lost + std::sqrt(test.lost)) / test.sent;
    TakeForRandom(std::min(recent_.rate(), at_most));
  }
  if (lossy_rounds_ >= lossy_rounds_before_test_) {
    lossy_rounds_before_test_ =
        stayed ? kLossyRoundsBeforeTest
               : std::min(2 * lossy_rounds_before_test_, kMostLossyRoundsBeforeTest);
    rounds_before_test_ = kRoundsBeforeTest;
  } else if (rounds_ >= rounds_before_test_) {
    rounds_before_test_ = std::min(4 * rounds_before_test_, kMostRoundsBeforeTest);
  }
  rounds_ = lossy_rounds_ = 0;
  return stayed;
}

void LossSorter::TakeForRandom(double rate) {
  random_ = std::max(random_, rate);
  credit_ = Explained(random_rate()) * kCreditPackets / 2;
}

void LossSorter::ForgetTests() {
  test_ = earlier_tests_ = {};
  random_ = std::min(random_, kUntestedRandom);
}

}  // namespace metaroce::cc
