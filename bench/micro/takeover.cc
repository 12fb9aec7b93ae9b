// How long a write takes to complete at a target that has polled without a pause, and has just
// stopped making calls. Each end is a device with a core of its own.

#include <benchmark/benchmark.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <random>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/process/cores.h"
#include "base/status.h"
#include "bench/support/process.h"
#include "bench/support/round_trips.h"
#include "metaroce/metaroce.h"

namespace metaroce::bench {
namespace {

// It varies, so that the target stops at any phase of a timer.
constexpr Duration kLeastPolling = std::chrono::milliseconds(20);
constexpr Duration kMostPolling = std::chrono::milliseconds(40);

struct PinnedEnd {
  Device device;
  CompletionQueue cq;
  QueuePair qp;
  MemoryRegion region;
};

// The device's thread inherits the core.
absl::StatusOr<PinnedEnd> OpenOn(int cpu, std::span<std::byte> memory) {
  METAROCE_RETURN_IF_ERROR(PinTo({cpu}));
  METAROCE_ASSIGN_OR_RETURN(Device device, Device::Open());
  ProtectionDomain domain = device.CreateProtectionDomain();
  METAROCE_ASSIGN_OR_RETURN(CompletionQueue cq, device.CreateCompletionQueue());
  METAROCE_ASSIGN_OR_RETURN(QueuePair qp, domain.CreateQueuePair(cq));
  METAROCE_ASSIGN_OR_RETURN(MemoryRegion region,
                            domain.Register(memory, Access::kLocalWrite | Access::kRemoteWrite));
  return PinnedEnd{std::move(device), std::move(cq), std::move(qp), std::move(region)};
}

absl::Status WriteAndSpin(PinnedEnd& from, const PinnedEnd& to) {
  METAROCE_RETURN_IF_ERROR(from.qp.Write(from.region, to.region.remote()));
  std::array<Completion, 1> done;
  for (size_t count = 0; count == 0;) {
    METAROCE_ASSIGN_OR_RETURN(count, from.cq.Poll(done));
  }
  return done[0].cause;
}

absl::Status PollFor(PinnedEnd& end, int cpu, Duration time) {
  METAROCE_RETURN_IF_ERROR(PinTo({cpu}));
  std::array<Completion, 1> done;
  for (const Time start = Now(); Now() - start < time;) {
    METAROCE_RETURN_IF_ERROR(end.cq.Poll(done).status());
  }
  return absl::OkStatus();
}

absl::Status TimeTakeovers(benchmark::State& state, int initiator_cpu, int target_cpu) {
  std::array<std::byte, 8> sent = {};
  std::array<std::byte, 8> received = {};
  METAROCE_ASSIGN_OR_RETURN(PinnedEnd target, OpenOn(target_cpu, received));
  METAROCE_ASSIGN_OR_RETURN(PinnedEnd initiator, OpenOn(initiator_cpu, sent));
  METAROCE_RETURN_IF_ERROR(initiator.qp.Connect(target.qp.address()));
  METAROCE_RETURN_IF_ERROR(target.qp.Connect(initiator.qp.address()));
  METAROCE_RETURN_IF_ERROR(WriteAndSpin(initiator, target));

  std::minstd_rand random(std::random_device{}());
  std::uniform_int_distribution polling(kLeastPolling.count(), kMostPolling.count());
  RoundTrips writes(/*legs=*/1);
  while (state.KeepRunning()) {
    absl::Status polled;
    std::atomic<bool> stopped = false;
    const std::jthread poller([&] {
      polled = PollFor(target, target_cpu, Duration(polling(random)));
      stopped = true;
    });
    while (!stopped) std::this_thread::yield();
    const Time start = Now();
    METAROCE_RETURN_IF_ERROR(polled);
    METAROCE_RETURN_IF_ERROR(WriteAndSpin(initiator, target));
    writes.Add(Now() - start);
  }
  const Latency latency = writes.Summarize().value_or(Latency());
  state.counters["p50_us"] = latency.p50_us;
  state.counters["p99_us"] = latency.p99_us;
  state.counters["p999_us"] = latency.p999_us;
  return absl::OkStatus();
}

void Takeover(benchmark::State& state) {
  const std::vector<int> cpus = AllowedCpus();
  absl::Status status = TimeTakeovers(state, cpus.front(), cpus.back());
  status.Update(PinTo(cpus));
  if (!status.ok()) state.SkipWithError(std::string(status.message()).c_str());
}
BENCHMARK(Takeover)->UseRealTime();

}  // namespace
}  // namespace metaroce::bench
