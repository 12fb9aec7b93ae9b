// A control message of our own (§8.7), by which two queue pairs that know one address of each other
// learn the rest. Other implementations ignore its type. Its data, in network order:
//
//   version (1)  flags (1)  plane count (1)  zero (1)
//   MTU (2)  max responses (2)  receive capacity (4)
//   for each plane: host (16)
//
// The flags are the booleans below, from bit 0. A later release may append fields.

#ifndef METAROCE_TRANSPORT_WIRE_HELLO_H_
#define METAROCE_TRANSPORT_WIRE_HELLO_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "transport/wire/packets.h"

namespace metaroce::wire {

struct Hello {
  // Otherwise a device says that it has no such connection yet, and the rest is zero.
  bool connected = false;
  bool has_yours = false;  // Its sender will learn nothing more, so its MTU is final.
  bool wants_answer = false;

  // As in an Address.
  bool declares_padding = false;
  bool holds_writes = false;
  bool marks_solicited = false;  // With `has_yours`, whether it does so on this connection.
  uint16_t mtu = 0;
  uint16_t max_responses = 0;
  uint32_t receive_capacity = 0;
  std::vector<std::array<uint8_t, 16>> hosts = {};

  friend bool operator==(const Hello&, const Hello&) = default;
};

std::vector<std::byte> EncodeHello(const Hello& hello);
// Nothing for any other control message, and for a hello that is cut short or of another version.
std::optional<Hello> DecodeHello(const ControlPacket& packet);

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_HELLO_H_
