// The commands that tools/cli/main.cc lists. Each is defined in the command.cc of its own folder.

#ifndef METAROCE_LIB_COMMAND_COMMANDS_H_
#define METAROCE_LIB_COMMAND_COMMANDS_H_

#include "lib/command/subcommand.h"

namespace metaroce::bench {
cli::Subcommand LimitCommand();
cli::Subcommand PerfCommand();
}  // namespace metaroce::bench

namespace metaroce::demo {
cli::Subcommand DemoCommand();
}  // namespace metaroce::demo

namespace metaroce::devices {
cli::Subcommand DevicesCommand();
}  // namespace metaroce::devices

namespace metaroce::ping {
cli::Subcommand PingCommand();
}  // namespace metaroce::ping

namespace metaroce::run {
cli::Subcommand RunCommand();
}  // namespace metaroce::run

namespace metaroce::scenario {
cli::Subcommand SimCommand();
}  // namespace metaroce::scenario

namespace metaroce::stat_tool {
cli::Subcommand StatCommand();
cli::Subcommand DrainCommand();
cli::Subcommand RestoreCommand();
}  // namespace metaroce::stat_tool

namespace metaroce::validate {
cli::Subcommand ValidateCommand();
}  // namespace metaroce::validate

#endif  // METAROCE_LIB_COMMAND_COMMANDS_H_
