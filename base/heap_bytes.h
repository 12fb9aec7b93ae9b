#ifndef METAROCE_BASE_HEAP_BYTES_H_
#define METAROCE_BASE_HEAP_BYTES_H_

#include <malloc.h>

#include <cstddef>

namespace metaroce {

// What the program has allocated and not freed. Before glibc 2.33 it is right only below 2 GiB.
inline size_t HeapBytes() {
#if __GLIBC_PREREQ(2, 33)
  const auto heap = mallinfo2();
#else
  const auto heap = mallinfo();
#endif
  return heap.uordblks + heap.hblkhd;
}

}  // namespace metaroce

#endif  // METAROCE_BASE_HEAP_BYTES_H_
