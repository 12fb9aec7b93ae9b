#ifndef METAROCE_BENCH_PERF_JSON_REPORT_H_
#define METAROCE_BENCH_PERF_JSON_REPORT_H_

#include <string>

#include "bench/perf/result.h"

namespace metaroce::bench {

// One JSON object on one line. A failure only adds `error` to the keys; docs/performance.md lists
// them.
std::string JsonReport(const Outcome& outcome);

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_JSON_REPORT_H_
