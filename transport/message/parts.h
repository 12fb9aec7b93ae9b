// A request of more than 65,536 packets travels as several messages, its parts (§2.3). All parts
// but the first have the maximum length. Only the last takes a receive.
//
// When both ends are this implementation, each part before the last says how many follow it. It
// does so in its CSN, which is unused in a message that takes no receive (§2.4). The responder then
// knows the whole range from the first packet, and the whole length for the completion.
//
// A send's last part is a Send of its first bytes. The parts before it carry the rest as Writes
// with key 0, which no region has. Their address is the receive's CSN and an offset within that
// receive.

#ifndef METAROCE_TRANSPORT_MESSAGE_PARTS_H_
#define METAROCE_TRANSPORT_MESSAGE_PARTS_H_

#include <cstdint>

#include "transport/wire/packets.h"

namespace metaroce::transport {

// What a Write or a Read Request says in its CSN.
struct PartMark {
  static constexpr uint16_t kOfSend = 0x8000;

  static PartMark From(wire::Csn csn) {
    return {static_cast<uint16_t>(csn.value() % kOfSend), csn.value() > kOfSend};
  }
  wire::Csn ToCsn() const { return wire::Csn(following + (of_send ? kOfSend : 0)); }

  uint16_t following = 0;
  bool of_send = false;
};

// What a part of a send says in its address.
struct PlaceInReceive {
  static constexpr int kOffsetBits = 48;

  static PlaceInReceive From(uint64_t address) {
    return {wire::Csn(address >> kOffsetBits), address % (uint64_t{1} << kOffsetBits)};
  }
  uint64_t ToAddress() const { return uint64_t{csn.value()} << kOffsetBits | offset; }

  wire::Csn csn = {};
  uint64_t offset = 0;
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_MESSAGE_PARTS_H_
