// With NCCL's protocol LL128 the GPU does not wait for a completion. It takes the last 8 bytes of
// each 128 as proof of the rest, and a device promises no order among the bytes of a packet.

#ifndef METAROCE_LIB_ADAPTERS_NCCL_LL128_H_
#define METAROCE_LIB_ADAPTERS_NCCL_LL128_H_

#include <cstddef>
#include <span>

namespace metaroce::nccl {

// Whether NCCL might use LL128 through us, going by the environment.
bool MayUseLl128();

// Whoever sees a word of `to` change, sees the words before it too.
void CopyInOrder(std::span<const std::byte> from, std::byte* to);

}  // namespace metaroce::nccl

#endif  // METAROCE_LIB_ADAPTERS_NCCL_LL128_H_
