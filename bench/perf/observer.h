#ifndef METAROCE_BENCH_PERF_OBSERVER_H_
#define METAROCE_BENCH_PERF_OBSERVER_H_

#include <cstdint>

#include "bench/perf/result.h"
#include "metaroce/time.h"

namespace metaroce::bench {

// Is told of the progress of a run. By itself it ignores everything.
class Observer {
 public:
  virtual ~Observer() = default;

  // Once, when the parameters and the MTU are settled.
  virtual void Connected(const Outcome& /*outcome*/) {}
  // A few times a second, with the messages that this end has completed or received so far.
  virtual void Running(const Plan& /*plan*/, uint64_t /*messages*/, Duration /*elapsed*/) {}
  // After each size that succeeded, which is the last of the outcome's results.
  virtual void Measured(const Outcome& /*outcome*/) {}
};

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_OBSERVER_H_
