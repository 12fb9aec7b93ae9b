// The rule for exit(): whatever is still open finishes its exchanges with its peers, as it would if
// destroyed, and then goes on working until the process ends, since other threads and static
// destructors may use it. Nothing that our threads use has a static destructor.
//
// exit() may come from a callback or a signal handler, on a thread that holds any of our locks, so
// nothing that it runs waits for a lock without a limit.

#ifndef METAROCE_BASE_PROCESS_EXIT_H_
#define METAROCE_BASE_PROCESS_EXIT_H_

#include <chrono>
#include <functional>

#include "base/process/fork.h"
#include "metaroce/time.h"

namespace metaroce {

// Calls `settle` once, if the process that made it calls exit() or quick_exit() while it lives.
// The newest goes first, so what is built on a device finishes before the device does.
class ExitHook {
 public:
  explicit ExitHook(std::function<void()> settle);
  ExitHook(const ExitHook&) = delete;
  ExitHook& operator=(const ExitHook&) = delete;
  // Waits for `settle`, if another thread is in it.
  ~ExitHook();

 private:
  static void RunAll();

  std::function<void()> settle_;
  HomeProcess home_;
};

// How long a hook waits for a lock. The holder may be a thread that has lost its core.
inline constexpr Duration kExitPatience = std::chrono::seconds(1);

}  // namespace metaroce

#endif  // METAROCE_BASE_PROCESS_EXIT_H_
