#ifndef METAROCE_LIB_ADAPTERS_RDMACM_CHANNEL_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_CHANNEL_H_

#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <list>
#include <memory>
#include <utility>

#include "base/unique_fd.h"
#include "lib/adapters/rdmacm/exchange.h"
#include "lib/adapters/rdmacm/message.h"

namespace metaroce::cm {

class Id;

struct Event {
  rdma_cm_event visible = {};
  // Whose destruction waits for the ack. For a request that is the listener.
  Id* owner = nullptr;
  // A request gets its id only when the program takes it.
  std::unique_ptr<Exchange> request;
  std::array<uint8_t, kMaxPrivateData> private_data = {};
};

// A queue of events, with a descriptor that is readable while it has any.
//
// The descriptor is a socket, not an eventfd, because a peek waits just as the kernel's channel
// does: it takes nothing, and honours O_NONBLOCK, SA_RESTART and cancellation.
class Channel {
 public:
  using Events = std::list<std::unique_ptr<Event>>;

  // Null, with errno set, if there are no descriptors.
  static std::shared_ptr<Channel> Open() {
    std::array<int, 2> ends = {};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) return nullptr;
    return std::make_shared<Channel>(UniqueFd(ends[0]), UniqueFd(ends[1]));
  }

  Channel(UniqueFd reader, UniqueFd writer)
      : visible_{reader.get()}, reader_(std::move(reader)), writer_(std::move(writer)) {}

  rdma_event_channel* visible() { return &visible_; }
  bool blocks() const { return (fcntl(reader_.get(), F_GETFL) & O_NONBLOCK) == 0; }
  bool empty() const { return events_.empty(); }

  void Push(std::unique_ptr<Event> event) {
    events_.push_back(std::move(event));
    Signal();
  }

  std::unique_ptr<Event> Pop() {
    std::unique_ptr<Event> event = std::move(events_.front());
    events_.pop_front();
    Signal();
    return event;
  }

  Events Extract(const Id* owner) {
    Events extracted;
    for (auto next = events_.begin(); next != events_.end();) {
      const auto event = next++;
      if ((*event)->owner == owner) extracted.splice(extracted.end(), events_, event);
    }
    Signal();
    return extracted;
  }

  // The only call that is made without the lock. Returns 0 once there has been an event.
  int Wait() const {
    char byte = 0;
    const ssize_t got = recv(reader_.get(), &byte, 1, MSG_PEEK);
    if (got == 0) return EBADF;
    return got < 0 ? errno : 0;
  }

 private:
  void Signal() {
    if (readable_ != events_.empty()) return;
    readable_ = !readable_;
    char byte = 0;
    readable_ ? send(writer_.get(), &byte, 1, MSG_DONTWAIT | MSG_NOSIGNAL)
              : recv(reader_.get(), &byte, 1, MSG_DONTWAIT);
  }

  rdma_event_channel visible_;
  UniqueFd reader_;
  UniqueFd writer_;
  Events events_;
  bool readable_ = false;
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_CHANNEL_H_
