#ifndef METAROCE_BASE_HEAP_BYTES_H_
#define METAROCE_BASE_HEAP_BYTES_H_

#include <malloc.h>

#include <cstddef>
#include <type_traits>

namespace metaroce {

// Before glibc 2.33 it is right only below 2 GiB.
inline auto HeapInfo() {
#if __GLIBC_PREREQ(2, 33)
  return mallinfo2();
#else
  return mallinfo();
#endif
}

// What the program has allocated and not freed.
inline size_t HeapBytes() {
  const auto heap = HeapInfo();
  return heap.uordblks + heap.hblkhd;
}

// What it has freed and the allocator keeps, which the kernel counts as used.
inline size_t SpareHeapBytes() {
  const auto heap = HeapInfo();
  return static_cast<std::make_unsigned_t<decltype(heap.fordblks)>>(heap.fordblks);
}

}  // namespace metaroce

#endif  // METAROCE_BASE_HEAP_BYTES_H_
