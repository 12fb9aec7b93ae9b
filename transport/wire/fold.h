// Copies bytes and computes their CRC-32 in one pass, by carry-less multiplication. The multiplier
// is the bottleneck, so the copy costs nothing. No library that we know of offers the two together.
//
// To fold is to replace a block by a value that leaves the same remainder when placed further on in
// the message, and to add that value to the block which is there.

#ifndef METAROCE_TRANSPORT_WIRE_FOLD_H_
#define METAROCE_TRANSPORT_WIRE_FOLD_H_

#include <isa-l/crc.h>

#include <cstddef>
#include <cstdint>

#include "transport/wire/mcrc.h"

namespace metaroce::wire {

// Each continues `crc` over `size` bytes, a multiple of kFoldStep from kFoldBytes up, and copies
// them to `to`. Each has a file that is compiled for the instructions in its name, with VPCLMULQDQ.
inline constexpr size_t kFoldStep = 64;
uint32_t CopyAndFoldAvx2(uint32_t crc, const std::byte* from, std::byte* to, size_t size);
uint32_t CopyAndFoldAvx512(uint32_t crc, const std::byte* from, std::byte* to, size_t size);
// The same without the copy. ISA-L uses VPCLMULQDQ only with AVX-512, and is half as fast without.
uint32_t FoldAvx2(uint32_t crc, const std::byte* from, size_t size);

// x to that power, modulo the polynomial, in the bit order that a reflected product needs.
constexpr int64_t FoldFactor(size_t power) {
  uint32_t remainder = 0x8000'0000;
  for (size_t i = 0; i < power; ++i) {
    remainder = remainder >> 1 ^ ((remainder & 1) != 0 ? 0xedb8'8320 : 0);
  }
  return int64_t{remainder} << 1;
}

// The factors that fold each 16 bytes of a vector `kDistance` bytes forward.
template <typename Lanes, size_t kDistance>
auto FoldFactors() {
  constexpr int64_t kLow = FoldFactor(8 * kDistance + 32);
  constexpr int64_t kHigh = FoldFactor(8 * kDistance - 32);
  return Lanes::Each(kLow, kHigh);
}

// `Lanes` has the operations on one width of vector.
template <typename Lanes, bool kCopies = true>
uint32_t CopyAndFold(uint32_t crc, const std::byte* from, std::byte* to, size_t size) {
  constexpr size_t kWidth = Lanes::kBytes;
  const auto copy = [=](size_t at) {
    const auto block = Lanes::Load(from + at);
    if constexpr (kCopies) Lanes::Store(to + at, block);
    return block;
  };
  // Four chains at once hide the multiplier's latency.
  auto a = copy(0) ^ Lanes::First(~crc);
  auto b = copy(kWidth);
  auto c = copy(2 * kWidth);
  auto d = copy(3 * kWidth);
  const auto far = FoldFactors<Lanes, 4 * kWidth>();
  size_t offset = 4 * kWidth;
  for (; offset + 4 * kWidth <= size; offset += 4 * kWidth) {
    a = Lanes::Fold(a, far) ^ copy(offset);
    b = Lanes::Fold(b, far) ^ copy(offset + kWidth);
    c = Lanes::Fold(c, far) ^ copy(offset + 2 * kWidth);
    d = Lanes::Fold(d, far) ^ copy(offset + 3 * kWidth);
  }
  const auto near = FoldFactors<Lanes, kWidth>();
  auto last = Lanes::Fold(Lanes::Fold(Lanes::Fold(a, near) ^ b, near) ^ c, near) ^ d;
  for (; offset < size; offset += kWidth) last = Lanes::Fold(last, near) ^ copy(offset);
  return crc32_gzip_refl(UINT32_MAX, reinterpret_cast<const unsigned char*>(&last), kWidth);
}

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_FOLD_H_
