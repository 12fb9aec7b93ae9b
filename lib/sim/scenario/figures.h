// The one table of a run's figures, from which the summary and the JSON are both made.

#ifndef METAROCE_LIB_SIM_SCENARIO_FIGURES_H_
#define METAROCE_LIB_SIM_SCENARIO_FIGURES_H_

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "lib/sim/scenario/metrics.h"
#include "metaroce/scenario.h"

namespace metaroce::scenario {

struct Figure {
  const char* key;
  const char* label;
  // The tables show the value times `scale`, with this many decimals and then the unit.
  double scale;
  int decimals;
  const char* unit;
  // Nothing if the scenario does not measure it.
  std::optional<double> (*of)(const Result&);
};

std::span<const Figure> Figures();
// There must be one with that key.
const Figure& FigureOf(absl::string_view key);

// The runs of one scenario under one controller.
struct Trial {
  std::string controller = {};
  std::vector<Result> runs = {};

  bool verified() const { return std::ranges::all_of(runs, &Result::verified); }
};

std::optional<Spread> SpreadOver(const Trial& trial, const Figure& figure);

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_FIGURES_H_
