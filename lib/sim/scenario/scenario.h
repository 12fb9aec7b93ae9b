// What a scenario file says. docs/congestion.md describes the format. Times count from the start of
// the run.

#ifndef METAROCE_LIB_SIM_SCENARIO_SCENARIO_H_
#define METAROCE_LIB_SIM_SCENARIO_SCENARIO_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "metaroce/config.h"
#include "metaroce/scenario.h"
#include "metaroce/sim.h"
#include "metaroce/time.h"

namespace metaroce::scenario {

// In each packet of a write: the base header, METH, RETH and mCRC (chapter 8).
inline constexpr size_t kWriteHeaderBytes = 12 + 20 + 16 + 4;

enum class Pattern : uint8_t { kStream, kIncast, kPermutation, kRingAllReduce, kAllToAll };

struct Traffic {
  Pattern pattern = Pattern::kStream;
  // For streams and incast, pairs by position. For the others, `from` holds those who take part.
  std::vector<size_t> from = {};
  std::vector<size_t> to = {};
  bool shuffle = false;  // The order of a ring.
  size_t qps = 1;        // For each pair of hosts.
  // One of these two is set. The size is of each QP, or in a collective of each rank.
  uint64_t size = 0;
  Duration duration = Duration::zero();
  Duration start = Duration::zero();
  size_t message_size = size_t{256} << 10;
  TransportConfig transport = {};
};

struct Fault {
  enum class Kind : uint8_t { kLoss, kRate, kSilent, kCarrier, kDrain, kPolicer, kPause };

  Kind kind = Kind::kLoss;
  SimLinks links = {};
  double value = 0;        // The loss, or the rate in Gbit/s.
  size_t burst_bytes = 0;  // As in SimPolicer.
  Duration at = Duration::zero();
  std::optional<Duration> duration = {};
  size_t repeat = 1;
  Duration every = Duration::zero();
  std::string source = {};  // Its file and line.
};

struct Window {
  Duration from = Duration::zero();
  Duration to = Duration::zero();
};

struct Scenario {
  std::string name = {};
  size_t hosts = 2;
  SimOptions fabric = {};
  Config config = {};
  std::vector<Traffic> traffic = {};
  std::vector<Fault> faults = {};
  std::optional<Window> window = {};
  Duration limit = std::chrono::seconds(5);
  Duration sample = std::chrono::microseconds(20);
  uint64_t memory = uint64_t{3} << 30;  // For messages on their way.
  // Likely mistakes that version 1 allows.
  std::vector<std::string> warnings = {};

  size_t leaves() const { return (hosts - 1) / fabric.hosts_per_leaf + 1; }
};

// Each override is "KEY=VALUE", where the key is a path such as "fabric.planes" or "traffic.size",
// or the name of a setting. An error names the file and line, or the override. `swept` is a last
// override, from --sweep.
absl::StatusOr<Scenario> ReadScenario(const std::string& path,
                                      const std::vector<std::string>& overrides = {},
                                      const std::string& swept = {});
absl::StatusOr<Scenario> ParseScenario(const std::string& text,
                                       const std::vector<std::string>& overrides = {},
                                       const std::string& swept = {});

// Whether its controllers exist, and it fits in the memory of this process. It opens nothing.
absl::Status CheckRunnable(const Scenario& scenario, const Controllers& controllers);
// Also opens the devices and connects the QPs, as a run would, and sends nothing.
absl::Status CheckSetUp(const Scenario& scenario, const Controllers& controllers);

// As RunText().
absl::StatusOr<Result> RunScenario(const Scenario& scenario, const RunOptions& options = {});

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_SCENARIO_H_
