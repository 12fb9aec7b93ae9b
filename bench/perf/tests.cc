#include "bench/perf/tests.h"

#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace metaroce::bench {
namespace {

absl::Status PostWrite(Tag& tag, const LocalBuffer& local, const RemoteBuffer& remote,
                       const RequestOptions& options) {
  return tag.Write(local, remote, options);
}

absl::Status PostSend(Tag& tag, const LocalBuffer& local, const RemoteBuffer& /*remote*/,
                      const RequestOptions& options) {
  return tag.Send(local, options);
}

constexpr Verb kWrite = {.post = PostWrite, .two_sided = false};
constexpr Verb kSend = {.post = PostSend, .two_sided = true};

constexpr std::array kTests = {
    PerfTest{"write_bw", "RDMA Write bandwidth", kWrite, Measure::kBandwidth},
    PerfTest{"write_lat", "RDMA Write latency", kWrite, Measure::kLatency},
    PerfTest{"send_bw", "Send bandwidth", kSend, Measure::kBandwidth},
    PerfTest{"send_lat", "Send latency", kSend, Measure::kLatency},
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
