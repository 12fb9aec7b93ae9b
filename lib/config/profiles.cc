#include "lib/config/profiles.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text/text.h"
#include "lib/config/prefix.h"
#include "lib/config/setting.h"
#include "metaroce/settings.h"

namespace metaroce {
namespace {

constexpr size_t kMaxNameBytes = 64;

// A queue pair's address carries these, and the peer has it before Connect() can choose a profile.
constexpr absl::string_view kToldToPeer[] = {"mtu", "max_responses", "rc_ordering"};

absl::Status CheckAllowedInProfile(const Setting& setting) {
  const auto refuse = [&](absl::string_view why) {
    return absl::InvalidArgumentError(
        absl::StrCat(setting.name(), " cannot be in a profile, because ", why,
                     "; set it outside (in a file, above the first profile)"));
  };
  if (!setting.per_qp()) return refuse("it is a setting of the whole device");
  if (std::count(std::begin(kToldToPeer), std::end(kToldToPeer), setting.name()) > 0) {
    return refuse("a queue pair's address tells it to the peer before Connect()");
  }
  return absl::OkStatus();
}

absl::Status NoSuchProfile(const Config& config, absl::string_view name,
                           absl::string_view remedy = {}) {
  std::vector<absl::string_view> names;
  names.reserve(config.profiles.size());
  for (const auto& [known, profile] : config.profiles) names.emplace_back(known);
  std::string hint = Suggestion(name, names);
  if (hint.empty()) {
    hint = absl::StrCat("the device has ", names.empty() ? "none" : absl::StrJoin(names, ", "),
                        remedy);
  }
  return absl::InvalidArgumentError(absl::StrCat("there is no profile ", Quote(name), "; ", hint));
}

bool HasPrefix(const Profile& profile, const Prefix& prefix) {
  return std::any_of(profile.prefixes.begin(), profile.prefixes.end(), [&](const auto& text) {
    const absl::StatusOr<Prefix> own = Prefix::Parse(text);
    return own.ok() && *own == prefix;
  });
}

absl::Status Override(const Profile& profile, Config& config) {
  std::set<const Setting*> seen;
  for (const auto& [key, text] : profile.settings) {
    METAROCE_ASSIGN_OR_RETURN(const Setting* setting, FindSetting(key));
    METAROCE_RETURN_IF_ERROR(CheckAllowedInProfile(*setting));
    if (!seen.insert(setting).second) return SetTwice(setting->name());
    METAROCE_RETURN_IF_ERROR(setting->Apply(text, config));
  }
  return Validate(config.transport);
}

}  // namespace

absl::Status InProfile(absl::string_view name, const absl::Status& status) {
  return status.ok() ? status : From(absl::StrCat("profile ", name), status);
}

absl::Status CheckProfileName(absl::string_view name) {
  const auto allowed = [](char symbol) {
    return absl::ascii_islower(symbol) || absl::ascii_isdigit(symbol) || symbol == '_' ||
           symbol == '-';
  };
  if (!name.empty() && name.size() <= kMaxNameBytes &&
      std::all_of(name.begin(), name.end(), allowed)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat("a profile cannot be named ", Quote(name),
                                                 "; use 1 to ", kMaxNameBytes,
                                                 " lower-case letters, digits, '_' and '-'"));
}

absl::Status SetInProfile(absl::string_view key, absl::string_view text, Profile& profile) {
  if (CanonicalName(key) == kPrefixesKey) {
    std::vector<std::string> prefixes = SplitList(text);
    for (const std::string& prefix : prefixes) {
      METAROCE_RETURN_IF_ERROR(Prefix::Parse(prefix).status());
    }
    profile.prefixes = std::move(prefixes);
    return absl::OkStatus();
  }
  METAROCE_ASSIGN_OR_RETURN(const Setting* setting, FindSetting(key, {&kPrefixesKey, 1}));
  METAROCE_RETURN_IF_ERROR(CheckAllowedInProfile(*setting));
  Config parsed;
  METAROCE_RETURN_IF_ERROR(setting->Apply(text, parsed));
  std::erase_if(profile.settings,
                [&](const auto& entry) { return CanonicalName(entry.first) == setting->name(); });
  profile.settings.emplace(setting->name(), setting->Format(parsed));
  return absl::OkStatus();
}

absl::Status SetInNamedProfile(absl::string_view path, absl::string_view text, Config& config) {
  const size_t dot = path.find('.');
  if (dot == absl::string_view::npos) {
    return absl::InvalidArgumentError(
        "name a profile and a key in it, as in profiles.far.prefixes or profiles.far.max_rto");
  }
  const std::string name(path.substr(0, dot));
  const absl::string_view key = path.substr(dot + 1);
  METAROCE_RETURN_IF_ERROR(CheckProfileName(name));
  const auto found = config.profiles.find(name);
  if (found != config.profiles.end())
    return InProfile(name, SetInProfile(key, text, found->second));

  if (CanonicalName(key) != kPrefixesKey) {
    return NoSuchProfile(config, name, absl::StrCat("; set profiles.", name, ".prefixes first"));
  }
  Profile profile;
  METAROCE_RETURN_IF_ERROR(InProfile(name, SetInProfile(key, text, profile)));
  config.profiles.emplace(name, std::move(profile));
  return absl::OkStatus();
}

absl::Status CheckPrefixes(const Config& config, const std::string& name) {
  for (const std::string& text : config.profiles.at(name).prefixes) {
    const absl::StatusOr<Prefix> prefix = Prefix::Parse(text);
    if (!prefix.ok()) return InProfile(name, prefix.status());
    for (const auto& [other, profile] : config.profiles) {
      if (other == name || !HasPrefix(profile, *prefix)) continue;
      return InProfile(name, absl::InvalidArgumentError(absl::StrCat("the prefix ", Quote(text),
                                                                     " is also in profile ", other,
                                                                     "; keep it in one")));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckProfiles(const Config& config) {
  for (const auto& [name, profile] : config.profiles) {
    METAROCE_RETURN_IF_ERROR(CheckProfileName(name));
    METAROCE_RETURN_IF_ERROR(CheckPrefixes(config, name));
    METAROCE_RETURN_IF_ERROR(WithProfile(config, name, config.transport).status());
  }
  return absl::OkStatus();
}

std::string ChooseProfile(const Config& config, std::span<const Endpoint> peer) {
  std::string chosen;
  // A prefix's length, and how many planes there are from the first that it holds.
  std::pair<size_t, size_t> best = {0, 0};
  for (const auto& [name, profile] : config.profiles) {
    for (const std::string& text : profile.prefixes) {
      const absl::StatusOr<Prefix> prefix = Prefix::Parse(text);
      if (!prefix.ok()) continue;
      const auto held = std::find_if(peer.begin(), peer.end(), [&](const Endpoint& plane) {
        return prefix->Contains(plane.host);
      });
      const std::pair<size_t, size_t> rank = {prefix->length(), peer.end() - held};
      if (held == peer.end() || rank <= best) continue;
      best = rank;
      chosen = name;
    }
  }
  return chosen;
}

absl::StatusOr<TransportConfig> WithProfile(const Config& config, const std::string& name,
                                            const TransportConfig& base) {
  if (name.empty()) return base;
  const auto found = config.profiles.find(name);
  if (found == config.profiles.end()) return NoSuchProfile(config, name);
  Config changed = {.transport = base};
  METAROCE_RETURN_IF_ERROR(InProfile(name, Override(found->second, changed)));
  return std::move(changed.transport);
}

}  // namespace metaroce
