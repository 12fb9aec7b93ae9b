#ifndef METAROCE_LIB_CORE_QUEUE_PLACE_H_
#define METAROCE_LIB_CORE_QUEUE_PLACE_H_

#include <atomic>
#include <mutex>

#include "base/optional_mutex.h"
#include "lib/core/shards.h"

namespace metaroce::internal {

// A shard, and its lock for as long as this lives.
struct LockedShard {
  Shard* operator->() const { return &shard; }

  Shard& shard;
  std::unique_lock<DeviceLock> hold;
};

// Which shard a completion queue or shared receive queue belongs to, and which others use it.
//
// Its own shard's lock guards the queue, so a queue that one shard uses needs no other. The first
// tag of another shard enables the queue's mutex, which from then on guards it too.
//
// A queue whose shard the program has not chosen stays with the first shard until a tag uses it,
// and then moves to that tag's. So a QP's send and receive queues end up together.
class QueuePlace {
 public:
  explicit QueuePlace(Shard& first) : shard_(&first) {}
  QueuePlace(const QueuePlace&) = delete;
  QueuePlace& operator=(const QueuePlace&) = delete;
  ~QueuePlace() {
    if (placed_) --shard_.load()->queues();
  }

  LockedShard Lock() const {
    while (true) {
      Shard& shard = *shard_.load(std::memory_order_acquire);
      std::unique_lock hold(shard.lock());
      if (shard_.load(std::memory_order_relaxed) == &shard) return {shard, std::move(hold)};
    }
  }

  // The shards, other than its own, whose tags use it or once did.
  ShardSet others() const { return others_.load(std::memory_order_acquire); }

  // These two need the lock of Shards, and no shard's.

  // Null until it has been placed.
  Shard* shard() const { return placed_ ? shard_.load() : nullptr; }

  // Call before a tag of `user` uses the queue. `mutex` is the queue's.
  void AddUser(Shard& user, OptionalMutex& mutex) {
    if (shard() == &user) return;
    const LockedShard own = Lock();
    if (placed_) {
      mutex.Enable();
      others_ |= ShardBit(user.index());
    } else {
      placed_ = true;
      ++user.queues();
      shard_.store(&user, std::memory_order_release);
    }
  }

 private:
  std::atomic<Shard*> shard_;
  std::atomic<ShardSet> others_ = 0;
  bool placed_ = false;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_QUEUE_PLACE_H_
