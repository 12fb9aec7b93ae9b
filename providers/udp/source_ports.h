// Entropy is the UDP source port (§7.1). Without privilege a socket has one port, so each plane
// keeps a pool of sockets that only send.

#ifndef METAROCE_PROVIDERS_UDP_SOURCE_PORTS_H_
#define METAROCE_PROVIDERS_UDP_SOURCE_PORTS_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/unique_fd.h"
#include "metaroce/address.h"
#include "metaroce/provider.h"
#include "providers/udp/planes.h"

namespace metaroce::udp {

// A socket that learns its usual destination and traffic class. Sends that keep to those name
// neither, which saves the kernel a route lookup and a control message each time.
class SendSocket {
 public:
  SendSocket(UniqueFd socket, const Plane& plane)
      : socket_(std::move(socket)),
        interface_(plane.interface_index),
        ipv4_(IsIpv4(plane.address)) {}

  int fd() const { return socket_.get(); }

  // To be called before each system call. Learning between its messages would redirect the earlier.
  void Learn(const Route& route) {
    if (IsUsualPeer(route.peer) && IsUsualClass(route.traffic_class)) {
      streak_ = 0;
    } else {
      LearnUnusual(route);
    }
  }

  bool IsUsualPeer(const Endpoint& peer) const { return connected_ && peer == peer_; }
  bool IsUsualClass(uint8_t traffic_class) const { return traffic_class == traffic_class_; }

 private:
  void LearnUnusual(const Route& route);

  UniqueFd socket_;
  uint32_t interface_;
  bool ipv4_;
  bool connected_ = false;
  uint8_t traffic_class_ = 0;
  Endpoint peer_;
  // The unusual route of the latest sends, and how many there were in a row.
  Route candidate_;
  uint32_t streak_ = 0;
};

class SourcePorts {
 public:
  // Opens the first socket, and leaves the others until they are used.
  static absl::StatusOr<SourcePorts> Open(const Plane& plane, size_t count, uint64_t buffer_bytes);

  // Shares a socket with another value if the process can open no more, and for as long as the
  // plane's address is away, as an IPv6 one is while its interface is down.
  SendSocket& Get(uint16_t entropy) {
    const size_t value = entropy % by_entropy_.size();
    return by_entropy_[value] != nullptr ? *by_entropy_[value] : OpenOrShare(value);
  }

 private:
  SourcePorts(Plane plane, size_t count, uint64_t buffer_bytes);

  SendSocket& OpenOrShare(size_t value);
  absl::Status OpenAnother();
  absl::Status BindNextPort(const UniqueFd& socket);

  Plane plane_;
  uint64_t buffer_bytes_;
  uint32_t port_counter_;
  uint32_t uses_until_retry_ = 0;
  std::vector<std::unique_ptr<SendSocket>> sockets_;
  std::vector<SendSocket*> by_entropy_;
};

}  // namespace metaroce::udp

#endif  // METAROCE_PROVIDERS_UDP_SOURCE_PORTS_H_
