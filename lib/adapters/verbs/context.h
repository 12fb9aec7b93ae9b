// An open device, and the wrappers of its calls. "The core" is the C++ API of include/metaroce.
//
// Each object that the program holds is the base of one of ours. Locks are taken in this order: a
// context's `control`, a QP's or CQ's own, the core's, and those of AsyncEvents and EventQueue.

#ifndef METAROCE_LIB_ADAPTERS_VERBS_CONTEXT_H_
#define METAROCE_LIB_ADAPTERS_VERBS_CONTEXT_H_

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/process/exit.h"
#include "base/process/fork.h"
#include "base/unique_fd.h"
#include "lib/adapters/verbs/abi.h"
#include "lib/adapters/verbs/async_events.h"
#include "lib/adapters/verbs/call.h"
#include "lib/adapters/verbs/handles.h"
#include "lib/adapters/verbs/limits.h"
#include "lib/adapters/verbs/memory.h"
#include "lib/adapters/verbs/run_link.h"
#include "metaroce/device.h"

namespace metaroce::verbs {

struct Ah;
struct Channel;
struct Cq;
struct Mr;
struct Mw;
struct Pd;
struct Qp;
struct Srq;

// A context's objects of one kind. Any that the program leaks are freed with the context.
template <typename Object>
class Owned {
 public:
  size_t size() const { return objects_.size(); }

  // Its `context` and `handle` must be set.
  Object* Add(std::unique_ptr<Object> object) {
    Object* const pointer = object.get();
    objects_.try_emplace(pointer, std::move(object));
    return pointer;
  }
  std::unique_ptr<Object> Take(const Object& object) {
    return std::move(objects_.extract(&object).mapped().object);
  }

 private:
  struct Entry {
    explicit Entry(std::unique_ptr<Object> made)
        : object(std::move(made)), registration(Registration::Of(*object)) {}

    std::unique_ptr<Object> object;
    Registration registration;
  };

  std::unordered_map<const Object*, Entry> objects_;
};

// A verbs_context grows at its start.
struct Context : Room, verbs_context {
  Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  HomeProcess home;
  Registration registration;
  UniqueFd command_fd;
  std::string report_path;
  std::atomic<bool> reported_close = false;
  std::optional<ExitHook> exit_hook;

  AsyncEvents events;
  std::optional<Device> core;
  std::vector<uint8_t> gid_planes;  // The plane of each GID index.
  IovaTable iovas;
  RunLink run;
  std::atomic<bool> explained_loopback = false;

  // Guards what follows, each object's count of users, and the attributes of QPs and SRQs.
  std::mutex control;
  uint32_t next_handle = 0;
  Owned<Channel> channels;
  Owned<Pd> pds;
  Owned<Mr> mrs;
  Owned<Ah> ahs;
  Owned<Mw> mws;
  Owned<Cq> cqs;
  Owned<Srq> srqs;
  Owned<Qp> qps;
};

// Unchecked: for the data path, and for objects known to be ours.
inline Context& ContextOf(ibv_context* context) {
  return *static_cast<Context*>(verbs_get_ctx(context));
}

// Each fills in some of the function pointers that the inline functions of verbs.h call.
void InstallQueries(Context& context);
void InstallCompletionQueues(Context& context);
void InstallQueuePairs(Context& context);
void InstallPosting(Context& context);
void InstallWindows(Context& context);

// The most reads and atomics that a peer may have outstanding on a QP.
uint32_t MaxIncomingReads(const Context& context);
// The port's, which is also the most that a datagram holds.
ibv_mtu ActiveMtu(const Context& context);

// In the next four, `body` returns 0 or an errno value, which also goes into errno. The last three
// refuse an `object` that is not ours, so only `body` may read it. They give `body` its context.

template <typename Body>
int DataCall(const char* name, const Context& context, Body body) {
  const bool interrupts = Call::InProgress();
  return Shielded(name, [&] {
    if (context.home.inherited()) {
      return Refuse(ENODEV, "the context is the parent's; after fork(), open the device again");
    }
    if (interrupts) return Refuse(EDEADLK, "a signal handler made it during another call");
    return body();
  });
}

template <typename Object, typename Body>
int ControlCall(const char* name, const Object* object, Body body) {
  Context* const context = OwnerOf(name, HandleOf(object));
  if (context == nullptr) return errno;
  return DataCall(name, *context, [&] {
    Log(LogLevel::kDebug, "%s", name);
    return body(*context);
  });
}

// `body` runs under `control`, and stores the new object in its second argument.
template <typename Result, typename Object, typename Body>
Result* CreateCall(const char* name, const Object* object, Body body) {
  Result* result = nullptr;
  const int error = ControlCall(name, object, [&](Context& context) {
    // librdmacm makes a PD even for a program that only lists the devices.
    if (!std::is_same_v<Result, ibv_pd>) context.run.Leave(sysfs::Mark::kPrepared);
    const std::lock_guard hold(context.control);
    return body(context, result);
  });
  return error == 0 ? result : nullptr;
}

// It succeeds and does nothing in a forked child, and in the static destructors that run when a
// signal handler calls exit() during another call.
template <typename Object, typename Body>
int DestroyCall(const char* name, const Object* object, Body body) {
  if (Call::InProgress()) return 0;
  const Context* const context = OwnerOf(name, HandleOf(object));
  if (context == nullptr) return errno;
  return context->home.inherited() ? 0 : ControlCall(name, object, body);
}

// The wait of ibv_get_cq_event() and ibv_get_async_event(). It is a cancellation point.
int AwaitEvent(const char* name, Context& context, EventQueue& queue, EventQueue::Event& event);

// These write the planes, and on closing the counters, to the log and to METAROCE_REPORT.
void ReportOpen(Context& context);
void ReportClose(Context& context);
// The part of that which leaves the run's link going. Only the first call does anything.
void ReportCounters(Context& context);

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_CONTEXT_H_
