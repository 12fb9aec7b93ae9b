#ifndef METAROCE_TOOLS_DEVICES_COMMAND_H_
#define METAROCE_TOOLS_DEVICES_COMMAND_H_

#include <vector>

#include "lib/command/subcommand.h"

namespace metaroce::cli {

std::vector<Subcommand> DevicesCommands();

}  // namespace metaroce::cli

#endif  // METAROCE_TOOLS_DEVICES_COMMAND_H_
