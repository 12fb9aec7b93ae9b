#include <immintrin.h>

#include "transport/wire/fold.h"

namespace metaroce::wire {
namespace {

struct Avx2Lanes {
  using Vector = __m256i;
  static constexpr size_t kBytes = sizeof(Vector);

  static Vector Load(const std::byte* from) {
    return _mm256_loadu_si256(reinterpret_cast<const Vector*>(from));
  }
  static void Store(std::byte* to, Vector block) {
    _mm256_storeu_si256(reinterpret_cast<Vector*>(to), block);
  }
  static Vector First(uint32_t word) { return Vector{word}; }
  static Vector Each(int64_t low, int64_t high) { return Vector{low, high, low, high}; }
  static Vector Fold(Vector block, Vector factors) {
    return _mm256_clmulepi64_epi128(block, factors, 0x00) ^
           _mm256_clmulepi64_epi128(block, factors, 0x11);
  }
};

}  // namespace

uint32_t CopyAndFoldAvx2(uint32_t crc, const std::byte* from, std::byte* to, size_t size) {
  return CopyAndFold<Avx2Lanes>(crc, from, to, size);
}

uint32_t FoldAvx2(uint32_t crc, const std::byte* from, size_t size) {
  return CopyAndFold<Avx2Lanes, false>(crc, from, nullptr, size);
}

}  // namespace metaroce::wire
