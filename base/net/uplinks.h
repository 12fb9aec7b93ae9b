// Which interfaces lead to other hosts.

#ifndef METAROCE_BASE_NET_UPLINKS_H_
#define METAROCE_BASE_NET_UPLINKS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/net/interfaces.h"
#include "base/net/routes.h"

namespace metaroce {

// What is behind an interface, from the worst plane to the best.
enum class Uplink : uint8_t {
  kNone,    // This host, or its containers and virtual machines.
  kTunnel,  // A VPN or an overlay, which itself runs over another interface.
  // Another namespace, with no router known there. That is the way out of a container, but on a
  // host with a NIC it is the way into one. Behind a bridge it is more often the latter.
  kBridgedNamespace,
  kNamespace,
  kRoutedNamespace,
  kNic,
};

Uplink UplinkOf(const Interface& interface, std::span<const Interface> interfaces,
                std::span<const KernelRoute> routes);

// Whether it has any. It asks the kernel for the routes if they matter.
bool HasUplink(const Interface& interface, std::span<const Interface> interfaces);

// False for an address that is not this host's, or whose interface is down or has no uplink. One
// that stands for the host, as a /32 on the loopback interface does, leads wherever the routes do.
bool LeadsToOtherHosts(const IpAddress& address);

// The names of the best planes that work now, as the setting `planes` takes them. There may be
// none.
std::vector<std::string> SuggestPlanes(std::span<const Interface> interfaces,
                                       std::span<const KernelRoute> routes);

// Whether `address` of `interface` is one for the host as a whole, from which routing chooses the
// way out.
bool StandsForHost(const IpAddress& address, const Interface& interface,
                   std::span<const Interface> interfaces);

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_UPLINKS_H_
