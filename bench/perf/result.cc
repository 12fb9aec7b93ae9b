#include "bench/perf/result.h"

#include <algorithm>

#include <functional>
#include "base/add_counters.h"
#include "base/clock.h"

namespace metaroce::bench {
namespace {

template <typename T>
T Sum(const Result& result, T Tally::* member) {
  return result.ours.*member + (result.peers ? *result.peers.*member : T{});
}

Duration Longer(const Result& result, Duration Tally::* member) {
  return std::max(result.ours.*member, result.peers ? *result.peers.*member : Duration::zero());
}

}  // namespace

uint64_t Result::messages() const { return Sum(*this, &Tally::completed); }

uint64_t Result::failed() const { return Sum(*this, &Tally::failed); }

uint64_t Result::Total(uint64_t Counters::* counter) const {
  return ours.counters.*counter + (peers ? peers->counters.*counter : 0);
}

Duration Result::elapsed() const { return Longer(*this, &Tally::elapsed); }

Duration Result::longest_stall() const { return Longer(*this, &Tally::longest_stall); }

double Result::messages_per_s() const { return PerSecond(messages(), elapsed()); }

double Result::goodput_gbps() const { return Gbps(messages() * plan.size, elapsed()); }

double Result::peak_gbps() const {
  const double peak = Sum(*this, &Tally::peak_messages_per_s) * static_cast<double>(plan.size);
  return std::max(peak * 8e-9, goodput_gbps());
}

std::optional<Latency> Result::latency() const {
  return ours.latency || !peers ? ours.latency : peers->latency;
}

uint64_t Result::PlaneBytes(size_t plane) const {
  return ours.counters.planes[plane].bytes_received +
         (peers ? peers->counters.planes[plane].bytes_received : 0);
}

double Result::PlaneShare(size_t plane) const {
  uint64_t total = 0;
  for (size_t each = 0; each < kMaxPlanes; ++each) total += PlaneBytes(each);
  return total == 0 ? 0 : static_cast<double>(PlaneBytes(plane)) / static_cast<double>(total);
}

Counters CountedSince(const Counters& before, Counters after) {
  AddCounters(before, after, std::minus());
  return after;
}

}  // namespace metaroce::bench
