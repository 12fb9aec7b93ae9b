// Each value is turned into text and read as a variable's would be.

#include "lib/settings/settings_file.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "lib/settings/kinds.h"
#include "lib/settings/profiles.h"
#include "lib/settings/setting.h"
#include "lib/settings/text.h"
#include "lib/settings/toml_file.h"
#include "metaroce/settings.h"

namespace metaroce {
namespace {

struct Entry {
  size_t line;
  std::string key;
  const toml::node* node;
};

// A table is sorted by key, but people expect to hear of their first mistake first.
std::vector<Entry> InFileOrder(const toml::table& table) {
  std::vector<Entry> entries;
  for (const auto& [key, node] : table) {
    entries.push_back({key.source().begin.line, std::string(key.str()), &node});
  }
  std::stable_sort(entries.begin(), entries.end(),
                   [](const Entry& a, const Entry& b) { return a.line < b.line; });
  return entries;
}

std::optional<std::string> ScalarText(const toml::node& node) {
  if (const auto* value = node.as_string()) return value->get();
  if (const auto* value = node.as_integer()) return absl::StrCat(value->get());
  if (const auto* value = node.as_floating_point()) return kinds::Real::Format(value->get());
  if (const auto* value = node.as_boolean()) return kinds::Switch::Format(value->get());
  return std::nullopt;
}

// An array is a list between commas.
std::optional<std::string> ValueText(const toml::node& node) {
  const toml::array* array = node.as_array();
  if (array == nullptr) return ScalarText(node);
  std::vector<std::string> items;
  for (const toml::node& element : *array) {
    std::optional<std::string> item = ScalarText(element);
    if (!item) return std::nullopt;
    items.push_back(*std::move(item));
  }
  return absl::StrJoin(items, ",");
}

// `seen` finds two spellings of one name, which to TOML are different keys.
absl::Status CheckFlatAndNew(const Entry& entry, std::set<std::string>& seen) {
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

absl::Status ApplyEntry(const Entry& entry, std::set<std::string>& seen, Config& config) {
  METAROCE_RETURN_IF_ERROR(CheckFlatAndNew(entry, seen));
  METAROCE_ASSIGN_OR_RETURN(const Setting* setting, FindSetting(entry.key));
  const std::optional<std::string> text = ValueText(*entry.node);
  return text ? setting->Apply(*text, config) : NotText(setting->name(), setting->Accepts());
}

absl::Status ApplyEntry(const Entry& entry, std::set<std::string>& seen, Profile& profile) {
  METAROCE_RETURN_IF_ERROR(CheckFlatAndNew(entry, seen));
  const std::optional<std::string> text = ValueText(*entry.node);
  if (text) return SetInProfile(entry.key, *text, profile);
  if (CanonicalName(entry.key) == kPrefixesKey) return NotText(kPrefixesKey, "a list of prefixes");
  METAROCE_ASSIGN_OR_RETURN(const Setting* setting, FindSetting(entry.key));
  return NotText(setting->name(), setting->Accepts());
}

absl::StatusOr<std::vector<Entry>> EntriesOf(const std::string& path, const Entry& entry) {
  if (const toml::table* table = entry.node->as_table()) return InFileOrder(*table);
  return AtLine(path, entry.line,
                absl::InvalidArgumentError(absl::StrCat(
                    Quote(entry.key), " must be a table; start each profile with a line ",
                    "[profiles.NAME], and put its prefixes and settings below that")));
}

absl::Status ApplyProfiles(const std::string& path, const Entry& profiles, Config& config) {
  METAROCE_ASSIGN_OR_RETURN(const std::vector<Entry> tables, EntriesOf(path, profiles));
  std::vector<std::pair<std::string, size_t>> prefix_lines;
  for (const Entry& table : tables) {
    const std::string& name = table.key;
    METAROCE_ASSIGN_OR_RETURN(const std::vector<Entry> entries, EntriesOf(path, table));
    METAROCE_RETURN_IF_ERROR(AtLine(path, table.line, CheckProfileName(name)));
    Profile& profile = config.profiles[name];
    std::set<std::string> seen;
    for (const Entry& entry : entries) {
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

absl::Status ApplySettingsTable(const std::string& path, const toml::table& table, Config& config) {
  Config changed = config;
  std::set<std::string> seen;
  for (const Entry& entry : InFileOrder(table)) {
    METAROCE_RETURN_IF_ERROR(CanonicalName(entry.key) == kProfilesKey
                                 ? ApplyProfiles(path, entry, changed)
                                 : AtLine(path, entry.line, ApplyEntry(entry, seen, changed)));
  }
  config = std::move(changed);
  return absl::OkStatus();
}

absl::Status ApplySettingsFile(const std::string& path, Config& config) {
  METAROCE_ASSIGN_OR_RETURN(const toml::table table, ReadTomlFile(path));
  return ApplySettingsTable(path, table, config);
}

}  // namespace metaroce
