// Settings from a table inside any TOML file. A target that includes this links toml++ itself.

#ifndef METAROCE_LIB_SETTINGS_SETTINGS_FILE_H_
#define METAROCE_LIB_SETTINGS_SETTINGS_FILE_H_

#include <toml++/toml.h>

#include <string>

#include "absl/status/status.h"
#include "metaroce/config.h"

namespace metaroce {

// Applies `table` as if it were a whole settings file, profiles included. Errors name `path` and
// the line. On error `config` is unchanged. The rules that join settings are left to Validate().
absl::Status ApplySettingsTable(const std::string& path, const toml::table& table, Config& config);

}  // namespace metaroce

#endif  // METAROCE_LIB_SETTINGS_SETTINGS_FILE_H_
