#include "transport/qp/peer_budget.h"

#include <chrono>

namespace metaroce::transport {
namespace {

// The delivery rate is measured over a round trip, and over at least this long.
constexpr Duration kLeastPeriod = std::chrono::milliseconds(2);
constexpr double kRoomToGrow = 1.25;
constexpr double kDecay = 0.9;  // Of the peaks, in each period.
// Without a hint, this much loss may be the socket's, and the peer counts as slow for a while.
constexpr double kOverflowLoss = 0.03;
constexpr int kPeriodsOfDoubt = 128;
// A window that doubles is four times what was delivered in the last whole round trip.
constexpr double kMostGrowth = 3;
constexpr double kLeastGrowth = 1.0 / 256;

// The time between pauses.
constexpr Duration kMeasureInterval = std::chrono::milliseconds(50);
constexpr int kMeasureIntervalRoundTrips = 8;

}  // namespace

void PeerBudget::OnSent(Time now, uint32_t packets) {
  if (pause_ && in_flight_ <= pause_->until_in_flight) {
    pause_.reset();
    resumed_ = measure_at_ = now;
  }
  // Far below the capacity, nothing depends on the count.
  if (round_trip_ == Duration::max() || in_flight_ + packets < capacity_ / 8) return;
  if (slices_.empty() || now >= slices_[slices_.size() - 1].end) {
    slices_.Push({.end = now + round_trip_ / kSlicesPerRoundTrip});
  }
  slices_[slices_.size() - 1].packets += packets;
  on_path_ += packets;
}

void PeerBudget::Advance(Time now) {
  for (; !slices_.empty() && now - slices_.front().end >= round_trip_; slices_.Pop()) {
    on_path_ -= slices_.front().packets;
  }
  if (pause_ && now >= pause_->give_up_at) pause_.reset();
}

void PeerBudget::EndPeriod(Time now, const AckSample& ack) {
  const Period period = std::exchange(period_, {now, now + std::max(round_trip_, kLeastPeriod)});
  const auto ns = [](Duration duration) { return static_cast<double>(duration.count()); };
  const double rate = period.delivered / std::max(1.0, ns(now - period.start));
  peak_rate_ = std::max(rate, kDecay * peak_rate_);
  // A peer that is never busy for long has no hint. One of 1 Gbit/s may have been rounded up.
  const bool lossy = in_flight_ > share() && period.resent > kOverflowLoss * period.delivered;
  periods_of_doubt_ = lossy ? kPeriodsOfDoubt : std::max(periods_of_doubt_ - 1, 0);
  const bool kept_up = peer_keeps_up_;
  peer_keeps_up_ = ack.hint_gbps == 0 ? periods_of_doubt_ == 0
                                      : ack.hint_gbps > std::max(1.0, 2 * peak_rate_ * 8 * ack.mtu);
  const double mean_rtt = ns(period.rtt_sum) / std::max(period.delivered, 1U);
  const double size = rate * (peer_keeps_up_ ? kRoomToGrow * mean_rtt : ns(round_trip_));
  const bool was_wrong = kept_up && !peer_keeps_up_;
  const double path = was_wrong ? size : std::max(size, kDecay * static_cast<double>(path_size_));
  path_size_ = static_cast<uint64_t>(path);

  // What is sent beyond the peer's rate shows only a round trip later, so growth resumes gently.
  const bool backlog = !peer_keeps_up_ && rate * (mean_rtt - ns(round_trip_)) > share() / 4.0;
  growth_ = backlog ? 0 : std::clamp(2 * growth_, kLeastGrowth, 1.0);
  most_on_path_ = static_cast<uint64_t>(path + growth_ * (kMostGrowth * path + share()));
}

void PeerBudget::Measure(Time now, Duration sample) {
  if (resumed_ && now - sample < *resumed_) return;
  if (resumed_) {
    resumed_.reset();
    // One sample may be long only because either process was descheduled.
    round_trip_ = std::max(round_trip_, std::min(sample, std::exchange(last_measured_, sample)));
  } else {
    pause_ = {in_flight_ - std::min(in_flight_, share()), now + 2 * sample};
  }
  measure_at_ = now + std::max(kMeasureInterval, kMeasureIntervalRoundTrips * sample);
}

}  // namespace metaroce::transport
