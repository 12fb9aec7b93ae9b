#include "transport/wire/mcrc.h"

#include <isa-l/crc.h>

#include <array>
#include <atomic>
#include <cstring>

#include "transport/wire/fold.h"

namespace metaroce::wire {
namespace {

// ISA-L picks the best instructions that the processor has.
uint32_t ContinueCrc(uint32_t crc, const std::byte* bytes, size_t size) {
  return crc32_gzip_refl(crc, reinterpret_cast<const unsigned char*>(bytes), size);
}

uint32_t CopyThenCrc(const std::byte* head, size_t head_size, const std::byte* body, std::byte* to,
                     size_t size) {
  std::memcpy(to, body, size);
  return ContinueCrc(ContinueCrc(0, head, head_size), to, size);
}

// This may run within MemoryGuard::Run(), so it may not allocate or wait to initialise a static.
size_t AllWays(std::array<CopyWithCrc, 3>& ways) {
  size_t count = 0;
  ways[count++] = CopyThenCrc;
#ifdef METAROCE_FOLD
  __builtin_cpu_init();
  if (__builtin_cpu_supports("vpclmulqdq") == 0 || __builtin_cpu_supports("avx2") == 0)
    return count;
  ways[count++] = CopyAndFoldAvx2;
  if (__builtin_cpu_supports("avx512f") != 0) ways[count++] = CopyAndFoldAvx512;
#endif
  return count;
}

constinit std::atomic<CopyWithCrc> fastest = nullptr;

[[gnu::cold]] CopyWithCrc ChooseFastest() {
  std::array<CopyWithCrc, 3> ways = {};
  return fastest = ways[AllWays(ways) - 1];
}

CopyWithCrc Fastest() {
  const CopyWithCrc way = fastest.load(std::memory_order_relaxed);
  return way != nullptr ? way : ChooseFastest();
}

}  // namespace

uint32_t Mcrc(std::span<const std::byte> bytes) {
#ifdef METAROCE_FOLD
  // Between these sizes ISA-L is faster.
  constexpr size_t kMostForOneChain = 128;
  constexpr size_t kLeastForFourChains = 640;
  const size_t size = bytes.size();
  if (const CopyWithCrc way = Fastest(); way != CopyThenCrc && IsFoldHead(size)) {
    if (size <= kMostForOneChain) return FoldHeadAvx2(bytes.data(), size);
    const size_t head = kLeastFoldHead + (size - kLeastFoldHead) % kFoldStep;
    if (size >= kLeastForFourChains && way == CopyAndFoldAvx2) {
      return FoldAvx2(bytes.data(), head, &bytes[head], size - head);
    }
  }
#endif
  return ContinueCrc(0, bytes.data(), bytes.size());
}

std::vector<CopyWithCrc> WaysToCopyWithCrc() {
  std::array<CopyWithCrc, 3> ways = {};
  return {ways.begin(), ways.begin() + AllWays(ways)};
}

void AppendPayloadAndMcrc(std::span<std::byte> headers, std::span<const std::byte> payload) {
  std::byte* const end = headers.data() + headers.size();
  // What is over a multiple of the step goes with the headers. A fixed size copies fastest.
  const size_t odd = payload.size() % kFoldStep;
  if (odd != 0) std::memcpy(end, payload.data(), kFoldStep);
  const size_t head = headers.size() + odd;
  const CopyWithCrc way = IsFoldHead(head) ? Fastest() : CopyThenCrc;
  PutMcrc(way(headers.data(), head, &payload[odd], end + odd, payload.size() - odd),
          end + payload.size());
}

}  // namespace metaroce::wire
