#ifndef METAROCE_BASE_PROCESS_PROCESS_LOCK_H_
#define METAROCE_BASE_PROCESS_PROCESS_LOCK_H_

#include <atomic>
#include <utility>

#include "base/process/blocked_signals.h"
#include "base/process/fork.h"

namespace metaroce {

// Holds the one lock that fork() waits for, so a child never finds what it guards half changed.
// Signals are blocked meanwhile, so neither does a handler that calls fork() or exit(). It may be
// nested. Its holder must wait for nothing else, and load no library.
class ProcessLock {
 public:
  ProcessLock();
  ProcessLock(const ProcessLock&) = delete;
  ProcessLock& operator=(const ProcessLock&) = delete;
  ~ProcessLock();

 private:
  BlockedSignals blocked_;
};

// One T for each process, made on first use. It is never destroyed, since threads may be inside it
// during exit(). It needs no constructor to have run, so declare it `constinit` outside a function.
template <typename T>
class PerProcess {
 public:
  // Null if this process has made none. It takes no lock, and is safe in a signal handler.
  T* Find() const {
    Entry* const entry = newest_.load(std::memory_order_acquire);
    return entry == nullptr || entry->home.inherited() ? nullptr : &entry->value;
  }

  // T's constructor runs under the ProcessLock.
  template <typename... Arguments>
  T& Get(Arguments&&... arguments) {
    if (T* const found = Find()) return *found;
    const ProcessLock hold;
    if (Find() == nullptr) {
      newest_ = new Entry{T(std::forward<Arguments>(arguments)...), HomeProcess(), newest_};
    }
    return *Find();
  }

 private:
  struct Entry {
    T value;
    HomeProcess home;
    const Entry* parents;
  };

  std::atomic<Entry*> newest_ = nullptr;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_PROCESS_PROCESS_LOCK_H_
