// The measured part of a test, which runs between the barriers of one size.

#ifndef METAROCE_BENCH_PERF_LOOPS_H_
#define METAROCE_BENCH_PERF_LOOPS_H_

#include "absl/status/status.h"
#include "bench/perf/control.h"
#include "bench/perf/credits.h"
#include "bench/perf/meter.h"
#include "bench/perf/streams.h"
#include "bench/perf/waiter.h"
#include "bench/support/round_trips.h"

namespace metaroce::bench {

struct Loop {
  Streams& streams;
  Control& control;
  Waiter& waiter;
  Meter& meter;

  bool TimeIsUp() const {
    const std::optional<Duration> limit = streams.parameters().time_limit();
    return limit && waiter.now() - meter.start() >= *limit;
  }

  // Whether everything that the peer sends has arrived.
  bool AllArrived() const {
    return streams.arrived() == streams.plan().iterations * streams.parameters().qps ||
           control.peer_sent(streams.thread()) == streams.arrived();
  }
};

// Keeps every QP's queue full. `credits` is null unless writes or sends are verified. The target
// of plain writes, reads or atomics returns at once, having called nothing.
absl::Status RunBandwidth(const Loop& loop, Credits* credits);

// Passes one message back and forth, or does one read or atomic, on each QP in turn. The client
// times the round trips.
absl::Status RunLatency(const Loop& loop, RoundTrips& round_trips);

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_LOOPS_H_
