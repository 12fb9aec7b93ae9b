// The rule for fork(): an object belongs to the process that made it.
//
// A child has none of the parent's threads, and may find any lock held and any structure half
// changed, while its descriptors still lead to the parent's sockets. So in a child:
//
//  - A call on an inherited object fails, before it takes a lock (HomeProcess).
//  - Destroying one does nothing (DeleteAtHome), and neither does exit() (exit.h).
//  - The descriptors that hold a port or a file are closed (UniqueFd::CloseOnFork).
//  - What a process has one of is made afresh (PerProcess), so the child may open its own devices.
//
// Each shared library has its own copy of this state, and the copies never wait for each other.

#ifndef METAROCE_BASE_PROCESS_FORK_H_
#define METAROCE_BASE_PROCESS_FORK_H_

#include <atomic>
#include <cstdint>

#include "absl/status/status.h"

namespace metaroce {

// Remembers the process in which it was made, its home. Asking costs one load, and is safe in a
// signal handler.
class HomeProcess {
 public:
  bool inherited() const { return forks_ != forks_so_far_.load(std::memory_order_relaxed); }
  absl::Status Check() const { return inherited() ? Refusal() : absl::OkStatus(); }

 private:
  friend struct ForkHandlers;

  [[gnu::cold]] static absl::Status Refusal();

  // A process id would not do: it comes round again, and repeats in a new PID namespace.
  static std::atomic<uint32_t> forks_so_far_;
  uint32_t forks_ = forks_so_far_.load(std::memory_order_relaxed);
};

// Gives up an object that cannot be destroyed, in a way that leak checkers accept.
void Abandon(const void* object);

// The deleter, for std::unique_ptr or std::shared_ptr, of an object that a child may inherit.
struct DeleteAtHome {
  template <typename T>
  void operator()(T* object) const {
    home.inherited() ? Abandon(object) : delete object;
  }

  HomeProcess home;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_PROCESS_FORK_H_
