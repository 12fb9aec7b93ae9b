#include <gtest/gtest.h>

#include <chrono>

#include "bench/perf/meter.h"
#include "bench/perf/result.h"
#include "bench/support/round_trips.h"

namespace metaroce::bench {
namespace {

using namespace std::chrono_literals;

Latency Summary(const RoundTrips& round_trips) {
  return round_trips.Summarize().value_or(Latency{});
}

TEST(RoundTripsTest, HasNoSummaryWithoutSamples) { EXPECT_FALSE(RoundTrips().Summarize()); }

TEST(RoundTripsTest, ReportsHalfOfEachRoundTrip) {
  RoundTrips round_trips;
  for (int i = 1000; i >= 1; --i) round_trips.Add(i * 2us);
  const Latency latency = Summary(round_trips);
  EXPECT_EQ(latency.min_us, 1);
  EXPECT_EQ(latency.max_us, 1000);
  EXPECT_NEAR(latency.mean_us, 500.5, 1e-6);
  EXPECT_NEAR(latency.stdev_us, 288.675, 1e-3);
  EXPECT_NEAR(latency.p50_us, 500, 0.5);
  EXPECT_NEAR(latency.p99_us, 990, 0.99);
  EXPECT_NEAR(latency.p999_us, 999, 0.999);
}

TEST(RoundTripsTest, MergesAsIfAllHadBeenAddedToOne) {
  RoundTrips low;
  RoundTrips high;
  for (int i = 1; i <= 1000; ++i) (i <= 300 ? low : high).Add(i * 2us);
  high.Merge(low);
  high.Merge(RoundTrips());
  const Latency latency = Summary(high);
  EXPECT_EQ(latency.min_us, 1);
  EXPECT_NEAR(latency.mean_us, 500.5, 1e-6);
  EXPECT_NEAR(latency.stdev_us, 288.675, 1e-3);
  EXPECT_NEAR(latency.p50_us, 500, 0.5);
}

TEST(RoundTripsTest, ReportsTheWholeOfARoundTripOfOneLeg) {
  RoundTrips round_trips(/*legs=*/1);
  round_trips.Add(8us);
  EXPECT_EQ(Summary(round_trips).p50_us, 8);
}

TEST(CountedSinceTest, CoversThePlanesAndTheHistogram) {
  Counters before = {.acks_sent = 1};
  Counters after = {.acks_sent = 3};
  before.planes.back().bytes_sent = before.rtt_histogram.back() = 2;
  after.planes.back().bytes_sent = after.rtt_histogram.back() = 7;
  const Counters counted = CountedSince(before, after);
  EXPECT_EQ(counted.acks_sent, 2);
  EXPECT_EQ(counted.planes.back().bytes_sent, 5);
  EXPECT_EQ(counted.rtt_histogram.back(), 5);
}

TEST(RoundTripsTest, APercentileIsWithinATenthOfAPercentAtAnyScale) {
  for (Duration sample = 1ns; sample < 1h; sample += sample / 2 + 1ns) {
    RoundTrips round_trips;
    for (const Duration each : {Duration(0), sample, Duration(2h)}) round_trips.Add(each);
    const double half_us = Seconds(sample) * 0.5e6;
    EXPECT_NEAR(Summary(round_trips).p50_us, half_us, half_us / 1000);
  }
}

TEST(RoundTripsTest, OneSampleIsEveryPercentile) {
  RoundTrips round_trips;
  round_trips.Add(123'456ns);
  EXPECT_EQ(Summary(round_trips).p50_us, 61.728);
  EXPECT_EQ(Summary(round_trips).p999_us, 61.728);
}

TEST(MeterTest, TheLongestStallMayComeBeforeTheFirstCompletion) {
  const Time start(1s);
  Meter meter(start);
  meter.Add(start + 7ms, 1);
  meter.Add(start + 9ms, 1);
  EXPECT_EQ(meter.longest_stall(), 7ms);
  meter.Add(start + 30ms, 0);
  EXPECT_EQ(meter.longest_stall(), 21ms);
  EXPECT_EQ(meter.elapsed(), 30ms);
}

TEST(MeterTest, ABunchOfCompletionsIsNotAPeak) {
  const Time start(1s);
  Meter meter(start);
  meter.Add(start + 100ms, 10);
  meter.Add(start + 101ms, 49);
  meter.Add(start + 200ms, 1);
  meter.Add(start + 300ms, 20);
  EXPECT_DOUBLE_EQ(meter.peak_per_s(), 500);
}

}  // namespace
}  // namespace metaroce::bench
