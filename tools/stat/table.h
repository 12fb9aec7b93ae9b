#ifndef METAROCE_TOOLS_STAT_TABLE_H_
#define METAROCE_TOOLS_STAT_TABLE_H_

#include <string>

#include "tools/stat/sample.h"

namespace metaroce::stat_tool {

struct TableOptions {
  bool all_qps = false;  // Or else a screenful: those in trouble, and then the busiest.
  bool planes_of_qps = false;
};

// For people: each device's planes and QPs, and what is waiting for what.
std::string Tables(const Json& devices, const TableOptions& options);

}  // namespace metaroce::stat_tool

#endif  // METAROCE_TOOLS_STAT_TABLE_H_
