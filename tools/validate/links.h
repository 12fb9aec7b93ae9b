// The point-to-point sweep. All ranks write at once, each to the next and then to the next but one,
// so the time does not grow with the cluster, and a slow host shows on more links than its peers.

#ifndef METAROCE_TOOLS_VALIDATE_LINKS_H_
#define METAROCE_TOOLS_VALIDATE_LINKS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "metaroce/device.h"
#include "tools/validate/figures.h"
#include "tools/validate/options.h"
#include "tools/validate/ranks.h"

namespace metaroce::validate {

// All ranks call it together. A link that fails is a figure, and not an error.
absl::StatusOr<std::vector<LinkFigure>> SweepLinks(Device& device, Ranks& ranks,
                                                   const Sweeps& sweeps, PlaneChoice plane);

}  // namespace metaroce::validate

#endif  // METAROCE_TOOLS_VALIDATE_LINKS_H_
