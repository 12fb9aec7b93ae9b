// The `metaroce` command. This is the only file that includes CLI11, which is slow to compile.

#include <CLI/CLI.hpp>
#include <algorithm>
#include <exception>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "bench/perf/tests.h"
#include "tools/check/command.h"
#include "tools/cli/commands.h"
#include "lib/command/console.h"
#include "tools/cli/flags.h"
#include "lib/command/subcommand.h"
#include "tools/devices/command.h"
#include "tools/ping/command.h"
#include "tools/stat/command.h"

namespace metaroce::cli {
namespace {

constexpr const char* kPerfExamples = R"(Examples:
  metaroce perf write_bw --local -s 1M      both ends on this host
  metaroce perf send_lat                    on the server, and then
  metaroce perf send_lat 10.0.0.2 -s 8      on the client
  metaroce perf write_bw --local --planes 8 --faults loss=0.01 --verify --json

The server takes the test's parameters from its client. Flags win over METAROCE_*
variables, which win over the settings file.)";

constexpr const char* kRunExamples = R"(The program and its arguments follow --. Examples:
  metaroce run -- ibv_devinfo
  metaroce run --planes eth0,eth1 -- ib_write_bw             on the server, and then
  metaroce run --planes eth0,eth1 -- ib_write_bw 10.0.0.2    on the client

The program finds the RoCE device metaroce0. docs/verbs.md has more.)";

constexpr const char* kValidateExamples = R"(Start it once on each host. Examples:
  metaroce validate --rank 0 --ranks 2 --planes eth0,eth1                    on 10.0.0.1, and
  metaroce validate --rank 1 --ranks 2 --planes eth0,eth1 --root 10.0.0.1    on the other
  mpirun -H a,b,c metaroce validate --root a --planes 10.1.0.0/16,10.2.0.0/16 --min-plane 8

Rank 0 prints the results. docs/fabric.md has more.)";

constexpr const char* kSimExamples = R"(Examples, in bench/sim/scenarios:
  metaroce sim incast.toml --controller telemetry,baseline --seeds 5
  metaroce sim plane_death.toml --plot plots
  metaroce sim permutation.toml --set fabric.spines=8 --set traffic.size=8M --set flows=64

docs/congestion.md describes the files and the figures.)";

// Adds options under one heading of the help.
class Group {
 public:
  Group(CLI::App& app, std::string heading) : app_(app), heading_(std::move(heading)) {}

  void Value(const char* names, const char* type, Flag& flag, const char* help) {
    app_.add_option_function<std::string>(
            names, [&flag](const std::string& text) { flag = text; }, help)
        ->type_name(type)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast)
        ->group(heading_);
  }

  void Switch(const char* names, bool& on, const char* help) {
    app_.add_flag_callback(names, [&on] { on = true; }, help)->group(heading_);
  }

 private:
  CLI::App& app_;
  std::string heading_;
};

void AddDevice(CLI::App& command, DeviceFlags& flags) {
  Group device(command, "The device");
  device.Value("--planes", "LIST", flags.planes,
               "Interfaces, addresses, subnets, or a loopback count");
  device.Value("--provider", "NAME", flags.provider, "What carries the packets (udp)");
  device.Value("--faults", "LIST", flags.faults, "Damage packets: loss=0.01,reorder=0.1,seed=7");
  device.Value("--config", "FILE", flags.config_file, "A TOML file of settings");
  command
      .add_option("--set", flags.settings, "Any setting, such as min_rto=500us; may be repeated")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false)
      ->group("The device");
}

CLI::App* AddPerf(CLI::App& app, PerfFlags& flags) {
  CLI::App& perf = *app.add_subcommand("perf", "Measure bandwidth or latency, as perftest does");
  perf.footer(kPerfExamples);
  perf.add_option("TEST", flags.test, bench::TestNames())->type_name("");
  perf.add_option("HOST", flags.host, "The server; without it, be the server")->type_name("");

  Group test(perf, "The test");
  test.Value("-s,--size", "SIZE", flags.size,
             "Message size, such as 1M (65536; latency: 2; atomics: 8)");
  test.Switch("-a,--all", flags.all_sizes, "Every power of two from 2 B to 8 MiB");
  test.Value("-n,--iters", "N", flags.iterations, "Messages for each QP (about a second's)");
  test.Value("-D,--duration", "SECONDS", flags.duration, "Run for a time instead");
  test.Value("-q,--qp", "N", flags.qps, "Queue pairs (1)");
  test.Value("-t,--tx-depth", "N", flags.depth, "Requests pending on each QP (128)");
  test.Value("--working-set", "SIZE", flags.working_set, "QPs share buffers beyond this (256M)");
  test.Switch("-b,--bidirectional", flags.bidirectional, "Both ends send");
  test.Value("-m,--mtu", "BYTES", flags.mtu, "Packet payload, 256 to 8192 (4096)");
  test.Value("-o,--outs", "N", flags.max_reads, "Reads or atomics outstanding on each QP (64)");
  test.Value("-A,--atomic_type", "TYPE", flags.atomic_type,
             "FETCH_AND_ADD (the default) or CMP_AND_SWAP");
  test.Switch("--verify", flags.verify, "Check every byte of every message");
  test.Switch("--json", flags.json, "Print one JSON object instead of the table");

  Group ends(perf, "The two ends");
  ends.Switch("--local", flags.local, "Start both here, as two processes");
  ends.Value("-p,--port", "PORT", flags.port, "The server's TCP port; 0 takes a free one (18515)");
  ends.Value("--bind", "ADDRESS", flags.bind, "Where the server listens (every address)");
  ends.Value("--cpus", "A,B", flags.cpus,
             "The client's and server's CPU, or none (--local: half each)");

  AddDevice(perf, flags.device);
  return &perf;
}

CLI::App* AddRun(CLI::App& app, RunFlags& flags) {
  CLI::App& run = *app.add_subcommand("run", "Run an unmodified verbs program: run -- PROGRAM");
  run.footer(kRunExamples);
  Group options(run, "Options");
  options.Value("--report", "FILE", flags.report, "Append each device's counters, as JSON lines");
  options.Switch("--no-preload", flags.no_preload,
                 "Set only LD_LIBRARY_PATH, which an RPATH beats");
  AddDevice(run, flags.device);
  return &run;
}

CLI::App* AddValidate(CLI::App& app, ValidateFlags& flags) {
  CLI::App& validate = *app.add_subcommand("validate", "Test a cluster, and name what is slow");
  validate.footer(kValidateExamples);
  Group ranks(validate, "The ranks");
  ranks.Value("--rank", "N", flags.rank, "This one, from 0 (as torchrun, mpirun or Slurm says)");
  ranks.Value("--ranks", "N", flags.ranks, "How many there are (likewise)");
  ranks.Value("--root", "HOST", flags.root, "Rank 0's address (MASTER_ADDR, or as Slurm says)");
  ranks.Value("-p,--port", "PORT", flags.port, "Rank 0's TCP port; 0 takes a free one (18516)");
  ranks.Value("--bind", "ADDRESS", flags.bind, "Where rank 0 listens (every address)");
  ranks.Value("--timeout", "SECONDS", flags.timeout, "The longest wait for another rank (180)");

  Group tests(validate, "The tests");
  tests.Value("-t,--tests", "LIST", flags.tests, "Such as p2p,all_reduce (all)");
  tests.Value("-b,--minbytes", "SIZE", flags.min_bytes, "The first size (1K)");
  tests.Value("-e,--maxbytes", "SIZE", flags.max_bytes, "The last size (64M)");
  tests.Value("-f,--stepfactor", "N", flags.factor, "From one size to the next (4)");
  tests.Value("-n,--iters", "N", flags.iterations, "Timed runs of a collective at each size (5)");
  tests.Value("-D,--duration", "SECONDS", flags.duration, "For p2p at each size (0.25)");
  tests.Switch("--tcp", flags.tcp, "Run the collectives over Gloo's TCP, on the first plane");
  tests.Switch("--json", flags.json, "Print one JSON object instead of the tables");

  Group limits(validate, "The thresholds");
  limits.Value("--min-share", "RATIO", flags.min_share, "Of the rate of comparable links (0.5)");
  limits.Value("--min-plane", "GBIT/S", flags.min_plane, "Between two hosts on one plane (0)");
  limits.Value("--min-link", "GBIT/S", flags.min_link, "Between two hosts on all planes (0)");
  limits.Value("--min-busbw", "GB/S", flags.min_busbw, "Of each collective at the last size (0)");

  AddDevice(validate, flags.device);
  return &validate;
}

CLI::App* AddLimit(CLI::App& app, LimitFlags& flags) {
  CLI::App& limit = *app.add_subcommand("limit", "Measure bare UDP or DPDK, to compare with");
  limit.add_option("TEST", flags.test, "bw or lat")->type_name("");
  Group options(limit, "Options");
  options.Value("-D,--duration", "SECONDS", flags.duration, "How long to run (1)");
  options.Value("--provider", "NAME", flags.provider, "udp, or for bw dpdk (udp)");
  options.Value("--working-set", "SIZE", flags.working_set, "The memory that bw goes round (1M)");
  options.Value("--cpus", "A,B", flags.cpus, "The two processes' CPUs, or none (half each)");
  options.Switch("--json", flags.json, "Print one JSON object");
  return &limit;
}

CLI::App* AddSim(CLI::App& app, SimFlags& flags) {
  CLI::App& sim = *app.add_subcommand("sim", "Run scenarios on a simulated multi-plane fabric");
  sim.footer(kSimExamples);
  sim.add_option("SCENARIO", flags.scenarios, "One or more TOML files")->type_name("");
  Group options(sim, "Options");
  options.Value("--seed", "N", flags.seed, "The first seed (1)");
  options.Value("--seeds", "N", flags.seeds, "How many seeds to run (1)");
  options.Value("--controller", "LIST", flags.controllers, "Controllers to run side by side");
  sim.add_option("--set", flags.overrides, "A scenario's key, or any setting; may be repeated")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  options.Switch("--json", flags.json, "Print one JSON object for each scenario");
  options.Switch("--table", flags.table, "Print one Markdown table of all the scenarios");
  options.Value("--plot", "DIR", flags.plot, "Draw each run's goodput and queues over time");
  return &sim;
}

void AddArgument(CLI::App& command, const Argument& argument) {
  Group options(command, argument.names[0] == '-' ? "Options" : "Positionals");
  if (Flag* const* flag = std::get_if<Flag*>(&argument.target)) {
    options.Value(argument.names, argument.type, **flag, argument.help);
  } else if (bool* const* on = std::get_if<bool*>(&argument.target)) {
    options.Switch(argument.names, **on, argument.help);
  } else {
    command
        .add_option(argument.names, *std::get<std::vector<std::string>*>(argument.target),
                    argument.help)
        ->type_name(argument.type)
        ->allow_extra_args(argument.names[0] != '-');
  }
}

const CLI::App* Add(CLI::App& app, const Subcommand& subcommand) {
  CLI::App& command = *app.add_subcommand(subcommand.name, subcommand.summary);
  command.footer(subcommand.footer);
  for (const Argument& argument : subcommand.arguments) AddArgument(command, argument);
  if (subcommand.device != nullptr) AddDevice(command, *subcommand.device);
  return &command;
}

std::string CommandNames(const CLI::App& app) {
  return absl::StrJoin(
      app.get_subcommands({}), ", ",
      [](std::string* out, const CLI::App* command) { *out += command->get_name(); });
}

// Says what `command` would have taken in place of `word`.
absl::Status Unexpected(const CLI::App& command, const std::string& word) {
  if (command.get_parent() == nullptr) {
    return absl::InvalidArgumentError(
        absl::StrCat("unknown ", word.starts_with('-') ? "flag" : "command", " \"", word,
                     "\"; start with ", CommandNames(command), ", --help or --version"));
  }
  if (command.get_name() == "run" && !word.starts_with('-')) {
    return absl::InvalidArgumentError(
        absl::StrCat("put -- before the program, as in: metaroce run -- ", word));
  }
  std::vector<std::string> names;
  for (const CLI::Option* option : command.get_options()) {
    names.push_back(option->get_snames().empty() ? option->get_name()
                                                 : "-" + option->get_snames().front());
  }
  return absl::InvalidArgumentError(
      absl::StrCat(word.starts_with('-') ? "unknown flag \"" : "extra argument \"", word, "\"; ",
                   command.get_name(), " takes ", absl::StrJoin(names, " ")));
}

// Takes what follows "run ... --" off the command line, so that the parser never sees it.
std::vector<std::string> TakeProgram(int& argc, char** argv) {
  if (argc < 2 || std::string_view(argv[1]) != "run") return {};
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  if (dashes == end) return {};
  argc = static_cast<int>(dashes - argv);
  return {dashes + 1, end};
}

int Main(int argc, char** argv) {
  CLI::App app("MetaRoCE 1.0 in user space: reliable RDMA, sprayed over several planes.",
               "metaroce");
  app.set_version_flag("-V,--version", "metaroce " METAROCE_VERSION);
  // Unknown words are kept, for an error that lists the known ones.
  app.allow_extras();
  app.require_subcommand(0, 1);
  RunFlags run_flags = {.program = TakeProgram(argc, argv)};
  PerfFlags perf_flags;
  ValidateFlags validate_flags;
  SimFlags sim_flags;
  LimitFlags limit_flags;
  std::vector<std::pair<const CLI::App*, std::function<int()>>> commands = {
      {app.add_subcommand("demo", "A verified transfer over 8 planes, clean and then with loss"),
       Demo},
      {AddRun(app, run_flags), [&] { return Run(run_flags); }},
      {AddValidate(app, validate_flags), [&] { return ValidateCluster(validate_flags); }},
      {AddPerf(app, perf_flags), [&] { return Perf(perf_flags); }},
      {AddSim(app, sim_flags), [&] { return Sim(sim_flags); }},
      {AddLimit(app, limit_flags), [&] { return Limit(limit_flags); }}};
  for (const auto describe : {DevicesCommands, PingCommands, StatCommands, CheckCommands}) {
    for (const Subcommand& each : describe()) commands.emplace_back(Add(app, each), each.run);
  }
  app.footer("Start with `metaroce demo`. `metaroce COMMAND --help` describes a command.");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    return Refuse(absl::InvalidArgumentError(absl::StrCat(error.what(), "; see --help")));
  }
  if (!app.remaining().empty()) return Refuse(Unexpected(app, app.remaining().front()));
  for (const auto& [command, run] : commands) {
    if (!command->parsed()) continue;
    const std::vector<std::string> extra = command->remaining();
    return extra.empty() ? run() : Refuse(Unexpected(*command, extra.front()));
  }
  return Refuse(absl::InvalidArgumentError(
      absl::StrCat("name a command: ", CommandNames(app), "; --help describes them")));
}

}  // namespace
}  // namespace metaroce::cli

int main(int argc, char** argv) {
  try {
    return metaroce::cli::Main(argc, argv);
  } catch (const std::exception& error) {
    return metaroce::cli::Finish(absl::InternalError(error.what()));
  }
}
