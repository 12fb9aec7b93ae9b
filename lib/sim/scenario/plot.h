#ifndef METAROCE_LIB_SIM_SCENARIO_PLOT_H_
#define METAROCE_LIB_SIM_SCENARIO_PLOT_H_

#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace metaroce::scenario {

// Draws with plot.py, whose text is built into the program.
class Plotter {
 public:
  // Finds a Python that has matplotlib, and makes the directory.
  static absl::StatusOr<Plotter> Open(const std::string& directory);

  // Writes NAME.json, draws NAME.png from it, and says so. If other data has that name, it takes
  // NAME.2, NAME.3 and so on. Returns the name of the JSON file within the directory.
  absl::StatusOr<std::string> Plot(const std::string& name, const std::string& json) const;

 private:
  Plotter(std::string python, std::string directory)
      : python_(std::move(python)), directory_(std::move(directory)) {}

  std::string python_;
  std::string directory_;
};

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_PLOT_H_
