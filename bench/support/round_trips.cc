#include "bench/support/round_trips.h"

#include <cmath>

namespace metaroce::bench {

void RoundTrips::Add(Duration round_trip) {
  const auto ns = static_cast<uint64_t>(round_trip.count());
  ns_.Add(ns);
  const double deviation = static_cast<double>(ns) - mean_ns_;
  mean_ns_ += deviation / static_cast<double>(count());
  squares_ += deviation * (static_cast<double>(ns) - mean_ns_);
}

void RoundTrips::Merge(const RoundTrips& other) {
  if (other.count() == 0) return;
  const double weight =
      static_cast<double>(other.count()) / static_cast<double>(count() + other.count());
  const double difference = other.mean_ns_ - mean_ns_;
  squares_ += other.squares_ + difference * difference * static_cast<double>(count()) * weight;
  mean_ns_ += difference * weight;
  ns_.Merge(other.ns_);
}

std::optional<Latency> RoundTrips::Summarize() const {
  if (count() == 0) return std::nullopt;
  const auto leg_in_us = [this](auto ns) { return static_cast<double>(ns) / (1000.0 * legs_); };
  return Latency{.min_us = leg_in_us(ns_.min()),
                 .max_us = leg_in_us(ns_.max()),
                 .mean_us = leg_in_us(mean_ns_),
                 .stdev_us = leg_in_us(std::sqrt(squares_ / static_cast<double>(count()))),
                 .p50_us = leg_in_us(ns_.Percentile(500)),
                 .p99_us = leg_in_us(ns_.Percentile(990)),
                 .p999_us = leg_in_us(ns_.Percentile(999))};
}

}  // namespace metaroce::bench
