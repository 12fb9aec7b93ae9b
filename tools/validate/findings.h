// Judges figures against thresholds, and blames as few parts of the cluster as explain them.

#ifndef METAROCE_TOOLS_VALIDATE_FINDINGS_H_
#define METAROCE_TOOLS_VALIDATE_FINDINGS_H_

#include <string>
#include <vector>

#include "tools/validate/figures.h"
#include "tools/validate/options.h"

namespace metaroce::validate {

struct Finding {
  // "plane", "host", "link", "collective" or "data".
  std::string kind = {};
  PlaneChoice plane = {};
  // A host's rank, or a link's two.
  std::vector<int> ranks = {};
  std::string text = {};
};

// Rates count only at the largest size, and wrong data at any. No findings is a pass.
std::vector<Finding> Judge(const Figures& figures, const Thresholds& thresholds);

}  // namespace metaroce::validate

#endif  // METAROCE_TOOLS_VALIDATE_FINDINGS_H_
