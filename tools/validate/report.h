// The results as text. As in nccl-tests, each line that is not a row of figures starts with "#".

#ifndef METAROCE_TOOLS_VALIDATE_REPORT_H_
#define METAROCE_TOOLS_VALIDATE_REPORT_H_

#include <string>
#include <vector>

#include "tools/validate/figures.h"
#include "tools/validate/run.h"

namespace metaroce::validate {

std::string HostTable(const std::vector<Host>& hosts);
std::string LinkHeader();
// One row for each size, from the links of one choice of plane.
std::string LinkRows(const std::vector<LinkFigure>& links);
std::string CollectiveHeader(Collective collective, bool tcp);
std::string CollectiveRow(const CollectiveFigure& figure);
std::string VerdictText(const Outcome& outcome);

std::string JsonReport(const Options& options, const Outcome& outcome);

}  // namespace metaroce::validate

#endif  // METAROCE_TOOLS_VALIDATE_REPORT_H_
