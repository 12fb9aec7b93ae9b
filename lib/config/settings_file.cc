// Each value is turned into text and read as a variable's would be.

#include <algorithm>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "base/text/text.h"
#include "lib/config/profiles.h"
#include "lib/config/setting.h"
#include "lib/config/toml_file.h"
#include "metaroce/settings.h"

namespace metaroce {
namespace {

// `seen` finds two spellings of one name, which to TOML are different keys.
absl::Status CheckFlatAndNew(const TomlEntry& entry, std::set<std::string>& seen) {
  if (entry.node->is_table() || entry.node->is_array_of_tables()) {
    return absl::InvalidArgumentError(
        absl::StrCat(Quote(entry.key), " is a table; settings are flat (name = value), and the ",
                     "only tables are [profiles.NAME]"));
  }
  const std::string name = CanonicalName(entry.key);
  return seen.insert(name).second ? absl::OkStatus() : SetTwice(name);
}

absl::Status NotText(absl::string_view name, absl::string_view accepts) {
  return absl::InvalidArgumentError(
      absl::StrCat(name, " cannot be a date, a time or a nested list; it takes ", accepts));
}

absl::Status ApplyEntry(const TomlEntry& entry, std::set<std::string>& seen, Config& config) {
  METAROCE_RETURN_IF_ERROR(CheckFlatAndNew(entry, seen));
  METAROCE_ASSIGN_OR_RETURN(const Setting* setting, FindSetting(entry.key));
  const std::optional<std::string> text = ValueText(*entry.node);
  return text ? setting->Apply(*text, config) : NotText(setting->name(), setting->Accepts());
}

absl::Status ApplyEntry(const TomlEntry& entry, std::set<std::string>& seen, Profile& profile) {
  METAROCE_RETURN_IF_ERROR(CheckFlatAndNew(entry, seen));
  const std::optional<std::string> text = ValueText(*entry.node);
  if (text) return SetInProfile(entry.key, *text, profile);
  if (CanonicalName(entry.key) == kPrefixesKey) return NotText(kPrefixesKey, "a list of prefixes");
  METAROCE_ASSIGN_OR_RETURN(const Setting* setting, FindSetting(entry.key));
  return NotText(setting->name(), setting->Accepts());
}

absl::StatusOr<std::vector<TomlEntry>> EntriesOf(const std::string& path, const TomlEntry& entry) {
  if (const toml::table* table = entry.node->as_table()) return InFileOrder(*table);
  return AtLine(path, entry.line,
                absl::InvalidArgumentError(absl::StrCat(
                    Quote(entry.key), " must be a table; start each profile with a line ",
                    "[profiles.NAME], and put its prefixes and settings below that")));
}

absl::Status ApplyProfiles(const std::string& path, const TomlEntry& profiles, Config& config) {
  METAROCE_ASSIGN_OR_RETURN(const std::vector<TomlEntry> tables, EntriesOf(path, profiles));
  std::vector<std::pair<std::string, size_t>> prefix_lines;
  for (const TomlEntry& table : tables) {
    const std::string& name = table.key;
    METAROCE_ASSIGN_OR_RETURN(const std::vector<TomlEntry> entries, EntriesOf(path, table));
    METAROCE_RETURN_IF_ERROR(AtLine(path, table.line, CheckProfileName(name)));
    Profile& profile = config.profiles[name];
    std::set<std::string> seen;
    for (const TomlEntry& entry : entries) {
      METAROCE_RETURN_IF_ERROR(
          AtLine(path, entry.line, InProfile(name, ApplyEntry(entry, seen, profile))));
      if (CanonicalName(entry.key) == kPrefixesKey) prefix_lines.emplace_back(name, entry.line);
    }
  }
  // Only now, because the file may move a prefix between two profiles that `config` already had.
  // Backwards, so that the line reported is that of the repeat.
  std::reverse(prefix_lines.begin(), prefix_lines.end());
  for (const auto& [name, line] : prefix_lines) {
    METAROCE_RETURN_IF_ERROR(AtLine(path, line, CheckPrefixes(config, name)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ApplySettingsFile(const std::string& path, Config& config) {
  METAROCE_ASSIGN_OR_RETURN(const toml::table table, ReadTomlFile(path));
  Config changed = config;
  std::set<std::string> seen;
  for (const TomlEntry& entry : InFileOrder(table)) {
    METAROCE_RETURN_IF_ERROR(CanonicalName(entry.key) == kProfilesKey
                                 ? ApplyProfiles(path, entry, changed)
                                 : AtLine(path, entry.line, ApplyEntry(entry, seen, changed)));
  }
  config = std::move(changed);
  return absl::OkStatus();
}

}  // namespace metaroce
