#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/clock.h"
#include "base/status.h"
#include "base/text/text.h"
#include "lib/sim/scenario/plot.h"
#include "lib/sim/scenario/report.h"
#include "lib/sim/scenario/run.h"
#include "metaroce/settings.h"
#include "tools/cli/commands.h"
#include "lib/command/console.h"
#include "tools/cli/options.h"

namespace metaroce::cli {
namespace {

namespace sim = bench::sim;

constexpr Duration kProgressInterval = std::chrono::milliseconds(200);

struct Plan {
  Seeds seeds = {};
  // For each file, the scenario under each controller.
  std::vector<std::vector<sim::Scenario>> files = {};
};

// Reads every file first, so that a mistake in the last does not wait for all the others to run.
absl::StatusOr<Plan> ReadPlan(const SimFlags& flags) {
  Plan plan;
  if (flags.scenarios.empty()) {
    return absl::InvalidArgumentError(
        "name a scenario file, such as bench/sim/scenarios/incast.toml");
  }
  if (flags.json && flags.table)
    return absl::InvalidArgumentError("give --json or --table, not both");
  METAROCE_ASSIGN_OR_RETURN(plan.seeds, ReadSeeds(flags));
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
  for (const std::string& path : flags.scenarios) {
    std::vector<sim::Scenario>& scenarios = plan.files.emplace_back();
    for (const std::vector<std::string>& overrides : variants) {
      METAROCE_ASSIGN_OR_RETURN(scenarios.emplace_back(), sim::ReadScenario(path, overrides));
    }
  }
  return plan;
}

// `failure` keeps the first run whose traffic failed, which does not stop the others.
absl::StatusOr<sim::Trial> RunTrial(const sim::Scenario& scenario, const Plan& plan,
                                    const std::optional<sim::Plotter>& plotter,
                                    absl::Status& failure) {
  sim::Trial trial = {scenario.config.transport.congestion_control};
  for (uint64_t seed = plan.seeds.first; seed < plan.seeds.first + plan.seeds.count; ++seed) {
    const std::string name =
        absl::StrCat(sim::ShortName(scenario), "-", trial.controller, "-", seed);
    Time shown = {};
    const auto show = [&](Duration now) {
      if (bench::Now() - shown < kProgressInterval) return;
      shown = bench::Now();
      ShowProgress(absl::StrFormat("%s: %.3f ms", name, bench::Seconds(now) * 1e3));
    };
    METAROCE_ASSIGN_OR_RETURN(sim::Result result,
                              sim::RunScenario(scenario, {.seed = seed, .on_progress = show}));
    failure.Update(
        From(absl::StrCat(scenario.name, ", ", trial.controller, ", seed ", seed), result.status));
    if (plotter) METAROCE_RETURN_IF_ERROR(plotter->Plot(name, result.series));
    result.series = {};
    trial.runs.push_back(std::move(result));
  }
  return trial;
}

absl::Status RunAll(const Plan& plan, const SimFlags& flags) {
  std::optional<sim::Plotter> plotter;
  if (flags.plot) {
    METAROCE_ASSIGN_OR_RETURN(plotter, sim::Plotter::Open(*flags.plot));
  }
  if (flags.table) Print(sim::TableHeader());
  const auto report = flags.json ? sim::JsonReport : flags.table ? sim::TableRows : sim::Summary;
  absl::Status failure;
  for (const std::vector<sim::Scenario>& scenarios : plan.files) {
    std::vector<sim::Trial> trials;
    for (const sim::Scenario& scenario : scenarios) {
      METAROCE_ASSIGN_OR_RETURN(trials.emplace_back(), RunTrial(scenario, plan, plotter, failure));
    }
    Print(report(scenarios[0], trials));
  }
  return failure;
}

}  // namespace

int Sim(const SimFlags& flags) {
  const absl::StatusOr<Plan> plan = ReadPlan(flags);
  return plan.ok() ? Finish(RunAll(*plan, flags)) : Refuse(plan.status());
}

}  // namespace metaroce::cli
