#ifndef METAROCE_PROVIDERS_UDP_VRF_SOCKETS_H_
#define METAROCE_PROVIDERS_UDP_VRF_SOCKETS_H_

#include <array>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "base/net/socket.h"
#include "base/net/wait.h"
#include "providers/udp/listener.h"
#include "providers/udp/receiver.h"

namespace metaroce::udp {

// Takes the place of SocketGroup for a Listener that has a socket for each plane.
class VrfSockets {
 public:
  // The arguments must outlive it.
  static absl::StatusOr<std::unique_ptr<VrfSockets>> Open(const Listener& listener,
                                                          std::span<const Plane> planes) {
    auto self = std::make_unique<VrfSockets>(listener, planes);
    for (const UniqueFd& socket : listener.sockets()) {
      if (!self->all_.valid() || !self->all_.Add(socket.get(), {.fd = socket.get()})) {
        return SystemError("watch the receive sockets");
      }
    }
    return self;
  }

  VrfSockets(const Listener& listener, std::span<const Plane> planes)
      : listener_(listener), receiver_(listener.port(), planes) {}

  // As in SocketGroup.
  std::span<const Datagram> Receive() {
    if (unread_.empty()) unread_ = all_.Ready(events_);
    while (!unread_.empty()) {
      const int fd = unread_.front().data.fd;
      unread_ = unread_.subspan(1);
      if (const auto burst = receiver_.Receive(fd); !burst.empty()) return burst;
    }
    return {};
  }
  int fd() const { return all_.fd(); }
  const Receiver& receiver() const { return receiver_; }
  uint64_t Drops() const {
    uint64_t drops = 0;
    for (const UniqueFd& socket : listener_.sockets()) drops += DropsOf(socket);
    return drops;
  }

 private:
  const Listener& listener_;
  Receiver receiver_;
  Epoll all_;
  std::array<epoll_event, kMaxPlanes> events_ = {};
  std::span<const epoll_event> unread_;  // Of `events_`.
};

}  // namespace metaroce::udp

#endif  // METAROCE_PROVIDERS_UDP_VRF_SOCKETS_H_
