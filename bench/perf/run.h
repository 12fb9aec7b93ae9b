// `metaroce perf`, without its flags and its output.

#ifndef METAROCE_BENCH_PERF_RUN_H_
#define METAROCE_BENCH_PERF_RUN_H_

#include "absl/status/status.h"
#include "bench/perf/control.h"
#include "bench/perf/parameters.h"
#include "bench/perf/result.h"
#include "bench/support/ends.h"
#include "bench/support/process.h"
#include "metaroce/config.h"
#include "metaroce/device.h"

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

// Runs one end of one message size, on fresh QPs, and adds its result to `outcome` however it goes.
absl::Status RunRound(Device& device, Control& control, uint64_t size, Observer& observer,
                      Outcome& outcome);

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_RUN_H_
