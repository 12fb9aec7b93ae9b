// The subcommands. Each returns the exit status.

#ifndef METAROCE_TOOLS_CLI_COMMANDS_H_
#define METAROCE_TOOLS_CLI_COMMANDS_H_

#include "tools/cli/flags.h"

namespace metaroce::cli {

int Perf(const PerfFlags& flags);
int Run(const RunFlags& flags);
int ValidateCluster(const ValidateFlags& flags);
int Demo();
int Limit(const LimitFlags& flags);
int Sim(const SimFlags& flags);

}  // namespace metaroce::cli

#endif  // METAROCE_TOOLS_CLI_COMMANDS_H_
