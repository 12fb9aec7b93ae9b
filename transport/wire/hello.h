// The hello, a control message of our own (§8.7). With it two queue pairs that each know one
// address of the other learn the rest, and a device identifies itself. Other implementations ignore
// its type. Its payload, in network byte order:
//
//   version (1)  flags (1)  plane count (1)  zero (1)
//   device (8)  challenge (8)  response (8)
//   wire number (4)  peer's wire number (4)  expected MSN (2)  expected CSN (2)
//   MTU (2)  max responses (2)  receive capacity (4)
//   for each plane: host (16)
//   unless it is 0: max payload (2)  zero (2)
//
// The flags are the booleans below, from bit 0. A later release may append fields. Zeros may
// follow, to test a path's MTU.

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
  // If false, the sender has no connection for the asker, and all fields after `response` are zero.
  bool connected = false;
  // The wire number that was asked for is out of use, so there never will be one.
  bool gone = false;
  bool wants_answer = false;
  // As in an Address.
  bool declares_padding = false;
  bool holds_writes = false;
  bool marks_solicited = false;
  // It proposes `max_payload` as the connection's MTU, or answers that with the MTU that holds. It
  // goes between wire numbers, and of the fields below has only `device` and `receive_capacity`.
  bool about_mtu = false;

  uint64_t device = 0;
  // An answer repeats the challenge as `response`, which shows that it was sent after the question.
  uint64_t challenge = 0;
  uint64_t response = 0;

  uint32_t wire_number = 0;
  // The wire number of the connection that the sender has joined, or 0.
  uint32_t peer_wire_number = 0;
  uint16_t expected_msn = 0;  // Of the first message that the sender expects on tag 0.
  uint16_t expected_csn = 0;
  uint16_t mtu = 0;
  uint16_t max_responses = 0;
  uint32_t receive_capacity = 0;
  std::vector<std::array<uint8_t, 16>> hosts = {};
  uint16_t max_payload = 0;

  friend bool operator==(const Hello&, const Hello&) = default;
};

std::vector<std::byte> EncodeHello(const Hello& hello);
// Nothing for any other control message, and for a hello that is cut short or of another version.
std::optional<Hello> DecodeHello(const ControlPacket& packet);

// A probe takes the place of a hello for a peer that has no control packets (§9.1). It looks like a
// repeat of an empty send, with the FSN before flow 0's first. Any receiver must discard it and
// send an ack (§5.5), as for a TCP keep-alive.
inline constexpr Fsn kProbeFsn = Fsn() - 1;
inline bool IsProbe(const DataPacket& packet) {
  return packet.base.opcode == Opcode::kSend && packet.base.flow == 0 &&
         packet.meth.fsn == kProbeFsn && packet.meth.una == kProbeFsn && packet.payload.empty();
}

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_HELLO_H_
