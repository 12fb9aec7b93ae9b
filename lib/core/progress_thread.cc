#include "lib/core/progress_thread.h"

#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "base/process/errors.h"
#include "base/process/thread.h"
#include "base/status.h"

namespace metaroce::internal {
namespace {

constexpr Duration kParkAfter = std::chrono::milliseconds(10);

// In a bulk transfer the next burst comes sooner than a sleeping thread could wake. After a lone
// packet the thread sleeps at once, since the program may need the core to act on it.
constexpr size_t kBulkDatagrams = 4;
constexpr Duration kSpin = std::chrono::microseconds(100);
// Without a descriptor nothing can wake the thread, so it keeps looking for this long after a
// packet.
constexpr Duration kSpinWithoutFd = std::chrono::milliseconds(10);

}  // namespace

ProgressThread::ProgressThread(Driver& driver, DeviceLock& lock)
    : driver_(driver), lock_(lock), takeover_timer_(UniqueFd::CloseOnFork([] {
        return timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
      })) {}

absl::StatusOr<std::unique_ptr<ProgressThread>> ProgressThread::Start(Driver& driver,
                                                                      DeviceLock& lock) {
  std::unique_ptr<ProgressThread> self(new ProgressThread(driver, lock));
  const int fd = self->fd_ = driver.provider().fd();
  if (!self->epoll_.valid() || !self->wake_.valid() || !self->takeover_timer_.valid() ||
      (fd >= 0 && !self->epoll_.Add(fd))) {
    return absl::ResourceExhaustedError(
        absl::StrCat("cannot start the device's thread: ", DescribeErrno(errno)));
  }
  METAROCE_ASSIGN_OR_RETURN(self->thread_,
                            StartThread("metaroce", [&self = *self] { self.Run(); }));
  return self;
}

void ProgressThread::Stop() {
  if (!thread_.joinable()) return;
  stop_ = true;
  wake_.Signal();
  thread_.join();
}

void ProgressThread::Run() {
  while (!stop_) {
    const Duration timeout = CallerIsPolling() ? Duration::max() : Serve();
    if (timeout > Duration::zero()) {
      Sleep(timeout);
    } else if (found_nothing_) {
      std::this_thread::yield();
    }
  }
}

// While this is true the takeover timer is pending, so the thread may sleep without a limit.
bool ProgressThread::CallerIsPolling() const {
  return !armed_.load(std::memory_order_relaxed) && driver_.Now() < takeover_.at();
}

// It starts after the poll read the clock, and so never fires too soon.
void ProgressThread::RestartTimer() {
  const itimerspec once = {.it_interval = {}, .it_value = {0, Takeover::kDelay.count()}};
  timerfd_settime(takeover_timer_.get(), 0, &once, nullptr);
}

// Returns how long to sleep.
Duration ProgressThread::Serve() {
  const std::lock_guard hold(lock_);
  parked_ = false;
  if (CallerIsPolling()) return Duration::max();
  Arm();
  const Time last_data = driver_.engine().last_data();
  const bool left_work = driver_.has_unread();
  const size_t received = driver_.Step();
  if ((left_work || driver_.engine().last_data() != last_data) &&
      std::exchange(took_last_completion_, false))
    polls_on_.OnMiss();

  const Time now = driver_.Now();
  if (const int fd = driver_.provider().fd(); fd != fd_ && epoll_.Add(fd)) {
    epoll_.Remove(std::exchange(fd_, fd));
  }
  const bool no_fd = fd_ < 0;
  found_nothing_ = no_fd && received == 0;
  if (no_fd && (received > 0 || std::exchange(called_, false))) {
    spin_until_ = now + kSpinWithoutFd;
  } else if (received >= kBulkDatagrams) {
    spin_until_ = now + kSpin;
  }
  if (now < spin_until_) return Duration::zero();
  if (std::exchange(called_, false)) tick_until_ = now + kParkAfter;
  parked_ = now >= tick_until_ && !no_fd;
  return std::min(driver_.deadline(), parked_ ? kNever : now + kTick) - now;
}

// epoll_wait() alone would round timers up to a millisecond.
void ProgressThread::Sleep(Duration timeout) {
  std::array<pollfd, 3> entries = {
      {{epoll_.fd(), POLLIN, 0}, {wake_.fd(), POLLIN, 0}, {takeover_timer_.get(), POLLIN, 0}}};
  WaitForEvents(entries, timeout);
  eventfd_t count = 0;  // A timer is read like an eventfd.
  for (const pollfd& entry : std::span(entries).subspan(1)) {
    if (entry.revents != 0) eventfd_read(entry.fd, &count);
  }
}

void ProgressThread::SetArmed(bool armed) {
  armed_.store(armed, std::memory_order_relaxed);
  if (fd_ >= 0) epoll_.Change(fd_, {}, armed ? uint32_t{EPOLLIN} : 0);
}

void ProgressThread::Unpark() {
  parked_ = false;
  wake_.Signal();
}

}  // namespace metaroce::internal
