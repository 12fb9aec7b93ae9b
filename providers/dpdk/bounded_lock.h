#ifndef METAROCE_PROVIDERS_DPDK_BOUNDED_LOCK_H_
#define METAROCE_PROVIDERS_DPDK_BOUNDED_LOCK_H_

#include <atomic>
#include <chrono>
#include <thread>

#include "base/net/wait.h"

namespace metaroce::dpdk {

// A lock that shards hold for microseconds. A shard waits only so long for it, and then drops its
// frames: the holder may have lost its core, or be in a signal handler that has called exit().
class alignas(64) BoundedLock {
 public:
  // NOLINTNEXTLINE(readability-identifier-naming): for std::unique_lock.
  bool try_lock() {
    if (!locked_.test_and_set(std::memory_order_acquire)) return true;
    for (const Deadline end(kLongestWait); !end.passed(); std::this_thread::yield()) {
      if (!locked_.test_and_set(std::memory_order_acquire)) return true;
    }
    return false;
  }
  // NOLINTNEXTLINE(readability-identifier-naming): for std::unique_lock.
  void unlock() { locked_.clear(std::memory_order_release); }

 private:
  static constexpr Duration kLongestWait = std::chrono::milliseconds(1);

  std::atomic_flag locked_;
};

}  // namespace metaroce::dpdk

#endif  // METAROCE_PROVIDERS_DPDK_BOUNDED_LOCK_H_
