#ifndef METAROCE_LIB_ADAPTERS_RDMACM_MANAGER_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_MANAGER_H_

#include <rdma/rdma_cma.h>

#include <cerrno>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>

#include "lib/adapters/rdmacm/channel.h"
#include "lib/adapters/rdmacm/id.h"
#include "lib/adapters/rdmacm/services.h"

namespace metaroce::cm {

// Owns a process's channels, ids and events, under one lock. A handle is looked up before it is
// used, so one that was inherited through fork() is not found. It is never destroyed, because a
// program's threads may be inside the library while it exits.
class Manager {
 public:
  // Held for every call but the static ones. The thread cannot be cancelled meanwhile.
  class Lock {
   public:
    explicit Lock(Manager& manager) : hold_(manager.mutex_, std::defer_lock) { Acquire(); }
    ~Lock() {
      if (hold_.owns_lock()) Release();
    }

   private:
    friend class Manager;

    void Acquire();
    void Release();

    std::unique_lock<std::mutex> hold_;
    int cancel_state_ = 0;
  };

  Manager(const Settings& settings, std::unique_ptr<Device> device);

  // Opens the device on first use. Null, with errno set, if that fails.
  static Manager* Start();
  // Null if this process has not started one, or this thread is inside it already.
  static Manager* Running();

  const Device& device() const { return *services_.device; }
  // For when the program seems to be done with us. It needs no lock.
  void ConcludeAdvice() { services_.advice.Conclude(); }

  // Null, with errno set, on failure.
  std::shared_ptr<Channel> CreateChannel();
  void DestroyChannel(const rdma_event_channel* channel);

  // The rest return 0 or an error, and those that are given the lock may wait without it.

  // With no channel the id is synchronous.
  int CreateId(const rdma_event_channel* channel, void* context, Id::Kind kind, Id*& id);
  Id* Find(const rdma_cm_id* id) const;
  void DestroyId(Lock& lock, Id& id);
  int Migrate(Lock& lock, Id& id, const rdma_event_channel* channel);

  int GetEvent(Lock& lock, const rdma_event_channel* channel, rdma_cm_event*& event);
  int Ack(const rdma_cm_event* event);

  // If the id is synchronous, waits for its next event and leaves that in id->event.
  int Complete(Lock& lock, Id& id);
  // Waits for a synchronous listener's next request, whose event goes to the new id.
  int GetRequest(Lock& lock, Id& listener, rdma_cm_id*& id);

 private:
  std::shared_ptr<Channel> FindOrCreateChannel(const rdma_event_channel* channel);
  Id* AddId(std::shared_ptr<Channel> channel, bool synchronous, void* context, Id::Kind kind);
  int GiveId(Event& request);
  // It acks the event in id->event itself.
  void AwaitAcks(Lock& lock, Id& id);

  std::mutex mutex_;
  std::condition_variable acked_;
  Services services_;
  std::map<const rdma_event_channel*, std::shared_ptr<Channel>> channels_;
  std::map<const rdma_cm_id*, std::unique_ptr<Id>> ids_;
  std::map<const rdma_cm_event*, std::unique_ptr<Event>> unacked_;
};

// The library's convention: 0, or -1 with errno set.
inline int Result(int error) {
  if (error == 0) return 0;
  errno = error;
  return -1;
}

// As rdma_create_id(), but returns the error. A `type` of 0 means the port space's own.
int NewId(rdma_event_channel* channel, void* context, int space, int type, rdma_cm_id** id);

// Runs `call(manager, lock, id)` under the lock, and returns its error.
template <typename Call>
int WithId(const rdma_cm_id* handle, Call call) {
  Manager* manager = Manager::Running();
  if (manager == nullptr) return EINVAL;
  Manager::Lock lock(*manager);
  Id* id = manager->Find(handle);
  return id == nullptr ? EINVAL : call(*manager, lock, *id);
}

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_MANAGER_H_
