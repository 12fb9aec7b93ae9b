// Reads, checks and describes a Config. All of it derives from one table of settings.

#ifndef METAROCE_SETTINGS_H_
#define METAROCE_SETTINGS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "metaroce/config.h"

namespace metaroce {

struct SettingInfo {
  std::string name = {};      // As in a file: "min_rto".
  std::string variable = {};  // "METAROCE_MIN_RTO".
  std::string accepts = {};   // The unit and range, in words.
  std::string default_value = {};
  std::string help = {};
  bool per_qp = false;  // Whether it is a member of TransportConfig.
};

std::vector<SettingInfo> DescribeSettings();

// Sets one setting from text, such as ("min_rto", "500us"). The name "profiles.far.prefixes" makes
// or changes a profile, and "profiles.far.min_rto" sets one in it. On error `config` is unchanged.
absl::Status ApplySetting(std::string_view name, std::string_view value, Config& config);

// Applies a TOML file of settings and profiles. On error `config` is unchanged.
absl::Status ApplySettingsFile(const std::string& path, Config& config);

// The defaults, overridden by a settings file, and that by the METAROCE_* variables. The file is
// `path`, or else the one that METAROCE_CONFIG names, if any.
absl::StatusOr<Config> ConfigFromEnvironment(const std::string& path = {});
// The same, with other defaults.
absl::StatusOr<Config> ConfigFromEnvironment(const std::string& path, Config defaults);

// Checks each range, and the rules that join two settings, with and without each profile.
absl::Status Validate(const Config& config);
absl::Status Validate(const TransportConfig& config);

}  // namespace metaroce

#endif  // METAROCE_SETTINGS_H_
