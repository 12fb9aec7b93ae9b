#include <algorithm>
#include <cmath>
#include <string>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "bench/perf/run.h"
#include "tools/cli/commands.h"
#include "lib/command/console.h"

namespace metaroce::cli {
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
    ShowProgress(absl::StrFormat("  %d MiB", messages * plan.size / kMiB));
  }
};

std::string Describe(const bench::Outcome& outcome) {
  const bench::Result& result = outcome.results.back();
  std::string text = absl::StrFormat(
      "  goodput          %.2f Gbit/s\n"
      "  verified         %d MiB, every byte right\n"
      "  retransmissions  %d of %d packets\n",
      result.goodput_gbps(), result.messages() * result.plan.size / kMiB,
      result.Total(&Counters::retransmissions), result.Total(&Counters::data_packets_sent));
  for (size_t plane = 0; plane < outcome.planes.size(); ++plane) {
    const double share = result.PlaneShare(plane);
    const auto length = static_cast<size_t>(std::ceil(share * kPlanes * kEvenBar));
    absl::StrAppendFormat(&text, "  plane %d  %5.1f%%  %s\n", plane, share * 100,
                          std::string(std::min(length, size_t{3} * kEvenBar), '#'));
  }
  return text;
}

// The environment is left out, so that the demo is the same everywhere.
absl::Status Transfer(const char* title, const Faults& faults, const bench::Cpus& cpus) {
  bench::PerfOptions options;
  options.parameters = {.size = kMiB, .duration = kDuration, .verify = true};
  options.config.planes = {std::to_string(kPlanes)};
  options.config.faults = faults;
  options.local = true;
  options.cpus = cpus;
  METAROCE_ASSIGN_OR_RETURN(options.parameters.test, bench::FindTest("write_bw"));
  Print(absl::StrFormat("\n%s\n", title));
  ProgressPrinter printer;
  const bench::Outcome outcome = bench::RunPerf(options, printer);
  if (outcome.status.ok()) Print(Describe(outcome));
  return outcome.status;
}

}  // namespace

int Demo() {
  Print(absl::StrFormat("RDMA Writes of 1 MiB between two processes, over %d loopback planes\n",
                        kPlanes));
  // Once, because a transfer leaves this process on the client's half.
  const bench::Cpus cpus = bench::SplitCpus();
  absl::Status status = Transfer("Clean network", {}, cpus);
  if (status.ok())
    status = Transfer("1% loss and 10% reordering", {.loss = 0.01, .reorder = 0.1}, cpus);
  return Finish(status);
}

}  // namespace metaroce::cli
