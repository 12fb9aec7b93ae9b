// Text for a terminal. The name of an interface may hold almost any byte.

#ifndef METAROCE_TOOLS_DEVICES_TEXT_H_
#define METAROCE_TOOLS_DEVICES_TEXT_H_

#include <string>
#include <vector>

#include "absl/status/status.h"

namespace metaroce::devices {

// With \xNN for all but printable ASCII.
std::string Printable(const std::string& text);
absl::Status Printable(const absl::Status& status);

// As one word of a command that is safe to paste.
std::string ShellWord(const std::string& text);

// A line for each row, with the cells aligned and made printable.
using Rows = std::vector<std::vector<std::string>>;
std::string Columns(Rows rows);

}  // namespace metaroce::devices

#endif  // METAROCE_TOOLS_DEVICES_TEXT_H_
