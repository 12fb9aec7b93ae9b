#ifndef METAROCE_LIB_CORE_SHARDS_H_
#define METAROCE_LIB_CORE_SHARDS_H_

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "lib/core/device_lock.h"
#include "lib/core/shard.h"
#include "metaroce/config.h"

namespace metaroce::internal {

// Bit i stands for the shard of index i.
using ShardSet = uint64_t;
static_assert(kMaxShards <= 64);

inline ShardSet ShardBit(size_t index) { return ShardSet{1} << index; }

// The shards of a device. Each is made on first use, and lasts until the device closes.
class Shards {
 public:
  using Maker = std::function<absl::StatusOr<std::unique_ptr<Shard>>(size_t index)>;
  // Takes a lock, or says why it gave up.
  using Locker = absl::FunctionRef<absl::Status(DeviceLock&)>;

  // `make` returns a shard whose thread has not started.
  Shards(const DeviceState& device, bool with_threads, Maker make)
      : lock_(device), with_threads_(with_threads), make_(std::move(make)) {}
  Shards(const Shards&) = delete;
  Shards& operator=(const Shards&) = delete;
  ~Shards();

  // Makes the first shard. There will be at most `limit`.
  absl::Status Open(uint32_t limit);

  // These need no lock.

  uint32_t limit() const { return limit_; }
  // Those made so far, by index.
  std::span<const std::unique_ptr<Shard>> all() const {
    return std::span(shards_).first(count_.load(std::memory_order_acquire));
  }
  Shard& first() const { return *shards_[0]; }
  // Null if none has that ProviderInfo::instance.
  Shard* WithInstance(uint8_t instance) const;

  // Calls visit(shard) for each of `set` in turn, with that shard's lock.
  template <typename Visitor>
  void Visit(ShardSet set, Visitor visit) const {
    for (; set != 0; set &= set - 1) {
      Shard& shard = *shards_[std::countr_zero(set)];
      const std::lock_guard hold(shard.lock());
      visit(shard);
    }
  }
  template <typename Visitor>
  void VisitAll(Visitor visit) const {
    Visit(~ShardSet{0} >> (64 - all().size()), visit);
  }

  // The same for each shard that the calling thread was the last to poll, and has not handed over.
  template <typename Visitor>
  void VisitPolledByThisThread(ShardSet except, Visitor visit) const {
    ShardSet set = 0;
    for (const auto& shard : all()) {
      if (shard->LastPolledByThisThread()) set |= ShardBit(shard->index());
    }
    Visit(set & ~except, visit);
  }

  // Drains or restores a plane on every shard, and on those made later. It sends nothing.
  absl::Status SetDrained(size_t plane, bool drained, Locker lock);

  // The rest need this lock. Each may make a shard. If it cannot, it returns one that exists.
  DeviceLock& lock() { return lock_; }

  // The shard for CompletionQueueOptions::shard. Numbers get shards in the order of their first
  // use, so a program that uses one number has one shard.
  Shard& Numbered(uint32_t number);
  // One that has no queue if possible, or else the one with the fewest.
  Shard& LeastUsed();

 private:
  absl::Status Add();
  bool TryToAdd();

  DeviceLock lock_;
  const bool with_threads_;
  const Maker make_;
  uint32_t limit_ = 1;
  std::array<std::unique_ptr<Shard>, kMaxShards> shards_;
  std::atomic<size_t> count_ = 0;
  std::array<Shard*, kMaxShards> numbered_ = {};
  size_t numbers_used_ = 0;
  transport::PortSet drained_ = 0;
  bool warned_ = false;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_SHARDS_H_
