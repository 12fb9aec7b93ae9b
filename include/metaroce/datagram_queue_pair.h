#ifndef METAROCE_DATAGRAM_QUEUE_PAIR_H_
#define METAROCE_DATAGRAM_QUEUE_PAIR_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/status.h"
#include "metaroce/buffer.h"
#include "metaroce/handle.h"
#include "metaroce/request.h"

namespace metaroce {

// As on RoCE v2, a datagram's receive starts with its IP header: one of IPv6 fills these bytes, and
// one of IPv4 the last 20. They count in Completion::bytes.
inline constexpr size_t kGrhBytes = 40;

struct Destination {
  uint8_t plane = 0;                  // Ours.
  std::array<uint8_t, 16> host = {};  // The peer's, as in an Endpoint.
  uint32_t qp_number = 0;
  uint32_t q_key = 0;
  std::optional<uint8_t> dscp = {};  // In place of the setting `data_dscp`.
};

// What verbs calls UD: it sends messages of one packet to any other such queue pair, without a
// connection. Posts follow the rules of Tag.
//
// A datagram arrives at most once, and never after a later one from the same sender on that plane.
// Its send succeeds whether it arrives or not. The peer drops one that has the wrong Q_Key or finds
// no receive. One that the network loses is sent again for up to a second, unless the setting
// `resend_datagrams` is off.
class DatagramQueuePair {
 public:
  // Of the options, `invalidate_key` is refused, and the fences have no effect.
  absl::Status Send(const Buffers& from, const Destination& to, const RequestOptions& options = {});
  // A receive that is too short fails alone.
  absl::Status Receive(const Buffers& into, const ReceiveOptions& options = {});

  // Takes the datagrams that carry this key. Until the first call it takes none.
  void Accept(uint32_t q_key);

  // A send that fails flushes the later ones, until ResumeSending(). Receives go on.
  bool sending_stopped() const;
  void ResumeSending();
  // Flushes both queues for good. As when it is destroyed, up to 512 waiting sends still leave.
  void Abort();

  uint32_t number() const;
  // How many more sends it takes now.
  uint32_t send_room() const;

 private:
  friend class ProtectionDomain;

  explicit DatagramQueuePair(internal::Handle<internal::DatagramQueuePairState> state)
      : state_(std::move(state)) {}

  internal::Handle<internal::DatagramQueuePairState> state_;
};

}  // namespace metaroce

#endif  // METAROCE_DATAGRAM_QUEUE_PAIR_H_
