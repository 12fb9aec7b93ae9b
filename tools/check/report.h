#ifndef METAROCE_TOOLS_CHECK_REPORT_H_
#define METAROCE_TOOLS_CHECK_REPORT_H_

#include <cstdint>
#include <string>

#include "tools/check/inspection.h"

namespace metaroce::check {

// Each value is the command's exit status.
enum class Verdict : uint8_t { kPassed, kFailed, kNothingChecked, kIncomplete };

Verdict VerdictOf(const Results& results);

// Why Results::psp_unchecked is not zero, and what to do.
std::string ExplainUncheckedPsp(const Results& results);

std::string TextReport(const Results& results);
std::string JsonReport(const std::string& path, const Results& results);

}  // namespace metaroce::check

#endif  // METAROCE_TOOLS_CHECK_REPORT_H_
