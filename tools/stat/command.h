#ifndef METAROCE_TOOLS_STAT_COMMAND_H_
#define METAROCE_TOOLS_STAT_COMMAND_H_

#include "lib/command/subcommand.h"

namespace metaroce::stat_tool {

cli::Subcommand StatCommand();
cli::Subcommand DrainCommand();
cli::Subcommand RestoreCommand();

}  // namespace metaroce::stat_tool

#endif  // METAROCE_TOOLS_STAT_COMMAND_H_
