// The fragment, a control message of our own (§8.7), carries half of a data PDU over a path that
// drops the whole. Only an end that has offered Address::max_payload is sent any. Its base header
// has the PDU's flow and QP fields, and the rest is:
//
//   response ID   the PDU's size, plus 0x8000 in the second fragment
//   timestamp     a number that the two fragments share, counted by their QP
//   payload       the PDU's first or last bytes: half of them, rounded up to a multiple of 4
//
// The halves may overlap, so that they are of one size, as GSO needs.

#ifndef METAROCE_TRANSPORT_WIRE_FRAGMENT_H_
#define METAROCE_TRANSPORT_WIRE_FRAGMENT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "transport/wire/packets.h"

namespace metaroce::wire {

// `base` is the PDU's. The payloads point into `pdu`.
std::array<ControlPacket, 2> FragmentsOf(std::span<const std::byte> pdu, BaseHeader base,
                                         uint32_t number);

// Puts PDUs together again, for any number of QPs. A fragment waits only until another needs its
// place in a table of fixed size, which then looks like any other loss.
class Reassembly {
 public:
  struct Whole {
    std::span<std::byte> pdu;  // Valid until the next Add(). Only its opcode has been checked.
    bool marked;               // Whether either fragment was.
  };

  // Returns nothing unless `packet` is the fragment that completes a PDU with a METH.
  std::optional<Whole> Add(const ControlPacket& packet, bool marked);

 private:
  struct Slot {
    BaseHeader base;
    ControlHeader awaited;  // Of the other fragment; not of type kFragment if none waits.
    bool marked = false;
    std::vector<std::byte> pdu;
  };

  std::vector<Slot> slots_;  // Empty until the first fragment.
};

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_FRAGMENT_H_
