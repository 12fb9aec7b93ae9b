#include "bench/perf/command.h"

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/process/memory.h"
#include "base/status.h"
#include "base/text/text.h"
#include "base/text/units.h"
#include "bench/perf/result.h"
#include "bench/perf/run.h"
#include "lib/command/console.h"
#include "lib/command/device_flags.h"
#include "metaroce/settings.h"

namespace metaroce::bench {
namespace {

constexpr const char* kPerfFooter = R"(Examples:
  metaroce perf write_bw --local -s 1M      both ends on this host
  metaroce perf send_lat                    on the server, and then
  metaroce perf send_lat 10.0.0.2 -s 8      on the client
  metaroce perf write_bw --local --planes 8 --faults loss=0.01 --verify --json

write_lat and send_lat report half a round trip, and read_lat and atomic_lat a whole operation.
The exit status is 1 if the run fails or a byte is wrong, and 2 for a wrong command line.)";

struct PerfFlags {
  PerfOptions options = {};
  cli::DeviceFlags device = {};
  // These are read once the others are known.
  std::string test = {};
  std::optional<std::string> mtu, atomic_type, cpus;
};

cli::FlagGroup TestFlags(PerfFlags& flags) {
  using cli::SwitchFlag, cli::TextFlag, cli::ValueFlag, kinds::Count;
  constexpr cli::Bytes kSize = {{1, kMaxSize}};
  Parameters& test = flags.options.parameters;
  return {
      "The test, which the server takes from its client",
      {TextFlag("TEST", "", flags.test, TestNames() + ". Both ends must name the same."),
       TextFlag("HOST", "", flags.options.ends.host,
                "The server. Without it or --local, be the server, for one client. Either end may "
                "start first."),
       ValueFlag("-s,--size", "SIZE", kSize, test.size,
                 "Of each message; by default 65536, or 2 for latency. An atomic is always 8."),
       SwitchFlag("-a,--all", test.all_sizes,
                  "Every power of two from 2 B to 8 MiB, each on new QPs. Not for atomics."),
       ValueFlag("-n,--iters", "N", Count{1, kMaxIterations}, test.iterations,
                 "Messages or round trips for each QP; by default about a second's worth on a fast "
                 "link, and no more than start within 2 s."),
       ValueFlag("-D,--duration", "TIME", cli::kRunTime, test.duration,
                 "Run each size for this long, in place of --iters."),
       ValueFlag(
           "-q,--qp", "N", Count{1, kMaxQps}, test.qps,
           "Queue pairs in all, raised to one for each thread. A latency test uses a thread's "
           "in turn."),
       ValueFlag(
           "--threads", "N", Count{1, kMaxShards}, test.threads,
           "Threads at each end, each with its share of the QPs, and a shard of its own as far as "
           "the provider and the setting threads allow. With dpdk, give it to the server too."),
       ValueFlag("-t,--tx-depth", "N", Count{1, kMaxDepth}, test.depth,
                 "Requests pending on each QP, lowered to keep 131072 in all, and without --iters "
                 "about half a second of traffic."),
       ValueFlag("--working-set", "SIZE", kSize, test.working_set,
                 "Each QP has a buffer for each direction, and QPs share them beyond this. No "
                 "effect on latency, on atomics, or with --verify."),
       SwitchFlag("-b,--bidirectional", test.bidirectional, "Both ends send. Only for bandwidth."),
       TextFlag("-m,--mtu", "BYTES", flags.mtu,
                "The setting mtu (4096) at both ends: a power of two from 256 to 8192. Packets are "
                "as long as both it and the link allow."),
       ValueFlag("-o,--outs", "N", Count{1, kMaxReads}, test.max_reads,
                 "Reads or atomics outstanding on each QP; by default the setting max_reads (64). "
                 "It raises max_responses to match."),
       TextFlag("-A,--atomic_type", "TYPE", flags.atomic_type,
                "FETCH_AND_ADD (the default) or CMP_AND_SWAP. Either adds one to a counter."),
       SwitchFlag("--verify", test.verify,
                  "Check every byte of every message, which costs speed. Size times QPs must be "
                  "within 1 GiB.")}};
}

absl::Status CheckTest(const PerfFlags& flags, Parameters& parameters) {
  METAROCE_RETURN_IF_ERROR(cli::Require(!flags.test.empty(), "name a test: " + TestNames()));
  METAROCE_ASSIGN_OR_RETURN(parameters.test, FindTest(CanonicalName(flags.test)));
  if (flags.atomic_type) {
    METAROCE_RETURN_IF_ERROR(cli::Require(parameters.test->verb == Verb::kAtomic,
                                          "--atomic_type is for atomic_bw and atomic_lat"));
    const std::string type = absl::AsciiStrToUpper(CanonicalName(*flags.atomic_type));
    parameters.compare_swap = type == "CMP_AND_SWAP";
    if (type != parameters.atomic_type()) {
      return cli::Takes("--atomic_type", "FETCH_AND_ADD or CMP_AND_SWAP", *flags.atomic_type);
    }
  }
  parameters.qps = std::max(parameters.qps, parameters.threads);
  return Validate(parameters);
}

// The header may show an MTU, such as 1416, that the setting does not take.
absl::Status CheckMtu(const std::string& text) {
  Config config;
  const absl::Status status = ApplySetting("mtu", text, config);
  if (status.ok()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(status.message(), "; without --mtu, packets already fill the link, up to ",
                   TransportConfig().mtu));
}

// A server learns the test from its client, and so checks only as it allocates.
absl::Status CheckTestFits(const Parameters& parameters, const Ends& ends) {
  if (ends.server()) return absl::OkStatus();
  constexpr uint64_t kQpBytes = 12 << 10;
  const Plan plan = MakePlan(parameters, Sizes(parameters).back());
  const uint64_t directions = parameters.Sends(Role::kServer) ? 2 : 1;
  return CheckBuffersFit(
      directions * plan.slots * plan.size + parameters.qps * kQpBytes, ends.local ? 2 : 1,
      absl::StrCat("--size ", FormatSize(plan.size), " with --qp ", parameters.qps),
      "lower --size, --qp or --working-set");
}

absl::Status CheckPerfFlags(PerfFlags& flags) {
  PerfOptions& options = flags.options;
  METAROCE_RETURN_IF_ERROR(CheckTest(flags, options.parameters));
  Ends& ends = options.ends;
  if (ends.host == "") ends.host.reset();
  METAROCE_RETURN_IF_ERROR(ends.Check());
  METAROCE_RETURN_IF_ERROR(CheckTestFits(options.parameters, ends));
  METAROCE_ASSIGN_OR_RETURN(options.cpus, ReadCpus(flags.cpus, !ends.server(), !ends.host));
  if (flags.mtu) {
    METAROCE_RETURN_IF_ERROR(CheckMtu(*flags.mtu));
    flags.device.settings.emplace_back("mtu", *flags.mtu);
  }
  METAROCE_RETURN_IF_ERROR(flags.device.ReadConfig(options.config));
  if (options.config.threads == 0 && options.config.provider == "dpdk") {
    options.config.threads = options.parameters.threads;
  }
  if (flags.mtu) options.parameters.mtu = options.config.transport.mtu;
  return absl::OkStatus();
}

class Printer : public Observer {
 public:
  explicit Printer(bool table) : table_(table) {}

  void Connected(const Outcome& outcome) override {
    parameters_ = outcome.parameters;
    cli::ShowProgress("");
    if (table_) cli::Print(TableHeader(outcome));
  }

  void Running(const Plan& plan, uint64_t messages, Duration elapsed) override {
    cli::ShowProgress(ProgressLine(parameters_, plan, messages, elapsed));
  }

  void Measured(const Outcome& outcome) override {
    if (table_) cli::Print(TableLine(parameters_, outcome.results.back()));
  }

  void Ended(const Outcome& outcome) const {
    if (!table_) {
      cli::Print(JsonReport(outcome));
    } else if (parameters_.test != nullptr) {
      cli::Print(TableFooter(outcome));
    }
  }

 private:
  bool table_;
  Parameters parameters_;
};

int Perf(const PerfFlags& flags) {
  Printer printer(/*table=*/!flags.options.ends.json);
  const Outcome outcome = RunPerf(flags.options, printer);
  printer.Ended(outcome);
  return cli::Finish(outcome.status);
}

}  // namespace

cli::Subcommand PerfCommand() {
  const auto flags = std::make_shared<PerfFlags>();
  const cli::Flag cpus = cli::TextFlag("--cpus", "A,B", flags->cpus,
                                       "Pin the client to CPU A and the server to B, or give none. "
                                       "By default --local gives each half of the CPUs.");
  return {.name = "perf",
          .summary = "Measure bandwidth or latency, as perftest does",
          .footer = kPerfFooter,
          .groups = {TestFlags(*flags), flags->options.ends.Group({cpus}),
                     flags->device.Group("By default, this end's address on the TCP connection. "
                                         "With --local and dpdk, a count of memif links (1).")},
          .check = [flags] { return CheckPerfFlags(*flags); },
          .run = [flags] { return Perf(*flags); }};
}

}  // namespace metaroce::bench
