// Early returns for absl::Status, which the abseil of our oldest distribution has no macros for.

#ifndef METAROCE_BASE_STATUS_H_
#define METAROCE_BASE_STATUS_H_

#include <utility>

#include "absl/status/status.h"

#define METAROCE_RETURN_IF_ERROR(expression)                                \
  do {                                                                      \
    if (absl::Status returned_status = (expression); !returned_status.ok()) \
      return returned_status;                                               \
  } while (false)

// METAROCE_ASSIGN_OR_RETURN(auto device, Device::Open());
#define METAROCE_ASSIGN_OR_RETURN(target, expression) \
  METAROCE_ASSIGN_OR_RETURN_AT(METAROCE_JOIN(result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define METAROCE_ASSIGN_OR_RETURN_AT(result, target, expression) \
  auto result = (expression);                                    \
  if (!result.ok()) return std::move(result).status();           \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define METAROCE_JOIN(a, b) METAROCE_JOIN_EXPANDED(a, b)
#define METAROCE_JOIN_EXPANDED(a, b) a##b

#endif  // METAROCE_BASE_STATUS_H_
