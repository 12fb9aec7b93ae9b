#ifndef METAROCE_TOOLS_SIM_COMMAND_H_
#define METAROCE_TOOLS_SIM_COMMAND_H_

#include "lib/command/subcommand.h"

namespace metaroce::scenario {

cli::Subcommand SimCommand();

}  // namespace metaroce::scenario

#endif  // METAROCE_TOOLS_SIM_COMMAND_H_
