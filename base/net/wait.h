// Waiting on descriptors. Those that are opened here are closed in a forked child.

#ifndef METAROCE_BASE_NET_WAIT_H_
#define METAROCE_BASE_NET_WAIT_H_

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <span>
#include <string>

#include "base/unique_fd.h"
#include "metaroce/time.h"

namespace metaroce {

// One ppoll(), so it is not rounded to milliseconds, and a signal ends it early. Returns how many
// entries have events, or -1 with errno set. The default is to wait without a limit.
int WaitForEvents(std::span<pollfd> entries, Duration timeout = Duration::max());

// The same for one descriptor. With a negative `fd` it only sleeps.
inline bool WaitReadable(int fd, Duration timeout) {
  pollfd entry = {fd, POLLIN, 0};
  return WaitForEvents({&entry, 1}, timeout) > 0;
}

// The end of one blocking call, however many waits and signals it takes.
class Deadline {
 public:
  explicit Deadline(Duration timeout) : timeout_(std::max(timeout, Duration::zero())) {}

  // For error messages: "within 30s".
  std::string Describe() const;

  // Subtracting, where a point in time would need adding, keeps Duration::max() from overflowing.
  Duration remaining() const {
    return timeout_ - std::min<Duration>(timeout_, std::chrono::steady_clock::now() - start_);
  }
  bool passed() const { return remaining() == Duration::zero(); }

  // Whether `fd` has one of poll()'s `events`, or an error, in time. It always looks once.
  bool Wait(int fd, int16_t events) const;

 private:
  Duration timeout_;
  Time start_ = std::chrono::steady_clock::now();
};

// A descriptor that is readable from Signal() until Clear(), with which one thread ends another's
// wait. Neither call blocks.
class Wakeup {
 public:
  // If not, errno says why.
  bool valid() const { return fd_.valid(); }
  int fd() const { return fd_.get(); }

  void Signal() const { eventfd_write(fd(), 1); }
  void Clear() const {
    eventfd_t count = 0;
    eventfd_read(fd(), &count);
  }

 private:
  UniqueFd fd_ = UniqueFd::CloseOnFork([] { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); });
};

// A set of descriptors, itself readable whenever one of them has an event.
class Epoll {
 public:
  // If not, errno says why. So it does after a call that returns false.
  bool valid() const { return fd_.valid(); }
  int fd() const { return fd_.get(); }

  bool Add(int member, epoll_data_t data = {}, uint32_t events = EPOLLIN) const {
    return Control(EPOLL_CTL_ADD, member, {events, data});
  }
  bool Change(int member, epoll_data_t data, uint32_t events) const {
    return Control(EPOLL_CTL_MOD, member, {events, data});
  }
  void Remove(int member) const { Control(EPOLL_CTL_DEL, member, {}); }

  // The events that hold now, as many as fit in `room`. It does not wait.
  std::span<epoll_event> Ready(std::span<epoll_event> room) const {
    return room.first(std::max(0, epoll_wait(fd(), room.data(), room.size(), 0)));
  }

 private:
  bool Control(int operation, int member, epoll_event event) const {
    return epoll_ctl(fd(), operation, member, &event) == 0;
  }

  UniqueFd fd_ = UniqueFd::CloseOnFork([] { return epoll_create1(EPOLL_CLOEXEC); });
};

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_WAIT_H_
