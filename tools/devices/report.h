#ifndef METAROCE_TOOLS_DEVICES_REPORT_H_
#define METAROCE_TOOLS_DEVICES_REPORT_H_

#include <string>

#include "tools/devices/host.h"

namespace metaroce::devices {

// Both include the advice.
std::string TableReport(const Host& host);
std::string JsonReport(const Host& host);

}  // namespace metaroce::devices

#endif  // METAROCE_TOOLS_DEVICES_REPORT_H_
