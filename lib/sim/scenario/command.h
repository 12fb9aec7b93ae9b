#ifndef METAROCE_LIB_SIM_SCENARIO_COMMAND_H_
#define METAROCE_LIB_SIM_SCENARIO_COMMAND_H_

#include <string>

#include "lib/command/subcommand.h"
#include "metaroce/scenario.h"

namespace metaroce::scenario {

// What Main() runs. It has no name and no footer.
cli::Subcommand ScenarioCommand(const Controllers& controllers,
                                const std::string& default_scenario);

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_COMMAND_H_
