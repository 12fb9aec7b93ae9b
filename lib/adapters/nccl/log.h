// All that the plugin says goes through NCCL's logger, and so shows as NCCL_DEBUG says.

#ifndef METAROCE_LIB_ADAPTERS_NCCL_LOG_H_
#define METAROCE_LIB_ADAPTERS_NCCL_LOG_H_

#include <string>

#include "absl/status/status.h"
#include "lib/adapters/nccl/abi.h"

namespace metaroce::nccl {

void SetLogger(Logger logger);
void Log(LogLevel level, const std::string& text);
// Logs why `call` failed, and returns NCCL's nearest code.
Result Failed(const char* call, const absl::Status& status);

}  // namespace metaroce::nccl

#endif  // METAROCE_LIB_ADAPTERS_NCCL_LOG_H_
