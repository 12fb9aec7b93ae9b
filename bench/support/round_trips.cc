#include "bench/support/round_trips.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>

namespace metaroce::bench {
namespace {

// A bucket holds the values that agree in their ten leading bits.
constexpr int kLeadingBits = 10;
constexpr size_t kPerOctave = size_t{1} << (kLeadingBits - 1);

size_t BucketOf(uint64_t ns) {
  const auto shift = static_cast<size_t>(std::bit_width(ns >> kLeadingBits));
  return shift * kPerOctave + (ns >> shift);
}

uint64_t MiddleOf(size_t bucket) {
  const size_t shift = std::max<size_t>(bucket / kPerOctave, 1) - 1;
  return ((bucket - shift * kPerOctave) << shift) + (uint64_t{1} << shift) / 2;
}

}  // namespace

RoundTrips::RoundTrips(uint32_t legs) : legs_(legs), buckets_(BucketOf(UINT64_MAX) + 1) {}

void RoundTrips::Add(Duration round_trip) {
  const auto ns = static_cast<uint64_t>(round_trip.count());
  ++buckets_[BucketOf(ns)];
  ++count_;
  min_ns_ = std::min(min_ns_, ns);
  max_ns_ = std::max(max_ns_, ns);
  const double deviation = static_cast<double>(ns) - mean_ns_;
  mean_ns_ += deviation / static_cast<double>(count_);
  squares_ += deviation * (static_cast<double>(ns) - mean_ns_);
}

void RoundTrips::Merge(const RoundTrips& other) {
  if (other.count_ == 0) return;
  for (size_t i = 0; i < buckets_.size(); ++i) buckets_[i] += other.buckets_[i];
  min_ns_ = std::min(min_ns_, other.min_ns_);
  max_ns_ = std::max(max_ns_, other.max_ns_);
  const double weight =
      static_cast<double>(other.count_) / static_cast<double>(count_ + other.count_);
  const double difference = other.mean_ns_ - mean_ns_;
  squares_ += other.squares_ + difference * difference * static_cast<double>(count_) * weight;
  mean_ns_ += difference * weight;
  count_ += other.count_;
}

std::optional<Latency> RoundTrips::Summarize() const {
  if (count_ == 0) return std::nullopt;
  return Latency{.min_us = LegInUs(static_cast<double>(min_ns_)),
                 .max_us = LegInUs(static_cast<double>(max_ns_)),
                 .mean_us = LegInUs(mean_ns_),
                 .stdev_us = LegInUs(std::sqrt(squares_ / static_cast<double>(count_))),
                 .p50_us = LegInUs(PercentileNs(500)),
                 .p99_us = LegInUs(PercentileNs(990)),
                 .p999_us = LegInUs(PercentileNs(999))};
}

double RoundTrips::PercentileNs(uint64_t per_thousand) const {
  const uint64_t rank = (count_ * per_thousand + 999) / 1000;
  size_t bucket = 0;
  for (uint64_t seen = buckets_[0]; seen < rank;) seen += buckets_[++bucket];
  return static_cast<double>(std::clamp(MiddleOf(bucket), min_ns_, max_ns_));
}

}  // namespace metaroce::bench
