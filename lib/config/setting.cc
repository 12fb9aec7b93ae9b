#include "lib/config/setting.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace metaroce {

absl::StatusOr<const Setting*> FindSetting(absl::string_view name,
                                           std::span<const absl::string_view> other_keys) {
  const std::string wanted = CanonicalName(name);
  std::vector<absl::string_view> names(other_keys.begin(), other_keys.end());
  for (const Setting* setting : AllSettings()) {
    if (setting->name() == wanted) return setting;
    names.push_back(setting->name());
  }
  absl::string_view word = absl::StripPrefix(wanted, "metaroce_");
  // The manual speaks of these, and their settings are spelt nothing like that.
  if (word == "shards") word = "threads";
  if (word == "controller") word = "congestion_control";
  const std::string hint = Suggestion(word, names);
  return absl::InvalidArgumentError(
      absl::StrCat("there is no setting ", Quote(name), hint.empty() ? "" : "; ", hint));
}

absl::Status SetTwice(absl::string_view name) {
  return absl::InvalidArgumentError(absl::StrCat(name, " is set twice; keep one"));
}

}  // namespace metaroce
