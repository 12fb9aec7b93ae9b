// TOML as people type it: values without quotes, any line ending, and spaces pasted from a web
// page.

#ifndef METAROCE_LIB_CONFIG_LOOSE_TOML_H_
#define METAROCE_LIB_CONFIG_LOOSE_TOML_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace metaroce {

// Rewrites `text` for a strict parser, line for line. What is TOML already keeps its meaning, and
// what cannot be mended is left for the parser to refuse. Errors call the text `path`.
absl::StatusOr<std::string> ToStrictToml(const std::string& path, absl::string_view text);

}  // namespace metaroce

#endif  // METAROCE_LIB_CONFIG_LOOSE_TOML_H_
