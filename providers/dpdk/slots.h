// The mbufs behind an outbox, so that the engine builds each packet where the port will read it.
#ifndef METAROCE_PROVIDERS_DPDK_SLOTS_H_
#define METAROCE_PROVIDERS_DPDK_SLOTS_H_

#include <rte_mbuf.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "providers/dpdk/pool.h"

namespace metaroce::dpdk {

class Slots {
 public:
  static constexpr size_t kCount = 40;

  // A PDU lies `header_bytes` into its buffer, so that the frame starts on a cache line.
  Slots(rte_mempool* pool, size_t header_bytes)
      : pool_(pool),
        header_bytes_(header_bytes),
        slot_bytes_(rte_pktmbuf_data_room_size(pool) - RTE_PKTMBUF_HEADROOM - header_bytes) {
    Refill();
  }
  Slots(const Slots&) = delete;
  Slots& operator=(const Slots&) = delete;
  ~Slots() { rte_pktmbuf_free_bulk(buffers_.data(), kCount); }

  // False if the pool had too few buffers.
  bool filled() const { return vacant_ == 0; }
  std::span<std::byte* const> starts() const { return starts_; }

  // A buffer that holds `pdu`: that of its slot, or else a copy. Null if the pool is empty.
  rte_mbuf* Take(std::span<const std::byte> pdu) {
    if (next_ >= kCount || starts_[next_] != pdu.data()) {
      next_ = std::find(starts_.begin(), starts_.end(), pdu.data()) - starts_.begin();
    }
    rte_mbuf* buffer = next_ < kCount ? std::exchange(buffers_[next_++], nullptr) : nullptr;
    if (buffer != nullptr) {
      ++vacant_;
    } else {
      buffer = rte_pktmbuf_alloc(pool_);
      if (buffer == nullptr) return nullptr;
      std::copy(pdu.begin(), pdu.end(), LeaveRoomForHeaders(buffer));
    }
    SetSize(buffer, pdu.size());
    return buffer;
  }

  // Must follow Take() before the outbox is used again. Once the ports have been flushed, it gets
  // the buffers that they have just freed, which are still in the CPU's cache.
  void Refill() {
    next_ = 0;
    if (vacant_ == 0) return;
    std::array<rte_mbuf*, kCount> fresh = {};
    if (rte_pktmbuf_alloc_bulk(pool_, fresh.data(), vacant_) != 0) return UsePlainMemory();
    for (size_t i = 0; vacant_ > 0; ++i) {
      if (buffers_[i] != nullptr) continue;
      buffers_[i] = fresh[--vacant_];
      starts_[i] = LeaveRoomForHeaders(buffers_[i]);
    }
  }

 private:
  std::byte* LeaveRoomForHeaders(rte_mbuf* buffer) const {
    buffer->data_off += header_bytes_;
    return BytesOf(buffer).data();
  }

  // The engine needs somewhere to build packets even while the pool is empty.
  void UsePlainMemory() {
    plain_.resize(kCount * slot_bytes_);
    for (size_t i = 0; i < kCount; ++i) {
      if (buffers_[i] == nullptr) starts_[i] = &plain_[i * slot_bytes_];
    }
  }

  rte_mempool* pool_;
  size_t header_bytes_;
  size_t slot_bytes_;
  std::array<rte_mbuf*, kCount> buffers_ = {};
  std::array<std::byte*, kCount> starts_ = {};
  // How many of `buffers_` are null.
  size_t vacant_ = kCount;
  size_t next_ = 0;
  std::vector<std::byte> plain_;
};

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_SLOTS_H_
