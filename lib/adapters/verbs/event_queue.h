#ifndef METAROCE_LIB_ADAPTERS_VERBS_EVENT_QUEUE_H_
#define METAROCE_LIB_ADAPTERS_VERBS_EVENT_QUEUE_H_

#include <infiniband/verbs.h>

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "base/unique_fd.h"

namespace metaroce::verbs {

// Events behind a descriptor that is readable while one waits: those of a completion channel, or a
// context's asynchronous ones. It never calls the core, so the core's callbacks may call it.
class EventQueue {
 public:
  struct Event {
    void* object = nullptr;  // The program's ibv_cq, ibv_qp or ibv_srq. Null for the port.
    ibv_event_type type = {};
  };

  EventQueue();

  // Negative if the system gave none.
  int fd() const { return fd_.get(); }

  void Push(const Event& event);

  // Returns 0 or an errno value. It waits as read() does: O_NONBLOCK, signals and cancellation
  // all act on it.
  int Get(Event& event);

  void Acknowledge(const void* object, uint32_t count);
  // Drops the object's waiting events, and waits until those delivered have been acknowledged.
  void Forget(const void* object);

 private:
  // An eventfd semaphore. Each event has a token in it, or a reader that has just taken the token.
  UniqueFd fd_;
  std::mutex mutex_;
  std::condition_variable acknowledged_;
  std::deque<Event> events_;
  // An object has an entry from its first event until Forget(), so Get() never allocates.
  std::unordered_map<const void*, uint64_t> unacknowledged_;
};

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_EVENT_QUEUE_H_
