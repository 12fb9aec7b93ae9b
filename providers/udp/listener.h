// The socket on which a shard receives, for all its planes: polling one costs far less than polling
// several. But a socket hears only one VRF, so planes that are in different ones each have their
// own.

#ifndef METAROCE_PROVIDERS_UDP_LISTENER_H_
#define METAROCE_PROVIDERS_UDP_LISTENER_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "metaroce/config.h"
#include "providers/udp/planes.h"

namespace metaroce::udp {

class Listener {
 public:
  // A device's first shard takes the lowest free UDP port of the 256 from Config::udp_port. A
  // further shard takes the highest, and only from the upper half, so that shards can never keep
  // another process from opening a device.
  static absl::StatusOr<Listener> Open(std::span<const Plane> planes, const Config& config,
                                       bool first_shard);

  // Another socket like it on the same UDP port, which then gets a part of the datagrams.
  absl::StatusOr<UniqueFd> OpenFurther(std::span<const Plane> planes, const Config& config) const;

  std::span<const UniqueFd> sockets() const { return sockets_; }
  const UniqueFd& socket() const { return sockets_.front(); }
  int fd() const { return socket().get(); }
  uint32_t port() const { return port_; }

  // Makes the socket readable, from any thread, by sending it an empty datagram from itself on each
  // plane that still has its address. A second descriptor for the purpose would put one more epoll
  // in the way of every packet.
  void Wake(std::span<const Plane> planes) const;

  // Of `socket_buffer_bytes`. The kernel doubles that for its own overhead.
  size_t granted_bytes() const { return buffer_bytes_ / 2; }
  // As ProviderInfo::receive_capacity_bytes.
  size_t CapacityBytes() const;
  // How many datagrams of this size the socket holds, if the kernel coalesces none. While a backlog
  // is being read it holds up to a quarter fewer, since the kernel credits reads in batches.
  size_t Capacity(size_t pdu_bytes) const;

 private:
  Listener(std::vector<UniqueFd> sockets, uint32_t port);

  std::vector<UniqueFd> sockets_;
  uint32_t port_;
  size_t buffer_bytes_;
};

// How often the kernel has dropped something at a socket. A coalesced batch counts once, and what
// the filter refuses counts too.
uint64_t DropsOf(const UniqueFd& socket);

}  // namespace metaroce::udp

#endif  // METAROCE_PROVIDERS_UDP_LISTENER_H_
