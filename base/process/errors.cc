#include "base/process/errors.h"

#include <array>
#include <cstring>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/process/log.h"

namespace metaroce {
namespace {

const char* CureFor(int error) {
  if (error == EMFILE) return "; raise the limit with ulimit -n";
  return error == ENFILE ? "; raise the host's limit with sysctl fs.file-max" : "";
}

}  // namespace

// Not std::error_category, whose virtual call UBSan cannot check once descriptors have run out.
std::string DescribeErrno(int error) {
  std::array<char, 128> buffer = {};
  return absl::StrCat(strerror_r(error, buffer.data(), buffer.size()), CureFor(error));
}

absl::Status SystemError(std::string_view what) {
  const int error = errno;
  const std::string message =
      absl::StrCat("cannot ", std::string(what), ": ", DescribeErrno(error));
  return IsOutOfDescriptors(error) ? absl::ResourceExhaustedError(message)
                                   : absl::UnavailableError(message);
}

absl::Status ErrnoStatus(int error, std::string_view failure) {
  return {absl::ErrnoToStatusCode(error),
          absl::StrCat(std::string(failure), ": ", DescribeErrno(error))};
}

int DescriptorErrno(const absl::Status& status) {
  for (const int error : {EMFILE, ENFILE}) {
    if (absl::StrContains(status.message(), CureFor(error))) return error;
  }
  return 0;
}

void WarnIfOutOfDescriptors(const absl::Status& status, const char* consequence) {
  if (DescriptorErrno(status) == 0) return;
  ReadLogLevel();
  Log(LogLevel::kError, "%s: %s", consequence, std::string(status.message()).c_str());
}

}  // namespace metaroce
