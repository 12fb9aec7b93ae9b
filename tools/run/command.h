#ifndef METAROCE_TOOLS_RUN_COMMAND_H_
#define METAROCE_TOOLS_RUN_COMMAND_H_

#include "lib/command/subcommand.h"

namespace metaroce::run {

cli::Subcommand RunCommand();

}  // namespace metaroce::run

#endif  // METAROCE_TOOLS_RUN_COMMAND_H_
