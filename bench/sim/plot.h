// Plots are drawn by plot.py, whose text is built into the program, and the `python3` on the PATH.

#ifndef METAROCE_BENCH_SIM_PLOT_H_
#define METAROCE_BENCH_SIM_PLOT_H_

#include <string>

#include "absl/status/status.h"
#include "bench/sim/result.h"

namespace metaroce::bench::sim {

// Sees that matplotlib is there, and makes the directory. It is worth knowing before a long run.
absl::Status PrepareToPlot(const std::string& directory);

// Writes NAME.json, and draws NAME.png from it.
absl::Status Plot(const std::string& directory, const std::string& name, const Series& series);

}  // namespace metaroce::bench::sim

#endif  // METAROCE_BENCH_SIM_PLOT_H_
