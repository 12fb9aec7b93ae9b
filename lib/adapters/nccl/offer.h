// What the two ends of a connection say. For each grouped receive, the receiver sends an offer of
// its buffers. The sender fills each by a write, whose immediate is a notice of which one it was.

#ifndef METAROCE_LIB_ADAPTERS_NCCL_OFFER_H_
#define METAROCE_LIB_ADAPTERS_NCCL_OFFER_H_

#include <array>
#include <climits>
#include <cstddef>
#include <cstdint>

#include "base/big_endian.h"
#include "lib/adapters/nccl/abi.h"
#include "metaroce/buffer.h"

namespace metaroce::nccl {

inline constexpr size_t kMaxGroup = 8;
inline constexpr size_t kMaxSends = kMaxReceives * kMaxGroup;
// NCCL's test() gives sizes as int.
inline constexpr size_t kMaxBytes = INT_MAX;

// One buffer of an offer.
struct Target {
  static constexpr size_t kWireBytes = 21;

  RemoteBuffer buffer = {};
  int tag = 0;
  // The receive's number times kMaxGroup, plus the buffer's position.
  uint8_t place = 0;

  void Put(BigEndianWriter& out) const {
    out.Put<uint64_t>(buffer.address);
    out.Put<uint32_t>(buffer.size);
    out.Put<uint32_t>(buffer.key);
    out.Put<uint32_t>(tag);
    out.Put<uint8_t>(place);
  }

  static Target Get(BigEndianReader& in) {
    return {{in.Get<uint64_t>(), in.Get<uint32_t>(), in.Get<uint32_t>()},
            static_cast<int>(in.Get<uint32_t>()),
            in.Get<uint8_t>()};
  }
};
static_assert(kMaxSends <= UINT8_MAX + 1);

using OfferBytes = std::array<std::byte, kMaxGroup * Target::kWireBytes>;

// A long write travels as several messages, and without our extensions its completion counts only
// the last. The others are then multiples of 16 MiB, so the immediate has the size's top byte.
struct Notice {
  static constexpr uint32_t kTopByte = 0xff000000;

  uint8_t place = 0;
  uint32_t size = 0;

  uint32_t immediate() const { return (size & kTopByte) | place; }

  static Notice Of(uint32_t immediate, uint32_t last_bytes) {
    return {static_cast<uint8_t>(immediate), (immediate & kTopByte) | (last_bytes & ~kTopByte)};
  }
};

}  // namespace metaroce::nccl

#endif  // METAROCE_LIB_ADAPTERS_NCCL_OFFER_H_
