// What a run measured: by each end, for each size, and as a whole.

#ifndef METAROCE_BENCH_PERF_RESULT_H_
#define METAROCE_BENCH_PERF_RESULT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "bench/perf/parameters.h"
#include "bench/support/round_trips.h"
#include "metaroce/counters.h"
#include "metaroce/time.h"

namespace metaroce::bench {

// One end's counts and times for one size.
struct Tally {
  // Requests that succeeded.
  uint64_t completed = 0;
  // Requests that failed or were cut short, and messages that arrived wrong.
  uint64_t failed = 0;
  // Messages, or answers to our reads and atomics, that arrived with every byte right.
  uint64_t checked = 0;
  Duration elapsed = {};
  Duration longest_stall = {};
  double peak_messages_per_s = 0;
  std::optional<Latency> latency = {};
  Counters counters = {};
  // Why this end gave up, if the cause was its own.
  std::string error = {};
};

struct Result {
  Plan plan = {};
  Tally ours = {};
  // Nothing if the peer died.
  std::optional<Tally> peers = {};
  bool verified = false;

  // Each covers both directions.
  uint64_t messages() const;
  uint64_t failed() const;
  uint64_t Total(uint64_t Counters::* counter) const;
  Duration elapsed() const;
  Duration longest_stall() const;
  double messages_per_s() const;
  double goodput_gbps() const;
  double peak_gbps() const;
  std::optional<Latency> latency() const;
  // Payload that a plane delivered, and its part of what all of them did.
  uint64_t PlaneBytes(size_t plane) const;
  double PlaneShare(size_t plane) const;
};

struct Outcome {
  Parameters parameters = {};
  Role role = Role::kClient;
  std::string provider = {};
  std::vector<uint32_t> psp_key_ids = {};
  std::vector<std::string> planes = {};
  std::string peer = {};
  // What the two ends agreed on.
  uint32_t mtu = 0;
  bool path_lowered_mtu = false;  // After the header was printed.
  uint32_t max_reads = 0;
  // How many the threads got, here and at the peer.
  size_t shards = 0;
  size_t peer_shards = 0;
  // One for each size that was begun.
  std::vector<Result> results = {};
  absl::Status status = {};
};

// What was counted between two readings.
Counters CountedSince(const Counters& before, Counters after);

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

// A run's results as text. The table is laid out as perftest's. Each string ends in a newline, but
// for the progress line.
//
// The parameters, and the heads of the columns.
std::string TableHeader(const Outcome& outcome);
std::string TableLine(const Parameters& parameters, const Result& result);
// The closing rule, and what the columns leave out.
std::string TableFooter(const Outcome& outcome);

std::string ProgressLine(const Parameters& parameters, const Plan& plan, uint64_t messages,
                         Duration elapsed);

// One JSON object on one line. A run that failed has the same keys, and `error`.
std::string JsonReport(const Outcome& outcome);

}  // namespace metaroce::bench

#endif  // METAROCE_BENCH_PERF_RESULT_H_
