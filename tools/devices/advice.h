#ifndef METAROCE_TOOLS_DEVICES_ADVICE_H_
#define METAROCE_TOOLS_DEVICES_ADVICE_H_

#include <string>
#include <vector>

#include "tools/devices/host.h"

namespace metaroce::devices {

struct Advice {
  std::string kind = {};  // For programs; docs/fabric.md lists them.
  std::string text = {};
  std::string command = {};  // That fixes it, if one can.
};

// What would limit the provider `udp`. It is about the planes' interfaces, or while those are all
// loopback, about the ones that could be planes.
std::vector<Advice> Advise(const Host& host);

}  // namespace metaroce::devices

#endif  // METAROCE_TOOLS_DEVICES_ADVICE_H_
