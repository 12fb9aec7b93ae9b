#ifndef METAROCE_PROVIDERS_UDP_SOCKET_GROUP_H_
#define METAROCE_PROVIDERS_UDP_SOCKET_GROUP_H_

#include <sys/epoll.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/net/wait.h"
#include "base/unique_fd.h"
#include "metaroce/config.h"
#include "metaroce/provider.h"
#include "providers/udp/listener.h"
#include "providers/udp/planes.h"
#include "providers/udp/receiver.h"

namespace metaroce::udp {

// Reads all of a shard's receive sockets. Usually that is only the Listener's.
//
// A distribution's default buffer lasts under a millisecond at a few Gbit/s, and a process is often
// descheduled for longer. But each socket of an SO_REUSEPORT group has a buffer of its own. So when
// a socket that was granted less than `socket_buffer_bytes` overflows, further ones join it until
// the bulk traffic ends. The kernel chooses by source port, so a flow is reordered only as
// the group changes.
class SocketGroup {
 public:
  // The arguments must outlive it.
  SocketGroup(const Listener& listener, std::span<const Plane> planes, const Config& config)
      : listener_(listener), planes_(planes), config_(config), receiver_(listener.port(), planes) {}

  const Receiver& receiver() const { return receiver_; }

  // As in Provider.
  std::span<const Datagram> Receive(Time now);
  int fd() const { return further_.empty() ? listener_.fd() : all_->fd(); }
  Time deadline() const { return further_.empty() ? kNever : last_bulk_ + kBulkTime; }
  // As in DropsOf(), for all the sockets that there have been.
  uint64_t Drops() const;

 private:
  static constexpr size_t kMostSockets = 16;
  // It looks for an overflow after so many datagrams. Further sockets close if those take longer
  // than kBulkTime.
  static constexpr size_t kBulkDatagrams = 512;
  static constexpr Duration kBulkTime = std::chrono::milliseconds(100);

  std::span<const Datagram> ReadInTurn();
  void OpenFurther();
  void CloseFurther(size_t count);

  const Listener& listener_;
  std::span<const Plane> planes_;
  const Config& config_;
  Receiver receiver_;
  std::vector<UniqueFd> further_;
  std::optional<Epoll> all_;  // Once made it stays, since a thread may be waiting on it.
  std::array<epoll_event, kMostSockets> events_ = {};
  std::span<const epoll_event> unread_;  // Of `events_`.
  size_t datagrams_ = 0;                 // Since `last_bulk_`.
  Time last_bulk_ = {};
  Time next_review_ = {};
  uint64_t listener_drops_ = 0;  // When last looked at.
  uint64_t closed_drops_ = 0;
};

}  // namespace metaroce::udp

#endif  // METAROCE_PROVIDERS_UDP_SOCKET_GROUP_H_
