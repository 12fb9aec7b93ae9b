#include "tools/validate/run.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/net/host_name.h"
#include "base/net/socket_address.h"
#include "base/status.h"
#include "lib/command/console.h"
#include "providers/module/loader.h"
#include "tools/validate/collectives.h"

namespace metaroce::validate {
namespace {

absl::StatusOr<decltype(&metaroce_open_collectives)> LoadCollectives() {
  const absl::StatusOr<void*> symbol =
      internal::LoadPrivateSymbol("libmetaroce-collectives.so", "metaroce_open_collectives");
  if (!symbol.ok()) {
    return absl::NotFoundError(absl::StrCat(
        symbol.status().message(),
        "; for collectives install the package metaroce-gloo, or install libgloo-dev and build "
        "again, or give --tests p2p"));
  }
  return reinterpret_cast<decltype(&metaroce_open_collectives)>(*symbol);
}

std::string WithoutPort(const std::string& endpoint) {
  return SplitHostPort(endpoint).value_or(HostPort{endpoint}).host;
}

class Validation {
 public:
  Validation(const Options& options, Ranks& ranks, Figures& figures)
      : options_(options), ranks_(ranks), figures_(figures) {}

  absl::Status Run() {
    const auto listening = [this](uint16_t port) {
      if (options_.meeting.port != 0) return;
      cli::PrintNote(absl::StrCat("Waiting for the other ranks on port ", port));
    };
    METAROCE_RETURN_IF_ERROR(ranks_.Meet(SharedFlags(options_), listening));
    // Before the long sweeps, so that a host without Gloo says so at once.
    const bool collectives = !options_.sweeps.collectives.empty();
    if (collectives) METAROCE_RETURN_IF_ERROR(LoadCollectives().status());
    Config config = options_.config;
    METAROCE_ASSIGN_OR_RETURN(const std::string local_host, ranks_.AgreeOnLocalHost());
    if (config.planes.empty()) config.planes = {local_host};
    config.faults.seed += ranks_.rank();
    METAROCE_RETURN_IF_ERROR(TestLinks(config));
    // Where a link fails on all its planes, a collective could only wait for its timeout.
    const bool cut = std::ranges::any_of(
        figures_.links, [](const LinkFigure& link) { return !link.plane && !link.error.empty(); });
    return collectives && !cut ? TestCollectives(config) : absl::OkStatus();
  }

 private:
  void PrintTable(const std::string& text) const {
    if (ranks_.rank() == 0 && !options_.json) cli::Print(text);
  }

  absl::Status Introduce(const Device& device) {
    METAROCE_ASSIGN_OR_RETURN(const std::vector<Fields> all,
                              ranks_.Share({HostName(), absl::StrJoin(device.planes(), " "),
                                            absl::StrCat(device.config().udp_port)}));
    for (const Fields& fields : all) {
      if (fields[2] != all[0][2] && device.config().peer_port == 0) {
        return absl::InvalidArgumentError(absl::StrCat("rank ", figures_.hosts.size(), " (",
                                                       fields[0], ") has udp_port ", fields[2],
                                                       ", but rank 0 has ", all[0][2]));
      }
      figures_.hosts.push_back({.name = fields[0], .planes = absl::StrSplit(fields[1], ' ')});
      const size_t theirs = figures_.hosts.back().planes.size();
      const size_t roots = figures_.hosts.front().planes.size();
      if (theirs == roots) continue;
      return absl::InvalidArgumentError(absl::StrCat("rank ", figures_.hosts.size() - 1, " (",
                                                     fields[0], ") has ", theirs,
                                                     " planes, but rank 0 has ", roots));
    }
    PrintTable(HostTable(figures_.hosts));
    return absl::OkStatus();
  }

  absl::Status TestLinks(const Config& config) {
    METAROCE_ASSIGN_OR_RETURN(Device device, Device::Open(config));
    METAROCE_RETURN_IF_ERROR(Introduce(device));
    if (!options_.sweeps.links) return absl::OkStatus();
    std::vector<PlaneChoice> choices = {std::nullopt};
    const size_t planes = device.planes().size();
    for (size_t plane = 0; planes > 1 && plane < planes; ++plane) choices.emplace_back(plane);
    PrintTable(LinkHeader());
    for (const PlaneChoice plane : choices) {
      METAROCE_ASSIGN_OR_RETURN(const std::vector<LinkFigure> links,
                                SweepLinks(device, ranks_, options_, plane));
      figures_.links.insert(figures_.links.end(), links.begin(), links.end());
      PrintTable(LinkRows(links));
    }
    return ShareMisdirected(device.counters());
  }

  absl::Status ShareMisdirected(const Counters& counters) {
    const uint64_t packets = counters.data_packets_received + counters.acks_received +
                             counters.pings_sent + counters.pings_answered;
    const double share = packets == 0 ? 0 : static_cast<double>(counters.wrong_interface) / packets;
    METAROCE_ASSIGN_OR_RETURN(const std::vector<Fields> all, ranks_.Share({absl::StrCat(share)}));
    for (size_t rank = 0; rank < all.size(); ++rank) {
      figures_.hosts[rank].misdirected = ReadFigure<double>(all[rank][0]);
    }
    return absl::OkStatus();
  }

  absl::Status TestCollectives(const Config& config) {
    const Sweeps& sweeps = options_.sweeps;
    METAROCE_ASSIGN_OR_RETURN(const auto open, LoadCollectives());
    OpenedCollectives opened;
    open(ranks_, config, sweeps.tcp ? WithoutPort(figures_.hosts[ranks_.rank()].planes[0]) : "",
         opened);
    METAROCE_ASSIGN_OR_RETURN(const auto collectives, std::move(opened));
    for (const Collective collective : sweeps.collectives) {
      PrintTable(CollectiveHeader(collective, sweeps.tcp));
      for (const uint64_t bytes : sweeps.Sizes()) {
        METAROCE_ASSIGN_OR_RETURN(const CollectiveFigure ours,
                                  collectives->Measure(collective, bytes, sweeps.iterations));
        METAROCE_RETURN_IF_ERROR(Combine(ours));
      }
    }
    return AddCounters(collectives->counters());
  }

  absl::Status Combine(CollectiveFigure figure) {
    METAROCE_ASSIGN_OR_RETURN(
        const std::vector<Fields> all,
        ranks_.Share({absl::StrFormat("%.17g", figure.seconds), absl::StrCat(figure.wrong)}));
    figure.wrong = 0;
    for (const Fields& fields : all) {
      figure.seconds = std::max(figure.seconds, ReadFigure<double>(fields[0]));
      figure.wrong += ReadFigure<uint64_t>(fields[1]);
    }
    figures_.collectives.push_back(figure);
    PrintTable(CollectiveRow(figure));
    return absl::OkStatus();
  }

  absl::Status AddCounters(const Counters& counters) {
    uint64_t bytes = 0;
    for (const PlaneCounters& plane : counters.planes) bytes += plane.bytes_received;
    METAROCE_ASSIGN_OR_RETURN(
        const std::vector<Fields> all,
        ranks_.Share({absl::StrCat(bytes), absl::StrCat(counters.retransmissions)}));
    for (const Fields& fields : all) {
      figures_.bytes_received += ReadFigure<uint64_t>(fields[0]);
      figures_.retransmissions += ReadFigure<uint64_t>(fields[1]);
    }
    return absl::OkStatus();
  }

  const Options& options_;
  Ranks& ranks_;
  Figures& figures_;
};

}  // namespace

absl::Status Outcome::FinalStatus() const {
  if (!status.ok() || findings.empty()) return status;
  const size_t more = findings.size() - 1;
  return absl::FailedPreconditionError(
      absl::StrCat(findings.front().text, more == 0 ? "" : absl::StrCat(" (and ", more, " more)")));
}

int Run(const Options& options) {
  Outcome outcome;
  Ranks ranks(options.meeting, options.config);
  outcome.status = Validation(options, ranks, outcome.figures).Run();
  if (!outcome.status.ok()) ranks.Abort(outcome.status);
  outcome.findings = Judge(outcome.figures, options.thresholds);
  if (ranks.rank() == 0)
    cli::Print(options.json ? JsonReport(options, outcome) : FindingsText(outcome));
  const int exit_status = cli::Finish(outcome.FinalStatus());
  ranks.Leave();
  return exit_status;
}

}  // namespace metaroce::validate
