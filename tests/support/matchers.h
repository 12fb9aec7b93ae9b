#ifndef METAROCE_TESTS_SUPPORT_MATCHERS_H_
#define METAROCE_TESTS_SUPPORT_MATCHERS_H_

#include <gmock/gmock.h>

#include <string>

#include "absl/status/status.h"

namespace metaroce {

// Matches an error whose message is one line that has every one of `parts`.
template <typename... Parts>
::testing::Matcher<const absl::Status&> FailsSaying(const Parts&... parts) {
  return ::testing::ResultOf(
      [](const absl::Status& status) { return std::string(status.message()); },
      ::testing::AllOf(::testing::Not(::testing::HasSubstr("\n")), ::testing::HasSubstr(parts)...));
}

}  // namespace metaroce

#endif  // METAROCE_TESTS_SUPPORT_MATCHERS_H_
