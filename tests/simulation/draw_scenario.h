#ifndef METAROCE_TESTS_SIMULATION_DRAW_SCENARIO_H_
#define METAROCE_TESTS_SIMULATION_DRAW_SCENARIO_H_

#include <cstdint>

#include "tests/simulation/scenario.h"

namespace metaroce::simulation {

Scenario DrawScenario(uint64_t seed, bool psp);

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_DRAW_SCENARIO_H_
