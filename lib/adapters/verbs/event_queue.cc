#include "lib/adapters/verbs/event_queue.h"

#include <sys/eventfd.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>

namespace metaroce::verbs {

EventQueue::EventQueue() : fd_(eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE)) {}

void EventQueue::Push(const Event& event) {
  {
    const std::lock_guard hold(mutex_);
    unacknowledged_.try_emplace(event.object);
    events_.push_back(event);
  }
  eventfd_write(fd_.get(), 1);
}

int EventQueue::Get(Event& event) {
  while (true) {
    eventfd_t token = 0;
    if (read(fd_.get(), &token, sizeof(token)) < 0) return errno;
    const std::lock_guard hold(mutex_);
    if (events_.empty()) continue;
    event = events_.front();
    events_.pop_front();
    ++unacknowledged_[event.object];
    return 0;
  }
}

void EventQueue::Acknowledge(const void* object, uint32_t count) {
  const std::lock_guard hold(mutex_);
  const auto found = unacknowledged_.find(object);
  if (found == unacknowledged_.end()) return;
  found->second -= std::min<uint64_t>(found->second, count);
  if (found->second == 0) acknowledged_.notify_all();
}

void EventQueue::Forget(const void* object) {
  std::unique_lock hold(mutex_);
  if (!unacknowledged_.contains(object)) return;
  size_t dropped = std::erase_if(events_, [&](const Event& each) { return each.object == object; });
  // A reader may have taken a token already, so this must not block. But O_NONBLOCK is the
  // program's to set, hence RWF_NOWAIT.
  eventfd_t token = 0;
  const iovec into = {&token, sizeof(token)};
  while (dropped > 0 && preadv2(fd_.get(), &into, 1, -1, RWF_NOWAIT) > 0) --dropped;
  acknowledged_.wait(hold, [&] { return unacknowledged_[object] == 0; });
  unacknowledged_.erase(object);
}

}  // namespace metaroce::verbs
