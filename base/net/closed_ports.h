// What ICMP has said about the datagrams that a device sent.

#ifndef METAROCE_BASE_NET_CLOSED_PORTS_H_
#define METAROCE_BASE_NET_CLOSED_PORTS_H_

#include <array>
#include <cstddef>
#include <span>
#include <utility>

#include "base/unique_fd.h"
#include "metaroce/address.h"

namespace metaroce {

// Has the kernel keep each ICMP error, with the destination that caused it. Leaves errno if it
// fails.
bool KeepErrors(const UniqueFd& socket, bool ipv4);

class ClosedPorts {
 public:
  // Empties a socket's queue of errors, so that none fails its next send. Returns whether any had
  // come from the network.
  bool ReadErrors(int fd);

  void Add(const Endpoint& port);

  // Each port once. They stay valid until the next call of any function.
  std::span<const Endpoint> Take() { return {ports_.data(), std::exchange(count_, 0)}; }

 private:
  // A port that finds no room is reported when the next datagram to it is refused.
  static constexpr size_t kMaxPorts = 256;

  std::array<Endpoint, kMaxPorts> ports_;
  size_t count_ = 0;
};

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_CLOSED_PORTS_H_
