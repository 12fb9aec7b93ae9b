#ifndef METAROCE_TRANSPORT_PATH_LINK_QUEUE_H_
#define METAROCE_TRANSPORT_PATH_LINK_QUEUE_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>

#include "metaroce/config.h"
#include "metaroce/time.h"

namespace metaroce::transport {

// The estimated queue in front of one link. All the shards of a device add to it, each from its own
// thread.
class alignas(64) LinkQueue {
 public:
  // Adds packets that take the link `duration`. Returns when the last of them will have left.
  Time Add(Time now, Duration duration) {
    Time idle_at = idle_at_.load(std::memory_order_relaxed);
    while (!idle_at_.compare_exchange_weak(idle_at, std::max(idle_at, now) + duration,
                                           std::memory_order_relaxed)) {
    }
    return std::max(idle_at, now) + duration;
  }

  // A shard has filled the queue, and has packets in it until then.
  void SetFilledUntil(size_t shard, Time time) {
    filled_until_[shard].store(time, std::memory_order_relaxed);
  }
  // How many other shards have done so, and thus compete with this one for the link.
  size_t Competitors(size_t shard, Time now) const {
    size_t count = 0;
    for (size_t i = 0; i < kMaxShards; ++i) {
      if (i != shard && filled_until_[i].load(std::memory_order_relaxed) > now) ++count;
    }
    return count;
  }

 private:
  std::atomic<Time> idle_at_ = Time();
  std::array<std::atomic<Time>, kMaxShards> filled_until_ = {};
};

using LinkQueues = std::array<LinkQueue, kMaxPlanes>;

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_PATH_LINK_QUEUE_H_
