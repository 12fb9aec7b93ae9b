#include "base/net/subnet.h"

#include "absl/strings/str_cat.h"

namespace metaroce {

bool Subnet::Contains(const IpAddress& other) const {
  return IsIpv4(other) == IsIpv4(address) && CommonPrefixBits(address, other) >= 128 - host_bits();
}

IpAddress Subnet::With(const IpAddress& host) const {
  IpAddress result = address;
  for (size_t bit = 0; bit < host_bits(); ++bit) {
    const size_t byte = result.size() - 1 - bit / 8;
    result[byte] ^= (result[byte] ^ host[byte]) & 1U << bit % 8;
  }
  return result;
}

std::string Subnet::ToString() const { return absl::StrCat(FormatIpAddress(With({})), "/", bits); }

bool IsLinkLocal(const IpAddress& address) {
  return IsIpv4(address) ? address[kIpv4Offset] == 169 && address[kIpv4Offset + 1] == 254
                         : IsIpv6LinkLocal(address);
}

}  // namespace metaroce
