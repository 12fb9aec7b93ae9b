// What a run is asked to do, and the plan that follows from it for each message size. Both ends
// hold the client's parameters, so both derive the same plans.

#ifndef METAROCE_BENCH_PERF_PARAMETERS_H_
#define METAROCE_BENCH_PERF_PARAMETERS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include <span>
#include <string>
#include <string_view>
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "metaroce/time.h"

namespace metaroce::bench {

inline constexpr uint64_t kMaxSize = uint64_t{1} << 30;
inline constexpr uint64_t kMaxIterations = 1'000'000'000'000;
inline constexpr uint32_t kMaxQps = 8192;
inline constexpr uint32_t kMaxDepth = 32768;
inline constexpr uint32_t kMaxReads = 4096;
inline constexpr uint64_t kAtomicSize = sizeof(uint64_t);
inline constexpr Duration kMaxDuration = std::chrono::hours(24 * 30);
inline constexpr Duration kDefaultTimeLimit = std::chrono::seconds(2);

// The tests that `metaroce perf` knows. Each is an operation, and what is measured of it.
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

enum class Role : uint8_t { kClient, kServer };

constexpr Role Opposite(Role role) { return role == Role::kClient ? Role::kServer : Role::kClient; }

struct Parameters {
  const PerfTest* test = nullptr;
  // Without a value, perftest's: 65536 for bandwidth, 2 for latency and 8 for atomics.
  std::optional<uint64_t> size = {};
  bool all_sizes = false;
  // For each QP. With neither this nor a duration, see time_limit().
  std::optional<uint64_t> iterations = {};
  std::optional<Duration> duration = {};
  // At each end. The QPs are divided among them, and each has at least one.
  uint32_t threads = 1;
  uint32_t qps = 1;
  uint32_t depth = 128;
  // The most that the buffers of one direction take, unless one is larger. QPs share them beyond
  // it.
  uint64_t working_set = uint64_t{256} << 20;
  bool bidirectional = false;
  // Each overrides the setting at both ends.
  std::optional<uint32_t> mtu = {};
  std::optional<uint32_t> max_reads = {};
  // Atomics are fetch-adds otherwise.
  bool compare_swap = false;
  bool verify = false;

  bool latency() const { return test->measure == Measure::kLatency; }
  // Whether the data comes back to the end that asks, from a target that makes no calls.
  bool fetches() const { return test->verb == Verb::kRead || test->verb == Verb::kAtomic; }
  bool ping_pong() const { return latency() && !fetches(); }
  // The messages in one timed round trip.
  uint32_t legs() const { return ping_pong() ? 2 : 1; }
  // When to stop posting, for each size. The default count takes about a second on a fast link,
  // but could take minutes on a slow or long one.
  std::optional<Duration> time_limit() const {
    return iterations ? std::nullopt : std::optional(duration.value_or(kDefaultTimeLimit));
  }
  // Whether an end posts requests.
  bool Sends(Role role) const { return role == Role::kClient || bidirectional || ping_pong(); }
  // As perftest names it.
  const char* atomic_type() const { return compare_swap ? "CMP_AND_SWAP" : "FETCH_AND_ADD"; }
};

// Names the flag that is wrong, and what would be right.
absl::Status Validate(const Parameters& parameters);

// The message sizes to run, in order.
std::vector<uint64_t> Sizes(const Parameters& parameters);

struct Plan {
  uint64_t size = 0;
  // For each QP; kMaxIterations if only the clock ends the run.
  uint64_t iterations = 0;
  // The requests, and the receives, that each QP keeps posted.
  uint32_t depth = 0;
  uint32_t receive_depth = 0;
  // Each QP goes round a ring of `ring` buffers. There are `slots` in all, and only without
  // verification may that be so few that QPs share them.
  uint32_t ring = 0;
  uint32_t slots = 0;
};

// Keeps memory and the number of pending requests bounded, whatever the parameters.
Plan MakePlan(const Parameters& parameters, uint64_t size);

// What one thread does of a run: the parameters and plan as if it had only that thread's QPs.
struct ThreadPlan {
  uint32_t thread = 0;
  uint32_t first_qp = 0;  // Among all the run's.
  Parameters parameters = {};
  Plan plan = {};
};

std::vector<ThreadPlan> DivideAmongThreads(const Parameters& parameters, const Plan& plan);

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_PARAMETERS_H_
