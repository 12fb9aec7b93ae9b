#ifndef METAROCE_TOOLS_PING_REPORT_H_
#define METAROCE_TOOLS_PING_REPORT_H_

#include <string>

#include "tools/ping/run.h"

namespace metaroce::ping {

// It leaves out Outcome::status, unless that is OK.
std::string TableReport(const Outcome& outcome);
std::string JsonReport(const Outcome& outcome);

}  // namespace metaroce::ping

#endif  // METAROCE_TOOLS_PING_REPORT_H_
