#ifndef METAROCE_BASE_NET_SUBNET_H_
#define METAROCE_BASE_NET_SUBNET_H_

#include <cstddef>
#include <string>

#include "base/net/ip_address.h"

namespace metaroce {

struct Subnet {
  IpAddress address = {};  // Any within it.
  size_t bits = 0;         // Out of 32 for IPv4.

  bool Contains(const IpAddress& other) const;
  size_t host_bits() const { return (IsIpv4(address) ? 32 : 128) - bits; }
  // Its address whose host bits are those of `host`.
  IpAddress With(const IpAddress& host) const;
  // "10.1.0.0/24".
  std::string ToString() const;
};

// Of either family.
bool IsLinkLocal(const IpAddress& address);

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_SUBNET_H_
