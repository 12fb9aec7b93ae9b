#ifndef METAROCE_TRANSPORT_MESSAGE_PACKET_OUTCOME_H_
#define METAROCE_TRANSPORT_MESSAGE_PACKET_OUTCOME_H_

#include <cstdint>

namespace metaroce::transport {

// Whether the message layer accepted or refused a packet whose FSN was new (§5.5).
enum class PacketOutcome : uint8_t {
  kPlaced,
  kPlacedLast,  // It was the last one missing from its message.
  // It is in HeldPackets, and may not be acknowledged until it is in memory (§4.2.2).
  kHeldUnacked,
  kDropped,    // As if the network had lost it.
  kNoReceive,  // Refused with a BRNR.
  kNoRoom,     // Refused with an HRNR: its MSN is out of range, or it is one read too many.
  // These fail its message, and with it the tag.
  kInvalidRequest,
  kAccessError,
  kOperationalError,
  // No correct peer sends this, and it fails the whole QP.
  kForbidden,
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_PACKET_OUTCOME_H_
