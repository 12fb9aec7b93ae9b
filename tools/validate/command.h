#ifndef METAROCE_TOOLS_VALIDATE_COMMAND_H_
#define METAROCE_TOOLS_VALIDATE_COMMAND_H_

#include "lib/command/subcommand.h"

namespace metaroce::validate {

cli::Subcommand ValidateCommand();

}  // namespace metaroce::validate

#endif  // METAROCE_TOOLS_VALIDATE_COMMAND_H_
