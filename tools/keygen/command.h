#ifndef METAROCE_TOOLS_KEYGEN_COMMAND_H_
#define METAROCE_TOOLS_KEYGEN_COMMAND_H_

#include "lib/command/subcommand.h"

namespace metaroce::keygen {

cli::Subcommand KeygenCommand();

}  // namespace metaroce::keygen

#endif  // METAROCE_TOOLS_KEYGEN_COMMAND_H_
