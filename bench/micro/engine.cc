// Both ends of a connection, from the post to the completion, with no network between them.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/heap_bytes.h"
#include "bench/micro/allocations.h"
#include "bench/micro/null_pair.h"

namespace metaroce::bench {
namespace {

constexpr size_t kMessageBytes = 64 << 10;

void ReportPackets(benchmark::State& state, uint64_t count) {
  const auto packets = static_cast<double>(count);
  state.counters["packets"] = packets;
  state.counters["per_packet"] = {packets,
                                  benchmark::Counter::kIsRate | benchmark::Counter::kInvert};
}

// callgrind counts what runs inside functions whose names begin like this one's.
[[gnu::noinline]] void MeasuredStream(NullPair& pair, uint64_t messages) {
  benchmark::DoNotOptimize(pair.Stream(messages));
}

void Engine(benchmark::State& state, const Shape& shape) {
  NullPair pair(shape);
  const uint64_t messages = 4096 / (shape.message_bytes / 4096 + 1) + 1;
  // Until every queue has grown to its size, and the window has opened its last flow.
  pair.Stream(32 * messages + (shape.qps * shape.tags > 1 ? 3 * pair.messages_under_way() : 0));

  const uint64_t packets_before = pair.packets();
  const uint64_t allocations_before = Allocations();
  while (state.KeepRunning()) MeasuredStream(pair, messages);
  const auto allocations = static_cast<double>(Allocations() - allocations_before);

  if (!pair.delivered()) state.SkipWithError("the target's memory is wrong");
  if (pair.resent() > 0) state.SkipWithError("packets were lost, and their resends were timed");
  state.counters["allocations"] = allocations;
  ReportPackets(state, pair.packets() - packets_before);
}
BENCHMARK_CAPTURE(Engine, write_1MiB, {});
BENCHMARK_CAPTURE(Engine, read_1MiB, {.operation = Operation::kRead});
BENCHMARK_CAPTURE(Engine, send_1MiB, {.operation = Operation::kSend});
BENCHMARK_CAPTURE(Engine, write_8B, {.message_bytes = 8});
BENCHMARK_CAPTURE(Engine, write_8B_singly, {.message_bytes = 8, .lists = false});
BENCHMARK_CAPTURE(Engine, send_8B, {.message_bytes = 8, .operation = Operation::kSend});
BENCHMARK_CAPTURE(Engine, qps_40, {.message_bytes = kMessageBytes, .qps = 40});
BENCHMARK_CAPTURE(Engine, qps_400, {.message_bytes = kMessageBytes, .qps = 400});
BENCHMARK_CAPTURE(Engine, qps_4000, {.message_bytes = kMessageBytes, .qps = 4000});
BENCHMARK_CAPTURE(Engine, tags_25, {.message_bytes = kMessageBytes, .tags = 25});
BENCHMARK_CAPTURE(Engine, tags_250, {.message_bytes = kMessageBytes, .tags = 250});
BENCHMARK_CAPTURE(Engine, regions_1000, {.message_bytes = kMessageBytes, .regions = 1000});
BENCHMARK_CAPTURE(Engine, regions_10000, {.message_bytes = kMessageBytes, .regions = 10000});

[[gnu::noinline]] void MeasuredStreamOfBounces(NullPair& pair) {
  pair.Bounce(1000);
  benchmark::ClobberMemory();
}

// Each packet has an ack and a call of its own, so this is the library's part of a latency.
void PingPong(benchmark::State& state) {
  NullPair pair({.message_bytes = 8, .operation = Operation::kSend});
  pair.Drain();
  pair.Bounce(100);
  const uint64_t before = pair.packets();
  while (state.KeepRunning()) MeasuredStreamOfBounces(pair);
  ReportPackets(state, pair.packets() - before);
}
BENCHMARK(PingPong)->Name("Engine/ping_pong");

// Of the receiving device, and of the sending one. The providers' memory goes with the second.
std::array<double, 2> HeapAfterTraffic(size_t qps, size_t message_bytes) {
  NullPair pair({.message_bytes = message_bytes, .qps = qps});
  pair.Stream(2 * qps);
  pair.Drain();
  std::array<double, 2> freed = {};
  for (double& bytes : freed) {
    bytes = static_cast<double>(HeapBytes());
    pair.DestroyAnEnd();
    bytes -= static_cast<double>(HeapBytes());
  }
  return freed;
}

// What one more connected QP holds once it has carried messages and gone idle, at the end where
// that is more. It includes the queues, which after small messages have their least size.
void IdleQueuePair(benchmark::State& state, size_t message_bytes) {
  constexpr size_t kQps = 1000;
  while (state.KeepRunning()) {
    const std::array<double, 2> more = HeapAfterTraffic(2 * kQps, message_bytes);
    const std::array<double, 2> fewer = HeapAfterTraffic(kQps, message_bytes);
    state.counters["bytes"] = std::max(more[0] - fewer[0], more[1] - fewer[1]) / kQps;
  }
}
BENCHMARK_CAPTURE(IdleQueuePair, idle, 8)->Iterations(1);
BENCHMARK_CAPTURE(IdleQueuePair, idle_after_bulk, kMessageBytes)->Iterations(1);

}  // namespace
}  // namespace metaroce::bench
