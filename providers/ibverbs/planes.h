#ifndef METAROCE_PROVIDERS_IBVERBS_PLANES_H_
#define METAROCE_PROVIDERS_IBVERBS_PLANES_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "providers/ibverbs/framing.h"
#include "providers/ibverbs/inventory.h"

namespace metaroce::ibverbs {

struct PlaneChoice {
  std::string device;
  Source source;
};

// Each name is DEVICE[:PORT[:GID_INDEX]], or else an interface or IP address that has a GID. Among
// the GIDs that it leaves open, an active port's come first, then RoCE v2, then IPv4, then those
// that are not link-local.
absl::StatusOr<std::vector<PlaneChoice>> ChoosePlanes(std::span<const std::string> names,
                                                      std::span<const DeviceEntry> devices);

}  // namespace metaroce::ibverbs

#endif  // METAROCE_PROVIDERS_IBVERBS_PLANES_H_
