// Turns flags into checked options. Each error is one line that says what would be right.

#ifndef METAROCE_TOOLS_CLI_OPTIONS_H_
#define METAROCE_TOOLS_CLI_OPTIONS_H_

#include "absl/status/statusor.h"
#include "bench/limit/limit.h"
#include "bench/perf/run.h"
#include "tools/cli/flags.h"

namespace metaroce::cli {

// Flags win over the METAROCE_* variables, which win over the settings file.
absl::StatusOr<bench::PerfOptions> ReadOptions(const PerfFlags& flags);

absl::StatusOr<bench::LimitOptions> ReadOptions(const LimitFlags& flags);

struct Seeds {
  uint64_t first = 1;
  uint64_t count = 1;
};

absl::StatusOr<Seeds> ReadSeeds(const SimFlags& flags);

}  // namespace metaroce::cli

#endif  // METAROCE_TOOLS_CLI_OPTIONS_H_
