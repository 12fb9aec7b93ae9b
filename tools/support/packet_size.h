// Converts between a link's MTU, a PDU's size and the setting `mtu`.

#ifndef METAROCE_TOOLS_SUPPORT_PACKET_SIZE_H_
#define METAROCE_TOOLS_SUPPORT_PACKET_SIZE_H_

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "base/net/outer_frame.h"
#include "base/net/psp_header.h"
#include "metaroce/config.h"
#include "transport/wire/mtu.h"

namespace metaroce {

// What PSP adds to each PDU.
inline size_t PspBytes(const Config& config) {
  return config.psp_key_file.empty() ? 0 : kPspOverheadBytes;
}
// The longest PDU for a plane whose datagrams may have that many bytes.
inline size_t PduWithin(size_t datagram, const Config& config) {
  return datagram - std::min(datagram, PspBytes(config));
}

inline size_t FullPdu(uint32_t mtu) { return mtu + wire::kMaxOverheadBytes; }

// The largest `mtu` whose full packets fit, or 0 if none does (§2.3.1).
inline uint32_t MtuFor(size_t pdu) { return std::bit_floor(wire::LargestMtu(pdu)); }

// A round number that is enough for IPv4 and for IPv6.
inline size_t LinkMtuFor(uint32_t mtu, const Config& config) {
  return (FullPdu(mtu) + PspBytes(config) + UdpAndIpBytes(kAnyIpv6) + 99) / 100 * 100;
}

}  // namespace metaroce

#endif  // METAROCE_TOOLS_SUPPORT_PACKET_SIZE_H_
