#include "lib/adapters/rdmacm/reactor.h"

#include <sys/timerfd.h>

#include <array>
#include <cerrno>

#include "base/process/thread.h"
#include "lib/adapters/rdmacm/shortage.h"

namespace metaroce::cm {

int Reactor::Start() {
  if (epoll_) return 0;
  Epoll epoll;
  UniqueFd alarm = UniqueFd::CloseOnFork(
      [] { return timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK); });
  if (!epoll.valid() || !alarm.valid()) return ExplainShortage(errno, "start its thread");

  // It first waits for the lock, and so finds the descriptors in place.
  absl::StatusOr<std::thread> thread = StartThread("metaroce-cm", [this] { Run(); });
  if (!thread.ok()) return EAGAIN;
  thread->detach();
  epoll_ = std::move(epoll);
  alarm_ = std::move(alarm);
  return 0;
}

void Reactor::Run() {
  std::unique_lock lock(mutex_);
  std::array<pollfd, 2> sources = {{{epoll_->fd(), POLLIN, 0}, {alarm_.get(), POLLIN, 0}}};
  while (true) {
    lock.unlock();
    WaitForEvents(sources);
    lock.lock();
    // Sockets go first, so that after a pause an answer that has come is read before its timeout.
    ServeSockets();
    ServeTimers();
  }
}

// One at a time and under the lock, so that no event names a socket that has since been destroyed.
// The count keeps a flood from holding the lock for good.
void Reactor::ServeSockets() {
  epoll_event event = {};
  for (size_t turns = sockets_; turns > 0; --turns) {
    if (epoll_->Ready({&event, 1}).empty()) return;
    const Handler handler = static_cast<Socket*>(event.data.ptr)->handler_;
    handler();
  }
}

void Reactor::ServeTimers() {
  const Clock::time_point now = Clock::now();
  while (!timers_.empty() && timers_.begin()->first <= now) {
    const Handler handler = timers_.begin()->second->handler_;
    timers_.erase(timers_.begin());
    handler();
  }
  SetAlarm();
}

// Setting a timerfd also clears an expiry that has not been read.
void Reactor::SetAlarm() {
  itimerspec setting = {};
  if (!timers_.empty()) {
    const std::chrono::nanoseconds due = timers_.begin()->first.time_since_epoch();
    setting.it_value = {due.count() / std::nano::den, due.count() % std::nano::den};
  }
  timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

std::unique_ptr<Socket> Socket::Open(Reactor& reactor, int type, const SocketAddress& local,
                                     bool shared) {
  UniqueFd fd = OpenSocket(local.family(), type);
  if (!fd.valid()) {
    ExplainShortage(errno, "open a socket");
    return nullptr;
  }
  auto result = std::make_unique<Socket>(reactor, std::move(fd));
  // On RoCE a port is free once its listener has gone, whatever connections came from it.
  const bool reuses = type == SOCK_STREAM || (shared && local.port != 0);
  if (reuses) SetOption(result->fd(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (local.Bind(result->fd()) != 0) return nullptr;
  // With the option set, the kernel might have chosen a UDP port that is in use.
  if (shared && !reuses) SetOption(result->fd(), SOL_SOCKET, SO_REUSEADDR, 1);
  return result;
}

Socket::Socket(Reactor& reactor, UniqueFd fd) : reactor_(reactor), fd_(std::move(fd)) {
  ++reactor_.sockets_;
}

Socket::~Socket() {
  const int saved = errno;
  Unwatch();
  --reactor_.sockets_;
  // A child that has only just been made may still hold a copy, and close() would wait for that.
  if (!resets_) shutdown(fd_.get(), SHUT_RDWR);
  fd_ = {};
  errno = saved;
}

void Socket::Watch(uint32_t events, Handler handler) {
  const Epoll& epoll = *reactor_.epoll_;
  handler_ ? epoll.Change(fd_.get(), {this}, events) : epoll.Add(fd_.get(), {this}, events);
  handler_ = std::move(handler);
}

void Socket::Unwatch() {
  if (std::exchange(handler_, {})) reactor_.epoll_->Remove(fd_.get());
}

void Socket::ResetOnClose() {
  const linger none = {1, 0};
  setsockopt(fd_.get(), SOL_SOCKET, SO_LINGER, &none, sizeof(none));
  resets_ = true;
}

void Timer::Set(Clock::duration delay) {
  Cancel();
  due_ = Clock::now() + delay;
  const auto position = reactor_.timers_.emplace(due_, this).first;
  if (position == reactor_.timers_.begin()) reactor_.SetAlarm();
}

}  // namespace metaroce::cm
