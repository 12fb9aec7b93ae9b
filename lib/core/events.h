#ifndef METAROCE_LIB_CORE_EVENTS_H_
#define METAROCE_LIB_CORE_EVENTS_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "base/ring.h"
#include "lib/core/device_lock.h"
#include "lib/core/ready_fd.h"
#include "metaroce/event.h"

namespace metaroce::internal {

// A device's asynchronous events, from all its shards, and its calls into the program, which it
// makes one at a time. Any thread may use it.
class Events {
 public:
  // With a `handler`, that gets the events and none is kept.
  Events(const DeviceState& device, std::function<void(const AsyncEvent&)> handler)
      : lock_(device), handler_(std::move(handler)) {}

  void Push(AsyncEvent event) {
    const std::lock_guard hold(lock_);
    if (handler_) return handler_(event);
    if (waiting_.size() == kCapacity) {
      ++dropped_;
      return;
    }
    waiting_.Push(std::move(event));
    fd_.SetReadable(true);
  }

  std::optional<AsyncEvent> Pop() {
    const std::lock_guard hold(lock_);
    if (waiting_.empty()) return std::nullopt;
    AsyncEvent event = std::move(waiting_.front());
    waiting_.Pop();
    fd_.SetReadable(!waiting_.empty());
    return event;
  }

  // A descriptor that is readable while an event waits.
  absl::StatusOr<int> OpenFd() {
    const std::lock_guard hold(lock_);
    absl::StatusOr<int> fd = fd_.Open();
    fd_.SetReadable(!waiting_.empty());
    return fd;
  }

  uint64_t dropped() const { return dropped_; }

  // Runs another of the program's callbacks.
  void Call(const std::function<void()>& callback) {
    const std::lock_guard hold(lock_);
    callback();
  }

 private:
  // A program need not read events, so only this many are kept.
  static constexpr size_t kCapacity = 1 << 16;

  DeviceLock lock_;
  std::function<void(const AsyncEvent&)> handler_;
  Ring<AsyncEvent> waiting_;
  ReadyFd fd_;
  std::atomic<uint64_t> dropped_ = 0;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_EVENTS_H_
