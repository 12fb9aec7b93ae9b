// Whole answers to the requests of stat/protocol.h.

#ifndef METAROCE_LIB_CORE_STAT_ANSWER_H_
#define METAROCE_LIB_CORE_STAT_ANSWER_H_

#include <string>

#include "metaroce/handle.h"

namespace metaroce::internal {

// It takes the device's lock for a few QPs at a time, and gives up on one that is never free.
std::string AnswerStat(DeviceState& device, const std::string& request);

std::string RefuseStat(const std::string& why);

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_STAT_ANSWER_H_
