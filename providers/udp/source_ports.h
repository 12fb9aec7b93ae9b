// Entropy is the UDP source port (§7.1). Without privilege a socket has one port, so each plane
// keeps a pool of sockets that only send.

#ifndef METAROCE_PROVIDERS_UDP_SOURCE_PORTS_H_
#define METAROCE_PROVIDERS_UDP_SOURCE_PORTS_H_

#include <poll.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "base/net/closed_ports.h"
#include "base/unique_fd.h"
#include "metaroce/address.h"
#include "metaroce/provider.h"
#include "providers/udp/planes.h"
#include "providers/udp/port_plan.h"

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

  // How many entropy values have it.
  uint32_t users() const { return users_; }
  void AddUser() { ++users_; }
  void RemoveUser() { --users_; }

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
  // Goes on with an unconnected socket on the same port, under the same descriptor number, and is
  // slower to connect from now on. Returns false if that number is no longer within the limit.
  bool Replace(const UniqueFd& socket);
  // Until it next connects.
  void StayConnected() { stays_connected_ = true; }

 private:
  // Learning takes up to two system calls, and is worth it after this many sends in a row.
  static constexpr uint32_t kSendsToLearn = 16;

  void LearnUnusual(const Route& route);

  UniqueFd socket_;
  uint32_t port_;
  uint32_t interface_;
  uint32_t users_ = 0;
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

// The first socket stays open. The others come from the process's share of descriptors as their
// entropy values are used, and go back when idle. Values that get none share those that there are.
class SourcePorts {
 public:
  static absl::StatusOr<SourcePorts> Open(const Plane& plane, size_t count, uint64_t buffer_bytes,
                                          PortPlan plan);

  // It also shares a socket for as long as the plane's address is away, as an IPv6 one is while its
  // interface is down.
  SendSocket& Get(uint16_t entropy) {
    const size_t index = entropy % values_.size();
    Value& value = values_[index];
    value.used = true;
    return value.socket != nullptr ? *value.socket : OpenOrShare(index);
  }

  // Closes the sockets that were idle since the last review, after reading their errors. A value in
  // use keeps its socket, since a change reorders its flows' packets, unless the share calls for
  // fewer sockets or allows it one of its own.
  void Review(ClosedPorts& closed);
  bool NeedsReview() const { return needs_review_; }

  // Lets one of these sockets get the errors of every peer again, if another can be opened.
  void Disconnect(SendSocket& socket);
  // Reads the ICMP errors of every socket that has some.
  void ReadErrors(ClosedPorts& closed);

 private:
  struct Value {
    SendSocket* socket = nullptr;
    bool used = false;  // Since the last review.
  };

  SourcePorts(Plane plane, size_t count, uint64_t buffer_bytes, PortPlan plan);

  SendSocket& OpenOrShare(size_t value);
  absl::Status OpenFirst();
  // Unavailable means that it may succeed soon.
  absl::Status OpenFurther(size_t value);
  absl::StatusOr<UniqueFd> OpenUnbound() const;
  // Binds `socket` to the first of `ports` that is free, and gives it to `value`.
  absl::Status Add(UniqueFd socket, std::span<const uint16_t> ports, size_t value);
  static void Assign(Value& value, SendSocket* socket);

  Plane plane_;
  uint64_t buffer_bytes_;
  PortPlan plan_;
  uint32_t uses_until_retry_ = 0;
  bool needs_review_ = false;
  bool exhausted_ = false;  // Descriptors or ports have run out since the last review.
  std::vector<std::unique_ptr<SendSocket>> sockets_;
  std::vector<Value> values_;
  std::vector<pollfd> polled_;
};

}  // namespace metaroce::udp

#endif  // METAROCE_PROVIDERS_UDP_SOURCE_PORTS_H_
