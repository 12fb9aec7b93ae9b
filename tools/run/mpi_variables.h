#ifndef METAROCE_TOOLS_RUN_MPI_VARIABLES_H_
#define METAROCE_TOOLS_RUN_MPI_VARIABLES_H_

#include <string>
#include <vector>

#include "lib/command/device_flags.h"

namespace metaroce::run {

struct MpiVariables {
  // None of these is set now.
  cli::NamedValues missing = {};
  // The user's own that may send MPI's traffic another way, as NAME=VALUE.
  std::vector<std::string> bypasses = {};
};

// Steers UCX, libfabric and Open MPI to verbs: left alone, they may take TCP and say nothing. It
// goes by the environment, which must hold the METAROCE_* variables already.
MpiVariables ChooseMpiVariables();

}  // namespace metaroce::run

#endif  // METAROCE_TOOLS_RUN_MPI_VARIABLES_H_
