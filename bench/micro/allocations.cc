#include "bench/micro/allocations.h"

#include <atomic>
#include <cstdlib>
#include <new>

namespace metaroce::bench {
namespace {

std::atomic<uint64_t>& AllocationCount() {
  static std::atomic<uint64_t> count = 0;
  return count;
}

}  // namespace

uint64_t Allocations() { return AllocationCount(); }

}  // namespace metaroce::bench

// The standard library's other unaligned forms call these.
[[gnu::noinline]] void* operator new(size_t size) {
  ++metaroce::bench::AllocationCount();
  void* memory = std::malloc(size == 0 ? 1 : size);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*size*/) noexcept {
  std::free(memory);
}
