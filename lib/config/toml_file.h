// Reads a TOML file in UTF-8. A target that includes this links toml++ itself.

#ifndef METAROCE_LIB_CONFIG_TOML_FILE_H_
#define METAROCE_LIB_CONFIG_TOML_FILE_H_

#include <toml++/toml.h>

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace metaroce {

// Also takes the forms of ToStrictToml(). Refuses a file above 64 KiB, or nested more than 8 deep.
// Errors name the file and the line.
absl::StatusOr<toml::table> ReadTomlFile(const std::string& path);
// The same for text of any length, which errors call `path`.
absl::StatusOr<toml::table> ParseToml(const std::string& path, const std::string& text);

struct TomlEntry {
  size_t line;
  std::string key;
  const toml::node* node;
};

// A table is sorted by key, but people expect to hear of their first mistake first.
std::vector<TomlEntry> InFileOrder(const toml::table& table);

// As a variable would hold it: an array is a list between commas. Nothing for a date, a time, a
// table or a nested array.
std::optional<std::string> ValueText(const toml::node& node);

// Puts "path:line" before the message.
absl::Status AtLine(const std::string& path, size_t line, const absl::Status& status);

// What our files allow and TOML does not: values without quotes, non-breaking spaces, a lone CR as
// a line end, and any bytes in a comment.
//
// Rewrites `text` for a strict parser, line for line. What is TOML already keeps its meaning, and
// what cannot be rewritten is left for the parser to refuse. Errors call the text `path`.
absl::StatusOr<std::string> ToStrictToml(const std::string& path, absl::string_view text);

}  // namespace metaroce

#endif  // METAROCE_LIB_CONFIG_TOML_FILE_H_
