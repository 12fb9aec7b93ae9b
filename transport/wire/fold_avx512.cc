#include <immintrin.h>

#include "transport/wire/fold.h"
#include "transport/wire/folder.h"

namespace metaroce::wire {
namespace {

struct Avx512Lanes {
  using Vector = __m512i;
  static constexpr size_t kBytes = sizeof(Vector);

  static Vector Load(const std::byte* from) { return _mm512_loadu_si512(from); }
  static void Store(std::byte* to, Vector block) { _mm512_storeu_si512(to, block); }
  static Vector Each(int64_t low, int64_t high) {
    return Vector{low, high, low, high, low, high, low, high};
  }
  static Vector Fold(Vector block, Vector factors) {
    return _mm512_clmulepi64_epi128(block, factors, 0x00) ^
           _mm512_clmulepi64_epi128(block, factors, 0x11);
  }
};

}  // namespace

uint32_t CopyAndFoldAvx512(const std::byte* head, size_t head_size, const std::byte* body,
                           std::byte* to, size_t size) {
  return Folder<Avx512Lanes>::Crc<true>(head, head_size, body, to, size);
}

}  // namespace metaroce::wire
