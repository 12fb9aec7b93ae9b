// Sizes and durations as people type them: in either letter case, with spaces around the number or
// the unit, and with a decimal fraction if the result is whole.

#ifndef METAROCE_BASE_TEXT_UNITS_H_
#define METAROCE_BASE_TEXT_UNITS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "metaroce/time.h"

namespace metaroce {

// Bytes, from "4096", "64k", "1.5M" or "1MiB". Every multiple is binary, "1MB" too.
absl::StatusOr<uint64_t> ParseSize(std::string_view text);

// From "500us", "2ms" or "1.5s"; also ns, min and h. Only zero may go without a unit.
absl::StatusOr<Duration> ParseDuration(std::string_view text);

// The inverses: exact, in the largest unit that reads well.
std::string FormatSize(uint64_t bytes);
std::string FormatDuration(Duration duration);

}  // namespace metaroce

#endif  // METAROCE_BASE_TEXT_UNITS_H_
