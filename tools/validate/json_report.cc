
#include "lib/command/json.h"
#include "tools/validate/run.h"

namespace metaroce::validate {
namespace {

using cli::Json, cli::JsonList, cli::OrNull;

Json HostJson(const Host& host) { return {{"name", host.name}, {"planes", host.planes}}; }

Json LinkJson(const LinkFigure& link) {
  return {{"from", link.from},           {"to", link.to},
          {"plane", OrNull(link.plane)}, {"size", link.bytes},
          {"gbps", link.gbps},           {"wrong", link.wrong},
          {"loss", OrNull(link.loss)},   {"error", OrNull(link.error)}};
}

Json CollectiveJson(const CollectiveFigure& figure) {
  return {{"name", Name(figure.collective)},
          {"size", figure.bytes},
          {"time_us", figure.seconds * 1e6},
          {"algbw_gbytes_per_s", figure.algorithm_gbytes_per_s()},
          {"busbw_gbytes_per_s", figure.bus_gbytes_per_s()},
          {"wrong", figure.wrong}};
}

Json FindingJson(const Finding& finding) {
  return {{"kind", finding.kind},
          {"plane", OrNull(finding.plane)},
          {"ranks", finding.ranks},
          {"text", finding.text}};
}

}  // namespace

std::string JsonReport(const Options& options, const Outcome& outcome) {
  const Figures& figures = outcome.figures;
  Json report = {{"pass", outcome.FinalStatus().ok()},
                 {"findings", JsonList(outcome.findings, FindingJson)},
                 {"flags", SharedFlags(options)},
                 {"hosts", JsonList(figures.hosts, HostJson)},
                 {"links", JsonList(figures.links, LinkJson)},
                 {"transport", options.sweeps.tcp ? "tcp" : "metaroce"},
                 {"collectives", JsonList(figures.collectives, CollectiveJson)},
                 {"bytes_received", figures.bytes_received},
                 {"retransmissions", figures.retransmissions}};
  if (!outcome.status.ok()) report["error"] = std::string(outcome.status.message());
  return cli::JsonLine(report);
}

}  // namespace metaroce::validate
