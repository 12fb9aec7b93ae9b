#include "lib/adapters/verbs/async_events.h"

#include <string>

#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/objects.h"
#include "lib/adapters/verbs/queue_pair.h"

namespace metaroce::verbs {
namespace {

uint32_t KeyOf(uint32_t number, uint8_t tag) { return number << 8 | tag; }
uint32_t KeyOf(const Qp& qp) { return KeyOf(qp.qp_base.qp_num & kQpNumberMask, qp.tag()); }

ibv_event_type EventTypeOf(CompletionStatus status) {
  switch (status) {
    case CompletionStatus::kRemoteAccessError:
      return IBV_EVENT_QP_ACCESS_ERR;
    case CompletionStatus::kRemoteInvalidRequest:
      return IBV_EVENT_QP_REQ_ERR;
    default:
      return IBV_EVENT_QP_FATAL;
  }
}

ibv_async_event ToVerbs(const EventQueue::Event& event) {
  ibv_async_event result = {.element = {}, .event_type = event.type};
  if (event.object == nullptr) {
    result.element.port_num = kPort;
  } else if (event.type == IBV_EVENT_CQ_ERR) {
    result.element.cq = static_cast<ibv_cq*>(event.object);
  } else if (event.type == IBV_EVENT_SRQ_LIMIT_REACHED) {
    result.element.srq = static_cast<ibv_srq*>(event.object);
  } else {
    result.element.qp = static_cast<ibv_qp*>(event.object);
  }
  return result;
}

template <typename Object>
void Acknowledge(Object* object) {
  Context& context = ContextOf(object->context);
  if (!context.home.inherited()) context.events.queue().Acknowledge(object, 1);
}

}  // namespace

void AsyncEvents::Handle(const AsyncEvent& event) {
  switch (event.kind) {
    case EventKind::kTagError:
    case EventKind::kQueuePairError:
      return HandleFailure(event);
    case EventKind::kCompletionQueueOverflow:
      Log(LogLevel::kError, "a CQ of QP 0x%06x overflowed; make it larger or poll it sooner",
          event.qp_number);
      return queue_.Push({reinterpret_cast<void*>(event.cq_id), IBV_EVENT_CQ_ERR});
    case EventKind::kSharedReceivesLow: {
      auto* const srq = reinterpret_cast<ibv_srq*>(event.srq_id);
      static_cast<Srq*>(srq)->limit = 0;
      return queue_.Push({srq, IBV_EVENT_SRQ_LIMIT_REACHED});
    }
    case EventKind::kPortDown:
    case EventKind::kPortUp:
      return HandlePlane(event.plane, event.kind == EventKind::kPortUp);
    case EventKind::kCompletionLost:
      return;
  }
}

void AsyncEvents::HandleFailure(const AsyncEvent& event) {
  const bool whole = event.kind == EventKind::kQueuePairError;
  const std::lock_guard hold(mutex_);
  const auto end = qps_.upper_bound(KeyOf(event.qp_number, whole ? UINT8_MAX : event.tag));
  for (auto each = qps_.lower_bound(KeyOf(event.qp_number, whole ? 0 : event.tag)); each != end;
       ++each) {
    Qp& qp = *each->second;
    if (whole && qp.type == IBV_QPT_UC) {
      Log(LogLevel::kError, "UC QP 0x%06x discards its requests from now on: %s", qp.qp_base.qp_num,
          std::string(event.cause.message()).c_str());
      continue;
    }
    if (qp.failed.exchange(true)) continue;
    // The tags of a QP mostly fail together and for one cause.
    if (qp.IsFirstToFail() || (!whole && Logs(LogLevel::kInfo))) {
      Log(LogLevel::kError, "QP 0x%06x failed: %s", qp.qp_base.qp_num,
          std::string(event.cause.message()).c_str());
    }
    if (!event.in_completion) queue_.Push({qp.verbs(), EventTypeOf(event.status)});
    if (qp.qp_base.srq != nullptr) queue_.Push({qp.verbs(), IBV_EVENT_QP_LAST_WQE_REACHED});
  }
}

void AsyncEvents::OnAborted(Qp& qp) {
  const std::lock_guard hold(mutex_);
  // A tag that is being destroyed is no longer watched, and an event would outlive it.
  if (!qp.failed.exchange(true) && qp.qp_base.srq != nullptr && qps_.contains(KeyOf(qp))) {
    queue_.Push({qp.verbs(), IBV_EVENT_QP_LAST_WQE_REACHED});
  }
}

void AsyncEvents::HandlePlane(uint8_t plane, bool up) {
  Log(LogLevel::kInfo, "plane %d is %s", plane, up ? "up" : "down");
  const std::lock_guard hold(mutex_);
  const bool was_up = planes_up_.any();
  planes_up_[plane] = up;
  planes_heard_of_[plane] = true;
  if (knows_planes_ && planes_up_.any() != was_up) {
    queue_.Push({nullptr, up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR});
  }
}

void AsyncEvents::SetPlanes(std::span<const PlaneState> planes) {
  const std::lock_guard hold(mutex_);
  for (size_t plane = 0; plane < planes.size(); ++plane) {
    if (!planes_heard_of_[plane]) planes_up_[plane] = planes[plane].up;
  }
  knows_planes_ = true;
}

void AsyncEvents::Watch(Qp& qp) {
  const std::lock_guard hold(mutex_);
  qps_[KeyOf(qp)] = &qp;
}

void AsyncEvents::Unwatch(const Qp& qp) {
  const std::lock_guard hold(mutex_);
  qps_.erase(KeyOf(qp));
}

Qp* AsyncEvents::Find(uint32_t qp_num) {
  const std::lock_guard hold(mutex_);
  const auto found = qps_.find(KeyOf(qp_num & kQpNumberMask, qp_num >> 24));
  return found == qps_.end() ? nullptr : found->second;
}

extern "C" {

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  Context* const self = OwnerOf(__func__, HandleOf(context));
  EventQueue::Event next;
  if (self == nullptr || AwaitEvent(__func__, *self, self->events.queue(), next) != 0) return -1;
  *event = ToVerbs(next);
  return 0;
}

void ibv_ack_async_event(ibv_async_event* event) {
  switch (event->event_type) {
    case IBV_EVENT_CQ_ERR:
      return Acknowledge(event->element.cq);
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      return Acknowledge(event->element.srq);
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      return Acknowledge(event->element.qp);
    default:
      return;
  }
}

}  // extern "C"

}  // namespace metaroce::verbs
