
#include "base/clock.h"
#include "lib/command/json.h"
#include "lib/sim/scenario/report.h"

namespace metaroce::scenario {
namespace {

using cli::Json;

constexpr int kFormatVersion = 1;

Json ToJson(const QpResult& qp, bool has_window) {
  Json json;
  json["from"] = qp.from;
  json["to"] = qp.to;
  json["bytes"] = qp.bytes;
  json["elapsed_ms"] = Seconds(qp.elapsed) * 1e3;
  json["goodput_gbps"] = qp.goodput_gbps;
  json["ideal_gbps"] = qp.ideal_gbps;
  if (has_window) json["window_gbps"] = qp.window_gbps;
  return json;
}

Json ToJson(const Result& run) {
  Json json;
  json["seed"] = run.seed;
  json["verified"] = run.verified();
  if (!run.verified()) json["error"] = std::string(run.status.message());
  json["memory_limited"] = run.memory_limited;
  json["bytes"] = run.bytes;
  for (const Figure& figure : Figures()) {
    if (const std::optional<double> value = figure.of(run)) json[figure.key] = *value;
  }
  json["counters"] = cli::CountersJson(run.counters);
  for (const QpResult& qp : run.qps) json["qps"].push_back(ToJson(qp, run.window.has_value()));
  return json;
}

Json ToJson(const Trial& trial) {
  Json json;
  json["controller"] = trial.controller;
  for (const Figure& figure : Figures()) {
    const std::optional<Spread> spread = SpreadOver(trial, figure);
    if (!spread) continue;
    Json& entry = json["summary"][figure.key];
    entry["min"] = spread->min;
    entry["median"] = spread->median;
    entry["max"] = spread->max;
  }
  for (const Result& run : trial.runs) json["runs"].push_back(ToJson(run));
  return json;
}

}  // namespace

std::string JsonReport(const Scenario& scenario, const std::vector<Trial>& trials) {
  Json json;
  json["version"] = kFormatVersion;
  json["scenario"] = ShortName(scenario);
  for (const Trial& trial : trials) json["controllers"].push_back(ToJson(trial));
  return cli::JsonLine(json);
}

std::string JsonSeries(const std::string& title, const Series& series) {
  Json json;
  json["version"] = kFormatVersion;
  json["title"] = title;
  json["interval_ms"] = Seconds(series.interval) * 1e3;
  for (const PlaneSeries& plane : series.planes) {
    json["goodput_gbps"].push_back(plane.goodput_gbps);
    json["ideal_gbps"].push_back(plane.ideal_gbps);
    json["queue_bytes"].push_back(plane.queue_bytes);
  }
  return cli::JsonLine(json);
}

}  // namespace metaroce::scenario
