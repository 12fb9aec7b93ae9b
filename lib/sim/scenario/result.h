// What one run of a scenario gave. docs/congestion.md says how each figure is computed. Shares are
// fractions, and times count from the start of the run.

#ifndef METAROCE_LIB_SIM_SCENARIO_RESULT_H_
#define METAROCE_LIB_SIM_SCENARIO_RESULT_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "metaroce/counters.h"
#include "metaroce/time.h"

namespace metaroce::bench::sim {

struct QpResult {
  size_t from = 0;
  size_t to = 0;
  uint64_t bytes = 0;
  Duration elapsed = Duration::zero();
  double goodput_gbps = 0;
  double ideal_gbps = 0;
  double window_gbps = 0;
};

struct WindowResult {
  double goodput_gbps = 0;
  double share_of_ideal = 0;
  double least_fraction = 0;  // The slowest QP's part of what all of them moved.
  double jain_index = 0;
};

// One entry for each interval that the run completed.
struct PlaneSeries {
  std::vector<double> goodput_gbps = {};
  std::vector<double> ideal_gbps = {};
  std::vector<size_t> queue_bytes = {};  // The longest in any switch.
};

struct Series {
  Duration interval = Duration::zero();
  std::vector<PlaneSeries> planes = {};
};

// How long the transport took to answer a plane's failures, or its returns.
struct Recoveries {
  size_t count = 0;
  // Those that were not answered in the time there was. That time counts for them below.
  size_t missed = 0;
  Duration median = Duration::zero();
  Duration worst = Duration::zero();
};

struct Result {
  uint64_t seed = 0;
  // OK if every message completed at both ends within the limit, and every byte was right.
  absl::Status status = {};
  uint64_t errors = 0;
  bool memory_limited = false;

  uint64_t bytes = 0;
  Duration elapsed = Duration::zero();
  Duration slowest_message = Duration::zero();
  double goodput_gbps = 0;
  double ideal_gbps = 0;
  double share_of_ideal = 0;
  // Of the QPs' shares of their own ideals.
  double mean_share = 0;
  double slowest_share = 0;
  double jain_index = 0;

  // For each data packet sent.
  double dropped = 0;
  double marked = 0;
  double retransmitted = 0;
  double spurious = 0;
  // For each datagram sent.
  double lost = 0;
  size_t peak_queue_bytes = 0;

  std::optional<WindowResult> window = {};
  Recoveries failover = {};
  Recoveries failback = {};

  Counters counters = {};  // Of all hosts.
  std::vector<QpResult> qps = {};
  Series series = {};

  bool verified() const { return status.ok(); }
};

}  // namespace metaroce::bench::sim

#endif  // METAROCE_LIB_SIM_SCENARIO_RESULT_H_
