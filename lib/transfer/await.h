#ifndef METAROCE_LIB_TRANSFER_AWAIT_H_
#define METAROCE_LIB_TRANSFER_AWAIT_H_

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include "base/net/wait.h"

namespace metaroce::transfer::internal {

// Whether `ready` came to hold in time. Unlike wait_for(), it takes Duration::max().
template <typename Predicate>
bool Await(std::condition_variable& changed, std::unique_lock<std::mutex>& hold,
           const Deadline& deadline, Predicate ready) {
  while (!ready()) {
    if (deadline.passed()) return false;
    changed.wait_for(hold, std::min<Duration>(deadline.remaining(), std::chrono::hours(1)));
  }
  return true;
}

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_LIB_TRANSFER_AWAIT_H_
