// Converts between a link's MTU, a PDU's size and the setting `mtu`.

#ifndef METAROCE_TOOLS_SUPPORT_PACKET_SIZE_H_
#define METAROCE_TOOLS_SUPPORT_PACKET_SIZE_H_

#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/net/outer_frame.h"
#include "transport/wire/mtu.h"

namespace metaroce {

inline size_t FullPdu(uint32_t mtu) { return mtu + wire::kMaxOverheadBytes; }

// The largest `mtu` whose full packets fit, or 0 if none does (§2.3.1).
inline uint32_t MtuFor(size_t pdu) { return std::bit_floor(wire::LargestMtu(pdu)); }

// A round number that is enough for IPv4 and for IPv6.
inline size_t LinkMtuFor(uint32_t mtu) {
  return (FullPdu(mtu) + UdpAndIpBytes(kAnyIpv6) + 99) / 100 * 100;
}

}  // namespace metaroce

#endif  // METAROCE_TOOLS_SUPPORT_PACKET_SIZE_H_
