// A device checks the controllers that its settings name only as it opens. A command knows them
// all beforehand, and so can refuse a wrong one along with the rest of its command line.

#ifndef METAROCE_LIB_CONFIG_CONTROLLERS_H_
#define METAROCE_LIB_CONFIG_CONTROLLERS_H_

#include <array>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "metaroce/config.h"

namespace metaroce {

inline constexpr std::array<absl::string_view, 2> kBuiltInControllers = {"telemetry", "baseline"};

// Fails unless the defaults and every profile name a built-in controller or one of `own`.
absl::Status CheckControllerNames(const Config& config, std::vector<absl::string_view> own = {});

}  // namespace metaroce

#endif  // METAROCE_LIB_CONFIG_CONTROLLERS_H_
