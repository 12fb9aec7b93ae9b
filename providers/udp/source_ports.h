// Entropy is the UDP source port (§7.1). Without privilege a socket has one port, so each plane
// keeps a pool of sockets that only send.

#ifndef METAROCE_PROVIDERS_UDP_SOURCE_PORTS_H_
#define METAROCE_PROVIDERS_UDP_SOURCE_PORTS_H_

#include <poll.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/net/closed_ports.h"
#include "base/unique_fd.h"
#include "metaroce/address.h"
#include "metaroce/provider.h"
#include "providers/udp/planes.h"

namespace metaroce::udp {

// A socket that learns its usual destination and traffic class. Sends that keep to those name
// neither, which saves the kernel a route lookup and a control message each time.
class SendSocket {
 public:
  SendSocket(UniqueFd socket, const Plane& plane, uint32_t port)
      : socket_(std::move(socket)),
        port_(port),
        interface_(plane.interface_index),
        ipv4_(IsIpv4(plane.address)) {}

  int fd() const { return socket_.get(); }
  const UniqueFd& socket() const { return socket_; }
  uint32_t port() const { return port_; }

  // To be called before each system call. Learning between its messages would redirect the earlier.
  void Learn(const Route& route) {
    if (IsUsualPeer(route.peer) && IsUsualClass(route.traffic_class)) {
      sends_in_a_row_ = 0;
    } else {
      LearnUnusual(route);
    }
  }

  bool IsUsualPeer(const Endpoint& peer) const { return connected_ && peer == peer_; }
  bool IsUsualClass(uint8_t traffic_class) const { return traffic_class == traffic_class_; }

  // A connected socket gets the ICMP errors of its own peer alone. One for another peer would be
  // lost, and a host sends as few as one a second.
  bool IsConnectedElsewhere(const Endpoint& peer) const {
    return connected_ && !stays_connected_ && peer != peer_;
  }
  // Goes on with an unconnected socket on the same port, and is slower to connect from now on.
  void Replace(UniqueFd socket);
  // Until it next connects.
  void StayConnected() { stays_connected_ = true; }

 private:
  // Learning takes up to two system calls, and is worth it after this many sends in a row.
  static constexpr uint32_t kSendsToLearn = 16;

  void LearnUnusual(const Route& route);

  UniqueFd socket_;
  uint32_t port_;
  uint32_t interface_;
  bool ipv4_;
  bool connected_ = false;
  bool stays_connected_ = false;
  uint8_t traffic_class_ = 0;
  Endpoint peer_;
  // The unusual route of the latest sends, and how many there were in a row.
  Route candidate_;
  uint32_t sends_in_a_row_ = 0;
  uint32_t sends_to_connect_ = kSendsToLearn;
};

// How many descriptors the process may have: the soft RLIMIT_NOFILE.
size_t DescriptorLimit();

class SourcePorts {
 public:
  // Opens the first socket, and leaves the others until they are used. A further shard opens no
  // others once half of the process's descriptors are in use, since it may have several devices.
  static absl::StatusOr<SourcePorts> Open(const Plane& plane, size_t count, uint64_t buffer_bytes,
                                          bool first_shard);

  // Shares a socket with another value if the process can open no more, and for as long as the
  // plane's address is away, as an IPv6 one is while its interface is down.
  SendSocket& Get(uint16_t entropy) {
    const size_t value = entropy % by_entropy_.size();
    return by_entropy_[value] != nullptr ? *by_entropy_[value] : OpenOrShare(value);
  }

  // Lets one of these sockets get the errors of every peer again, if another can be opened.
  void Disconnect(SendSocket& socket);
  // Reads the ICMP errors of every socket that has some.
  void ReadErrors(ClosedPorts& closed);

 private:
  SourcePorts(Plane plane, size_t count, uint64_t buffer_bytes);

  SendSocket& OpenOrShare(size_t value);
  absl::Status OpenAnother();
  absl::StatusOr<UniqueFd> OpenUnbound() const;
  absl::StatusOr<uint32_t> BindNextPort(const UniqueFd& socket);

  Plane plane_;
  uint64_t buffer_bytes_;
  // The kernel gives out the lowest free descriptor, so a number tells how many are in use.
  size_t descriptor_bound_ = SIZE_MAX;
  uint32_t port_counter_;
  uint32_t uses_until_retry_ = 0;
  std::vector<std::unique_ptr<SendSocket>> sockets_;
  std::vector<SendSocket*> by_entropy_;
  std::vector<pollfd> polled_;
};

}  // namespace metaroce::udp

#endif  // METAROCE_PROVIDERS_UDP_SOURCE_PORTS_H_
