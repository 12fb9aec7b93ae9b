// What our files allow and TOML does not: values without quotes, non-breaking spaces, a lone CR as
// a line end, and any bytes in a comment.

#ifndef METAROCE_LIB_CONFIG_LOOSE_TOML_H_
#define METAROCE_LIB_CONFIG_LOOSE_TOML_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace metaroce {

// Rewrites `text` for a strict parser, line for line. What is TOML already keeps its meaning, and
// what cannot be rewritten is left for the parser to refuse. Errors call the text `path`.
absl::StatusOr<std::string> ToStrictToml(const std::string& path, absl::string_view text);

}  // namespace metaroce

#endif  // METAROCE_LIB_CONFIG_LOOSE_TOML_H_
