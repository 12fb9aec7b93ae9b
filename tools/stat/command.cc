#include "tools/stat/command.h"

namespace metaroce::cli {

std::vector<Subcommand> StatCommands() { return {}; }

}  // namespace metaroce::cli
