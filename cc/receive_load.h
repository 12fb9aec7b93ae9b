#ifndef METAROCE_CC_RECEIVE_LOAD_H_
#define METAROCE_CC_RECEIVE_LOAD_H_

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "metaroce/config.h"
#include "metaroce/time.h"

namespace metaroce::cc {

// How much each shard of a device is receiving, so that their rate hints together fit the links
// (§6.3.1). Each shard writes its own entry and reads the others', a few thousand times a second.
class ReceiveLoad {
 public:
  struct Load {
    uint32_t senders = 0;
    double gbps = 0;
  };

  // Records a shard's load as valid until `expiry`.
  void Set(size_t shard, Load own, Time expiry) {
    entries_[shard].senders.store(own.senders, std::memory_order_relaxed);
    entries_[shard].gbps.store(own.gbps, std::memory_order_relaxed);
    entries_[shard].expiry.store(expiry, std::memory_order_relaxed);
  }

  // Records that a shard has more senders than it said. The others should read that at once, as it
  // may be the start of an incast, and so they watch raises().
  void RaiseSenders(size_t shard, uint32_t senders) {
    entries_[shard].senders.store(senders, std::memory_order_relaxed);
    raises_.fetch_add(1, std::memory_order_release);
  }
  uint64_t raises() const { return raises_.load(std::memory_order_acquire); }

  // The sum of the other shards' loads.
  Load Others(size_t shard, Time now) const {
    Load others;
    for (size_t i = 0; i < kMaxShards; ++i) {
      if (i == shard || entries_[i].expiry.load(std::memory_order_relaxed) <= now) continue;
      others.senders += entries_[i].senders.load(std::memory_order_relaxed);
      others.gbps += entries_[i].gbps.load(std::memory_order_relaxed);
    }
    return others;
  }

 private:
  struct Entry {
    std::atomic<uint32_t> senders = 0;
    std::atomic<double> gbps = 0;
    std::atomic<Time> expiry = Time();
  };

  // It is read for each burst, so it lies apart from what is written more often.
  alignas(64) std::atomic<uint64_t> raises_ = 0;
  alignas(64) std::array<Entry, kMaxShards> entries_;
};

}  // namespace metaroce::cc

#endif  // METAROCE_CC_RECEIVE_LOAD_H_
