// What the kernel says of each network interface.

#ifndef METAROCE_TOOLS_DEVICES_LINKS_H_
#define METAROCE_TOOLS_DEVICES_LINKS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "base/net/interfaces.h"
#include "base/unique_fd.h"

namespace metaroce::devices {

struct Offload {
  std::string name = {};  // As `ethtool -K` takes it.
  bool on = true;
  bool fixed = false;
};

struct Link {
  Interface interface = {};
  bool carrier = true;
  uint32_t mbps = 0;  // As the provider `udp` takes it; 0 if unknown.
  // Those that matter to `udp`; none if the kernel does not tell.
  std::vector<Offload> offloads = {};

  bool working() const { return interface.up && carrier; }
  const char* state() const {
    if (!interface.up) return "down";
    return carrier ? "up" : "no carrier";
  }
};

// Asks in the network namespace of `socket`.
Link QueryLink(const UniqueFd& socket, const Interface& interface);

}  // namespace metaroce::devices

#endif  // METAROCE_TOOLS_DEVICES_LINKS_H_
