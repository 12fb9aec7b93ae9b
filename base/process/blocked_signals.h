#ifndef METAROCE_BASE_PROCESS_BLOCKED_SIGNALS_H_
#define METAROCE_BASE_PROCESS_BLOCKED_SIGNALS_H_

#include <pthread.h>

#include <csignal>

namespace metaroce {

// A thread that starts while this lives inherits a full signal mask, so the program's signals stay
// with its own threads. Faults are left out, since one that is blocked reaches no handler.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_ = {};
};

}  // namespace metaroce

#endif  // METAROCE_BASE_PROCESS_BLOCKED_SIGNALS_H_
