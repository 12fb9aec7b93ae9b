#ifndef METAROCE_LIB_CORE_DEVICE_LOCK_H_
#define METAROCE_LIB_CORE_DEVICE_LOCK_H_

#include <atomic>
#include <mutex>
#include <thread>
#include <utility>

#include "base/spin_until.h"
#include "lib/core/memory/device_memory.h"
#include "metaroce/handle.h"
#include "metaroce/time.h"

namespace metaroce::internal {

// One of a device's locks. They are taken in this order: that of Shards, one shard's, the mutex of
// a queue that shards share, and then that of Regions or of Events.
//
// A thread that polls takes its shard's lock back the instant it lets go, and with a plain mutex a
// sleeper could never wake in time. Here a newcomer first gives way to those waiting.
class DeviceLock {
 public:
  // `memory` is that of the shard whose lock this is, if any.
  explicit DeviceLock(const DeviceState& device, DeviceMemory* memory = nullptr)
      : device_(device), memory_(memory) {}

  // NOLINTBEGIN(readability-identifier-naming): the standard library's names for a lock.
  void lock() {
    const DeviceState* const outer = std::exchange(innermost_, &device_);
    GiveWay();
    if (!mutex_.try_lock()) {
      waiting_.fetch_add(1, std::memory_order_relaxed);
      mutex_.lock();
      waiting_.fetch_sub(1, std::memory_order_relaxed);
    }
    outer_ = outer;
  }
  void unlock() {
    if (memory_ != nullptr) memory_->OnUnlock();
    const DeviceState* const outer = outer_;
    mutex_.unlock();
    innermost_ = outer;
  }
  // NOLINTEND(readability-identifier-naming)

  // For a caller that must not hang if the holder does. Returns whether it has the lock.
  bool LockWithin(Duration patience) {
    const DeviceState* const outer = std::exchange(innermost_, &device_);
    GiveWay();
    waiting_.fetch_add(1, std::memory_order_relaxed);
    const bool locked = SpinUntil([&] { return mutex_.try_lock(); }, patience);
    waiting_.fetch_sub(1, std::memory_order_relaxed);
    (locked ? outer_ : innermost_) = outer;
    return locked;
  }

  // Whether this thread holds any of the device's locks, as it may within a callback or a signal
  // handler. It is true a little before and after, too.
  static bool AnyHeldByThisThread(const DeviceState& device) { return innermost_ == &device; }

 private:
  static constexpr int kMaxYields = 64;

  void GiveWay() const {
    for (int i = 0; i < kMaxYields && waiting_.load(std::memory_order_relaxed) > 0; ++i) {
      std::this_thread::yield();
    }
  }

  static constinit inline thread_local const DeviceState* innermost_ = nullptr;

  const DeviceState& device_;
  DeviceMemory* memory_;
  std::mutex mutex_;
  const DeviceState* outer_ = nullptr;  // The device whose lock the holder took before this one.
  std::atomic<int> waiting_ = 0;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_DEVICE_LOCK_H_
