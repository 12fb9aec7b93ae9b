#ifndef METAROCE_TOOLS_CHECK_COMMAND_H_
#define METAROCE_TOOLS_CHECK_COMMAND_H_

#include "lib/command/subcommand.h"

namespace metaroce::check {

cli::Subcommand CheckCommand();

}  // namespace metaroce::check

#endif  // METAROCE_TOOLS_CHECK_COMMAND_H_
