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
#include "lib/core/takeover.h"

namespace metaroce::internal {

// A shard's own thread. It follows one rule: it drives the shard unless a caller is expected to
// poll within a millisecond. See docs/threads.md.
//
// The thread is "armed" while arriving packets wake it. A poll disarms it, because a wake-up for
// each packet would cost more than the packet, and puts off a timer. The thread is armed again as
// soon as no poll is expected: the caller says that it will sleep, or that timer fires, or the
// caller takes its last completion and has no record of polling on after that.
//
// While callers post without polling, the thread wakes every tick, so that no post has to wake it
// for a timer. Once they have been quiet for a while it parks, and costs nothing until the next
// call or packet.
class ProgressThread {
 public:
  static absl::StatusOr<std::unique_ptr<ProgressThread>> Start(Driver& driver, DeviceLock& lock);
  ProgressThread(const ProgressThread&) = delete;
  ProgressThread& operator=(const ProgressThread&) = delete;
  ~ProgressThread() { Stop(); }

  // Ends the thread, and waits for that. Call without the lock.
  void Stop();

  // Makes it look for work, unless a caller is polling. It needs no lock.
  void Wake() const { wake_.Signal(); }

  // These need the lock.

  bool armed() const { return armed_.load(std::memory_order_relaxed); }
  // A call may have made work, or set a timer.
  void OnCall() {
    called_ = true;
    if (parked_) Unpark();
  }
  void OnPoll(Time now) {
    if (takeover_.OnPoll(now)) RestartTimer();
    if (armed()) SetArmed(false);
    if (std::exchange(took_last_completion_, false)) polls_on_.OnHit();
    OnCall();
  }
  // The caller has nothing left to poll for, and may turn to watching its memory.
  void OnLastCompletion() {
    took_last_completion_ = true;
    if (CallerPollsOn()) return;
    if (driver_.has_unread()) driver_.Step();
    Arm();
  }
  // Whether the caller has lately polled on after its last completion. A peer's write or read
  // cancels that record, since the caller may now be watching its memory instead.
  bool CallerPollsOn() {
    const uint64_t count = driver_.engine().one_sided_messages();
    if (std::exchange(one_sided_messages_, count) != count) polls_on_.OnMiss();
    return polls_on_.confident();
  }
  void Arm() {
    if (armed()) return;
    SetArmed(true);
    // The wake-up for a datagram from another shard may have come while the caller was polling.
    if (!driver_.inbox().empty()) Wake();
  }

 private:
  static constexpr Duration kTick = std::chrono::milliseconds(1);

  ProgressThread(Driver& driver, DeviceLock& lock);

  void Run();
  bool CallerIsPolling() const;
  void RestartTimer();
  Duration Serve();
  void Sleep(Duration timeout);
  void SetArmed(bool armed);
  void Unpark();

  Driver& driver_;
  DeviceLock& lock_;
  Epoll epoll_;
  int fd_ = -1;  // The provider's, as it is in `epoll_`.
  Wakeup wake_;
  UniqueFd takeover_timer_;
  std::atomic<bool> stop_ = false;
  // Written under the lock, but the thread looks without it, so as not to disturb a polling caller.
  std::atomic<bool> armed_ = true;
  Takeover takeover_;
  // A wrong prediction delays a packet until the timer fires, which costs as much as arming the
  // thread a few hundred times.
  StreakPredictor polls_on_{/*min_streak=*/16, /*max_streak=*/1024, /*reset_after=*/1024};
  bool took_last_completion_ = false;
  uint64_t one_sided_messages_ = 0;
  bool called_ = false;
  bool parked_ = false;
  bool found_nothing_ = false;
  Time tick_until_ = {};
  Time spin_until_ = {};
  std::thread thread_;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_PROGRESS_THREAD_H_
