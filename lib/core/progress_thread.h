#ifndef METAROCE_LIB_CORE_PROGRESS_THREAD_H_
#define METAROCE_LIB_CORE_PROGRESS_THREAD_H_

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>
#include <utility>

#include "absl/status/statusor.h"
#include "base/net/wait.h"
#include "base/streak_predictor.h"
#include "base/unique_fd.h"
#include "lib/core/device_lock.h"
#include "lib/core/driver.h"

namespace metaroce::internal {

// Drives a device whenever no caller does, such as the target of a write.
//
// The thread is "armed" when arriving packets wake it. A caller that polls disarms it, because a
// wake-up for each packet would cost more than the packet. The caller arms it again on going to
// sleep, or on taking its last completion, unless it has been seen to come straight back for more.
// If it just stops polling, the thread takes over within a tick, or a few after long polling. That
// is a timer which polls put off, so the thread never takes the core from a caller who keeps
// polling.
//
// While callers post without polling, the thread wakes every tick, so that no post has to wake it
// for a timer. Once they have been quiet for a while it parks, and costs nothing until the next
// call or packet.
class ProgressThread {
 public:
  static absl::StatusOr<std::unique_ptr<ProgressThread>> Start(Driver& driver, DeviceLock& lock);
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;
  // Without the lock.
  ~ProgressThread();

  // These need the lock.

  // A call may have made work, or set a timer.
  void OnCall() {
    called_ = true;
    if (parked_) Unpark();
  }
  void OnPoll(Time now) {
    if (now - std::exchange(last_poll_, now) > kTick / 2) EndStreak();
    if (now >= put_off_at_) PutOffTakeover(now);
    if (armed_.load(std::memory_order_relaxed)) SetArmed(false);
    if (std::exchange(caller_was_done_, false)) comes_back_.OnHit();
    OnCall();
  }
  // The caller has nothing left to poll for, and may turn to watching its memory.
  void OnLastCompletion() {
    caller_was_done_ = true;
    if (CallerComesBack()) return;
    if (driver_.has_unread()) driver_.Step();
    Arm();
  }
  // Never while peers write or read its memory, for it may be watching that.
  bool CallerComesBack() {
    const uint64_t count = driver_.engine().one_sided_messages();
    if (std::exchange(one_sided_messages_, count) != count) comes_back_.OnMiss();
    return comes_back_.confident();
  }
  void Arm() {
    if (armed_.load(std::memory_order_relaxed)) return;
    SetArmed(true);
    EndStreak();
  }

 private:
  static constexpr Duration kTick = std::chrono::milliseconds(1);

  ProgressThread(Driver& driver, DeviceLock& lock);

  void Run();
  bool CallerIsPolling() const;
  void PutOffTakeover(Time now);
  void EndStreak();
  Duration Serve();
  void Sleep(Duration timeout);
  void SetArmed(bool armed);
  void Unpark();

  Driver& driver_;
  DeviceLock& lock_;
  Epoll epoll_;
  Wakeup wake_;
  UniqueFd takeover_timer_;
  std::atomic<bool> stop_ = false;
  // Written under the lock, but the thread looks without it, so as not to disturb a polling caller.
  std::atomic<bool> armed_ = true;
  std::atomic<Time> takeover_at_ = Time();
  Time put_off_at_ = {};
  Time last_poll_ = {};
  Time polling_since_ = {};  // With no pause, and no arming.
  // Whether a caller polls again before the thread is needed. One mistake costs as much as a few
  // hundred armings.
  StreakPredictor comes_back_{/*min_streak=*/16, /*max_streak=*/1024, /*reset_after=*/1024};
  bool caller_was_done_ = false;
  uint64_t one_sided_messages_ = 0;
  bool called_ = false;
  bool parked_ = false;
  bool looked_in_vain_ = false;
  Time tick_until_ = {};
  Time spin_until_ = {};
  std::thread thread_;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_PROGRESS_THREAD_H_
