#include "lib/sim/scenario/override.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text/text.h"
#include "lib/config/setting.h"

namespace metaroce::scenario {
namespace {

// What to offer for a bare key that is no setting, and the keys that get that offer.
constexpr std::pair<const char*, const char*> kOtherPlaces[] = {
    {"fabric.",
     "hosts hosts_per_leaf spines spine_gbps link_delay buffer ecn ecn_min ecn_max "
     "ecn_probability spray joined_planes burst hide_link_rates frame_overhead link_mtu "
     "receive_buffer receive_gbps"},
    {"traffic.", "pattern from to qps size duration start message_size shuffle"},
    {"fault.", "kind loss gbps at repeat every"},
    {"distance.", "km delay"},
    {"--", "controller seeds"},
};

absl::Status CheckBelongsNowhereElse(const std::string& key) {
  if (FindSetting(key).ok()) return absl::OkStatus();
  const std::string word = key == "seed" ? "seeds" : key;
  for (const auto& [prefix, keys] : kOtherPlaces) {
    for (const absl::string_view other : absl::StrSplit(keys, ' ')) {
      if (other != word) continue;
      return absl::InvalidArgumentError(
          absl::StrCat("there is no setting ", Quote(key), "; did you mean ", prefix, word, "?"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ApplyOverride(const char* flag, const std::string& assignment, Node& root) {
  const std::string source = absl::StrCat(flag, " ", Quote(assignment));
  const size_t equals = assignment.find('=');
  if (equals == std::string::npos) {
    return From(source, absl::InvalidArgumentError("write KEY=VALUE, such as fabric.planes=4"));
  }
  std::string path = Tidy(assignment.substr(0, equals));
  const std::string key = CanonicalName(path);
  if (key.find('.') == std::string::npos && key != "limit" && key != "sample" && key != "memory") {
    METAROCE_RETURN_IF_ERROR(From(source, CheckBelongsNowhereElse(key)));
    path = "settings." + path;
  }
  return SetValue(path, std::string(Trim(assignment.substr(equals + 1))), source, root);
}

}  // namespace metaroce::scenario
