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
  // The manual speaks of shards, and their setting is spelt nothing like that.
  const absl::string_view nearest =
      wanted == "shards" ? "threads" : Nearest(absl::StripPrefix(wanted, "metaroce_"), names);
  return absl::InvalidArgumentError(
      absl::StrCat("there is no setting ", Quote(name), "; did you mean ", nearest, "?"));
}

absl::Status SetTwice(absl::string_view name) {
  return absl::InvalidArgumentError(absl::StrCat(name, " is set twice; keep one"));
}

}  // namespace metaroce
