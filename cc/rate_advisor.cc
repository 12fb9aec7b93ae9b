#include "cc/rate_advisor.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

namespace metaroce::cc {
namespace {

// A sender that is silent for one to two of these no longer counts.
constexpr Duration kEpoch = std::chrono::microseconds(200);
// How long other shards count a shard's load. It ends an epoch only when it is driven, so this
// allows for a late one.
constexpr Duration kLoadLifetime = 3 * kEpoch;
constexpr double kBoostStep = 1.25;
// Fractions of the capacity. While the arrival rate is between them, the boost does not change.
constexpr double kUnderused = 0.85;
constexpr double kFull = 0.95;

// The factor by which the processing rate might rise if senders sent faster.
constexpr double kMaxSpeedUp = 4;
constexpr uint64_t kDrainSampleBits = uint64_t{8} << 20;
constexpr Duration kDrainPeriod = std::chrono::milliseconds(100);

double Gbps(uint64_t bits, Duration time) {
  return static_cast<double>(bits) / static_cast<double>(std::max(time, Duration(1)).count());
}

}  // namespace

void RateAdvisor::OnBurst(Time now, bool empty) {
  // More was waiting when the last burst was done, so the time between was all spent on that one.
  if (!empty && burst_bits_ > 0 && now > last_burst_) MeasureDrain(now - last_burst_);
  last_burst_ = now;
  caught_up_ = caught_up_ || empty;
  epoch_bits_ += std::exchange(burst_bits_, 0);
  if (now - epoch_began_ >= kEpoch) EndEpoch(now);
  if (const uint64_t raises = device_load_.raises(); raises != raises_seen_) {
    raises_seen_ = raises;
    others_ = device_load_.Others(shard_, now);
  }
}

void RateAdvisor::MeasureDrain(Duration busy) {
  busy_bits_ += burst_bits_;
  busy_time_ += busy;
  if (busy_bits_ < kDrainSampleBits) return;
  const double gbps = Gbps(std::exchange(busy_bits_, 0), std::exchange(busy_time_, {}));
  drain_gbps_[0] = std::max(drain_gbps_[0], gbps);
}

void RateAdvisor::Recount(SenderEntry& entry, bool has_more) {
  if (entry.epoch_ + 1 >= epoch_) --senders_[entry.epoch_ % 2];
  entry.epoch_ = has_more ? epoch_ : 0;
  if (has_more) ++senders_[epoch_ % 2];
  // A fall waits for the end of the epoch, so senders that come and go seldom disturb other shards.
  if (senders() <= senders_told_) return;
  senders_told_ = senders();
  device_load_.RaiseSenders(shard_, senders_told_);
  ++raises_seen_;
}

void RateAdvisor::EndEpoch(Time now) {
  const Duration length = now - std::exchange(epoch_began_, now);
  const double arrived = Gbps(std::exchange(epoch_bits_, 0), length);
  // The capacity is at least the rate that did arrive, even if the samples are lower.
  if (drain_gbps_[0] + drain_gbps_[1] > 0 && arrived > std::max(drain_gbps_[0], drain_gbps_[1])) {
    drain_gbps_[0] = arrived;
  }
  others_ = device_load_.Others(shard_, now);
  const double on_links = arrived + others_.gbps;
  const double capacity = capacity_gbps();
  const bool caught_up = std::exchange(caught_up_, false);
  const bool by_link = capacity == link_share_gbps();
  if (std::exchange(marked_, false) || (by_link ? on_links >= kFull * link_gbps_ : !caught_up)) {
    boost_ /= kBoostStep * kBoostStep;
  } else if (!by_link || on_links < kUnderused * link_gbps_) {
    boost_ *= kBoostStep;
  }

  for (int epochs = length >= 2 * kEpoch ? 2 : 1; epochs > 0; --epochs) senders_[++epoch_ % 2] = 0;
  senders_told_ = senders();
  device_load_.Set(shard_, {senders_told_, arrived}, now + kLoadLifetime);
  const double most = std::max(senders(), 1U) * (capacity > 0 ? ceiling_gbps() / capacity : 1);
  boost_ = std::clamp(boost_, 1.0, most);

  if (const Duration age = now - period_began_; age >= kDrainPeriod) {
    period_began_ = now;
    drain_gbps_ = {0, age < 2 * kDrainPeriod ? drain_gbps_[0] : 0};
  }
}

double RateAdvisor::link_share_gbps() const {
  if (others_.senders == 0) return link_gbps_;
  const uint32_t own = std::max(senders(), 1U);
  return link_gbps_ * own / (own + others_.senders);
}

double RateAdvisor::CapacityGbps(double link_gbps) const {
  const double drain = std::max(drain_gbps_[0], drain_gbps_[1]);
  return drain > 0 && link_gbps > 0 ? std::min(drain, link_gbps) : std::max(drain, link_gbps);
}

double RateAdvisor::ceiling_gbps() const {
  const double possible = kMaxSpeedUp * CapacityGbps(link_gbps_);
  return link_gbps_ > 0 ? std::min(link_gbps_, possible) : possible;
}

uint16_t RateAdvisor::Hint() const {
  const double share = std::min(ceiling_gbps(), capacity_gbps() * boost_ / std::max(senders(), 1U));
  return static_cast<uint16_t>(std::min<double>(std::ceil(share), UINT16_MAX));
}

}  // namespace metaroce::cc
