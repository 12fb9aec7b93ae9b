#ifndef METAROCE_LIB_SIM_SCENARIO_OVERRIDE_H_
#define METAROCE_LIB_SIM_SCENARIO_OVERRIDE_H_

#include <string>

#include "absl/status/status.h"
#include "lib/sim/scenario/document.h"

namespace metaroce::scenario {

// Applies the "KEY=VALUE" that came with `flag`. A key that names no table is a setting's.
absl::Status ApplyOverride(const char* flag, const std::string& assignment, Node& root);

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_OVERRIDE_H_
