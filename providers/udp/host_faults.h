// What in a host's own set-up loses a plane's packets, and the commands that cure it. A failed QP,
// `metaroce devices` and `metaroce ping` all take their words from here.

#ifndef METAROCE_PROVIDERS_UDP_HOST_FAULTS_H_
#define METAROCE_PROVIDERS_UDP_HOST_FAULTS_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/net/interfaces.h"
#include "base/net/routes.h"
#include "providers/udp/planes.h"

namespace metaroce::udp {

struct HostFault {
  std::string kind = {};  // For programs; docs/fabric.md lists them.
  std::string text = {};  // Without a full stop.
  std::string command = {};
  std::string useless_interface = {};  // If the cure is to do without it.

  std::string ToString() const;
};

// As one word of a command that is safe to paste.
std::string ShellWord(const std::string& text);

// What would go wrong with these planes for likely peers, beyond the state of their links.
std::vector<HostFault> PredictFaults(std::span<const Plane> planes,
                                     std::span<const Interface> interfaces,
                                     std::span<const KernelRoute> routes);

// Why `peer` may not answer. `wrong_interface` is the one that the plane's packets were seen to
// arrive on in place of its own, or 0.
std::vector<HostFault> FindFaults(const Plane& plane, const IpAddress& peer,
                                  uint32_t wrong_interface, std::span<const Interface> interfaces);

// If `peer` is on another interface of this host, and no packet can pass between the two.
std::optional<HostFault> OwnAddressFault(const Plane& plane, const IpAddress& peer,
                                         std::span<const Interface> interfaces);

// Why the packets of `peer` arrive on `wrong_interface`.
HostFault WrongInterfaceFault(const Plane& plane, const IpAddress& peer, uint32_t wrong_interface,
                              std::span<const Interface> interfaces);

}  // namespace metaroce::udp

#endif  // METAROCE_PROVIDERS_UDP_HOST_FAULTS_H_
