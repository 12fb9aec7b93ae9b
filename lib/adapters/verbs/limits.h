// What ibv_query_device() reports and the other calls enforce, for each context.

#ifndef METAROCE_LIB_ADAPTERS_VERBS_LIMITS_H_
#define METAROCE_LIB_ADAPTERS_VERBS_LIMITS_H_

#include <cstdint>

#include "metaroce/buffer.h"

namespace metaroce::verbs {

inline constexpr uint8_t kPort = 1;

// An OUI that is marked as locally administered, so no program takes it for a NIC's vendor.
inline constexpr uint32_t kVendorId = 0x024d52;
inline constexpr uint32_t kPartId = 1;

inline constexpr uint32_t kMaxPds = 1U << 16;
inline constexpr uint32_t kMaxMrs = 1U << 18;
inline constexpr uint32_t kMaxMws = 1U << 18;
inline constexpr uint32_t kMaxAhs = 1U << 18;
inline constexpr uint32_t kMaxCqs = 1U << 16;
inline constexpr uint32_t kMaxSrqs = 1U << 16;
// Tags count too. The core's other QP numbers are kept for destroyed QPs that still linger.
inline constexpr uint32_t kMaxQps = 1U << 14;

inline constexpr uint32_t kMaxCqEntries = (1U << 22) - 1;
inline constexpr uint32_t kMaxQpRequests = 1U << 15;
inline constexpr uint32_t kMaxSrqRequests = 1U << 20;
inline constexpr uint32_t kMaxSges = kMaxBuffers;
inline constexpr uint32_t kMaxReads = 128;
inline constexpr uint32_t kMaxMessageBytes = 1U << 30;

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_LIMITS_H_
