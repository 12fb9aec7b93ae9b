#include <immintrin.h>

#include "transport/wire/fold.h"
#include "transport/wire/folder.h"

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
  static Vector Each(int64_t low, int64_t high) { return Vector{low, high, low, high}; }
  static Vector Fold(Vector block, Vector factors) {
    return _mm256_clmulepi64_epi128(block, factors, 0x00) ^
           _mm256_clmulepi64_epi128(block, factors, 0x11);
  }
};

}  // namespace

uint32_t CopyAndFoldAvx2(const std::byte* head, size_t head_size, const std::byte* body,
                         std::byte* to, size_t size) {
  return Folder<Avx2Lanes>::Crc<true>(head, head_size, body, to, size);
}

uint32_t FoldAvx2(const std::byte* head, size_t head_size, const std::byte* body, size_t size) {
  return Folder<Avx2Lanes>::Crc<false>(head, head_size, body, nullptr, size);
}

uint32_t FoldHeadAvx2(const std::byte* head, size_t size) {
  return Folder<Avx2Lanes>::CrcOfHead(head, size);
}

}  // namespace metaroce::wire
