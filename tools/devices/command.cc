#include "tools/devices/command.h"

namespace metaroce::cli {

std::vector<Subcommand> DevicesCommands() { return {}; }

}  // namespace metaroce::cli
