#ifndef METAROCE_LIB_SIM_SCENARIO_RUN_H_
#define METAROCE_LIB_SIM_SCENARIO_RUN_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/sim/scenario/result.h"
#include "lib/sim/scenario/scenario.h"
#include "metaroce/congestion.h"

namespace metaroce::bench::sim {

struct RunOptions {
  uint64_t seed = 1;
  // As Environment::controllers.
  std::map<std::string, ControllerFactory> controllers = {};
  // Told the time at each sample.
  std::function<void(Duration)> on_progress = {};
};

// Fails only if the scenario cannot be set up. How the traffic fared is in Result::status.
absl::StatusOr<Result> RunScenario(const Scenario& scenario, const RunOptions& options = {});

// ParseScenario(), then RunScenario().
absl::StatusOr<Result> RunText(const std::string& text,
                               const std::vector<std::string>& overrides = {},
                               const RunOptions& options = {});

}  // namespace metaroce::bench::sim

#endif  // METAROCE_LIB_SIM_SCENARIO_RUN_H_
