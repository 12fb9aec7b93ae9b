// The mbufs behind an outbox, so that the engine builds each packet where the port will read it.
#ifndef METAROCE_PROVIDERS_DPDK_SLOTS_H_
#define METAROCE_PROVIDERS_DPDK_SLOTS_H_

#include <rte_mbuf.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "providers/dpdk/pool.h"

namespace metaroce::dpdk {

class Slots {
 public:
  static constexpr size_t kCount = 40;

  explicit Slots(rte_mempool* pool) : pool_(pool) {
    if (rte_pktmbuf_alloc_bulk(pool_, buffers_.data(), kCount) != 0) return;
    for (size_t i = 0; i < kCount; ++i) starts_[i] = BytesOf(buffers_[i]).data();
  }
  Slots(const Slots&) = delete;
  Slots& operator=(const Slots&) = delete;
  ~Slots() { rte_pktmbuf_free_bulk(buffers_.data(), filled() ? kCount : 0); }

  // False if the pool had too few buffers.
  bool filled() const { return starts_[0] != nullptr; }
  std::span<std::byte* const> starts() const { return starts_; }

  // A buffer that holds `pdu`: that of its slot, or else a copy. Null if the pool is empty.
  rte_mbuf* Take(std::span<const std::byte> pdu) {
    rte_mbuf* buffer = rte_pktmbuf_alloc(pool_);
    if (buffer == nullptr) return nullptr;
    std::byte* const fresh = BytesOf(buffer).data();
    if (next_ >= kCount || starts_[next_] != pdu.data()) {
      next_ = std::find(starts_.begin(), starts_.end(), pdu.data()) - starts_.begin();
    }
    if (next_ < kCount) {
      starts_[next_] = fresh;
      std::swap(buffer, buffers_[next_++]);
    } else {
      std::copy(pdu.begin(), pdu.end(), fresh);
    }
    SetSize(buffer, pdu.size());
    return buffer;
  }

 private:
  rte_mempool* pool_;
  std::array<rte_mbuf*, kCount> buffers_ = {};
  std::array<std::byte*, kCount> starts_ = {};
  size_t next_ = 0;
};

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_SLOTS_H_
