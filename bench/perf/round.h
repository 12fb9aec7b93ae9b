#ifndef METAROCE_BENCH_PERF_ROUND_H_
#define METAROCE_BENCH_PERF_ROUND_H_

#include "absl/status/status.h"
#include "bench/perf/control.h"
#include "bench/perf/observer.h"
#include "bench/perf/result.h"
#include "metaroce/device.h"

namespace metaroce::bench {

// Runs one end of one message size, on fresh QPs, and adds its result to `outcome` however it goes.
absl::Status RunRound(Device& device, Control& control, uint64_t size, Observer& observer,
                      Outcome& outcome);

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_ROUND_H_
