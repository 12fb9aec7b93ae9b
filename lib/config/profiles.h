// Profiles (§10.2): building them from text, checking them, and choosing one for a peer.

#ifndef METAROCE_LIB_CONFIG_PROFILES_H_
#define METAROCE_LIB_CONFIG_PROFILES_H_

#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "metaroce/address.h"
#include "metaroce/config.h"

namespace metaroce {

// In a file or a flag, the table that holds the profiles, and the one key of a profile that is no
// setting.
inline constexpr absl::string_view kProfilesKey = "profiles";
inline constexpr absl::string_view kPrefixesKey = "prefixes";

// Puts the profile's name before the message.
absl::Status InProfile(absl::string_view name, const absl::Status& status);

absl::Status CheckProfileName(absl::string_view name);

// Replaces the profile's prefixes, or one of its settings. On error `profile` is unchanged.
absl::Status SetInProfile(absl::string_view key, absl::string_view text, Profile& profile);

// The same for a `path` of the form NAME.KEY. Only the prefixes can start a new profile, so that a
// misspelt name does not make one that nothing uses. On error `config` is unchanged.
absl::Status SetInNamedProfile(absl::string_view path, absl::string_view text, Config& config);

// Fails if a prefix of that profile, which must exist, is malformed or also belongs to another.
absl::Status CheckPrefixes(const Config& config, const std::string& name);

// Checks all of each profile, as it lies over Config::transport.
absl::Status CheckProfiles(const Config& config);

// The name of the profile with the longest prefix that holds one of `peer`, or "". Of two equally
// long, the one that holds the earlier plane wins.
std::string ChooseProfile(const Config& config, std::span<const Endpoint> peer);

// `base` under that profile's settings, checked as a whole. The name "" changes nothing.
absl::StatusOr<TransportConfig> WithProfile(const Config& config, const std::string& name,
                                            const TransportConfig& base);

}  // namespace metaroce

#endif  // METAROCE_LIB_CONFIG_PROFILES_H_
