#ifndef METAROCE_ADDRESS_H_
#define METAROCE_ADDRESS_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace metaroce {

// The active port set of an ack has one bit for each plane (§7.5).
inline constexpr size_t kMaxPlanes = 16;

// Where a device listens on one plane. The provider gives the fields their meaning: for `udp` they
// are an IPv6 or IPv4-mapped address and a UDP port.
struct Endpoint {
  std::array<uint8_t, 16> host = {};
  uint32_t port = 0;

  // It runs for each packet, and the default would be a call.
  friend bool operator==(const Endpoint& a, const Endpoint& b) {
    return a.port == b.port && std::memcmp(a.host.data(), b.host.data(), sizeof(a.host)) == 0;
  }
};

// All that a peer needs to connect to one queue pair. Get it from QueuePair::address(), and carry
// it across by any means, such as a Channel.
struct Address {
  std::string provider = {};
  std::vector<Endpoint> planes = {};
  uint32_t qp_number = 0;
  // The largest payload of one packet, as a power of two. A connection uses the smaller of its two
  // ends' values, unless both give `max_payload`.
  uint32_t mtu = 0;
  // The numbers that this queue pair gives to the first message it sends (§2.2, §2.4).
  uint16_t first_msn = 0;
  uint16_t first_csn = 0;
  // How many full packets can wait for its shard before some are dropped; 0 if there is no limit.
  uint32_t receive_capacity = 0;
  // How many reads and atomics of one tag it answers at once; 0 if it does not say.
  uint16_t max_responses = 0;
  // Whether it always fills in the Padding field, as we do. If not, a send that is up to 3 bytes
  // longer than its receive is assumed to end in padding, and is truncated (§5.2.5).
  bool declares_padding = false;
  // Whether it has rc_ordering, and so may acknowledge a write before storing all of it.
  bool holds_writes = false;
  // Whether its packets say which messages are solicited. If not, all count as solicited.
  bool marks_solicited = false;
  // The value of the QP fields in this connection's packets. Unlike `qp_number`, it tells this QP
  // from a later one with that number. With 0, as for another implementation, both use QP numbers.
  uint32_t wire_number = 0;
  // A random id that tells its shard from earlier ones at the same address; 0 if not given.
  uint64_t device = 0;
  // `mtu` before it was rounded down: a multiple of 8. With 0, as for another implementation, it
  // takes only powers of two. It is ignored if a program has lowered `mtu` below both ends' values.
  uint32_t max_payload = 0;
  // The ids of its PSP keys, which are no secret. Two ends need one in common, or none at all.
  std::vector<uint32_t> psp_key_ids = {};

  // A portable binary form, and its inverse.
  std::string Serialize() const;
  static absl::StatusOr<Address> Parse(std::string_view bytes);

  friend bool operator==(const Address&, const Address&) = default;
};

// What ibv_modify_qp() says of a peer: less than an Address. QueuePair::Discover() learns the rest.
struct Contact {
  struct Path {
    uint8_t plane = 0;                  // Ours.
    std::array<uint8_t, 16> host = {};  // The peer's, as in an Endpoint.

    friend bool operator==(const Path&, const Path&) = default;
  };

  // With one path, the peer's other planes are used too, as `wiring` says. With several, only these
  // paths are used (§10.8). They may name up to 16 hosts.
  std::vector<Path> paths = {};
  uint32_t qp_number = 0;
  // The largest MTU that we will use, a multiple of 8. The peer's answer may lower it. A peer that
  // gave our Address to Connect() has chosen already, up to our `max_payload`.
  uint32_t mtu = 4096;
  // Those of the peer's first message, for each tag that was given no `first_received`.
  uint16_t first_msn = 0;
  uint16_t first_csn = 0;
  // In place of the setting `data_dscp`, and of `ack_dscp` if that is the same. A profile overrides
  // it.
  std::optional<uint8_t> dscp = {};
};

}  // namespace metaroce

#endif  // METAROCE_ADDRESS_H_
