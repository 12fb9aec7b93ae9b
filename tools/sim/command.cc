#include "tools/sim/command.h"

#include "lib/sim/scenario/command.h"

namespace metaroce::scenario {

cli::Subcommand SimCommand() {
  cli::Subcommand command = ScenarioCommand(/*controllers=*/{}, /*default_scenario=*/"");
  command.name = "sim";
  command.footer = R"(Examples, in bench/sim/scenarios:
  metaroce sim incast.toml --controller telemetry,baseline --seeds 5
  metaroce sim plane_death.toml --plot plots
  metaroce sim incast.toml --sweep fabric.buffer=256KiB,1MiB,4MiB --plot plots
  metaroce sim permutation.toml --set fabric.spines=8 --set traffic.size=8M --set flows=64

The exit status is 1 if a request fails, a byte is wrong or the traffic passes its limit, and 2 for
a mistake in a flag or a file. METAROCE_* variables have no effect.)";
  return command;
}

}  // namespace metaroce::scenario
