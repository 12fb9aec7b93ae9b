#ifndef METAROCE_TOOLS_DEVICES_COMMAND_H_
#define METAROCE_TOOLS_DEVICES_COMMAND_H_

#include "lib/command/subcommand.h"

namespace metaroce::devices {

cli::Subcommand DevicesCommand();

}  // namespace metaroce::devices

#endif  // METAROCE_TOOLS_DEVICES_COMMAND_H_
