// Every pattern of traffic comes down to streams: one QP each, writing in one direction.

#ifndef METAROCE_LIB_SIM_SCENARIO_PLAN_H_
#define METAROCE_LIB_SIM_SCENARIO_PLAN_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "lib/sim/scenario/scenario.h"
#include "metaroce/time.h"

namespace metaroce::scenario {

struct StreamPlan {
  size_t traffic = 0;  // Its place in Scenario::traffic.
  size_t from = 0;
  size_t to = 0;
  uint64_t bytes = 0;  // With 0, it runs until `stop`.
  Duration start = Duration::zero();
  Duration stop = Duration::max();
  size_t message_size = 0;
  // In a ring a stream passes on what the stream `upstream` delivers, and so can be only `lead`
  // bytes ahead.
  std::optional<size_t> upstream = {};
  uint64_t lead = 0;
};

std::vector<StreamPlan> PlanStreams(const Scenario& scenario, uint64_t seed);

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_PLAN_H_
