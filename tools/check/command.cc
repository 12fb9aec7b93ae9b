#include "tools/check/command.h"

namespace metaroce::cli {

std::vector<Subcommand> CheckCommands() { return {}; }

}  // namespace metaroce::cli
