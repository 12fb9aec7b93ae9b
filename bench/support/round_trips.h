#ifndef METAROCE_BENCH_SUPPORT_ROUND_TRIPS_H_
#define METAROCE_BENCH_SUPPORT_ROUND_TRIPS_H_

#include <cstdint>
#include <optional>

#include "base/histogram.h"
#include "metaroce/time.h"

namespace metaroce::bench {

// All of one leg of a round trip.
struct Latency {
  double min_us = 0;
  double max_us = 0;
  double mean_us = 0;
  double stdev_us = 0;
  double p50_us = 0;
  double p99_us = 0;
  double p999_us = 0;
};

// Summarises any number of round trips in fixed memory. Percentiles come from a histogram and are
// within 0.1% of a sample; the other figures are exact.
class RoundTrips {
 public:
  // As perftest does, a ping-pong counts as two legs, and a read or an atomic as one.
  explicit RoundTrips(uint32_t legs = 2) : legs_(legs) {}

  void Add(Duration round_trip);
  void Merge(const RoundTrips& other);

  uint64_t count() const { return ns_.count(); }
  // Nothing if there are no samples.
  std::optional<Latency> Summarize() const;

 private:
  uint32_t legs_;
  Histogram ns_;
  // Welford's running mean, and sum of squared deviations from it.
  double mean_ns_ = 0;
  double squares_ = 0;
};

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_SUPPORT_ROUND_TRIPS_H_
