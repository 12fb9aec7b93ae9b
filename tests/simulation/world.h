#ifndef METAROCE_TESTS_SIMULATION_WORLD_H_
#define METAROCE_TESTS_SIMULATION_WORLD_H_

#include <cstdint>

#include "metaroce/sim.h"
#include "tests/simulation/dice.h"
#include "tests/simulation/draw_scenario.h"
#include "tests/simulation/journal.h"
#include "tests/simulation/memory.h"
#include "tests/simulation/scenario.h"
#include "tests/simulation/tally.h"
#include "tools/validity/checker.h"

namespace metaroce::simulation {

// What all the parts of one run share.
struct World {
  World(uint64_t seed, bool psp, bool tracing)
      : scenario(DrawScenario(seed, psp)),
        network(scenario.network),
        journal(network, tracing),
        dice(seed) {}

  const Scenario scenario;
  SimNetwork network;
  Journal journal;
  Dice dice;
  // The tap never sees the packets that a port without a carrier drops.
  validity::Checker checker{{.framing = {.has_mcrc = !scenario.has_psp()},
                             .complete = !scenario.work.carrier_loss && !scenario.has_psp(),
                             .ordered = !scenario.has_psp(),
                             .strict_padding = true,
                             .link_gbps = scenario.most_gbps()}};
  Graveyard graveyard{journal};
  Tally tally;
  bool had_long_message = false;
};

}  // namespace metaroce::simulation

#endif  // METAROCE_TESTS_SIMULATION_WORLD_H_
