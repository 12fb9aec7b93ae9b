#include "metaroce/settings.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text/text.h"
#include "base/text/units.h"
#include "lib/config/profiles.h"
#include "lib/config/setting.h"

namespace metaroce {
namespace {

// Within the age that an ack may reach, a flow must not pass half of the FSN space (§4.2.3).
constexpr uint32_t kHalfFsnSpace = 32768;

constexpr absl::string_view kVariablePrefix = "METAROCE_";

std::string VariableOf(absl::string_view name) {
  return absl::StrCat(kVariablePrefix, absl::AsciiStrToUpper(name));
}

// A blank variable counts as unset, as it does to the shell's ${NAME:-default}.
absl::string_view ReadVariable(const std::string& name) {
  return Trim(absl::NullSafeStringView(std::getenv(name.c_str())));
}

// The drop-ins, scripts and installers use the prefix too, so only a near miss is refused.
absl::Status CheckVariableName(absl::string_view variable) {
  const std::string word = CanonicalName(absl::StripPrefix(variable, kVariablePrefix));
  std::vector<absl::string_view> names = {"config"};
  for (const Setting* setting : AllSettings()) names.push_back(setting->name());
  std::erase_if(names, [&](absl::string_view name) {
    const bool cut_short = absl::StrContains(word, '_') && absl::StartsWith(name, word + "_");
    // To pass over one that was meant for the key would leave all traffic in the clear.
    const auto starts_word = [&](const char* start) { return word.starts_with(start); };
    const bool for_key =
        name == "psp_key_file" &&
        std::ranges::any_of(std::array{"psp", "psk", "key", "encrypt"}, starts_word);
    return !cut_short && !for_key && !IsMisspellingOf(word, name);
  });
  std::vector<std::string> variables(names.size());
  std::ranges::transform(names, variables.begin(), VariableOf);
  if (names.empty() || std::ranges::count(variables, variable) > 0) return absl::OkStatus();
  names.assign(variables.begin(), variables.end());
  const std::string suggestion = Suggestion(names.size() == 1 ? names[0] : VariableOf(word), names);
  return From(variable, absl::InvalidArgumentError("there is no such setting; " + suggestion));
}

absl::Status CheckVariableNames() {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(*entry, absl::MaxSplits('=', 1));
    if (!absl::StartsWith(parts.first, kVariablePrefix) || Trim(parts.second).empty()) continue;
    METAROCE_RETURN_IF_ERROR(CheckVariableName(parts.first));
  }
  return absl::OkStatus();
}

// Each setting is known to be within its own range.
absl::Status CheckJointRules(const TransportConfig& config) {
  if (config.min_rto > config.max_rto) {
    return absl::InvalidArgumentError(absl::StrCat("min_rto (", FormatDuration(config.min_rto),
                                                   ") must not exceed max_rto (",
                                                   FormatDuration(config.max_rto), ")"));
  }
  if (config.max_ack_age * config.fwnd_max >= kHalfFsnSpace) {
    return absl::InvalidArgumentError(
        absl::StrCat("max_ack_age (", config.max_ack_age, ") times fwnd_max (", config.fwnd_max,
                     ") must stay below ", kHalfFsnSpace, "; lower max_ack_age to ",
                     (kHalfFsnSpace - 1) / config.fwnd_max, " or less"));
  }
  if (config.qwnd_min > config.initial_qwnd_max) {
    return absl::InvalidArgumentError(absl::StrCat("qwnd_min (", config.qwnd_min,
                                                   ") must not exceed initial_qwnd_max (",
                                                   config.initial_qwnd_max, ")"));
  }
  if (config.qwnd_min > config.flows * config.fwnd_max) {
    return absl::InvalidArgumentError(absl::StrCat("qwnd_min (", config.qwnd_min,
                                                   ") must not exceed flows (", config.flows,
                                                   ") times fwnd_max (", config.fwnd_max, ")"));
  }
  return absl::OkStatus();
}

}  // namespace

std::vector<SettingInfo> DescribeSettings() {
  const Config defaults;
  std::vector<SettingInfo> settings;
  for (const Setting* setting : AllSettings()) {
    settings.push_back({.name = std::string(setting->name()),
                        .variable = VariableOf(setting->name()),
                        .accepts = setting->Accepts(),
                        .default_value = setting->Format(defaults),
                        .help = std::string(setting->help()),
                        .per_qp = setting->per_qp()});
  }
  return settings;
}

absl::Status ApplySetting(std::string_view name, std::string_view value, Config& config) {
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(ToAbsl(name), absl::MaxSplits('.', 1));
  if (CanonicalName(parts.first) == kProfilesKey) {
    return SetInNamedProfile(parts.second, ToAbsl(value), config);
  }
  METAROCE_ASSIGN_OR_RETURN(const Setting* setting, FindSetting(ToAbsl(name)));
  return setting->Apply(ToAbsl(value), config);
}

absl::StatusOr<Config> ConfigFromEnvironment(const std::string& path) {
  return ConfigFromEnvironment(path, Config());
}

absl::StatusOr<Config> ConfigFromEnvironment(const std::string& path, Config defaults) {
  METAROCE_RETURN_IF_ERROR(CheckVariableNames());
  Config config = std::move(defaults);
  std::vector<std::string> sources;
  const std::string file = path.empty() ? std::string(ReadVariable("METAROCE_CONFIG")) : path;
  if (!file.empty()) {
    const absl::Status status = ApplySettingsFile(file, config);
    if (!status.ok()) return path.empty() ? From("METAROCE_CONFIG", status) : status;
    sources.push_back(file);
  }
  for (const Setting* setting : AllSettings()) {
    const std::string variable = VariableOf(setting->name());
    const absl::string_view text = ReadVariable(variable);
    if (text.empty()) continue;
    METAROCE_RETURN_IF_ERROR(From(variable, setting->Apply(text, config)));
    if (setting->per_qp()) sources.push_back(variable);
  }
  METAROCE_RETURN_IF_ERROR(From(absl::StrJoin(sources, ", "), Validate(config)));
  return config;
}

absl::Status Validate(const Config& config) {
  for (const Setting* setting : AllSettings()) METAROCE_RETURN_IF_ERROR(setting->Check(config));
  METAROCE_RETURN_IF_ERROR(CheckJointRules(config.transport));
  return CheckProfiles(config);
}

absl::Status Validate(const TransportConfig& config) {
  for (const Setting* setting : AllSettings()) METAROCE_RETURN_IF_ERROR(setting->Check(config));
  return CheckJointRules(config);
}

}  // namespace metaroce
