#ifndef METAROCE_PROVIDERS_DPDK_POOL_H_
#define METAROCE_PROVIDERS_DPDK_POOL_H_

#include <rte_mbuf.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"

namespace metaroce::dpdk {

// What a receive buffer holds behind its headroom: any jumbo frame, so that none comes in pieces.
inline constexpr uint32_t kBufferBytes = 9216;

// A pool is never freed, since a stopped port may keep buffers. The next device to ask for the same
// name, count and size gets it again.
absl::StatusOr<rte_mempool*> FindOrMakePool(const std::string& name, uint32_t count, uint32_t bytes,
                                            int socket);

inline std::span<std::byte> BytesOf(const rte_mbuf* buffer) {
  return {static_cast<std::byte*>(buffer->buf_addr) + buffer->data_off, buffer->data_len};
}

inline void SetSize(rte_mbuf* buffer, size_t size) {
  buffer->data_len = static_cast<uint16_t>(size);
  buffer->pkt_len = static_cast<uint32_t>(size);
}

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_POOL_H_
