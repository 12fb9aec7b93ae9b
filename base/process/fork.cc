#include "base/process/fork.h"

#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <new>
#include <set>

#include "base/process/process_lock.h"
#include "base/unique_fd.h"

namespace metaroce {
namespace {

// A recursive mutex knows its holder by a thread id, which is another in the child.
constinit std::mutex process_mutex;
thread_local int process_lock_depth = 0;

void LockProcess() {
  if (process_lock_depth++ == 0) process_mutex.lock();
}

void UnlockProcess() {
  if (process_lock_depth == 1) process_mutex.unlock();
  --process_lock_depth;
}

constinit PerProcess<std::set<int>> closed_on_fork;

struct Abandoned {
  const void* object;
  const Abandoned* next;
};
[[gnu::used]] constinit std::atomic<const Abandoned*> abandoned = nullptr;

}  // namespace

struct ForkHandlers {
  static void InChild() {
    if (const std::set<int>* descriptors = closed_on_fork.Find()) {
      // close() is a cancellation point, and fork() is not.
      int cancel_state = 0;
      pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
      for (const int fd : *descriptors) close(fd);
      pthread_setcancelstate(cancel_state, nullptr);
    }
    ++HomeProcess::forks_so_far_;
    UnlockProcess();
  }

  // Before any static object can open a device.
  [[gnu::constructor(101)]] static void Install() {
    pthread_atfork(LockProcess, UnlockProcess, InChild);
  }
};

constinit std::atomic<uint32_t> HomeProcess::forks_so_far_ = 0;

absl::Status HomeProcess::Refusal() {
  return absl::FailedPreconditionError(
      "this object was inherited through fork(), and works only in the process that made it; open "
      "a device after the fork");
}

void Abandon(const void* object) {
  auto* const entry = new (std::nothrow) Abandoned{object, nullptr};
  if (entry != nullptr) entry->next = abandoned.exchange(entry);
}

ProcessLock::ProcessLock() { LockProcess(); }

ProcessLock::~ProcessLock() { UnlockProcess(); }

UniqueFd UniqueFd::CloseOnFork(absl::FunctionRef<int()> open) {
  const ProcessLock hold;
  std::set<int>& descriptors = closed_on_fork.Get();
  UniqueFd fd(open());
  if (!fd.valid()) return fd;
  descriptors.insert(fd.get());
  fd.home_.emplace();
  return fd;
}

void UniqueFd::CloseAtHome() {
  if (home_->inherited()) return;
  const ProcessLock hold;
  closed_on_fork.Get().erase(fd_);
  close(fd_);
}

}  // namespace metaroce
