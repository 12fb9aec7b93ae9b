// How one device scales. Each thread has a core, a completion queue, and a pair of QPs that are
// connected through the device over UDP on loopback. It does the work of both ends.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "base/process/cores.h"
#include "base/status.h"
#include "bench/support/process.h"
#include "metaroce/metaroce.h"

namespace metaroce::bench {
namespace {

constexpr size_t kWriteBytes = 1 << 20;
constexpr int kWritesPending = 4;

absl::Status WriteInALoop(benchmark::State& state) {
  static Device device = Device::Open({.threads = kMaxShards}).value();
  static ProtectionDomain domain = device.CreateProtectionDomain();
  const auto thread = static_cast<uint32_t>(state.thread_index());
  METAROCE_ASSIGN_OR_RETURN(CompletionQueue cq, device.CreateCompletionQueue({.shard = thread}));
  METAROCE_ASSIGN_OR_RETURN(QueuePair from, domain.CreateQueuePair(cq));
  METAROCE_ASSIGN_OR_RETURN(QueuePair to, domain.CreateQueuePair(cq));
  METAROCE_RETURN_IF_ERROR(from.Connect(to.address()));
  METAROCE_RETURN_IF_ERROR(to.Connect(from.address()));
  std::vector<std::byte> sent(kWriteBytes, static_cast<std::byte>(thread + 1));
  std::vector<std::byte> received(kWriteBytes);
  METAROCE_ASSIGN_OR_RETURN(const MemoryRegion source, domain.Register(sent));
  METAROCE_ASSIGN_OR_RETURN(const MemoryRegion target,
                            domain.Register(received, Access::kLocalWrite | Access::kRemoteWrite));

  const auto complete = [&]() -> absl::Status {
    std::array<Completion, 1> done;
    for (size_t count = 0; count == 0;) {
      METAROCE_ASSIGN_OR_RETURN(count, cq.Poll(done));
    }
    return done[0].cause;
  };
  int pending = 0;
  while (state.KeepRunning()) {
    for (; pending < kWritesPending; ++pending) {
      METAROCE_RETURN_IF_ERROR(from.Write(source, target.remote()));
    }
    METAROCE_RETURN_IF_ERROR(complete());
    --pending;
  }
  for (; pending > 0; --pending) METAROCE_RETURN_IF_ERROR(complete());
  state.SetBytesProcessed(state.iterations() * static_cast<int64_t>(kWriteBytes));
  return received == sent ? absl::OkStatus() : absl::DataLossError("the target's memory is wrong");
}

void Shards(benchmark::State& state, const std::vector<int>& cpus) {
  absl::Status status = PinTo({cpus[state.thread_index()]});
  if (status.ok()) status = WriteInALoop(state);
  status.Update(PinTo(cpus));
  if (!status.ok()) state.SkipWithError(std::string(status.message()).c_str());
}

// NOLINTNEXTLINE(cert-err58-cpp, bugprone-throwing-static-initialization): as BENCHMARK() does.
const bool kShardsRegistered = [] {
  const std::vector<int> cpus = AllowedCpus();
  for (size_t threads = 1; threads <= std::min<size_t>(cpus.size(), 8); threads *= 2) {
    benchmark::RegisterBenchmark(("Shards/" + std::to_string(threads)).c_str(), Shards, cpus)
        ->Threads(static_cast<int>(threads))
        ->UseRealTime();
  }
  return true;
}();

}  // namespace
}  // namespace metaroce::bench
