#include "tools/demo/command.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "base/text/table.h"
#include "bench/perf/run.h"
#include "lib/command/console.h"

namespace metaroce::demo {
namespace {

constexpr uint64_t kMiB = uint64_t{1} << 20;
// A time rather than an amount, so that the demo takes as long on a slow machine as on a fast one.
constexpr Duration kDuration = std::chrono::seconds(1);
constexpr int kPlanes = 8;
// The length of a bar that has exactly its even share.
constexpr int kEvenBar = 20;

class ProgressPrinter : public bench::Observer {
 public:
  void Running(const bench::Plan& plan, uint64_t messages, Duration /*elapsed*/) override {
    cli::ShowProgress(absl::StrFormat("  %d MiB", messages * plan.size / kMiB));
  }
};

std::string Describe(const bench::Outcome& outcome) {
  const bench::Result& result = outcome.results.back();
  const TableRows totals = {
      {"goodput", Fixed(result.goodput_gbps(), 2) + " Gbit/s"},
      {"verified",
       absl::StrCat(result.messages() * result.plan.size / kMiB, " MiB, every byte right")},
      {"retransmissions", absl::StrCat(result.Total(&Counters::retransmissions), " of ",
                                       result.Total(&Counters::data_packets_sent), " packets")}};
  TableRows planes;
  for (size_t plane = 0; plane < outcome.planes.size(); ++plane) {
    const double share = result.PlaneShare(plane);
    const auto length = static_cast<size_t>(std::ceil(share * kPlanes * kEvenBar));
    planes.push_back({absl::StrCat("plane ", plane), Fixed(share * 100, 1) + "%",
                      std::string(std::min(length, size_t{3} * kEvenBar), '#')});
  }
  return FormatTable(totals, {.indent = "  "}) +
         FormatTable(planes, {.align = "lrl", .indent = "  ", .widths = {0, 6}});
}

// The environment is left out, so that the demo is the same everywhere.
absl::Status Transfer(const char* title, const Faults& faults, const bench::Cpus& cpus) {
  bench::PerfOptions options;
  options.parameters = {.size = kMiB, .duration = kDuration, .verify = true};
  options.config.planes = {std::to_string(kPlanes)};
  options.config.faults = faults;
  options.ends.local = true;
  options.cpus = cpus;
  METAROCE_ASSIGN_OR_RETURN(options.parameters.test, bench::FindTest("write_bw"));
  cli::Print(absl::StrFormat("\n%s\n", title));
  ProgressPrinter printer;
  const bench::Outcome outcome = bench::RunPerf(options, printer);
  if (outcome.status.ok()) cli::Print(Describe(outcome));
  return outcome.status;
}

int Demo() {
  cli::Print(absl::StrFormat(
      "RDMA Writes of 1 MiB between two processes, over %d loopback planes\n", kPlanes));
  // Once, because a transfer leaves this process on the client's half.
  const bench::Cpus cpus = bench::SplitCpus();
  absl::Status status = Transfer("Clean network", {}, cpus);
  if (status.ok())
    status = Transfer("1% loss and 10% reordering", {.loss = 0.01, .reorder = 0.1}, cpus);
  return cli::Finish(status);
}

}  // namespace

cli::Subcommand DemoCommand() {
  return {.name = "demo",
          .summary = "A verified transfer over 8 planes, clean and then with loss",
          .footer =
              "It runs `perf write_bw --local -s 1M -D 1 --planes 8 --verify` twice, and "
              "ignores\nMETAROCE_* variables.",
          .run = Demo};
}

}  // namespace metaroce::demo
