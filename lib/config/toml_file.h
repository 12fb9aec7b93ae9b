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

namespace metaroce {

// Also takes the forms of loose_toml.h. Refuses a file above 64 KiB, or nested more than 8 deep.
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

}  // namespace metaroce

#endif  // METAROCE_LIB_CONFIG_TOML_FILE_H_
