// The tests that `metaroce perf` knows. Each is a row that joins an operation to a loop.

#ifndef METAROCE_BENCH_PERF_TESTS_H_
#define METAROCE_BENCH_PERF_TESTS_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "metaroce/queue_pair.h"

namespace metaroce::bench {

struct Verb {
  absl::Status (*post)(Tag& tag, const LocalBuffer& local, const RemoteBuffer& remote,
                       const RequestOptions& options);
  // Whether each message lands in a receive that the peer has posted.
  bool two_sided;
};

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
