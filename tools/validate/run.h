// One rank's part in validating a cluster.

#ifndef METAROCE_TOOLS_VALIDATE_RUN_H_
#define METAROCE_TOOLS_VALIDATE_RUN_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "metaroce/device.h"
#include "tools/validate/figures.h"
#include "tools/validate/findings.h"
#include "tools/validate/options.h"
#include "tools/validate/ranks.h"

namespace metaroce::validate {

struct Outcome {
  // Why the run broke off, if it did. The figures are then those so far.
  absl::Status status = {};
  Figures figures = {};
  std::vector<Finding> findings = {};

  // OK for a pass.
  absl::Status FinalStatus() const;
};

// Rank 0 prints the results. Returns the exit status, but not before rank 0 has printed or is lost.
int Run(const Options& options);

// The results as text. As in nccl-tests, each line that is not a row of figures starts with "#".
std::string HostTable(const std::vector<Host>& hosts);
std::string LinkHeader();
// One row for each size, from the links of one choice of plane.
std::string LinkRows(const std::vector<LinkFigure>& links);
std::string CollectiveHeader(Collective collective, bool tcp);
std::string CollectiveRow(const CollectiveFigure& figure);
std::string FindingsText(const Outcome& outcome);

std::string JsonReport(const Options& options, const Outcome& outcome);

// The point-to-point sweep. All ranks write at once, each to the next and then to the next but one,
// so the time does not grow with the cluster, and a slow host shows on more links than its peers.
//
// All ranks call it together. A link that fails is a figure, and not an error.
absl::StatusOr<std::vector<LinkFigure>> SweepLinks(Device& device, Ranks& ranks,
                                                   const Options& options, PlaneChoice plane);

}  // namespace metaroce::validate

#endif  // METAROCE_TOOLS_VALIDATE_RUN_H_
