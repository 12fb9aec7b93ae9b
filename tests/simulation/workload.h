// One run: programs on a few hosts that post at random, until all their work is done.

#ifndef METAROCE_TESTS_SIMULATION_WORKLOAD_H_
#define METAROCE_TESTS_SIMULATION_WORKLOAD_H_

#include <cstdint>
#include <string>

#include "tests/simulation/world.h"
#include "tools/validity/options.h"

namespace metaroce::simulation {

struct Outcome {
  std::string failure = {};  // Empty if the run passed.
  Tally tally = {};
  validity::Totals packets = {};
};

// With `tracing` it prints the scenario, and each post, packet and completion.
Outcome RunSeed(uint64_t seed, bool psp, bool tracing);

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_WORKLOAD_H_
