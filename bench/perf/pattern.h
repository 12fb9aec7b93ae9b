// The contents of a verified message. Every 8-byte word differs from the same word of any other
// message or stream, and from every other word of its own message, so stale, foreign and misplaced
// data all show.

#ifndef METAROCE_BENCH_PERF_PATTERN_H_
#define METAROCE_BENCH_PERF_PATTERN_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace metaroce::bench {

struct Mismatch {
  size_t offset = 0;
  std::byte expected = {};
  std::byte found = {};
};

class Pattern {
 public:
  // A stream is one direction of one QP.
  Pattern(uint64_t stream, uint64_t message);

  // The same bytes without the first `offset`, which must be whole words.
  Pattern From(size_t offset) const;

  void Fill(std::span<std::byte> bytes) const;
  std::optional<Mismatch> FirstMismatch(std::span<const std::byte> bytes) const;

 private:
  uint64_t WordAt(size_t offset) const;
  std::byte ByteAt(size_t offset) const;
  bool WordsMatch(std::span<const std::byte> bytes, size_t begin, size_t end) const;

  uint64_t first_word_;
};

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_PATTERN_H_
