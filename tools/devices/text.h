// Text for a terminal. The name of an interface or a process may hold almost any byte.

#ifndef METAROCE_TOOLS_DEVICES_TEXT_H_
#define METAROCE_TOOLS_DEVICES_TEXT_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace metaroce::devices {

// With \xNN for all but printable ASCII.
std::string Printable(const std::string& text);
absl::Status Printable(const absl::Status& status);

// As one word of a command that is safe to paste.
std::string ShellWord(const std::string& text);

// A line for each row, with the cells made printable. The first `words` columns are aligned to the
// left, and the figures behind them to the right.
using Rows = std::vector<std::vector<std::string>>;
std::string Columns(Rows rows, size_t words = SIZE_MAX, const std::string& indent = "");

// Adds the unit to a bare number of seconds.
std::string WithSeconds(const std::string& text);

}  // namespace metaroce::devices

#endif  // METAROCE_TOOLS_DEVICES_TEXT_H_
