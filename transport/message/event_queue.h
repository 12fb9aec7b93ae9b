#ifndef METAROCE_TRANSPORT_MESSAGE_EVENT_QUEUE_H_
#define METAROCE_TRANSPORT_MESSAGE_EVENT_QUEUE_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "base/ring.h"
#include "metaroce/event.h"

namespace metaroce::transport {

// A device's asynchronous events. A program need not read them, so the queue has a limit.
class EventQueue {
 public:
  bool empty() const { return events_.empty(); }
  uint64_t dropped() const { return dropped_; }

  // Called whenever the queue stops being empty.
  void SetOnReady(std::function<void()> on_ready) { on_ready_ = std::move(on_ready); }

  // With a handler, events go straight to it and none is queued.
  void SetHandler(std::function<void(const AsyncEvent&)> handler) { handler_ = std::move(handler); }

  void Push(AsyncEvent event) {
    if (handler_) return handler_(event);
    if (events_.size() == kCapacity) {
      ++dropped_;
      return;
    }
    events_.Push(std::move(event));
    if (events_.size() == 1 && on_ready_) on_ready_();
  }

  std::optional<AsyncEvent> Pop() {
    if (empty()) return std::nullopt;
    AsyncEvent event = std::move(events_.front());
    events_.Pop();
    return event;
  }

 private:
  static constexpr size_t kCapacity = 1 << 16;

  Ring<AsyncEvent> events_;
  std::function<void()> on_ready_;
  std::function<void(const AsyncEvent&)> handler_;
  uint64_t dropped_ = 0;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_EVENT_QUEUE_H_
