#ifndef METAROCE_LIB_SIM_SCENARIO_REPORT_H_
#define METAROCE_LIB_SIM_SCENARIO_REPORT_H_

#include <string>
#include <vector>

#include <utility>
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "lib/sim/scenario/figures.h"
#include "lib/sim/scenario/scenario.h"
#include "metaroce/scenario.h"

namespace metaroce::scenario {

// The file's name, without its directory and ".toml".
std::string ShortName(const Scenario& scenario);

// A text table: a column for each controller, with the median and range over the seeds.
std::string Summary(const Scenario& scenario, const std::vector<Trial>& trials);

// A Markdown table with a row for each scenario and controller.
std::string MarkdownHeader();
std::string MarkdownRows(const Scenario& scenario, const std::vector<Trial>& trials);

// One object on one line.
std::string JsonReport(const Scenario& scenario, const std::vector<Trial>& trials);
// What plot.py reads.
std::string JsonSeries(const std::string& title, const Series& series);

// Draws with plot.py, whose text is built into the program.
class Plotter {
 public:
  // Finds a Python that has matplotlib, and makes the directory.
  static absl::StatusOr<Plotter> Open(const std::string& directory);

  // Writes NAME.json, and draws NAME.png from it.
  absl::Status Plot(const std::string& name, const Series& series) const;

 private:
  Plotter(std::string python, std::string directory)
      : python_(std::move(python)), directory_(std::move(directory)) {}

  std::string python_;
  std::string directory_;
};

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_REPORT_H_
