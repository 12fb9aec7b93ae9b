#ifndef METAROCE_TOOLS_STAT_COMMAND_H_
#define METAROCE_TOOLS_STAT_COMMAND_H_

#include <vector>

#include "lib/command/subcommand.h"

namespace metaroce::cli {

std::vector<Subcommand> StatCommands();

}  // namespace metaroce::cli

#endif  // METAROCE_TOOLS_STAT_COMMAND_H_
