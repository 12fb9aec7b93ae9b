// What the round trip says of the distance, and of the settings to use over it (§10.2).

#ifndef METAROCE_TOOLS_PING_PROFILE_H_
#define METAROCE_TOOLS_PING_PROFILE_H_

#include <optional>
#include <string>

#include "metaroce/config.h"
#include "tools/ping/diagnosis.h"

namespace metaroce::ping {

struct Distance {
  double rtt_us = 0;  // The least on a typical plane.
  double km = 0;      // At most: the hosts and switches take some of the time.
  // Nothing if the default settings suit it.
  std::optional<Profile> profile = {};
  // The one that the configuration already chooses for the server, or "".
  std::string configured_profile = {};
  // Whether the timers that result from the configuration are long enough.
  bool configured_suits = true;
  // What the server's receive capacity allows one connection, if it has a limit.
  std::optional<double> buffer_gbps = {};
};

inline constexpr const char* kFarProfile = "far";

// Nothing if no plane answered.
std::optional<Distance> JudgeDistance(const Survey& survey, const Config& config);

// The settings of `config`, under the profile that it chooses for the server.
TransportConfig SettingsFor(const Config& config, const Side& server);

}  // namespace metaroce::ping

#endif  // METAROCE_TOOLS_PING_PROFILE_H_
