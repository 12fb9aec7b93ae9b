#include "tools/validate/command.h"

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/process/memory.h"
#include "base/status.h"
#include "base/text/text.h"
#include "base/text/units.h"
#include "lib/command/device_flags.h"
#include "tools/validate/options.h"
#include "tools/validate/run.h"

namespace metaroce::validate {
namespace {

using cli::SwitchFlag, cli::TextFlag, cli::ValueFlag, kinds::Count;

constexpr uint64_t kLargestSize = 1 << 30;

constexpr const char* kValidateFooter = R"(Start it once on each host. Examples:
  metaroce validate --rank 0 --ranks 2 --planes eth0,eth1                    on 10.0.0.1, and
  metaroce validate --rank 1 --ranks 2 --planes eth0,eth1 --root 10.0.0.1    on the other
  mpirun -H a,b,c metaroce validate --root a --planes 10.1.0.0/16,10.2.0.0/16 --min-plane 8

Rank 0 prints the results. Every rank exits with 0 for a pass, 1 for a failure, and 2 for a wrong
command line. Wrong data or a failed link always fails.)";

struct ValidateFlags {
  Options options = {};
  cli::DeviceFlags device = {};
  Launched launched = AskLauncher(std::getenv);  // The flags overwrite it.
  std::optional<uint64_t> min_bytes = {};
  std::optional<std::string> max_bytes = {};
};

// Bus bandwidth is in GB/s, as in nccl-tests. A unit of bits is refused.
struct Gigabytes : kinds::Real {
  static absl::StatusOr<double> Parse(absl::string_view text) {
    text = Trim(text);
    for (const char* unit : {"GB/s", "GB/S", "gb/s", "GBps", "GB", "gb", "G", "g"}) {
      if (absl::ConsumeSuffix(&text, unit)) break;
    }
    return Real::Parse(text);
  }
};

cli::FlagGroup RankFlags(ValidateFlags& flags) {
  Meeting& meeting = flags.options.meeting;
  return {
      "The ranks",
      {TextFlag("--rank", "N", flags.launched.rank,
                "This one, from 0. By default RANK, OMPI_COMM_WORLD_RANK, PMI_RANK or "
                "SLURM_PROCID: the first that is set."),
       TextFlag("--ranks", "N", flags.launched.ranks,
                absl::StrCat(
                    "How many there are, from 2 to ", kMaxRanks,
                    ". By default WORLD_SIZE, OMPI_COMM_WORLD_SIZE, PMI_SIZE or SLURM_NTASKS.")),
       TextFlag("--root", "HOST", flags.launched.root,
                "Rank 0's address. By default MASTER_ADDR, or the first node of "
                "SLURM_STEP_NODELIST. mpirun does not give it."),
       ValueFlag("-p,--port", "PORT", Count{0, UINT16_MAX}, meeting.port,
                 "Rank 0's TCP port; MASTER_PORT is not used. With 0 it picks a free one, and "
                 "prints it."),
       TextFlag("--bind", "ADDRESS", meeting.bind,
                "Where rank 0 listens; by default every address. Without psp_key_file, it serves "
                "anyone."),
       ValueFlag("--timeout", "TIME", cli::kRunTime, meeting.timeout,
                 "The longest wait for the other ranks, at the start and at each step.")}};
}

cli::FlagGroup SweepFlags(ValidateFlags& flags) {
  Sweeps& sweeps = flags.options.sweeps;
  const auto read_tests = [&sweeps](const std::string& /*name*/, const std::string& text) {
    return ChooseTests(absl::StrJoin(SplitList(CanonicalName(text)), ","), sweeps);
  };
  return {
      "The tests",
      {{"-t,--tests", "LIST",
        "Some of p2p, all_reduce, all_gather, reduce_scatter, broadcast and all_to_all, between "
        "commas; by default all. All but p2p need Gloo.",
        read_tests},
       ValueFlag("-b,--minbytes", "SIZE", cli::Bytes{{1, kLargestSize}}, flags.min_bytes,
                 "The first size; by default 1K."),
       TextFlag("-e,--maxbytes", "SIZE", flags.max_bytes,
                "The last size, up to 1G; by default 64M. p2p stops at 1M. A rank holds two or "
                "three buffers of this size."),
       ValueFlag("-f,--stepfactor", "N", Count{2, 1 << 20}, sweeps.factor,
                 "The ratio of one size to the one before."),
       ValueFlag("-n,--iters", "N", Count{1, 1'000'000}, sweeps.iterations,
                 "Timed runs of a collective at each size."),
       ValueFlag("-D,--duration", "TIME", cli::kRunTime, sweeps.duration, "Of p2p at each size."),
       SwitchFlag("--tcp", sweeps.tcp,
                  "Run the collectives over Gloo's TCP, on the first plane, to compare with."),
       SwitchFlag("--json", flags.options.json, "Print one JSON object instead of the tables.")}};
}

cli::FlagGroup ThresholdFlags(Thresholds& least) {
  constexpr kinds::Rate kRate = {0, 1'000'000};
  return {"What passes, at the last size",
          {ValueFlag("--min-share", "RATIO", kinds::Real{0, 1}, least.share,
                     "A link's rate over the upper quartile of comparable links. Give 0 where "
                     "planes differ by design, or ranks share a host."),
           ValueFlag("--min-plane", "GBIT/S", kRate, least.plane_gbps,
                     "Between two hosts on one plane."),
           ValueFlag("--min-link", "GBIT/S", kRate, least.link_gbps,
                     "Between two hosts on all planes together."),
           ValueFlag("--min-busbw", "GB/S", Gigabytes{{0, 1'000'000}}, least.bus_gbytes_per_s,
                     "The bus bandwidth of each collective, in gigabytes a second."),
           ValueFlag("--max-loss", "RATIO", kinds::Real{0, 1}, least.loss,
                     "The most round trips that an idle plane may lose, as for ping.")}};
}

absl::Status CheckMeeting(const Launched& launched, Meeting& out) {
  METAROCE_RETURN_IF_ERROR(
      cli::Require(launched.rank && launched.ranks,
                   "give --rank and --ranks, or start this with mpirun, torchrun or srun"));
  METAROCE_RETURN_IF_ERROR(
      cli::ReadValue("--ranks", *launched.ranks, Count{2, kMaxRanks}, out.size));
  METAROCE_RETURN_IF_ERROR(
      cli::ReadValue("--rank", *launched.rank, Count{0, out.size - 1ULL}, out.rank));
  out.root = launched.root.value_or("");
  METAROCE_RETURN_IF_ERROR(
      cli::Require(out.rank == 0 || !out.root.empty(), "give rank 0's address with --root"));
  return cli::Require(out.rank == 0 || out.port != 0, "only rank 0 can have --port 0");
}

absl::Status CheckValidateFlags(ValidateFlags& flags) {
  METAROCE_RETURN_IF_ERROR(CheckMeeting(flags.launched, flags.options.meeting));
  // If only one end of the range is given, the other's default yields to it.
  Sweeps& sweeps = flags.options.sweeps;
  sweeps.max_bytes = std::max(sweeps.max_bytes, flags.min_bytes.value_or(1));
  if (flags.max_bytes) {
    const cli::Bytes sizes = {{flags.min_bytes.value_or(1), kLargestSize}};
    METAROCE_RETURN_IF_ERROR(
        cli::ReadValue("--maxbytes", *flags.max_bytes, sizes, sweeps.max_bytes));
  }
  sweeps.min_bytes = flags.min_bytes.value_or(std::min(sweeps.min_bytes, sweeps.max_bytes));
  if (!sweeps.collectives.empty()) {
    METAROCE_RETURN_IF_ERROR(CheckBuffersFit(
        3 * sweeps.max_bytes, 1, "--maxbytes " + FormatSize(sweeps.max_bytes), "lower it"));
  }
  METAROCE_RETURN_IF_ERROR(flags.device.ReadConfig(flags.options.config));
  return cli::Require(
      flags.options.config.progress == Progress::kAutomatic,
      "a rank must answer while it waits for the others; give --set progress=automatic");
}

}  // namespace

cli::Subcommand ValidateCommand() {
  const auto flags = std::make_shared<ValidateFlags>();
  return {
      .name = "validate",
      .summary = "Test a cluster, and name what is slow",
      .footer = kValidateFooter,
      .groups = {RankFlags(*flags), SweepFlags(*flags), ThresholdFlags(flags->options.thresholds),
                 flags->device.Group("By default, this rank's address on the TCP connection.")},
      .check = [flags] { return CheckValidateFlags(*flags); },
      .run = [flags] { return Run(flags->options); }};
}

}  // namespace metaroce::validate
