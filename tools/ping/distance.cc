#include "tools/ping/diagnosis.h"

#include <algorithm>
#include <vector>

#include "lib/config/profiles.h"

namespace metaroce::ping {
namespace {

// Light in fibre takes 5 us for a kilometre, each way.
constexpr double kRoundTripUsPerKm = 10;

std::vector<Endpoint> OpenEndpoints(const Side& side) {
  std::vector<Endpoint> endpoints;
  for (const Port& port : side.ports) {
    if (port.error.empty()) endpoints.push_back(port.endpoint);
  }
  return endpoints;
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
  return Distance{.rtt_us = rtt_us,
                  .km = rtt_us / kRoundTripUsPerKm,
                  .configured_profile = ChooseProfile(config, OpenEndpoints(survey.server))};
}

}  // namespace metaroce::ping
