// The runs of a scenario with each of several values of one key.

#ifndef METAROCE_LIB_SIM_SCENARIO_SWEEP_H_
#define METAROCE_LIB_SIM_SCENARIO_SWEEP_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "lib/sim/scenario/figures.h"

namespace metaroce::scenario {

struct Sweep {
  std::string key = {};
  std::vector<std::string> values = {};
};

// From "KEY=V1,V2,...". A value that has commas of its own is in square brackets.
absl::StatusOr<Sweep> ParseSweep(absl::string_view text);

struct SweepRow {
  std::string scenario = {};
  std::string value = {};
  Trial trial = {};
};

// The figures that tell something in these rows. There must be a row.
std::vector<const Figure*> SweepFigures(const std::vector<SweepRow>& rows);

bool HasSeveralScenarios(const std::vector<SweepRow>& rows);

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_SWEEP_H_
