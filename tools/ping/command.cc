#include "tools/ping/command.h"

namespace metaroce::cli {

std::vector<Subcommand> PingCommands() { return {}; }

}  // namespace metaroce::cli
