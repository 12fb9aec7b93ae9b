// Turns flags into checked options. Each error is one line that says what would be right.

#ifndef METAROCE_TOOLS_CLI_OPTIONS_H_
#define METAROCE_TOOLS_CLI_OPTIONS_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "bench/limit/limit.h"
#include "bench/perf/run.h"
#include "tools/cli/flags.h"
#include "tools/validate/options.h"

namespace metaroce::cli {

// The error for a flag that was given `text`.
absl::Status Takes(const char* flag, const absl::AlphaNum& right, const std::string& text,
                   absl::string_view hint = {});

// Flags win over the METAROCE_* variables, which win over the settings file.
absl::StatusOr<bench::PerfOptions> ReadOptions(const PerfFlags& flags);

absl::StatusOr<Config> ReadConfig(const DeviceFlags& flags);

using NamedValues = std::vector<std::pair<std::string, std::string>>;

struct RunOptions {
  // The METAROCE_* variables that stand for the flags. Of two with one name, the later wins.
  NamedValues variables = {};
  // An absolute path, or "" if nobody wants to keep the report.
  std::string report = {};
  // False under METAROCE_LOG=off.
  bool warn = true;
};

absl::StatusOr<RunOptions> ReadOptions(const RunFlags& flags);

// The variables of a launcher stand in for --rank, --ranks and --root.
absl::StatusOr<validate::Options> ReadOptions(const ValidateFlags& flags);

absl::StatusOr<bench::LimitOptions> ReadOptions(const LimitFlags& flags);

struct Seeds {
  uint64_t first = 1;
  uint64_t count = 1;
};

absl::StatusOr<Seeds> ReadSeeds(const SimFlags& flags);

}  // namespace metaroce::cli

#endif  // METAROCE_TOOLS_CLI_OPTIONS_H_
