#ifndef METAROCE_LIB_CORE_DEVICE_LOCK_H_
#define METAROCE_LIB_CORE_DEVICE_LOCK_H_

#include <atomic>
#include <mutex>
#include <thread>
#include <utility>

#include "base/spin_until.h"
#include "lib/core/memory/device_memory.h"
#include "metaroce/time.h"

namespace metaroce::internal {

// The one lock of a device. A thread that polls takes it back the instant it lets go, and with a
// plain mutex a sleeper could never wake in time. Here a newcomer first gives way to those waiting.
class DeviceLock {
 public:
  explicit DeviceLock(DeviceMemory& memory) : memory_(memory) {}

  // NOLINTBEGIN(readability-identifier-naming): the standard library's names for a lock.
  void lock() {
    const DeviceLock* const outer = std::exchange(innermost_, this);
    GiveWay();
    if (!mutex_.try_lock()) {
      waiting_.fetch_add(1, std::memory_order_relaxed);
      mutex_.lock();
      waiting_.fetch_sub(1, std::memory_order_relaxed);
    }
    outer_ = outer;
  }
  void unlock() {
    memory_.OnUnlock();
    const DeviceLock* const outer = outer_;
    mutex_.unlock();
    innermost_ = outer;
  }
  // NOLINTEND(readability-identifier-naming)

  // For one who must not hang with the holder. Returns whether it has the lock.
  bool LockWithin(Duration patience) {
    const DeviceLock* const outer = std::exchange(innermost_, this);
    GiveWay();
    waiting_.fetch_add(1, std::memory_order_relaxed);
    const bool locked = SpinUntil([&] { return mutex_.try_lock(); }, patience);
    waiting_.fetch_sub(1, std::memory_order_relaxed);
    (locked ? outer_ : innermost_) = outer;
    return locked;
  }

  // As a callback or a signal handler may find. It is true a little before and after, too.
  bool HeldByThisThread() const { return innermost_ == this; }

 private:
  static constexpr int kMaxYields = 64;

  void GiveWay() const {
    for (int i = 0; i < kMaxYields && waiting_.load(std::memory_order_relaxed) > 0; ++i) {
      std::this_thread::yield();
    }
  }

  static constinit inline thread_local const DeviceLock* innermost_ = nullptr;

  DeviceMemory& memory_;
  std::mutex mutex_;
  const DeviceLock* outer_ = nullptr;  // What the holder held before.
  std::atomic<int> waiting_ = 0;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_DEVICE_LOCK_H_
