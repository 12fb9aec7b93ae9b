// How a PDU travels: as one UD Send with Immediate, from any of a plane's sending QPs to the one QP
// at which the peer listens. The immediate holds a version byte and the number of the sender's own
// listening QP, so that an unknown peer can be answered.
//
// An Endpoint is a GID and the number of a listening QP. InfiniBand also needs a LID, which takes
// the place of the GID's subnet prefix.

#ifndef METAROCE_PROVIDERS_IBVERBS_FRAMING_H_
#define METAROCE_PROVIDERS_IBVERBS_FRAMING_H_

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "base/net/ip_address.h"
#include "metaroce/provider.h"

namespace metaroce::ibverbs {

inline constexpr uint32_t kQkey = 0x4d524345;
// A UD receive starts with the network header, or room for it.
inline constexpr size_t kGrhBytes = 40;
inline constexpr size_t kLargestMtu = 4096;

enum class Network : uint8_t { kInfiniBand, kRoceV1, kRoceV2Ipv4, kRoceV2Ipv6 };

Network NetworkOf(const IpAddress& gid, uint32_t gid_type);
const char* NameOf(Network network);
size_t FrameOverhead(Network network);

IpAddress WithLid(IpAddress gid, uint16_t lid);
// Whether it could be one listener on such a network.
bool IsListener(Network network, const Endpoint& endpoint);
std::string DescribeAddress(const IpAddress& host);
// "10.0.0.2 QP 17" or "LID 4 QP 17".
std::string DescribeAddress(const Endpoint& endpoint);

// One end of a plane.
struct Source {
  Network network = Network::kRoceV2Ipv4;
  IpAddress gid = {};
  uint8_t gid_index = 0;
  uint8_t port = 1;

  friend bool operator==(const Source&, const Source&) = default;
};

// In network order.
uint32_t ImmediateOf(uint32_t listener);
ibv_ah_attr AddressVector(const Source& source, const Route& route);

// Takes a successful receive and its buffer. Gives nothing unless that holds a datagram of this
// framing, from one host to our GID. The route's plane is left 0.
std::optional<Datagram> Unframe(const Source& ours, const ibv_wc& completion,
                                std::span<std::byte> buffer);

}  // namespace metaroce::ibverbs

#endif  // METAROCE_PROVIDERS_IBVERBS_FRAMING_H_
