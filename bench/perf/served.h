// What the target of reads or atomics holds, and so what each of them must bring back. The target
// makes no calls, so all of it follows from the stream and the number of the message.

#ifndef METAROCE_BENCH_PERF_SERVED_H_
#define METAROCE_BENCH_PERF_SERVED_H_

#include <cstddef>
#include <cstdint>

#include "bench/perf/pattern.h"

namespace metaroce::bench {

// Verified reads slide along a buffer a word at a time, so that each brings other bytes than the
// one before. There are more positions than any ring has slots, and fewer than a byte has values,
// so even a read of one byte differs from what its slot held.
inline constexpr uint64_t kReadPositions = 251;
inline constexpr size_t kReadSlackBytes = (kReadPositions - 1) * sizeof(uint64_t);

constexpr size_t ReadOffset(uint64_t message) {
  return message % kReadPositions * sizeof(uint64_t);
}

inline Pattern ServedPattern(uint64_t stream) { return {stream, 0}; }

inline Pattern ReadPattern(uint64_t stream, uint64_t message) {
  return ServedPattern(stream).From(ReadOffset(message));
}

// Each atomic adds one to its stream's counter, which soon carries into its upper half.
constexpr uint64_t CounterBefore(uint64_t stream, uint64_t message) {
  return ((stream + 1) << 48) + 0xffff'fff0 + message;
}

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_SERVED_H_
