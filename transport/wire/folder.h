// The algorithm behind fold.h, for any width of vector.
//
// To fold is to replace a block by a value that leaves the same remainder when placed further on in
// the message, and to add that value to the block which is there.

#ifndef METAROCE_TRANSPORT_WIRE_FOLDER_H_
#define METAROCE_TRANSPORT_WIRE_FOLDER_H_

#include <immintrin.h>

#include <cstddef>
#include <cstdint>

namespace metaroce::wire {

// Reflected, as all values here are: the lowest bit is the highest power.
inline constexpr uint64_t kCrcPolynomial = 0x1'db71'0641;

// x to that power, modulo the polynomial, in the bit order that a reflected product needs.
constexpr int64_t FoldFactor(size_t power) {
  uint64_t remainder = 0x8000'0000;
  for (size_t i = 0; i < power; ++i) {
    remainder = (remainder ^ ((remainder & 1) != 0 ? kCrcPolynomial : 0)) >> 1;
  }
  return static_cast<int64_t>(remainder << 1);
}

// What the polynomial must be multiplied by for the product's low 64 bits to be 1.
constexpr int64_t InverseOfPolynomial() {
  uint64_t inverse = 0;
  uint64_t missing = 1;
  for (int bit = 0; bit < 64; ++bit) {
    if ((missing >> bit & 1) == 0) continue;
    inverse |= uint64_t{1} << bit;
    missing ^= kCrcPolynomial << bit;
  }
  return static_cast<int64_t>(inverse);
}

template <size_t kPower>
inline constexpr int64_t kFoldFactor = FoldFactor(kPower);
inline constexpr int64_t kInverseOfPolynomial = InverseOfPolynomial();

// `Lanes` has the operations on one width of vector. It is private to a file, so that the linker
// cannot take one file's instructions for another's.
template <typename Lanes>
class Folder {
 public:
  static uint32_t CrcOfHead(const std::byte* head, size_t size) {
    return Reduce(FoldHead(head, size));
  }

  template <bool kCopies>
  static uint32_t Crc(const std::byte* head, size_t head_size, const std::byte* body, std::byte* to,
                      size_t size) {
    const auto copy = [=](size_t at) {
      const auto block = Lanes::Load(body + at);
      if constexpr (kCopies) Lanes::Store(to + at, block);
      return block;
    };
    // Four chains at once hide the multiplier's latency.
    const __m128i before = FoldBlock(FoldHead(head, head_size));
    auto a = copy(0) ^ typename Lanes::Vector{before[0], before[1]};
    auto b = copy(kWidth);
    auto c = copy(2 * kWidth);
    auto d = copy(3 * kWidth);
    size_t offset = 4 * kWidth;
    for (; offset + 4 * kWidth <= size; offset += 4 * kWidth) {
      if constexpr (kCopies) Prefetch(body + offset);
      a = Fold<4>(a) ^ copy(offset);
      b = Fold<4>(b) ^ copy(offset + kWidth);
      c = Fold<4>(c) ^ copy(offset + 2 * kWidth);
      d = Fold<4>(d) ^ copy(offset + 3 * kWidth);
    }
    auto last = Fold<1>(Fold<2>(a) ^ c) ^ Fold<2>(b) ^ d;
    for (; offset < size; offset += kWidth) last = Fold<1>(last) ^ copy(offset);
    __m128i block = {last[0], last[1]};
    for (size_t i = 2; i < kWidth / 8; i += 2) {
      block = FoldBlock(block) ^ __m128i { last[i], last[i + 1] };
    }
    return Reduce(block);
  }

 private:
  static constexpr size_t kWidth = Lanes::kBytes;
  static constexpr size_t kBlockBytes = sizeof(__m128i);

  // The processor's own prefetching stops at each page, and a packet is about one. What is far
  // ahead goes only to the outer caches, which allow more misses at once.
  static void Prefetch(const std::byte* at) {
    constexpr size_t kFar = 4096;
    constexpr size_t kNear = 1024;
    for (size_t line = 0; line < 4 * kWidth; line += 64) {
      const uintptr_t address = reinterpret_cast<uintptr_t>(at) + line;
      __builtin_prefetch(reinterpret_cast<void*>(address + kFar), /*rw=*/0, /*locality=*/1);
      __builtin_prefetch(reinterpret_cast<void*>(address + kNear));
    }
  }

  // Folds a vector forward by so many vectors.
  template <size_t kVectors>
  static auto Fold(typename Lanes::Vector vector) {
    constexpr size_t kBits = 8 * kVectors * kWidth;
    return Lanes::Fold(vector, Lanes::Each(kFoldFactor<kBits + 32>, kFoldFactor<kBits - 32>));
  }

  // Folds a block onto the next.
  static __m128i FoldBlock(__m128i block) {
    const __m128i factors = {kFoldFactor<128 + 32>, kFoldFactor<128 - 32>};
    return _mm_clmulepi64_si128(block, factors, 0x00) ^ _mm_clmulepi64_si128(block, factors, 0x11);
  }

  static __m128i LoadBlock(const std::byte* from) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  }

  // Folds all of it onto its last block.
  static __m128i FoldHead(const std::byte* head, size_t size) {
    // The first block is the short one. Zeros in front of a message leave its remainder as it is,
    // and the shuffle gives a zero for a negative index.
    const size_t zeros = -size % kBlockBytes;
    const __m128i places = _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    __m128i block = _mm_shuffle_epi8(LoadBlock(head) ^ __m128i{UINT32_MAX, 0},
                                     _mm_sub_epi8(places, _mm_set1_epi8(static_cast<char>(zeros))));
    for (size_t at = kBlockBytes - zeros; at < size; at += kBlockBytes) {
      block = FoldBlock(block) ^ LoadBlock(head + at);
    }
    return block;
  }

  // Folds the last block to 96 bits, and adds the multiple of the polynomial that clears 64 more.
  static uint32_t Reduce(__m128i block) {
    const __m128i factor = {kFoldFactor<96>, 0};
    const __m128i rest = _mm_clmulepi64_si128(block, factor, 0x00) ^ _mm_srli_si128(block, 8);
    const __m128i constants = {kInverseOfPolynomial, kCrcPolynomial};
    const __m128i quotient = _mm_clmulepi64_si128(rest, constants, 0x00);
    return ~_mm_extract_epi32(rest ^ _mm_clmulepi64_si128(quotient, constants, 0x10), 2);
  }
};

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_FOLDER_H_
