#ifndef METAROCE_LIB_SIM_SCENARIO_REPORT_H_
#define METAROCE_LIB_SIM_SCENARIO_REPORT_H_

#include <string>
#include <vector>

#include "lib/sim/scenario/figures.h"
#include "lib/sim/scenario/scenario.h"

namespace metaroce::scenario {

// The file's name, without its directory and ".toml".
std::string ShortName(const Scenario& scenario);

// For people: a column for each controller, with the median and range over the seeds.
std::string Summary(const Scenario& scenario, const std::vector<Trial>& trials);

// A Markdown table with a row for each scenario and controller.
std::string MarkdownHeader();
std::string MarkdownRows(const Scenario& scenario, const std::vector<Trial>& trials);

// One object on one line.
std::string JsonReport(const Scenario& scenario, const std::vector<Trial>& trials);
// What plot.py reads.
std::string JsonSeries(const std::string& title, const Series& series);

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_REPORT_H_
