#ifndef METAROCE_TOOLS_STAT_PROMETHEUS_H_
#define METAROCE_TOOLS_STAT_PROMETHEUS_H_

#include <string>

#include "tools/stat/sample.h"

namespace metaroce::stat_tool {

// In the text exposition format, version 0.0.4.
std::string PrometheusText(const Json& devices);

}  // namespace metaroce::stat_tool

#endif  // METAROCE_TOOLS_STAT_PROMETHEUS_H_
