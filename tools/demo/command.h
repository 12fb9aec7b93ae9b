#ifndef METAROCE_TOOLS_DEMO_COMMAND_H_
#define METAROCE_TOOLS_DEMO_COMMAND_H_

#include "lib/command/subcommand.h"

namespace metaroce::demo {

cli::Subcommand DemoCommand();

}  // namespace metaroce::demo

#endif  // METAROCE_TOOLS_DEMO_COMMAND_H_
