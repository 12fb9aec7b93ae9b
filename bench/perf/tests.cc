#include "bench/perf/tests.h"

#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace metaroce::bench {
namespace {

constexpr std::array kTests = {
    PerfTest{"write_bw", "RDMA Write bandwidth", Verb::kWrite, Measure::kBandwidth},
    PerfTest{"write_lat", "RDMA Write latency", Verb::kWrite, Measure::kLatency},
    PerfTest{"send_bw", "Send bandwidth", Verb::kSend, Measure::kBandwidth},
    PerfTest{"send_lat", "Send latency", Verb::kSend, Measure::kLatency},
    PerfTest{"read_bw", "RDMA Read bandwidth", Verb::kRead, Measure::kBandwidth},
    PerfTest{"read_lat", "RDMA Read latency", Verb::kRead, Measure::kLatency},
    PerfTest{"atomic_bw", "Atomic bandwidth", Verb::kAtomic, Measure::kBandwidth},
    PerfTest{"atomic_lat", "Atomic latency", Verb::kAtomic, Measure::kLatency},
};

}  // namespace

std::span<const PerfTest> AllTests() { return kTests; }

std::string TestNames() {
  std::string names;
  for (const PerfTest& test : kTests) names.append(names.empty() ? "" : ", ").append(test.name);
  return names;
}

absl::StatusOr<const PerfTest*> FindTest(std::string_view name) {
  for (const PerfTest& test : kTests) {
    if (test.name == name) return &test;
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "unknown test \"", absl::CEscape(std::string(name)), "\"; choose from ", TestNames()));
}

}  // namespace metaroce::bench
