#ifndef METAROCE_LIB_ADAPTERS_VERBS_ASYNC_EVENTS_H_
#define METAROCE_LIB_ADAPTERS_VERBS_ASYNC_EVENTS_H_

#include <bitset>
#include <cstdint>
#include <map>
#include <mutex>
#include <span>

#include "lib/adapters/verbs/event_queue.h"
#include "metaroce/device.h"

namespace metaroce::verbs {

struct Qp;

// Turns the core's events into those of verbs, and into log lines. It never calls the core.
class AsyncEvents {
 public:
  EventQueue& queue() { return queue_; }

  // The core calls this as its Environment::on_event.
  void Handle(const AsyncEvent& event);

  // The port is up while any plane is. A plane that has had an event keeps that state.
  void SetPlanes(std::span<const PlaneState> planes);

  void Watch(Qp& qp);
  void Unwatch(const Qp& qp);
  // By its verbs QP number, which includes the tag. Null if there is none.
  Qp* Find(uint32_t qp_num);
  // The program has put `qp` in error.
  void OnAborted(Qp& qp);

 private:
  void HandleFailure(const AsyncEvent& event);
  void HandlePlane(uint8_t plane, bool up);

  EventQueue queue_;
  std::mutex mutex_;
  std::map<uint32_t, Qp*> qps_;  // By number and then tag.
  std::bitset<kMaxPlanes> planes_up_;
  std::bitset<kMaxPlanes> planes_heard_of_;
  bool knows_planes_ = false;
};

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_ASYNC_EVENTS_H_
