#ifndef METAROCE_LIB_SIM_SCENARIO_REPORT_H_
#define METAROCE_LIB_SIM_SCENARIO_REPORT_H_

#include <string>
#include <vector>

#include "lib/sim/scenario/figures.h"
#include "lib/sim/scenario/scenario.h"
#include "lib/sim/scenario/sweep.h"
#include "metaroce/scenario.h"

namespace metaroce::scenario {

// The file's name, without its directory and ".toml".
std::string ShortName(const Scenario& scenario);

// A text table: a column for each controller, with the median and range over the seeds.
std::string Summary(const Scenario& scenario, const std::vector<Trial>& trials);

// A Markdown table with a row for each scenario and controller.
std::string MarkdownHeader();
std::string MarkdownRows(const Scenario& scenario, const std::vector<Trial>& trials);

// "seed 1", or "seeds 1 to 5".
std::string SeedsOf(const Trial& trial);

// Each has a line for each row. The text has only the medians, and the Markdown the ranges too.
std::string SweepSummary(const Sweep& sweep, const std::vector<SweepRow>& rows);
std::string SweepMarkdown(const Sweep& sweep, const std::vector<SweepRow>& rows);

// One object on one line. `key` and `value` are those of a sweep, if there is one.
std::string JsonReport(const Scenario& scenario, const std::vector<Trial>& trials,
                       const std::string& key = {}, const std::string& value = {});

// What plot.py reads: a run, the files of several runs, and a sweep.
std::string JsonSeries(const std::string& title, const std::string& controller,
                       const Series& series);
std::string JsonSideBySide(const std::string& title, const std::vector<std::string>& files);
std::string JsonSweep(const std::string& title, const Sweep& sweep,
                      const std::vector<SweepRow>& rows);

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_REPORT_H_
