// Reads a TOML file that may hold anything. A target that includes this links toml++ itself.

#ifndef METAROCE_LIB_SETTINGS_TOML_FILE_H_
#define METAROCE_LIB_SETTINGS_TOML_FILE_H_

#include <toml++/toml.h>

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace metaroce {

// Refuses a file above 64 KiB, or nested more than 8 deep. Errors name the file and the line.
absl::StatusOr<toml::table> ReadTomlFile(const std::string& path);

// Puts "path:line" before the message.
absl::Status AtLine(const std::string& path, size_t line, const absl::Status& status);

}  // namespace metaroce

#endif  // METAROCE_LIB_SETTINGS_TOML_FILE_H_
