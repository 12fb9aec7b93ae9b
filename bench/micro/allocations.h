#ifndef METAROCE_BENCH_MICRO_ALLOCATIONS_H_
#define METAROCE_BENCH_MICRO_ALLOCATIONS_H_

#include <cstdint>

namespace metaroce::bench {

// Calls of operator new so far. A program that asks gets ours in place of the standard one.
uint64_t Allocations();

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_MICRO_ALLOCATIONS_H_
