// The tests that `metaroce perf` knows. Each is an operation, and what is measured of it.

#ifndef METAROCE_BENCH_PERF_TESTS_H_
#define METAROCE_BENCH_PERF_TESTS_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace metaroce::bench {

enum class Verb : uint8_t { kWrite, kSend, kRead, kAtomic };

enum class Measure : uint8_t { kBandwidth, kLatency };

struct PerfTest {
  std::string_view name;
  std::string_view title;
  Verb verb;
  Measure measure;
};

std::span<const PerfTest> AllTests();

// "write_bw, write_lat, ...".
std::string TestNames();

absl::StatusOr<const PerfTest*> FindTest(std::string_view name);

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_TESTS_H_
