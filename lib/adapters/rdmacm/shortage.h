#ifndef METAROCE_LIB_ADAPTERS_RDMACM_SHORTAGE_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_SHORTAGE_H_

#include "base/process/errors.h"
#include "base/process/log.h"

namespace metaroce::cm {

// Logs the cure if `error` says that descriptors have run out, since programs print only errno.
// Returns `error`, and leaves it in errno.
inline int ExplainShortage(int error, const char* what) {
  if (IsOutOfDescriptors(error)) {
    Log(LogLevel::kError, "rdmacm: cannot %s: %s", what, DescribeErrno(error).c_str());
  }
  return errno = error;
}

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_SHORTAGE_H_
