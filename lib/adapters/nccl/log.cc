#include "lib/adapters/nccl/log.h"

#include <atomic>

#include "absl/strings/str_cat.h"

namespace metaroce::nccl {
namespace {

std::atomic<Logger> the_logger = nullptr;

}  // namespace

void SetLogger(Logger logger) { the_logger = logger; }

void Log(LogLevel level, const std::string& text) {
  if (const Logger logger = the_logger) {
    logger(level, kInitAndNetSubsystems, "metaroce", 0, "NET/MetaRoCE: %s", text.c_str());
  }
}

Result Failed(const char* call, const absl::Status& status) {
  Log(LogLevel::kWarn, absl::StrCat(call, ": ", status.message()));
  switch (status.code()) {
    case absl::StatusCode::kInvalidArgument:
      return Result::kInvalidArgument;
    case absl::StatusCode::kOutOfRange:
      return Result::kInvalidUsage;
    case absl::StatusCode::kAborted:
      return Result::kRemoteError;
    case absl::StatusCode::kInternal:
      return Result::kInternalError;
    default:
      return Result::kSystemError;
  }
}

}  // namespace metaroce::nccl
