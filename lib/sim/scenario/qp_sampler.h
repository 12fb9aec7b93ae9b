#ifndef METAROCE_LIB_SIM_SCENARIO_QP_SAMPLER_H_
#define METAROCE_LIB_SIM_SCENARIO_QP_SAMPLER_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "lib/sim/scenario/plan.h"
#include "lib/sim/scenario/workload.h"
#include "metaroce/scenario.h"
#include "metaroce/time.h"

namespace metaroce::scenario {

// Records each QP's goodput, window and RTT over a run of unknown length, in bounded memory: when
// it is full it forgets every other row, and goes on at half the pace.
class QpSampler {
 public:
  QpSampler(const std::vector<StreamPlan>& plans, const Workload& workload);

  // Call at even intervals. `now` counts from the start of the run.
  void Tick(Duration now);

  std::vector<QpSeries> Finish() const;

 private:
  struct Entry {
    uint64_t placed_bytes;
    uint32_t qwnd;
    uint32_t in_flight;
    float rtt_us;
    bool sending;
  };

  struct Row {
    Duration time;
    std::vector<Entry> entries;  // By stream.
  };

  // Each is for the streams from `begin` up to `end`.
  QpSeries Summarize(std::string name, size_t begin, size_t end) const;
  size_t RowsForGoodput(size_t begin, size_t end) const;

  const std::vector<StreamPlan>& plans_;
  const Workload& workload_;
  size_t max_rows_;
  uint64_t ticks_ = 0;
  uint64_t ticks_per_row_ = 1;
  std::vector<Row> rows_;  // The first is of time zero.
};

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_QP_SAMPLER_H_
