
#include "lib/command/json.h"
#include "tools/validate/run.h"

namespace metaroce::validate {
namespace {

using cli::Json, cli::OrNull;

Json ToJson(const Host& host) { return {{"name", host.name}, {"planes", host.planes}}; }

Json ToJson(const LinkFigure& link) {
  return {{"from", link.from},          {"to", link.to},     {"plane", OrNull(link.plane)},
          {"size", link.bytes},         {"gbps", link.gbps}, {"wrong", link.wrong},
          {"error", OrNull(link.error)}};
}

Json ToJson(const CollectiveFigure& figure) {
  return {{"name", Name(figure.collective)},
          {"size", figure.bytes},
          {"time_us", figure.seconds * 1e6},
          {"algbw_gbytes_per_s", figure.algorithm_gbytes_per_s()},
          {"busbw_gbytes_per_s", figure.bus_gbytes_per_s()},
          {"wrong", figure.wrong}};
}

Json ToJson(const Finding& finding) {
  return {{"kind", finding.kind},
          {"plane", OrNull(finding.plane)},
          {"ranks", finding.ranks},
          {"text", finding.text}};
}

template <typename T>
Json ToJson(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(ToJson(item));
  return list;
}

}  // namespace

std::string JsonReport(const Options& options, const Outcome& outcome) {
  const Figures& figures = outcome.figures;
  Json report = {{"pass", outcome.Verdict().ok()},
                 {"findings", ToJson(outcome.findings)},
                 {"flags", SharedFlags(options)},
                 {"hosts", ToJson(figures.hosts)},
                 {"links", ToJson(figures.links)},
                 {"transport", options.sweeps.tcp ? "tcp" : "metaroce"},
                 {"collectives", ToJson(figures.collectives)},
                 {"bytes_received", figures.bytes_received},
                 {"retransmissions", figures.retransmissions}};
  if (!outcome.status.ok()) report["error"] = std::string(outcome.status.message());
  return cli::JsonLine(report);
}

}  // namespace metaroce::validate
