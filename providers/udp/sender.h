#ifndef METAROCE_PROVIDERS_UDP_SENDER_H_
#define METAROCE_PROVIDERS_UDP_SENDER_H_

#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/net/closed_ports.h"
#include "base/net/socket_address.h"
#include "metaroce/config.h"
#include "metaroce/provider.h"
#include "providers/udp/planes.h"
#include "providers/udp/source_ports.h"

namespace metaroce::udp {

// Sends datagrams in few system calls. A *run* of datagrams with one route and one size, or a
// shorter last, is one message that the kernel segments. Consecutive runs on one socket are one
// call.
class Sender {
 public:
  // `port` is the one on which the shard listens.
  static absl::StatusOr<Sender> Open(std::span<const Plane> planes, const Config& config,
                                     uint32_t port, bool first_shard);

  void Send(Time now, std::span<const Datagram> datagrams);
  // Gives back source ports, or takes more. It must be called at deadline().
  void Poll(Time now) {
    if (now >= next_review_) Review(now);
  }
  Time deadline() const { return next_review_; }
  // As Provider::TakeClosedPorts().
  std::span<const Endpoint> TakeClosedPorts();

  uint32_t entropy_values() const { return entropy_values_; }
  uint64_t drops() const { return drops_; }

 private:
  static constexpr size_t kMaxMessages = 64;
  static constexpr size_t kMaxPieces = 4 * kMaxSegments;
  // The traffic class and the segment size.
  static constexpr size_t kControlBytes = CMSG_SPACE(sizeof(int)) + CMSG_SPACE(sizeof(uint16_t));

  struct PlaneSockets {
    SourcePorts ports;
    uint32_t interface;
    bool ipv4;
    bool segmentation;
  };

  // What a message points to, beside its bytes.
  struct MessageParts {
    alignas(cmsghdr) std::array<std::byte, kControlBytes> control;
    RawAddress destination;
    size_t datagrams;
    bool too_long_for_old_kernel;
  };

  Sender() = default;

  void Review(Time now);
  // The socket for a route, or null if no plane of ours can carry it.
  SendSocket* Find(const Route& route);
  // Makes messages of the leading datagrams that use `socket` as it is, as many as fit.
  void Gather(const PlaneSockets& plane, const SendSocket& socket,
              std::span<const Datagram> datagrams);
  void AddMessage(const PlaneSockets& plane, const SendSocket& socket,
                  std::span<const Datagram> run);
  // Returns how many datagrams it is done with, whether sent or dropped.
  size_t Transmit(PlaneSockets& plane, const SendSocket& socket);
  // As sendmmsg() of the messages from `first` on.
  int SendMessages(int fd, size_t first);

  std::vector<PlaneSockets> planes_;  // By plane.
  ClosedPorts closed_;
  Time next_review_ = kNever;
  uint32_t entropy_values_ = 0;
  uint64_t drops_ = 0;
  size_t most_segments_ = kMaxSegments;
  size_t message_count_ = 0;
  size_t piece_count_ = 0;
  std::array<mmsghdr, kMaxMessages> messages_ = {};
  std::array<MessageParts, kMaxMessages> parts_ = {};
  std::array<iovec, kMaxPieces> pieces_ = {};
};

}  // namespace metaroce::udp

#endif  // METAROCE_PROVIDERS_UDP_SENDER_H_
