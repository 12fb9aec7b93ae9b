#ifndef METAROCE_LIB_SIM_SCENARIO_FAULTS_H_
#define METAROCE_LIB_SIM_SCENARIO_FAULTS_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "lib/sim/scenario/ideal.h"
#include "lib/sim/scenario/metrics.h"
#include "lib/sim/scenario/scenario.h"
#include "lib/sim/scenario/workload.h"
#include "metaroce/sim.h"

namespace metaroce::scenario {

// Carries out a scenario's faults, and records the capacity that each leaves.
class FaultInjector {
 public:
  FaultInjector(const Scenario& scenario, SimNetwork& network, Workload& workload);

  // Begins or ends one occurrence. `now` counts from the start of the run.
  absl::Status Apply(const Fault& fault, bool begins, Duration now);

  const FluidNetwork& fluid_network() const { return fluid_network_; }

 private:
  absl::Status Change(const Fault& fault, bool begins);
  absl::Status RestoreRates(SimLinks links);
  absl::Status Drain(const SimLinks& links, bool begins);
  void Pause(const SimLinks& links, bool begins);
  void Record(Duration now);

  const Scenario& scenario_;
  SimNetwork& network_;
  Workload& workload_;
  std::vector<uint16_t> drained_;  // For each host, a bit for each plane.
  FluidNetwork fluid_network_;
};

// Of the faults that take one plane out of service, anywhere.
std::vector<Outage> OutagesOf(const Scenario& scenario);

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_FAULTS_H_
