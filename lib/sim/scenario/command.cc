#include "lib/sim/scenario/command.h"

#include <memory>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/text/text.h"
#include "lib/command/console.h"
#include "lib/sim/scenario/report.h"
#include "metaroce/settings.h"

namespace metaroce::scenario {
namespace {

constexpr Duration kProgressInterval = std::chrono::milliseconds(200);

struct SimFlags {
  Controllers own_controllers = {};
  std::vector<std::string> files = {};
  uint64_t first_seed = 1;
  uint64_t seeds = 1;
  std::optional<std::string> controllers = {};
  std::vector<std::string> overrides = {};
  bool json = false;
  bool table = false;
  std::optional<std::string> plot = {};
  // For each file, the scenario under each controller.
  std::vector<std::vector<Scenario>> scenarios = {};
};

// Reads every file first, so that a mistake in the last does not wait for all the others to run.
absl::Status ReadScenarios(const std::string& default_scenario, SimFlags& flags) {
  METAROCE_RETURN_IF_ERROR(
      cli::Require(!flags.files.empty() || !default_scenario.empty(),
                   "name a scenario file, such as bench/sim/scenarios/incast.toml"));
  METAROCE_RETURN_IF_ERROR(
      cli::Require(!flags.json || !flags.table, "give --json or --table, not both"));
  std::vector<std::vector<std::string>> variants;
  if (!flags.controllers) {
    variants.push_back(flags.overrides);
  } else {
    for (const absl::string_view name : absl::StrSplit(*flags.controllers, ',')) {
      Config config;
      METAROCE_RETURN_IF_ERROR(
          From("--controller", ApplySetting("congestion_control", std::string(name), config)));
      variants.emplace_back(flags.overrides).push_back(absl::StrCat("congestion_control=", name));
    }
  }
  flags.scenarios.resize(std::max<size_t>(flags.files.size(), 1));
  for (size_t i = 0; i < flags.scenarios.size(); ++i) {
    for (const std::vector<std::string>& overrides : variants) {
      METAROCE_ASSIGN_OR_RETURN(flags.scenarios[i].emplace_back(),
                                flags.files.empty() ? ParseScenario(default_scenario, overrides)
                                                    : ReadScenario(flags.files[i], overrides));
    }
  }
  return absl::OkStatus();
}

// `failure` keeps the first run whose traffic failed, which does not stop the others.
absl::StatusOr<Trial> RunTrial(const Scenario& scenario, const SimFlags& flags,
                               const std::optional<Plotter>& plotter, absl::Status& failure) {
  Trial trial = {scenario.config.transport.congestion_control};
  for (uint64_t seed = flags.first_seed; seed < flags.first_seed + flags.seeds; ++seed) {
    const std::string name = absl::StrCat(ShortName(scenario), "-", trial.controller, "-", seed);
    Time shown = {};
    const auto show = [&](Duration now) {
      if (Now() - shown < kProgressInterval) return;
      shown = Now();
      cli::ShowProgress(absl::StrFormat("%s: %.3f ms", name, Seconds(now) * 1e3));
    };
    METAROCE_ASSIGN_OR_RETURN(
        Result result,
        RunScenario(scenario,
                    {.seed = seed, .controllers = flags.own_controllers, .on_progress = show}));
    failure.Update(
        From(absl::StrCat(scenario.name, ", ", trial.controller, ", seed ", seed), result.status));
    if (plotter) METAROCE_RETURN_IF_ERROR(plotter->Plot(name, result.series));
    result.series = {};
    trial.runs.push_back(std::move(result));
  }
  return trial;
}

absl::Status RunAll(const SimFlags& flags) {
  std::optional<Plotter> plotter;
  if (flags.plot) {
    METAROCE_ASSIGN_OR_RETURN(plotter, Plotter::Open(*flags.plot));
  }
  if (flags.table) cli::Print(MarkdownHeader());
  const auto report = flags.json ? JsonReport : flags.table ? MarkdownRows : Summary;
  absl::Status failure;
  for (const std::vector<Scenario>& scenarios : flags.scenarios) {
    std::vector<Trial> trials;
    for (const Scenario& scenario : scenarios) {
      METAROCE_ASSIGN_OR_RETURN(trials.emplace_back(), RunTrial(scenario, flags, plotter, failure));
    }
    cli::Print(report(scenarios[0], trials));
  }
  return failure;
}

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
  if (!controllers.empty()) flags->controllers = own_names + "telemetry,baseline";
  const cli::FlagGroup options = {
      "Options",
      {TextFlag("SCENARIO", "", flags->files, "One or more TOML files."),
       ValueFlag("--seed", "N", kinds::Count{0, UINT32_MAX}, flags->first_seed, "The first seed."),
       ValueFlag("--seeds", "N", kinds::Count{1, 1000}, flags->seeds,
                 "How many seeds to run. Several give the median and the range."),
       TextFlag("--controller", "LIST", flags->controllers,
                "Controllers to run and show side by side, between commas. Default: " +
                    flags->controllers.value_or("the scenario's, or else telemetry") + "."),
       TextFlag("--set", "KEY=VALUE", flags->overrides,
                "Change the scenario: fabric.spines=8, traffic.size=8M (in every [[traffic]]), "
                "fault.1.at=2ms (in the second [[fault]]), or a setting such as flows=64. An empty "
                "value removes the key. It may be repeated."),
       SwitchFlag("--json", flags->json, "Print one JSON object on one line for each scenario."),
       SwitchFlag("--table", flags->table, "Print one Markdown table of all the scenarios."),
       TextFlag("--plot", "DIR", flags->plot,
                "For each run, draw each plane's goodput and queue depth over time, and write the "
                "data as JSON. It needs python3 with matplotlib.")}};
  return {.summary = "Run scenarios on a simulated multi-plane fabric",
          .groups = {options},
          .check = [=] { return ReadScenarios(default_scenario, *flags); },
          .run = [flags] { return cli::Finish(RunAll(*flags)); }};
}

int Main(int argc, char** argv, const Controllers& controllers,
         const std::string& default_scenario) {
  return cli::Main(argc, argv, ScenarioCommand(controllers, default_scenario));
}

}  // namespace metaroce::scenario
