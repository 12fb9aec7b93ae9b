#ifndef METAROCE_LIB_API_DEVICE_LOCK_H_
#define METAROCE_LIB_API_DEVICE_LOCK_H_

#include <atomic>
#include <mutex>
#include <thread>

#include "base/process/exit.h"
#include "metaroce/time.h"

namespace metaroce::internal {

// The one lock of a device. A thread that polls takes it back the instant it lets go, and with a
// plain mutex a sleeper could never wake in time. Here a newcomer first gives way to those waiting.
class DeviceLock {
 public:
  // NOLINTBEGIN(readability-identifier-naming): the standard library's names for a lock.
  void lock() {
    GiveWay();
    if (mutex_.try_lock()) return;
    waiting_.fetch_add(1, std::memory_order_relaxed);
    mutex_.lock();
    waiting_.fetch_sub(1, std::memory_order_relaxed);
  }
  bool try_lock() { return mutex_.try_lock(); }
  void unlock() { mutex_.unlock(); }
  // NOLINTEND(readability-identifier-naming)

  // For one who must not hang with the holder. Returns whether it has the lock.
  bool LockBy(Time deadline) {
    GiveWay();
    waiting_.fetch_add(1, std::memory_order_relaxed);
    const bool locked = TryLockUntil(mutex_, deadline);
    waiting_.fetch_sub(1, std::memory_order_relaxed);
    return locked;
  }

 private:
  static constexpr int kMaxYields = 64;

  void GiveWay() const {
    for (int i = 0; i < kMaxYields && waiting_.load(std::memory_order_relaxed) > 0; ++i) {
      std::this_thread::yield();
    }
  }

  std::mutex mutex_;
  std::atomic<int> waiting_ = 0;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_API_DEVICE_LOCK_H_
