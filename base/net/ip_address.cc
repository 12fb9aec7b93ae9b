#include "base/net/ip_address.h"

#include <arpa/inet.h>

#include "absl/strings/str_cat.h"

namespace metaroce::udp {

bool IsLoopback(const IpAddress& address) {
  return IsIpv4(address) ? address[kIpv4Offset] == IN_LOOPBACKNET
                         : address == ToIpAddress(in6addr_loopback);
}

bool IsIpv6LinkLocal(const IpAddress& address) {
  return address[0] == 0xfe && (address[1] & 0xc0) == 0x80;
}

bool IsUnicast(const IpAddress& address) {
  if (!IsIpv4(address)) return address != kAnyIpv6 && address[0] != 0xff;
  return address != kAnyIpv4 && (address[kIpv4Offset] & 0xf0) != 0xe0 &&
         address != ToIpAddress(in_addr{INADDR_BROADCAST});
}

std::optional<IpAddress> ParseIpAddress(std::string_view text) {
  const std::string terminated(text);
  if (in_addr v4; inet_pton(AF_INET, terminated.c_str(), &v4) == 1) return ToIpAddress(v4);
  if (in6_addr v6; inet_pton(AF_INET6, terminated.c_str(), &v6) == 1) return ToIpAddress(v6);
  return std::nullopt;
}

std::string ToString(const IpAddress& address) {
  std::array<char, INET6_ADDRSTRLEN> text = {};
  if (IsIpv4(address)) {
    inet_ntop(AF_INET, &address[kIpv4Offset], text.data(), text.size());
  } else {
    inet_ntop(AF_INET6, address.data(), text.data(), text.size());
  }
  return text.data();
}

std::string ToString(const Endpoint& endpoint) {
  if (IsIpv4(endpoint.host)) return absl::StrCat(ToString(endpoint.host), ":", endpoint.port);
  return absl::StrCat("[", ToString(endpoint.host), "]:", endpoint.port);
}

}  // namespace metaroce::udp
