#include "bench/perf/parameters.h"

#include <algorithm>

#include <array>
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "bench/perf/served.h"
#include "lib/command/subcommand.h"
#include "metaroce/config.h"

namespace metaroce::bench {
namespace {

using cli::Require;

constexpr uint64_t kMiB = uint64_t{1} << 20;
constexpr uint64_t kLargestOfAllSizes = 8 * kMiB;
// What may be in flight when a run's time is up, and what rings may take for verifying.
constexpr uint64_t kMemoryBudget = 256 * kMiB;
// Enough to keep a connection busy, and small enough to stay in a cache.
constexpr uint64_t kRingBudget = 8 * kMiB;
// Below 256, so that even a message of one byte differs from the last one in its slot.
constexpr uint64_t kMaxRing = 128;
static_assert(kMaxRing < kReadPositions);
// Over all QPs. With the receives it stays below a completion queue's capacity.
constexpr uint32_t kMaxPending = 1U << 17;
// Over all QPs. A device acknowledges sends before we take their completions, so a sender can run
// many times its depth ahead of the receives that we post again.
constexpr uint32_t kLeastReceives = 8192;

// For each QP. Only one message is ever under way.
constexpr uint32_t kPingPongReceives = 16;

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

absl::Status CheckRange(const char* flag, uint64_t value, uint64_t most) {
  if (value >= 1 && value <= most) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(flag, " takes 1 to ", most, ", not ", value));
}

uint64_t DefaultIterations(const Parameters& parameters, uint64_t size) {
  uint64_t total = parameters.latency() ? std::min<uint64_t>(256 * kMiB / size, 20'000)
                                        : std::min<uint64_t>(1024 * kMiB / size, 200'000);
  if (parameters.verify) total /= 2;
  if (parameters.bidirectional) total /= 2;
  if (parameters.all_sizes) total /= 8;
  return std::max<uint64_t>(total / parameters.qps, 1);
}

absl::Status CheckFitsVerb(const Parameters& parameters) {
  const bool one_word =
      !parameters.all_sizes && parameters.size.value_or(kAtomicSize) == kAtomicSize;
  METAROCE_RETURN_IF_ERROR(Require(parameters.test->verb != Verb::kAtomic || one_word,
                                   "an atomic is always 8 bytes; leave out --size and --all"));
  return Require(!parameters.max_reads || parameters.fetches(),
                 "--outs is for the read and atomic tests");
}

}  // namespace

absl::Status Validate(const Parameters& parameters) {
  METAROCE_RETURN_IF_ERROR(CheckFitsVerb(parameters));
  METAROCE_RETURN_IF_ERROR(CheckRange("--outs", parameters.max_reads.value_or(1), kMaxReads));
  METAROCE_RETURN_IF_ERROR(CheckRange("--size", parameters.size.value_or(1), kMaxSize));
  METAROCE_RETURN_IF_ERROR(
      CheckRange("--iters", parameters.iterations.value_or(1), kMaxIterations));
  METAROCE_RETURN_IF_ERROR(CheckRange("--working-set", parameters.working_set, kMaxSize));
  METAROCE_RETURN_IF_ERROR(CheckRange("--qp", parameters.qps, kMaxQps));
  METAROCE_RETURN_IF_ERROR(
      CheckRange("--threads", parameters.threads, std::min(kMaxShards, parameters.qps)));
  METAROCE_RETURN_IF_ERROR(CheckRange("--tx-depth", parameters.depth, kMaxDepth));
  const Duration duration = parameters.duration.value_or(kMaxDuration);
  METAROCE_RETURN_IF_ERROR(Require(duration > Duration::zero() && duration <= kMaxDuration,
                                   "--duration takes more than 0 seconds, and at most 30 days"));
  METAROCE_RETURN_IF_ERROR(Require(!parameters.iterations || !parameters.duration,
                                   "give --iters or --duration, not both"));
  METAROCE_RETURN_IF_ERROR(
      Require(!parameters.size || !parameters.all_sizes, "give --size or --all, not both"));
  METAROCE_RETURN_IF_ERROR(Require(
      !parameters.bidirectional || !parameters.latency(),
      "--bidirectional is for bandwidth tests; a latency test times one message at a time"));
  return Require(
      !parameters.verify || Sizes(parameters).back() * parameters.qps <= kMaxSize,
      "--verify needs a buffer for each QP; keep --size times --qp (or --threads) within 1 GiB");
}

std::vector<uint64_t> Sizes(const Parameters& parameters) {
  if (parameters.test->verb == Verb::kAtomic) return {kAtomicSize};
  if (!parameters.all_sizes) return {parameters.size.value_or(parameters.latency() ? 2 : 65536)};
  std::vector<uint64_t> sizes;
  for (uint64_t size = 2; size <= kLargestOfAllSizes; size *= 2) sizes.push_back(size);
  return sizes;
}

Plan MakePlan(const Parameters& parameters, uint64_t size) {
  Plan plan = {.size = size, .ring = 1};
  plan.iterations = parameters.duration
                        ? kMaxIterations
                        : parameters.iterations.value_or(DefaultIterations(parameters, size));
  plan.depth = std::min(parameters.depth, kMaxPending / parameters.qps);
  if (!parameters.verify) {
    // What is in flight when the time is up still has to arrive.
    if (parameters.duration) {
      plan.depth = static_cast<uint32_t>(
          std::clamp<uint64_t>(kMemoryBudget / size / parameters.qps, 1, plan.depth));
    }
    plan.receive_depth =
        parameters.latency()
            ? kPingPongReceives
            : std::clamp(4 * plan.depth, kLeastReceives / parameters.qps, kMaxDepth);
    // A counter, or a last byte that is watched, cannot be shared.
    const bool shares = !parameters.latency() && parameters.test->verb != Verb::kAtomic;
    const uint64_t memory = shares ? parameters.working_set : kMemoryBudget;
    plan.slots = static_cast<uint32_t>(std::clamp<uint64_t>(memory / size, 1, parameters.qps));
    return plan;
  }
  if (!parameters.latency()) {
    // A second slot lets one message travel while another is checked.
    const uint64_t one_each = size * parameters.qps;
    const uint64_t least = 2 * one_each <= kMemoryBudget ? 2 : 1;
    plan.ring = static_cast<uint32_t>(std::min<uint64_t>(
        {std::max(kRingBudget / one_each, least), kMaxRing, plan.depth, plan.iterations}));
  }
  plan.depth = plan.receive_depth = plan.ring;
  plan.slots = plan.ring * parameters.qps;
  return plan;
}

std::vector<ThreadPlan> DivideAmongThreads(const Parameters& parameters, const Plan& plan) {
  std::vector<ThreadPlan> parts;
  for (uint32_t thread = 0, first_qp = 0; thread < parameters.threads; ++thread) {
    ThreadPlan& part = parts.emplace_back(ThreadPlan{thread, first_qp, parameters, plan});
    const uint32_t qps = (parameters.qps - first_qp) / (parameters.threads - thread);
    part.parameters.qps = qps;
    part.plan.slots = std::max<uint32_t>(uint64_t{plan.slots} * qps / parameters.qps, 1);
    first_qp += qps;
  }
  return parts;
}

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
