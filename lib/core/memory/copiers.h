#ifndef METAROCE_LIB_CORE_MEMORY_COPIERS_H_
#define METAROCE_LIB_CORE_MEMORY_COPIERS_H_

#include <pthread.h>

#include <atomic>

#include "transport/memory/guard.h"

namespace metaroce::internal {

// What the fault handler and the unmap watcher know of one shard's copies of registered memory.
struct Copier {
  transport::CopyState state;
  std::atomic<pthread_t> thread = {};  // The thread that makes the running copy.
  // The watcher has given up waiting for the running copy.
  std::atomic<bool> stuck = false;
  std::atomic<bool> taken = true;
  Copier* next = nullptr;
  // The Copier of its device's first shard, or null if unused. The unmap watcher guards it.
  Copier* device = nullptr;
  // Keeps the next shard's copies off these cache lines.
  char padding[128] = {};
};

// All of a process's Copiers. They are reused but never freed, so a signal handler may walk the
// list.
class Copiers {
 public:
  Copier& Take() {
    for (Copier* copier = first(); copier != nullptr; copier = copier->next) {
      if (!copier->taken && !copier->taken.exchange(true)) return *copier;
    }
    auto* const copier = new Copier{.state = {}, .next = first()};
    while (!first_.compare_exchange_weak(copier->next, copier)) {
    }
    return *copier;
  }
  static void GiveBack(Copier& copier) { copier.taken = false; }

  Copier* first() const { return first_; }

 private:
  std::atomic<Copier*> first_ = nullptr;
};

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_MEMORY_COPIERS_H_
