#ifndef METAROCE_LIB_API_PROGRESS_THREAD_H_
#define METAROCE_LIB_API_PROGRESS_THREAD_H_

#include <atomic>
#include <memory>
#include <thread>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "lib/api/device_lock.h"
#include "lib/api/driver.h"

namespace metaroce::internal {

// Drives a device whenever no caller does, such as the target of a write.
//
// The thread is "armed" when arriving packets wake it. A caller that polls disarms it, because a
// wake-up for each packet would cost more than the packet. The caller arms it again on taking its
// last completion, or on going to sleep; if it just stops polling, the thread notices within a
// tick.
//
// While callers are about, the thread wakes every tick, so that no post has to wake it for a timer.
// Once they have been quiet for a while it parks, and costs nothing until the next call or packet.
class ProgressThread {
 public:
  static absl::StatusOr<std::unique_ptr<ProgressThread>> Start(Driver& driver, DeviceLock& lock);
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;
  // Without the lock.
  ~ProgressThread();

  // These three need the lock.

  // A call may have made work, or set a timer.
  void OnCall() {
    called_ = true;
    if (parked_) Unpark();
  }
  void OnPoll() {
    polled_.store(true, std::memory_order_relaxed);
    if (armed_.load(std::memory_order_relaxed)) SetArmed(false);
    OnCall();
  }
  void Arm() {
    if (!armed_.load(std::memory_order_relaxed)) SetArmed(true);
  }

 private:
  ProgressThread(Driver& driver, DeviceLock& lock);

  void Run();
  bool CallerIsPolling();
  Duration Serve();
  void Sleep(Duration timeout);
  void SetArmed(bool armed);
  void Unpark();

  Driver& driver_;
  DeviceLock& lock_;
  UniqueFd epoll_;
  UniqueFd wake_;
  std::atomic<bool> stop_ = false;
  // Written under the lock, but the thread looks without it, so as not to disturb a polling caller.
  std::atomic<bool> armed_ = true;
  std::atomic<bool> polled_ = false;
  bool called_ = false;
  bool parked_ = false;
  bool looked_in_vain_ = false;
  Time tick_until_ = {};
  Time spin_until_ = {};
  std::thread thread_;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_API_PROGRESS_THREAD_H_
