// Copies bytes and computes their CRC-32 in one pass, by carry-less multiplication. The multiplier
// is the bottleneck, so the copy costs nothing. No library that we know of offers the two together.
// Each function is in a file that is compiled for the instructions in its name, with VPCLMULQDQ.

#ifndef METAROCE_TRANSPORT_WIRE_FOLD_H_
#define METAROCE_TRANSPORT_WIRE_FOLD_H_

#include <cstddef>
#include <cstdint>

#include "transport/wire/mcrc.h"

namespace metaroce::wire {

// A message is a head, of a size that IsFoldHead(), and then a body of a multiple of kFoldStep
// bytes, from kFoldBytes up. They need not be adjacent.
inline constexpr size_t kFoldStep = 64;
inline constexpr size_t kLeastFoldHead = 16;
constexpr bool IsFoldHead(size_t size) { return size >= kLeastFoldHead && size % 4 == 0; }

// Each returns the message's CRC, and copies the body to `to`.
uint32_t CopyAndFoldAvx2(const std::byte* head, size_t head_size, const std::byte* body,
                         std::byte* to, size_t size);
uint32_t CopyAndFoldAvx512(const std::byte* head, size_t head_size, const std::byte* body,
                           std::byte* to, size_t size);
// The same without the copy. ISA-L uses VPCLMULQDQ only with AVX-512, and is half as fast without.
uint32_t FoldAvx2(const std::byte* head, size_t head_size, const std::byte* body, size_t size);
// For a head alone.
uint32_t FoldHeadAvx2(const std::byte* head, size_t size);

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_FOLD_H_
