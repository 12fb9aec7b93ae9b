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

uint32_t CopyThenCrc(uint32_t crc, const std::byte* from, std::byte* to, size_t size) {
  return ContinueCrc(crc, static_cast<std::byte*>(std::memcpy(to, from, size)), size);
}

// This may run within MemoryGuard::Run(), so it may not allocate or wait to initialise a static.
size_t AllWays(std::array<CopyWithCrc, 3>& ways) {
  size_t count = 0;
  ways[count++] = CopyThenCrc;
#ifdef METAROCE_FOLD
  __builtin_cpu_init();
  if (__builtin_cpu_supports("vpclmulqdq") == 0) return count;
  if (__builtin_cpu_supports("avx2") != 0) ways[count++] = CopyAndFoldAvx2;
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
  constexpr size_t kLeastWorthFolding = 512;
  if (bytes.size() >= kLeastWorthFolding && Fastest() == CopyAndFoldAvx2) {
    const size_t odd = bytes.size() % kFoldStep;
    return FoldAvx2(ContinueCrc(0, bytes.data(), odd), &bytes[odd], bytes.size() - odd);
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
  const uint32_t crc = ContinueCrc(0, headers.data(), headers.size() + odd);
  PutMcrc(Fastest()(crc, &payload[odd], end + odd, payload.size() - odd), end + payload.size());
}

}  // namespace metaroce::wire
