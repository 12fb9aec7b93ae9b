#ifndef METAROCE_TOOLS_CHECK_COMMAND_H_
#define METAROCE_TOOLS_CHECK_COMMAND_H_

#include <vector>

#include "lib/command/subcommand.h"

namespace metaroce::cli {

std::vector<Subcommand> CheckCommands();

}  // namespace metaroce::cli

#endif  // METAROCE_TOOLS_CHECK_COMMAND_H_
