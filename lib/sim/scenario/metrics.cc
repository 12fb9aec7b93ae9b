#include "lib/sim/scenario/metrics.h"

#include <algorithm>
#include <cstdint>

namespace metaroce::scenario {
namespace {

constexpr double kRecovered = 0.9;

// From `begin` up to `end`.
struct Samples {
  int64_t begin;
  int64_t end;
};

Samples Within(const Series& series, Duration from, Duration to) {
  const auto taken = static_cast<int64_t>(series.planes[0].goodput_gbps.size());
  return {(from + series.interval - Duration(1)) / series.interval,
          std::min<int64_t>(to / series.interval, taken)};
}

double Total(const Series& series, std::vector<double> PlaneSeries::* member, int64_t sample) {
  double total = 0;
  for (const PlaneSeries& plane : series.planes) total += (plane.*member)[sample];
  return total;
}

bool IsFull(const Series& series, int64_t sample) {
  return Total(series, &PlaneSeries::goodput_gbps, sample) >=
         kRecovered * Total(series, &PlaneSeries::ideal_gbps, sample);
}

bool CarriesItsPart(const Series& series, size_t plane, int64_t sample) {
  const auto part = [&](std::vector<double> PlaneSeries::* member) {
    return Fraction((series.planes[plane].*member)[sample], Total(series, member, sample));
  };
  return part(&PlaneSeries::goodput_gbps) >= kRecovered * part(&PlaneSeries::ideal_gbps);
}

Recoveries Summarize(const std::vector<Duration>& times, size_t missed) {
  if (times.empty()) return {};
  std::vector<double> ns;
  ns.reserve(times.size());
  for (const Duration time : times) ns.push_back(static_cast<double>(time.count()));
  const Spread spread = SpreadOf(ns);
  return {times.size(), missed, Duration(static_cast<Duration::rep>(spread.median)),
          Duration(static_cast<Duration::rep>(spread.max))};
}

}  // namespace

double JainIndex(const std::vector<double>& values) {
  double sum = 0;
  double squares = 0;
  for (const double value : values) {
    sum += value;
    squares += value * value;
  }
  return Fraction(sum * sum, static_cast<double>(values.size()) * squares);
}

Spread SpreadOf(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  const size_t count = values.size();
  return {values.front(), (values[(count - 1) / 2] + values[count / 2]) / 2, values.back()};
}

// The last dip counts, not the first good interval: goodput can hold for a while after a failure,
// until the QP's whole window is in flight on the dead plane.
Recoveries MeasureFailover(const Series& series, const std::vector<Outage>& outages, Duration end) {
  std::vector<Duration> times;
  size_t missed = 0;
  for (const Outage& outage : outages) {
    const Samples samples = Within(series, outage.from, std::min(outage.to, end));
    if (samples.begin >= samples.end) continue;
    int64_t full_from = samples.end;
    while (full_from > samples.begin && IsFull(series, full_from - 1)) --full_from;
    times.push_back(full_from * series.interval - outage.from);
    missed += full_from == samples.end ? 1 : 0;
  }
  return Summarize(times, missed);
}

Recoveries MeasureFailback(const Series& series, const std::vector<Outage>& outages, Duration end) {
  std::vector<Duration> times;
  size_t missed = 0;
  for (const Outage& outage : outages) {
    if (outage.to >= end) continue;
    Duration until = end;
    for (const Outage& next : outages) {
      if (next.plane == outage.plane && next.to > outage.to) until = std::min(until, next.from);
    }
    const Samples samples = Within(series, outage.to, until);
    if (samples.begin >= samples.end) continue;
    int64_t sample = samples.begin;
    while (sample < samples.end && !CarriesItsPart(series, outage.plane, sample)) ++sample;
    times.push_back(std::min(sample + 1, samples.end) * series.interval - outage.to);
    missed += sample == samples.end ? 1 : 0;
  }
  return Summarize(times, missed);
}

}  // namespace metaroce::scenario
