#include "tools/ping/diagnosis.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

#include "base/net/ip_address.h"
#include "base/text/units.h"
#include "lib/config/profiles.h"

namespace metaroce::ping {
namespace {

// Light in fibre takes 5 us for a kilometre, each way.
constexpr double kRoundTripUsPerKm = 10;
constexpr Duration kLongestTimer = std::chrono::seconds(1);

// The next of 1, 2, 5, 10, 20 ms and so on, as far as the settings go.
Duration RoundUp(Duration duration) {
  for (Duration decade = std::chrono::milliseconds(1); decade < kLongestTimer; decade *= 10) {
    for (const int digit : {1, 2, 5}) {
      if (digit * decade >= duration) return digit * decade;
    }
  }
  return kLongestTimer;
}

std::vector<Endpoint> OpenEndpoints(const Side& side) {
  std::vector<Endpoint> endpoints;
  for (const Port& port : side.ports) {
    if (port.error.empty()) endpoints.push_back(port.endpoint);
  }
  return endpoints;
}

// Whether a first flight is acknowledged before it times out, with room for queues.
bool Suits(const TransportConfig& config, Duration rtt) {
  return config.initial_rtt >= std::min(rtt, kLongestTimer) &&
         config.min_rto >= std::min(2 * rtt, kLongestTimer);
}

Profile FarProfile(Duration rtt, const Side& server) {
  const Duration initial_rtt = RoundUp(rtt);
  const Duration max_rto = RoundUp(10 * initial_rtt);
  Profile profile = {.settings = {{"initial_rtt", FormatDuration(initial_rtt)},
                                  {"min_rto", FormatDuration(RoundUp(2 * initial_rtt))}}};
  if (max_rto > TransportConfig().max_rto) profile.settings["max_rto"] = FormatDuration(max_rto);
  for (const Endpoint& endpoint : OpenEndpoints(server)) {
    std::string prefix = FormatIpAddress(endpoint.host);
    if (std::count(profile.prefixes.begin(), profile.prefixes.end(), prefix) == 0) {
      profile.prefixes.push_back(std::move(prefix));
    }
  }
  return profile;
}

}  // namespace

TransportConfig SettingsFor(const Config& config, const Side& server) {
  return WithProfile(config, ChooseProfile(config, OpenEndpoints(server)), config.transport)
      .value_or(config.transport);
}

std::optional<Distance> JudgeDistance(const Survey& survey, const Config& config) {
  std::vector<double> least;
  for (const Measurement& plane : survey.planes) {
    if (plane.rtt) least.push_back(plane.rtt->min_us);
  }
  if (least.empty()) return std::nullopt;
  std::sort(least.begin(), least.end());
  const double rtt_us = least[(least.size() - 1) / 2];
  const Duration rtt(std::llround(1000 * rtt_us));

  Distance distance = {.rtt_us = rtt_us,
                       .km = rtt_us / kRoundTripUsPerKm,
                       .configured_profile = ChooseProfile(config, OpenEndpoints(survey.server)),
                       .configured_suits = Suits(SettingsFor(config, survey.server), rtt)};
  if (!Suits(TransportConfig(), rtt)) distance.profile = FarProfile(rtt, survey.server);
  if (const uint64_t bytes = survey.server.receive_capacity_bytes; bytes != 0 && rtt_us > 0) {
    distance.buffer_gbps = 8e-3 * static_cast<double>(bytes) / rtt_us;
  }
  return distance;
}

}  // namespace metaroce::ping
