#include "lib/api/progress_thread.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <mutex>
#include <system_error>

#include "absl/strings/str_cat.h"

namespace metaroce::internal {
namespace {

constexpr Duration kTick = std::chrono::milliseconds(1);
constexpr Duration kParkAfter = 10 * kTick;

// In a bulk transfer the next burst comes sooner than a sleeping thread could wake. After a lone
// packet the thread sleeps at once, since the program may need the core to act on it.
constexpr size_t kBulkDatagrams = 4;
constexpr Duration kSpin = std::chrono::microseconds(100);
// Without a descriptor nothing can wake the thread, so it keeps looking for this long after a
// packet.
constexpr Duration kBlindSpin = 10 * kTick;

bool Watch(int epoll, int operation, int fd, uint32_t events) {
  epoll_event event = {.events = events, .data = {}};
  return epoll_ctl(epoll, operation, fd, &event) == 0;
}

absl::Status CannotStart(std::error_code error) {
  return absl::ResourceExhaustedError(
      absl::StrCat("cannot start the device's thread: ", error.message()));
}

}  // namespace

ProgressThread::ProgressThread(Driver& driver, DeviceLock& lock)
    : driver_(driver),
      lock_(lock),
      epoll_(epoll_create1(EPOLL_CLOEXEC)),
      wake_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

absl::StatusOr<std::unique_ptr<ProgressThread>> ProgressThread::Start(Driver& driver,
                                                                      DeviceLock& lock) {
  std::unique_ptr<ProgressThread> self(new ProgressThread(driver, lock));
  const int fd = driver.provider().fd();
  if (!self->epoll_.valid() || !self->wake_.valid() ||

      (fd >= 0 && !Watch(self->epoll_.get(), EPOLL_CTL_ADD, fd, EPOLLIN))) {
    return CannotStart({errno, std::generic_category()});
  }

  // The thread inherits a full signal mask, so the program's signals stay with its own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  absl::Status status;
  try {
    self->thread_ = std::thread(&ProgressThread::Run, self.get());
    pthread_setname_np(self->thread_.native_handle(), "metaroce");
  } catch (const std::system_error& error) {
    status = CannotStart(error.code());
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (!status.ok()) return status;
  return self;
}

ProgressThread::~ProgressThread() {
  if (!thread_.joinable()) return;
  stop_ = true;
  eventfd_write(wake_.get(), 1);
  thread_.join();
}

void ProgressThread::Run() {
  while (!stop_) {
    const Duration timeout = CallerIsPolling() ? kTick : Serve();
    if (timeout > Duration::zero()) {
      Sleep(timeout);
    } else if (looked_in_vain_) {
      std::this_thread::yield();
    }
  }
}

// Since this was last asked.
bool ProgressThread::CallerIsPolling() {
  return !armed_.load(std::memory_order_relaxed) &&
         polled_.exchange(false, std::memory_order_relaxed);
}

// Returns how long to sleep.
Duration ProgressThread::Serve() {
  const std::lock_guard hold(lock_);
  parked_ = false;
  if (CallerIsPolling()) return kTick;
  Arm();
  const size_t received = driver_.Step();

  const Time now = driver_.Now();
  const bool blind = driver_.provider().fd() < 0;
  looked_in_vain_ = blind && received == 0;
  if (blind && (received > 0 || std::exchange(called_, false))) {
    spin_until_ = now + kBlindSpin;
  } else if (received >= kBulkDatagrams) {
    spin_until_ = now + kSpin;
  }
  if (now < spin_until_) return Duration::zero();
  if (std::exchange(called_, false)) tick_until_ = now + kParkAfter;
  parked_ = now >= tick_until_ && !blind;
  return std::min(driver_.deadline(), parked_ ? kNever : now + kTick) - now;
}

// epoll_wait() alone would round timers up to a millisecond.
void ProgressThread::Sleep(Duration timeout) {
  std::array<pollfd, 2> entries = {{{epoll_.get(), POLLIN, 0}, {wake_.get(), POLLIN, 0}}};
  WaitReadable(entries, timeout);
  eventfd_t count = 0;
  if (entries[1].revents != 0) eventfd_read(wake_.get(), &count);
}

void ProgressThread::SetArmed(bool armed) {
  armed_.store(armed, std::memory_order_relaxed);
  const int fd = driver_.provider().fd();
  if (fd >= 0) Watch(epoll_.get(), EPOLL_CTL_MOD, fd, armed ? uint32_t{EPOLLIN} : 0);
}

void ProgressThread::Unpark() {
  parked_ = false;
  eventfd_write(wake_.get(), 1);
}

}  // namespace metaroce::internal
