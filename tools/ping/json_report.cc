
#include "lib/command/json.h"
#include "tools/ping/run.h"
#include "tools/support/packet_size.h"

namespace metaroce::ping {
namespace {

using cli::Json, cli::OrNull;

Json PlaneJson(const Outcome& outcome, size_t index) {
  const Measurement& plane = outcome.survey->planes[index];
  Json faults = Json::array();
  for (const Finding& finding : outcome.findings) {
    if (finding.plane == index) faults.push_back(finding.kind);
  }
  return {{"plane", plane.client_port},
          {"server_plane", plane.server_port},
          {"client", OrNull(outcome.client_addresses[plane.client_port])},
          {"server", OrNull(outcome.server_addresses[plane.server_port])},
          {"reachable", plane.received > 0},
          {"faults", faults},
          {"sent", plane.sent},
          {"arrived", OrNull(outcome.survey->Arrived(plane))},
          {"received", plane.received},
          {"loss", plane.sent > 0 ? Json(plane.loss()) : Json()},
          {"paths", plane.paths},
          {"dead_paths", plane.dead_paths},
          {"rtt_us_min", plane.rtt ? Json(plane.rtt->min_us) : Json()},
          {"rtt_us_p50", plane.rtt ? Json(plane.rtt->p50_us) : Json()},
          {"rtt_us_p99", plane.rtt ? Json(plane.rtt->p99_us) : Json()},
          {"rtt_us_max", plane.rtt ? Json(plane.rtt->max_us) : Json()},
          {"largest_pdu", OrNull(plane.largest_pdu)},
          {"mtu", plane.largest_pdu ? Json(MtuFor(*plane.largest_pdu)) : Json()},
          {"echo_gbps", OrNull(plane.gbps)}};
}

Json FindingJson(const Survey& survey, const Finding& finding) {
  const Measurement* plane = finding.plane ? &survey.planes[*finding.plane] : nullptr;
  return {{"kind", finding.kind},
          {"plane", plane != nullptr ? Json(plane->client_port) : Json()},
          {"server_plane", plane != nullptr ? Json(plane->server_port) : Json()},
          {"text", finding.headline + ": " + finding.detail}};
}

// Timers and windows follow the round trip, so the defaults suit any distance.
Json ProfileJson(const Distance& distance) {
  return {{"name", "default"},
          {"prefixes", Json::array()},
          {"settings", Json::object()},
          {"configured", OrNull(distance.configured_profile)},
          {"configured_suits", true}};
}

}  // namespace

std::string JsonReport(const Outcome& outcome) {
  Json report = {{"pass", outcome.status.ok()},
                 {"error", OrNull(std::string(outcome.status.message()))},
                 {"peer", OrNull(outcome.peer)}};
  if (const auto& survey = outcome.survey) {
    Json planes = Json::array();
    for (size_t i = 0; i < survey->planes.size(); ++i) planes.push_back(PlaneJson(outcome, i));
    Json findings = Json::array();
    for (const Finding& each : outcome.findings) findings.push_back(FindingJson(*survey, each));
    const auto& distance = outcome.distance;
    report.update({{"planes", planes},
                   {"findings", findings},
                   {"qp_mtu", survey->QpMtu()},
                   {"rtt_us", distance ? Json(distance->rtt_us) : Json()},
                   {"distance_km", distance ? Json(distance->km) : Json()},
                   {"buffer_limit_gbps", Json()},
                   {"profile", distance ? ProfileJson(*distance) : Json()}});
  }
  return cli::JsonLine(report, /*only_ascii=*/true);
}

}  // namespace metaroce::ping
