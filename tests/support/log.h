#ifndef METAROCE_TESTS_SUPPORT_LOG_H_
#define METAROCE_TESTS_SUPPORT_LOG_H_

#include <gtest/gtest.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/process/log.h"

namespace metaroce::test {

// Collects the warnings of simulated devices, which need the level `info`.
class CapturedLog {
 public:
  CapturedLog() {
    setenv("METAROCE_LOG", "info", 1);
    ReadLogLevel();
    testing::internal::CaptureStderr();
  }
  CapturedLog(const CapturedLog&) = delete;
  CapturedLog& operator=(const CapturedLog&) = delete;
  ~CapturedLog() {
    testing::internal::GetCapturedStderr();
    unsetenv("METAROCE_LOG");
    ReadLogLevel();
  }

  // Those since the last call.
  static std::vector<std::string> Lines() {
    const std::string text = testing::internal::GetCapturedStderr();
    testing::internal::CaptureStderr();
    return absl::StrSplit(text, '\n', absl::SkipEmpty());
  }
};

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_LOG_H_
