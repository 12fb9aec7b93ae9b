#include <algorithm>

#include "base/clock.h"
#include "base/text/text.h"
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

Json SummaryOf(const Trial& trial) {
  Json json;
  for (const Figure& figure : Figures()) {
    if (const std::optional<Spread> spread = SpreadOver(trial, figure)) {
      json[figure.key] = {{"min", spread->min}, {"median", spread->median}, {"max", spread->max}};
    }
  }
  return json;
}

Json ToJson(const QpSeries& series) {
  const auto list = [&](auto of) { return cli::JsonList(series.samples, of); };
  const auto spreads = [&](Spread QpSample::* member) {
    Json json;
    json["min"] = list([&](const QpSample& sample) { return (sample.*member).min; });
    json["median"] = list([&](const QpSample& sample) { return (sample.*member).median; });
    json["max"] = list([&](const QpSample& sample) { return (sample.*member).max; });
    return json;
  };
  Json json;
  json["name"] = series.name;
  json["qps"] = series.qps;
  json["time_ms"] = list([](const QpSample& sample) { return Seconds(sample.time) * 1e3; });
  json["goodput_gbps"] = spreads(&QpSample::goodput_gbps);
  json["qwnd"] = spreads(&QpSample::qwnd);
  json["in_flight"] = spreads(&QpSample::in_flight);
  json["rtt_us"] = spreads(&QpSample::rtt_us);
  return json;
}

Json ToJson(const Figure* figure) {
  return {{"key", figure->key},
          {"label", figure->label},
          {"scale", figure->scale},
          {"unit", Tidy(figure->unit)}};
}

Json Titled(const std::string& title) { return {{"version", kFormatVersion}, {"title", title}}; }

Json ToJson(const Trial& trial) {
  Json json;
  json["controller"] = trial.controller;
  json["summary"] = SummaryOf(trial);
  for (const Result& run : trial.runs) json["runs"].push_back(ToJson(run));
  return json;
}

}  // namespace

std::string JsonReport(const Scenario& scenario, const std::vector<Trial>& trials,
                       const std::string& key, const std::string& value) {
  Json json;
  json["version"] = kFormatVersion;
  json["scenario"] = ShortName(scenario);
  if (!key.empty()) json["sweep"] = {{"key", key}, {"value", value}};
  for (const Trial& trial : trials) json["controllers"].push_back(ToJson(trial));
  return cli::JsonLine(json);
}

std::string JsonSeries(const std::string& title, const std::string& controller,
                       const Series& series) {
  Json json = Titled(title);
  json["controller"] = controller;
  json["interval_ms"] = Seconds(series.interval) * 1e3;
  for (const PlaneSeries& plane : series.planes) {
    json["goodput_gbps"].push_back(plane.goodput_gbps);
    json["ideal_gbps"].push_back(plane.ideal_gbps);
    json["queue_bytes"].push_back(plane.queue_bytes);
  }
  for (const QpSeries& qps : series.qps) json["qps"].push_back(ToJson(qps));
  return cli::JsonLine(json);
}

std::string JsonSideBySide(const std::string& title, const std::vector<std::string>& files) {
  Json json = Titled(title);
  json["runs"] = files;
  return cli::JsonLine(json);
}

std::string JsonSweep(const std::string& title, const Sweep& sweep,
                      const std::vector<SweepRow>& rows) {
  Json json = Titled(title);
  json["key"] = sweep.key;
  json["values"] = sweep.values;
  for (const Figure* figure : SweepFigures(rows)) json["figures"].push_back(ToJson(figure));
  const bool several = HasSeveralScenarios(rows);
  Json& lines = json["lines"] = Json::array();
  for (const SweepRow& row : rows) {
    const std::string name = (several ? row.scenario + ", " : "") + row.trial.controller;
    auto line = std::find_if(lines.begin(), lines.end(),
                             [&](const Json& other) { return other["name"] == name; });
    if (line == lines.end()) line = lines.insert(line, Json{{"name", name}});
    Json point = {{"value", row.value}, {"verified", row.trial.verified()}};
    point.update(SummaryOf(row.trial));
    (*line)["points"].push_back(std::move(point));
  }
  return cli::JsonLine(json);
}

}  // namespace metaroce::scenario
