// Runs scenario files on a simulated fabric, as `metaroce sim` does, with controllers of your own.
// Link metaroce::scenarios, or for pkg-config metaroce-scenarios. examples/controller.cc shows how,
// and the manual describes the files and each figure.

#ifndef METAROCE_SCENARIO_H_
#define METAROCE_SCENARIO_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "metaroce/congestion.h"
#include "metaroce/counters.h"
#include "metaroce/time.h"

namespace metaroce::scenario {

// As Environment::controllers. The names are in lower case.
using Controllers = std::map<std::string, ControllerFactory>;

// A whole program with the flags, tables, JSON, plots and exit status of `metaroce sim`. Unless
// --controller says otherwise, it runs `controllers` beside the built-in ones. If the command line
// names no file, it runs the text `default_scenario`.
int Main(int argc, char** argv, const Controllers& controllers,
         const std::string& default_scenario = {});

// The rest is for tests, which want figures and no output. Shares are fractions, and times count
// from the start of the run.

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

struct Spread {
  double min = 0;
  double median = 0;
  double max = 0;
};

// Over those QPs of a series that were sending at `time`.
struct QpSample {
  Duration time = Duration::zero();
  Spread goodput_gbps = {};
  Spread qwnd = {};  // In packets, like the next.
  Spread in_flight = {};
  Spread rtt_us = {};  // Smoothed. All 0 until one of the QPs has measured it.
};

// Of one QP if the scenario has at most 8, and otherwise of all those of a [[traffic]].
struct QpSeries {
  std::string name = {};
  size_t qps = 0;
  std::vector<QpSample> samples = {};  // Evenly spaced, and at most 1,000.
};

struct Series {
  Duration interval = Duration::zero();
  std::vector<PlaneSeries> planes = {};
  std::vector<QpSeries> qps = {};  // Only with RunOptions::sample_qps.
};

// How long goodput took to recover from a plane's failures, or to use the plane after its returns.
struct Recoveries {
  size_t count = 0;
  // Those without a recovery before the next change or the end. That time counts for them below.
  size_t missed = 0;
  Duration median = Duration::zero();
  Duration worst = Duration::zero();
};

struct Result {
  uint64_t seed = 0;
  // OK if every message completed at both ends within the limit, and every byte was right.
  absl::Status status = {};
  uint64_t errors = 0;
  bool memory_limited = false;  // Whether the scenario's `memory` ever kept a QP from sending.

  uint64_t bytes = 0;
  Duration elapsed = Duration::zero();
  // From a message's post to its completion at the receiver. The percentiles are within 0.1%.
  Duration slowest_message = Duration::zero();
  Duration message_p50 = Duration::zero();
  Duration message_p99 = Duration::zero();
  Duration message_p999 = Duration::zero();
  double goodput_gbps = 0;
  double ideal_gbps = 0;
  double share_of_ideal = 0;
  // Of the QPs' shares of their own ideals.
  double mean_share = 0;
  double slowest_share = 0;
  double jain_index = 0;

  // For each data packet sent.
  double dropped = 0;     // By switches' queues and policers.
  double overflowed = 0;  // By hosts' receive buffers.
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

struct RunOptions {
  uint64_t seed = 1;
  Controllers controllers = {};
  // Called with the simulated time at each sample.
  std::function<void(Duration)> on_progress = {};
  // Whether to fill Series::qps. It changes no figure.
  bool sample_qps = false;
};

// Runs the scenario in `text` once. Each override is "KEY=VALUE", as for --set. It fails only if
// the scenario cannot be set up; whether the traffic succeeded is in Result::status.
absl::StatusOr<Result> RunText(const std::string& text,
                               const std::vector<std::string>& overrides = {},
                               const RunOptions& options = {});

}  // namespace metaroce::scenario

// The names above are also in this namespace, where release 0.1 has them.
namespace metaroce::bench::sim {
using namespace scenario;
}

#endif  // METAROCE_SCENARIO_H_
