// One rank's part in validating a cluster.

#ifndef METAROCE_TOOLS_VALIDATE_RUN_H_
#define METAROCE_TOOLS_VALIDATE_RUN_H_

#include <cstdint>
#include <functional>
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

struct Observer {
  std::function<void(uint16_t port)> listening;
  // Gets the tables, piece by piece as they are measured.
  std::function<void(const std::string&)> table_text;
  std::function<void(const Outcome&)> concluded;
};

// No rank returns before rank 0's `concluded` has, unless rank 0 is lost.
void Run(const Options& options, const Observer& observer);

}  // namespace metaroce::validate

#endif  // METAROCE_TOOLS_VALIDATE_RUN_H_
