// The fragment, a control message of our own (§8.7), carries part of a data PDU over a path that
// drops the whole. Only an end that has offered Address::max_payload is sent any. Its base header
// has the PDU's flow and QP fields, and the rest is:
//
//   response ID   the PDU's size
//   timestamp     a number that the PDU's fragments share, counted by their QP (22 bits); how many
//                 there are, less one (5 bits); and this one's index (5 bits)
//   payload       the PDU's size over that count, rounded up to a multiple of 4
//
// The last payload is the PDU's last bytes. It may overlap the one before, so that all are of one
// size, as GSO needs.

#ifndef METAROCE_TRANSPORT_WIRE_FRAGMENT_H_
#define METAROCE_TRANSPORT_WIRE_FRAGMENT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "transport/wire/packets.h"

namespace metaroce::wire {

// How many fragments it takes for none to be longer than `most_bytes`, which must be enough for a
// packet of the least MTU.
uint32_t FragmentCount(size_t pdu_bytes, size_t most_bytes);
// `base` is the PDU's. The payload points into `pdu`.
ControlPacket FragmentOf(std::span<const std::byte> pdu, BaseHeader base, uint32_t number,
                         uint32_t index, uint32_t count);

// Puts PDUs together again, for any number of QPs. Fragments wait only until another PDU needs
// their place in a table of fixed size, which then looks like any other loss.
class Reassembly {
 public:
  struct Whole {
    std::span<std::byte> pdu;  // Valid until the next Add(). Only its opcode has been checked.
    bool marked;               // Whether any fragment was.
  };

  // Returns nothing unless `packet` is the fragment that completes a PDU with a METH.
  std::optional<Whole> Add(const ControlPacket& packet, bool marked);

 private:
  struct Slot {
    BaseHeader base;
    ControlHeader first;   // The header of fragment 0.
    uint32_t missing = 0;  // A bit for each index.
    bool marked = false;
    std::vector<std::byte> pdu;
  };

  std::vector<Slot> slots_;  // Empty until the first fragment.
};

}  // namespace metaroce::wire

#endif  // METAROCE_TRANSPORT_WIRE_FRAGMENT_H_
