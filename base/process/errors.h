// From errno to a message. Where descriptors have run out, each of these names the cure.

#ifndef METAROCE_BASE_PROCESS_ERRORS_H_
#define METAROCE_BASE_PROCESS_ERRORS_H_

#include <cerrno>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace metaroce {

// strerror(), for any thread.
std::string DescribeErrno(int error);
// "cannot WHAT: " and the text of errno.
absl::Status SystemError(std::string_view what);
// In place of absl::ErrnoToStatus(), with the same codes.
absl::Status ErrnoStatus(int error, std::string_view failure);

inline bool IsOutOfDescriptors(int error) { return error == EMFILE || error == ENFILE; }
// EMFILE or ENFILE if a message has the text of one, wherever it has been passed on; otherwise 0.
int DescriptorErrno(const absl::Status& status);

// For a part that a device can do without. If it failed for lack of descriptors, this logs the
// `consequence` and the cure.
void WarnIfOutOfDescriptors(const absl::Status& status, const char* consequence);

}  // namespace metaroce

#endif  // METAROCE_BASE_PROCESS_ERRORS_H_
