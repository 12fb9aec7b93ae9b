// One rank's part in validating a cluster.

#ifndef METAROCE_TOOLS_VALIDATE_RUN_H_
#define METAROCE_TOOLS_VALIDATE_RUN_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tools/validate/figures.h"
#include "tools/validate/options.h"
#include "tools/validate/verdict.h"

namespace metaroce::validate {

struct Outcome {
  // Why the run broke off, if it did. The figures are then those so far.
  absl::Status status = {};
  Figures figures = {};
  std::vector<Finding> findings = {};

  // OK for a pass.
  absl::Status Verdict() const;
};

// Rank 0 prints the results. Returns the exit status, but not before rank 0 has printed or is lost.
int Run(const Options& options);

}  // namespace metaroce::validate

#endif  // METAROCE_TOOLS_VALIDATE_RUN_H_
