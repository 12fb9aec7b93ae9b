#ifndef METAROCE_TOOLS_PING_PORTS_H_
#define METAROCE_TOOLS_PING_PORTS_H_

#include <memory>

#include <vector>
#include "absl/status/statusor.h"
#include "metaroce/config.h"
#include "metaroce/provider.h"
#include "tools/ping/side.h"

namespace metaroce::ping {

struct OpenedPorts {
  std::unique_ptr<Provider> provider = {};
  Side side = {};
};

// Opens the planes as a device would, with its faults and capture. But each keeps its own largest
// PDU, and one whose interface is down becomes a port with an error, as long as another opens.
absl::StatusOr<OpenedPorts> OpenPorts(const Config& config);

// Makes one provider of several that have one plane each, and a descriptor. A null part is a plane
// that is down, and at least one is not null. Its `max_pdu` is the largest among the parts, so the
// caller must keep to each plane's own.
absl::StatusOr<std::unique_ptr<Provider>> Join(std::vector<std::unique_ptr<Provider>> parts);

}  // namespace metaroce::ping

#endif  // METAROCE_TOOLS_PING_PORTS_H_
