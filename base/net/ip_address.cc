#include "base/net/ip_address.h"

#include <arpa/inet.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/net/loopback.h"

namespace metaroce {

bool IsUnspecified(const IpAddress& address) { return address == kAnyIpv4 || address == kAnyIpv6; }

bool IsLoopback(const IpAddress& address) {
  return IsIpv4(address) ? address[kIpv4Offset] == IN_LOOPBACKNET : address == kLoopbackIpv6;
}

bool IsIpv6LinkLocal(const IpAddress& address) {
  return address[0] == 0xfe && (address[1] & 0xc0) == 0x80;
}

bool IsUnicast(const IpAddress& address) {
  if (!IsIpv4(address)) return address != kAnyIpv6 && address[0] != 0xff;
  in_addr_t ipv4 = 0;
  std::memcpy(&ipv4, &address[kIpv4Offset], sizeof(ipv4));
  return ipv4 != INADDR_ANY && ipv4 != INADDR_BROADCAST && (address[kIpv4Offset] & 0xf0) != 0xe0;
}

size_t CommonPrefixBits(const IpAddress& a, const IpAddress& b) {
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  const size_t whole = 8 * (in_a - a.begin());
  return in_a == a.end() ? whole : whole + std::countl_zero<uint8_t>(*in_a ^ *in_b);
}

const char* WhyUnreachable(const IpAddress& own, const Endpoint& peer) {
  if (peer.port == 0 || peer.port > UINT16_MAX) return "a UDP port is 1 to 65535";
  if (!IsUnicast(peer.host)) return "a peer needs a unicast address";
  if (IsLoopback(own) != IsLoopback(peer.host)) {
    return IsLoopback(own) ? "this end is on loopback; name its planes, " METAROCE_NAME_THE_PLANES
                           : "the peer is on loopback; name its planes, " METAROCE_NAME_THE_PLANES;
  }
  if (IsIpv4(own) == IsIpv4(peer.host)) return nullptr;
  return "one is IPv4 and the other IPv6; name addresses of one family on both ends";
}

std::optional<IpAddress> ParseIpAddress(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string terminated(text);
  if (in_addr v4; inet_pton(AF_INET, terminated.c_str(), &v4) == 1) return ToIpAddress(v4);
  if (in6_addr v6; inet_pton(AF_INET6, terminated.c_str(), &v6) == 1) return ToIpAddress(v6);
  return std::nullopt;
}

std::string FormatIpAddress(const IpAddress& address) {
  std::array<char, INET6_ADDRSTRLEN> text = {};
  const bool ipv4 = IsIpv4(address);
  inet_ntop(ipv4 ? AF_INET : AF_INET6, &address[ipv4 ? kIpv4Offset : 0], text.data(), text.size());
  return text.data();
}

std::string FormatIpEndpoint(const Endpoint& endpoint) {
  const std::string host = FormatIpAddress(endpoint.host);
  return absl::StrCat(IsIpv4(endpoint.host) ? host : "[" + host + "]", ":", endpoint.port);
}

}  // namespace metaroce
