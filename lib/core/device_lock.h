#ifndef METAROCE_LIB_CORE_DEVICE_LOCK_H_
#define METAROCE_LIB_CORE_DEVICE_LOCK_H_

#include <atomic>
#include <mutex>
#include <thread>
#include <utility>

#include "base/process/exit.h"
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
    if (waiting_.load(std::memory_order_relaxed) > 0 || !mutex_.try_lock()) WaitInTurn();
    outer_ = outer;
    holder_.store(&innermost_, std::memory_order_relaxed);
  }
  void unlock() {
    if (memory_ != nullptr) memory_->OnUnlock();
    const DeviceState* const outer = outer_;
    holder_.store(nullptr, std::memory_order_relaxed);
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
    if (locked) holder_.store(&innermost_, std::memory_order_relaxed);
    return locked;
  }

  // For a thread that may hold any of the device's locks already, as during exit() from a callback.
  // Returns false if it holds this one, or if the holder does not let go. That holder is then taken
  // to be waiting for this thread, and is not waited for again.
  bool LockFromInside() {
    if (holder_.load(std::memory_order_relaxed) == &innermost_) return false;
    if (LockWithin(gave_up_ ? Duration::zero() : kExitPatience)) return true;
    gave_up_ = true;
    return false;
  }

  // Whether this thread holds any of the device's locks, as it may within a callback or a signal
  // handler. It is true a little before and after, too.
  static bool AnyHeldByThisThread(const DeviceState& device) { return innermost_ == &device; }

 private:
  static constexpr int kMaxYields = 64;

  [[gnu::noinline]] void WaitInTurn() {
    GiveWay();
    if (mutex_.try_lock()) return;
    waiting_.fetch_add(1, std::memory_order_relaxed);
    mutex_.lock();
    waiting_.fetch_sub(1, std::memory_order_relaxed);
  }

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
  std::atomic<const void*> holder_ = nullptr;  // The address of that thread's `innermost_`.
  std::atomic<int> waiting_ = 0;
  std::atomic<bool> gave_up_ = false;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_DEVICE_LOCK_H_
