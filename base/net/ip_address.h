// An IP address is 16 bytes: IPv6, or IPv4 in its mapped form. So is a GID, and an Endpoint's host.

#ifndef METAROCE_BASE_NET_IP_ADDRESS_H_
#define METAROCE_BASE_NET_IP_ADDRESS_H_

#include <netinet/in.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "metaroce/address.h"

namespace metaroce {

using IpAddress = std::array<uint8_t, 16>;

// Where the four bytes of an IPv4 address lie in its mapped form (RFC 4291 §2.5.5.2).
inline constexpr size_t kIpv4Offset = 12;
inline constexpr IpAddress kAnyIpv4 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 0, 0, 0, 0};
inline constexpr IpAddress kAnyIpv6 = {};
inline constexpr IpAddress kLoopbackIpv4 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1};
inline constexpr IpAddress kLoopbackIpv6 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};

inline bool IsIpv4(const IpAddress& address) {
  return std::memcmp(address.data(), kAnyIpv4.data(), kIpv4Offset) == 0;
}
bool IsUnspecified(const IpAddress& address);
bool IsLoopback(const IpAddress& address);
bool IsIpv6LinkLocal(const IpAddress& address);
// Whether it can name one host: neither unspecified, nor multicast, nor the broadcast address.
bool IsUnicast(const IpAddress& address);
// How many leading bits are the same, out of 128.
size_t CommonPrefixBits(const IpAddress& a, const IpAddress& b);
// Why a plane with the address `own` cannot send UDP to `peer`, or null if the addresses allow it.
const char* WhyUnreachable(const IpAddress& own, const Endpoint& peer);

inline IpAddress ToIpAddress(const in_addr& in) {
  IpAddress address = kAnyIpv4;
  std::memcpy(&address[kIpv4Offset], &in, sizeof(in));
  return address;
}

inline IpAddress ToIpAddress(const in6_addr& in) { return std::bit_cast<IpAddress>(in); }

std::optional<IpAddress> ParseIpAddress(std::string_view text);
std::string FormatIpAddress(const IpAddress& address);
// "10.0.0.2:2766" or "[fd00::2]:2766".
std::string FormatIpEndpoint(const Endpoint& endpoint);

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_IP_ADDRESS_H_
