#include "lib/sim/scenario/command.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/text/text.h"
#include "base/text/units.h"
#include "lib/command/console.h"
#include "lib/sim/scenario/plot.h"
#include "lib/sim/scenario/report.h"
#include "lib/sim/scenario/sweep.h"
#include "metaroce/settings.h"

namespace metaroce::scenario {
namespace {

constexpr Duration kProgressInterval = std::chrono::milliseconds(200);

// A file, with one of a sweep's values.
struct Case {
  std::string name = {};  // It differs from every other file's.
  std::string value = {};
  std::vector<Scenario> scenarios = {};  // Under each controller.
};

struct SimFlags {
  Controllers own_controllers = {};
  std::optional<std::string> default_controllers = {};
  std::vector<std::string> files = {};
  uint64_t first_seed = 1;
  uint64_t seeds = 1;
  std::optional<std::string> controllers = {};
  std::vector<std::string> overrides = {};
  std::optional<Sweep> sweep = {};
  bool json = false;
  bool table = false;
  std::optional<std::string> plot = {};
  std::vector<Case> cases = {};
};

// The overrides for each controller.
absl::StatusOr<std::vector<std::vector<std::string>>> VariantsOf(const SimFlags& flags) {
  const std::string key = flags.sweep ? CanonicalName(flags.sweep->key) : "";
  const bool swept = absl::StripPrefix(key, "settings.") == "congestion_control";
  METAROCE_RETURN_IF_ERROR(cli::Require(
      !swept || !flags.controllers, "give --controller or --sweep congestion_control, not both"));
  const auto& names = flags.controllers ? flags.controllers : flags.default_controllers;
  if (swept || !names) return std::vector<std::vector<std::string>>(1, flags.overrides);
  std::vector<std::vector<std::string>> variants;
  for (const absl::string_view name : absl::StrSplit(*names, ',')) {
    Config config;
    METAROCE_RETURN_IF_ERROR(
        From("--controller", ApplySetting("congestion_control", std::string(name), config)));
    variants.emplace_back(flags.overrides).push_back(absl::StrCat("congestion_control=", name));
  }
  return variants;
}

absl::StatusOr<Scenario> ReadOne(const SimFlags& flags, const std::string& source,
                                 const std::vector<std::string>& overrides,
                                 const std::string& value) {
  const auto read = flags.files.empty() ? ParseScenario : ReadScenario;
  if (!flags.sweep) {
    METAROCE_ASSIGN_OR_RETURN(Scenario scenario, read(source, overrides, ""));
    METAROCE_RETURN_IF_ERROR(CheckRunnable(scenario, flags.own_controllers));
    return scenario;
  }
  const std::string swept = flags.sweep->key + "=" + value;
  absl::StatusOr<Scenario> scenario = read(source, overrides, swept);
  const absl::Status status =
      scenario.ok() ? CheckSetUp(*scenario, flags.own_controllers) : scenario.status();
  if (status.ok()) return scenario;
  // The value may be what makes another key wrong.
  return absl::StartsWith(status.message(), "--sweep")
             ? status
             : absl::Status(status.code(),
                            absl::StrCat(status.message(), " (with ", Quote(swept), ")"));
}

// Reads every file first, so that a mistake in the last does not wait for all the others to run.
absl::Status ReadCases(const std::string& default_scenario, SimFlags& flags) {
  if (flags.files.empty() && default_scenario.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "name a scenario file, such as bench/sim/scenarios/incast.toml",
        flags.plot ? "; --plot took " + Quote(*flags.plot) + " as the directory to draw in" : ""));
  }
  METAROCE_RETURN_IF_ERROR(
      cli::Require(!flags.json || !flags.table, "give --json or --table, not both"));
  METAROCE_ASSIGN_OR_RETURN(const auto variants, VariantsOf(flags));
  const std::vector values = flags.sweep ? flags.sweep->values : std::vector<std::string>(1);
  std::map<std::string, size_t> names;
  for (const std::string& source :
       flags.files.empty() ? std::vector{default_scenario} : flags.files) {
    for (const std::string& value : values) {
      Case& next = flags.cases.emplace_back(Case{.value = value});
      for (const std::vector<std::string>& overrides : variants) {
        METAROCE_ASSIGN_OR_RETURN(next.scenarios.emplace_back(),
                                  ReadOne(flags, source, overrides, value));
      }
      next.name = ShortName(next.scenarios[0]);
      const size_t namesakes = names[next.name]++ / values.size();
      if (namesakes > 0) absl::StrAppend(&next.name, " (", namesakes + 1, ")");
    }
  }
  return absl::OkStatus();
}

// Runs the cases, and prints and draws their results.
class Batch {
 public:
  explicit Batch(const SimFlags& flags) : flags_(flags) {}

  absl::Status Run() {
    if (flags_.plot) {
      METAROCE_ASSIGN_OR_RETURN(plotter_, Plotter::Open(*flags_.plot));
    }
    METAROCE_RETURN_IF_ERROR(flags_.sweep ? RunSweep(*flags_.sweep) : RunEach());
    return failure_;
  }

 private:
  absl::Status RunEach() {
    if (flags_.table) cli::Print(MarkdownHeader());
    for (const Case& one : flags_.cases) {
      METAROCE_ASSIGN_OR_RETURN(const std::vector<Trial> trials, RunCase(one));
      const Scenario& scenario = one.scenarios[0];
      cli::Print(flags_.json    ? JsonReport(scenario, trials)
                 : flags_.table ? MarkdownRows(scenario, trials)
                                : Summary(scenario, trials));
    }
    return absl::OkStatus();
  }

  absl::Status RunSweep(const Sweep& sweep) {
    std::vector<SweepRow> rows;
    for (const Case& one : flags_.cases) {
      METAROCE_ASSIGN_OR_RETURN(std::vector<Trial> trials, RunCase(one));
      if (flags_.json) cli::Print(JsonReport(one.scenarios[0], trials, sweep.key, one.value));
      for (Trial& trial : trials) rows.push_back({one.name, one.value, std::move(trial)});
    }
    if (!flags_.json) cli::Print((flags_.table ? SweepMarkdown : SweepSummary)(sweep, rows));
    if (!plotter_) return absl::OkStatus();
    const std::string name = HasSeveralScenarios(rows) ? "scenarios" : rows[0].scenario;
    // A profile's name, which may be part of the key, can have any character.
    return plotter_
        ->Plot(absl::StrCat(name, "-sweep-", absl::StrReplaceAll(sweep.key, {{"/", "_"}})),
               JsonSweep(Title(name, SeedsOf(rows[0].trial)), sweep, rows))
        .status();
  }

  absl::StatusOr<std::vector<Trial>> RunCase(const Case& one) {
    std::vector<Trial> trials;
    trials.reserve(one.scenarios.size());
    for (const Scenario& scenario : one.scenarios) {
      trials.push_back({scenario.config.transport.congestion_control});
    }
    for (uint64_t seed = flags_.first_seed; seed < flags_.first_seed + flags_.seeds; ++seed) {
      const std::string title = Title(one.name, absl::StrCat("seed ", seed));
      std::vector<std::string> files;
      for (size_t i = 0; i < trials.size(); ++i) {
        const std::string& controller = trials[i].controller;
        METAROCE_ASSIGN_OR_RETURN(Result result, RunOnce(one, one.scenarios[i], seed));
        if (draws_runs()) {
          METAROCE_ASSIGN_OR_RETURN(
              files.emplace_back(),
              plotter_->Plot(absl::StrCat(one.name, "-", controller, "-", seed),
                             JsonSeries(title, controller, result.series)));
        }
        result.series = {};
        trials[i].runs.push_back(std::move(result));
      }
      if (files.size() < 2) continue;
      METAROCE_RETURN_IF_ERROR(
          plotter_->Plot(absl::StrCat(one.name, "-", seed), JsonSideBySide(title, files)).status());
    }
    return trials;
  }

  absl::StatusOr<Result> RunOnce(const Case& one, const Scenario& scenario, uint64_t seed) {
    const std::string which =
        absl::StrCat(flags_.sweep ? absl::StrCat(", ", flags_.sweep->key, "=", one.value) : "",
                     ", ", scenario.config.transport.congestion_control, ", seed ", seed);
    Time shown = {};
    for (const std::string& warning : scenario.warnings) Warn(warning);
    const auto show = [&](Duration now) {
      if (Now() - shown < kProgressInterval) return;
      shown = Now();
      cli::ShowProgress(absl::StrFormat("%s%s: %.3f ms", one.name, which, Seconds(now) * 1e3));
    };
    METAROCE_ASSIGN_OR_RETURN(Result result,
                              RunScenario(scenario, {.seed = seed,
                                                     .controllers = flags_.own_controllers,
                                                     .on_progress = show,
                                                     .sample_qps = draws_runs()}));
    failure_.Update(From(scenario.name + which, result.status));
    if (result.verified()) WarnOfLateFaults(scenario, result);
    return result;
  }

  // Only a run tells when traffic of a given size ends.
  void WarnOfLateFaults(const Scenario& scenario, const Result& result) {
    const Duration start = std::ranges::min_element(scenario.traffic, {}, &Traffic::start)->start;
    for (const Fault& fault : scenario.faults) {
      if (fault.at < start + result.elapsed) continue;
      Warn(absl::StrCat(fault.source, ": the traffic ended before this fault began at ",
                        FormatDuration(fault.at)));
    }
  }

  void Warn(const std::string& text) {
    if (warned_.insert(text).second) cli::PrintNote("metaroce: warning: " + Printable(text));
  }

  std::string Title(const std::string& name, const std::string& seeds) const {
    std::string title = name;
    for (const std::string& assignment : flags_.overrides)
      absl::StrAppend(&title, ", ", assignment);
    return absl::StrCat(title, ", ", seeds);
  }

  bool draws_runs() const { return plotter_ && !flags_.sweep; }

  const SimFlags& flags_;
  std::optional<Plotter> plotter_;
  std::set<std::string> warned_;
  absl::Status failure_;  // Of the first run whose traffic failed, which does not stop the others.
};

}  // namespace

cli::Subcommand ScenarioCommand(const Controllers& controllers,
                                const std::string& default_scenario) {
  using cli::SwitchFlag, cli::TextFlag, cli::ValueFlag;
  const auto flags = std::make_shared<SimFlags>();
  std::string own_names;
  for (const auto& [name, factory] : controllers) {
    // The setting congestion_control is read in lower case.
    flags->own_controllers[absl::AsciiStrToLower(name)] = factory;
    own_names += name + ",";
  }
  if (!controllers.empty()) flags->default_controllers = own_names + "telemetry,baseline";
  const auto read_sweep = [flags](const std::string& /*name*/, const std::string& text) {
    METAROCE_RETURN_IF_ERROR(
        cli::Require(!flags->sweep, "a sweep is over one key; give --sweep once"));
    METAROCE_ASSIGN_OR_RETURN(flags->sweep, ParseSweep(text));
    return absl::OkStatus();
  };
  const cli::FlagGroup options = {
      "Options",
      {TextFlag("SCENARIO", "", flags->files, "One or more TOML files."),
       ValueFlag("--seed", "N", kinds::Count{0, UINT32_MAX}, flags->first_seed, "The first seed."),
       ValueFlag("--seeds", "N", kinds::Count{1, 1000}, flags->seeds,
                 "How many seeds to run. Several give the median and the range."),
       TextFlag("--controller", "LIST", flags->controllers,
                "Controllers to run and show side by side, between commas. Default: " +
                    flags->default_controllers.value_or("the scenario's, or else telemetry") + "."),
       TextFlag("--set", "KEY=VALUE", flags->overrides,
                "Change the scenario: fabric.spines=8, traffic.size=8M (in every [[traffic]]), "
                "fault.1.at=2ms (in the second [[fault]]), or a setting such as flows=64. An empty "
                "value removes the key. It may be repeated."),
       {"--sweep", "KEY=LIST",
        "Run with each of the values between commas, for any key that --set takes, and give one "
        "table and one plot. A value with commas of its own goes in square brackets.",
        read_sweep, /*repeats=*/true},
       SwitchFlag("--json", flags->json,
                  "Print one JSON object on one line for each scenario and swept value."),
       SwitchFlag("--table", flags->table, "Print one Markdown table of all the scenarios."),
       TextFlag(
           "--plot", "DIR", flags->plot,
           "Draw each run's goodput, windows, RTTs and queues over time, or else the sweep, and "
           "write the data as JSON. No picture replaces another. It needs python3 with "
           "matplotlib.")}};
  return {.summary = "Run scenarios on a simulated multi-plane fabric",
          .groups = {options},
          .check = [=] { return ReadCases(default_scenario, *flags); },
          .run = [flags] { return cli::Finish(Batch(*flags).Run()); }};
}

int Main(int argc, char** argv, const Controllers& controllers,
         const std::string& default_scenario) {
  return cli::Main(argc, argv, ScenarioCommand(controllers, default_scenario));
}

}  // namespace metaroce::scenario
