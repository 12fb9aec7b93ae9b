// A run's results for people, laid out as perftest does. Each string ends in a newline, but for the
// progress line.

#ifndef METAROCE_BENCH_PERF_TABLE_H_
#define METAROCE_BENCH_PERF_TABLE_H_

#include <cstdint>
#include <string>

#include "bench/perf/result.h"

namespace metaroce::bench {

// The parameters, and the heads of the columns.
std::string TableHeader(const Outcome& outcome);
std::string TableRow(const Parameters& parameters, const Result& result);
// The closing rule, and what the columns leave out.
std::string TableFooter(const Outcome& outcome);

std::string ProgressLine(const Parameters& parameters, const Plan& plan, uint64_t messages,
                         Duration elapsed);

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_TABLE_H_
