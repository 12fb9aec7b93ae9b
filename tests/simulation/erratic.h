#ifndef METAROCE_TESTS_SIMULATION_ERRATIC_H_
#define METAROCE_TESTS_SIMULATION_ERRATIC_H_

#include <cstdint>

#include "metaroce/congestion.h"
#include "tests/simulation/journal.h"

namespace metaroce::simulation {

inline constexpr char kErratic[] = "erratic";

// Makes controllers that use every control at random, with any value. No transfer may suffer more
// than delay from that. They also check that the signals agree with each other.
ControllerFactory ErraticControllers(Journal& journal, uint64_t seed);

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_ERRATIC_H_
