// A run's results as text. The table is laid out as perftest's. Each string ends in a newline, but
// for the progress line.

#ifndef METAROCE_BENCH_PERF_REPORT_H_
#define METAROCE_BENCH_PERF_REPORT_H_

#include <cstdint>
#include <string>

#include "bench/perf/result.h"

namespace metaroce::bench {

// The parameters, and the heads of the columns.
std::string TableHeader(const Outcome& outcome);
std::string TableLine(const Parameters& parameters, const Result& result);
// The closing rule, and what the columns leave out.
std::string TableFooter(const Outcome& outcome);

std::string ProgressLine(const Parameters& parameters, const Plan& plan, uint64_t messages,
                         Duration elapsed);

// One JSON object on one line. A run that failed has the same keys, and `error`.
std::string JsonReport(const Outcome& outcome);

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_REPORT_H_
