// `metaroce perf`, without its flags and its output.

#ifndef METAROCE_BENCH_PERF_RUN_H_
#define METAROCE_BENCH_PERF_RUN_H_

#include "bench/perf/observer.h"
#include "bench/perf/parameters.h"
#include "bench/perf/result.h"
#include "bench/support/ends.h"
#include "bench/support/process.h"
#include "metaroce/config.h"

namespace metaroce::bench {

struct PerfOptions {
  // Valid ones. A server uses only the test, and takes the rest from its client.
  Parameters parameters = {};
  Config config = {};
  Ends ends = {.port = 18515};
  Cpus cpus = {};
};

// A run that fails still returns what it had measured.
Outcome RunPerf(const PerfOptions& options, Observer& observer);

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_RUN_H_
