#include <immintrin.h>

#include "transport/wire/fold.h"

namespace metaroce::wire {
namespace {

struct Avx512Lanes {
  using Vector = __m512i;
  static constexpr size_t kBytes = sizeof(Vector);

  static Vector Load(const std::byte* from) { return _mm512_loadu_si512(from); }
  static void Store(std::byte* to, Vector block) { _mm512_storeu_si512(to, block); }
  static Vector First(uint32_t word) { return Vector{word}; }
  static Vector Each(int64_t low, int64_t high) {
    return Vector{low, high, low, high, low, high, low, high};
  }
  static Vector Fold(Vector block, Vector factors) {
    return _mm512_clmulepi64_epi128(block, factors, 0x00) ^
           _mm512_clmulepi64_epi128(block, factors, 0x11);
  }
};

}  // namespace

uint32_t CopyAndFoldAvx512(uint32_t crc, const std::byte* from, std::byte* to, size_t size) {
  return CopyAndFold<Avx512Lanes>(crc, from, to, size);
}

}  // namespace metaroce::wire
