// The library's one thread, and the sockets and timers that it serves. It holds the library's lock
// while it runs a handler, and every call here needs that lock. A handler may destroy its source.

#ifndef METAROCE_LIB_ADAPTERS_RDMACM_REACTOR_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_REACTOR_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "base/net/socket.h"
#include "base/net/wait.h"

namespace metaroce::cm {

using Clock = std::chrono::steady_clock;
using Handler = std::function<void()>;

class Timer;

// Once started it must never be destroyed.
class Reactor {
 public:
  explicit Reactor(std::mutex& mutex) : mutex_(mutex) {}

  // Starts the thread unless it is running. Returns 0 or an error.
  int Start();

 private:
  friend class Socket;
  friend class Timer;

  [[noreturn]] void Run();
  void ServeSockets();
  void ServeTimers();
  void SetAlarm();

  std::mutex& mutex_;
  std::optional<Epoll> epoll_;
  UniqueFd alarm_;
  size_t sockets_ = 0;
  std::set<std::pair<Clock::time_point, Timer*>> timers_;
};

// A non-blocking socket.
class Socket {
 public:
  // Null, with errno set, if it cannot be bound. With `shared`, so may other UDP sockets be.
  static std::unique_ptr<Socket> Open(Reactor& reactor, int type, const SocketAddress& local,
                                      bool shared = false);

  Socket(Reactor& reactor, UniqueFd fd);
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket();

  const UniqueFd& fd() const { return fd_; }

  // Runs `handler` for as long as one of the epoll events holds.
  void Watch(uint32_t events, Handler handler);
  void Unwatch();

  // Closing will reset the connection, which leaves no TIME_WAIT to block its ports.
  void ResetOnClose();

 private:
  friend class Reactor;

  Reactor& reactor_;
  UniqueFd fd_;
  Handler handler_;
  bool resets_ = false;
};

class Timer {
 public:
  Timer(Reactor& reactor, Handler handler) : reactor_(reactor), handler_(std::move(handler)) {}
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { Cancel(); }

  // Replaces any earlier setting.
  void Set(Clock::duration delay);
  void Cancel() { reactor_.timers_.erase({due_, this}); }

 private:
  friend class Reactor;

  Reactor& reactor_;
  Handler handler_;
  Clock::time_point due_;
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_REACTOR_H_
