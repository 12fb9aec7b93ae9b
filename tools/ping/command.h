#ifndef METAROCE_TOOLS_PING_COMMAND_H_
#define METAROCE_TOOLS_PING_COMMAND_H_

#include "lib/command/subcommand.h"

namespace metaroce::ping {

cli::Subcommand PingCommand();

}  // namespace metaroce::ping

#endif  // METAROCE_TOOLS_PING_COMMAND_H_
