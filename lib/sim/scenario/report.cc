#include "lib/sim/scenario/report.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text/table.h"

namespace metaroce::scenario {
namespace {

constexpr const char* kColumns[] = {"share_of_ideal", "mean_share", "slowest_share", "jain_index",
                                    "dropped",        "spurious",   "message_p99_ms"};
// These share the last column, in the scenarios that have them. A count of none is left out.
constexpr const char* kNotes[] = {"window_share_of_ideal", "window_least_fraction",
                                  "failover_worst_ms",     "failovers_missed",
                                  "failback_worst_ms",     "failbacks_missed"};

// A slow link's rate gets three digits too.
int DecimalsOf(const Figure& figure, double value) {
  return absl::EndsWith(figure.key, "_gbps") ? DecimalsFor(value, figure.decimals)
                                             : figure.decimals;
}

std::string Cell(const Trial& trial, const Figure& figure, bool with_range = true) {
  const std::optional<Spread> spread = SpreadOver(trial, figure);
  if (!spread) return "";
  const int decimals = DecimalsOf(figure, spread->median);
  const auto format = [&](double value) { return Fixed(value * figure.scale, decimals); };
  std::string cell = format(spread->median) + figure.unit;
  if (with_range && format(spread->min) != format(spread->max)) {
    absl::StrAppend(&cell, " (", format(spread->min), " to ", format(spread->max), ")");
  }
  return cell;
}

bool IsMemoryLimited(const Trial& trial) {
  return std::ranges::any_of(trial.runs, &Result::memory_limited);
}

std::string WithWarnings(TableRow notes, const Trial& trial) {
  if (!trial.verified()) notes.emplace_back("FAILED");
  if (IsMemoryLimited(trial)) notes.emplace_back("held back by `memory`");
  return absl::StrJoin(notes, "; ");
}

// The heading comes first.
TableRows SweepTable(const Sweep& sweep, const std::vector<SweepRow>& rows, bool with_ranges) {
  TableRows table(1 + rows.size());
  const auto add_column = [&](const std::string& label, const auto& cell_of) {
    table[0].push_back(label);
    for (size_t i = 0; i < rows.size(); ++i) table[1 + i].push_back(cell_of(rows[i]));
  };
  if (HasSeveralScenarios(rows)) {
    add_column("scenario", [](const SweepRow& row) { return row.scenario; });
  }
  add_column(sweep.key, [](const SweepRow& row) { return row.value; });
  add_column("controller", [](const SweepRow& row) { return row.trial.controller; });
  for (const Figure* figure : SweepFigures(rows)) {
    add_column(figure->label,
               [&](const SweepRow& row) { return Cell(row.trial, *figure, with_ranges); });
  }
  const auto notes = [](const SweepRow& row) { return WithWarnings({}, row.trial); };
  if (!std::ranges::all_of(rows, &std::string::empty, notes)) add_column("notes", notes);
  return table;
}

}  // namespace

std::string SeedsOf(const Trial& trial) {
  const std::vector<Result>& runs = trial.runs;
  return runs.size() == 1 ? absl::StrCat("seed ", runs[0].seed)
                          : absl::StrCat("seeds ", runs[0].seed, " to ", runs.back().seed);
}

std::string ShortName(const Scenario& scenario) {
  std::string name = std::filesystem::path(scenario.name).stem().string();
  std::replace_if(name.begin(), name.end(), absl::ascii_iscntrl, '_');
  return name;
}

std::string Summary(const Scenario& scenario, const std::vector<Trial>& trials) {
  TableRows rows;
  const auto add_row = [&](const char* label, const auto& cell_of) {
    TableRow row = {label};
    for (const Trial& trial : trials) row.push_back(cell_of(trial));
    if (std::any_of(row.begin() + 1, row.end(),
                    [](const std::string& cell) { return !cell.empty(); })) {
      rows.push_back(row);
    }
  };
  add_row("", [](const Trial& trial) { return trial.controller; });
  for (const Figure& figure : Figures()) {
    add_row(figure.label, [&](const Trial& trial) { return Cell(trial, figure); });
  }
  add_row("verified", [](const Trial& trial) { return trial.verified() ? "yes" : "NO"; });
  add_row("held back by `memory`",
          [](const Trial& trial) { return IsMemoryLimited(trial) ? "yes" : ""; });

  const std::vector<Result>& runs = trials[0].runs;
  const std::string seeds = (runs.size() == 1 ? "" : "median and range of ") + SeedsOf(trials[0]);
  return absl::StrFormat("%s: hosts %d, QPs %d, planes %d x %g Gbit/s, %s\n%s", ShortName(scenario),
                         scenario.hosts, runs[0].qps.size(), scenario.fabric.planes,
                         scenario.fabric.link_gbps, seeds, FormatTable(rows, {.indent = "  "}));
}

std::string MarkdownHeader() {
  TableRow row = {"scenario", "controller"};
  for (const char* key : kColumns) row.emplace_back(FigureOf(key).label);
  row.emplace_back("notes");
  return MarkdownRow(row) + MarkdownRow(TableRow(row.size(), "---"));
}

std::string MarkdownRows(const Scenario& scenario, const std::vector<Trial>& trials) {
  std::string text;
  for (const Trial& trial : trials) {
    TableRow row = {ShortName(scenario), trial.controller};
    for (const char* key : kColumns) row.push_back(Cell(trial, FigureOf(key)));
    TableRow notes;
    for (const char* key : kNotes) {
      const Figure& figure = FigureOf(key);
      const std::string cell = Cell(trial, figure);
      if (trial.runs[0].qps.size() == 1 && &figure == &FigureOf("window_least_fraction")) continue;
      if (!cell.empty() && cell != "0") notes.push_back(absl::StrCat(figure.label, " ", cell));
    }
    row.push_back(WithWarnings(std::move(notes), trial));
    text += MarkdownRow(row);
  }
  return text;
}

std::string SweepSummary(const Sweep& sweep, const std::vector<SweepRow>& rows) {
  const bool several = HasSeveralScenarios(rows);
  const Trial& first = rows[0].trial;
  return absl::StrCat(several ? "" : rows[0].scenario + ": ",
                      first.runs.size() == 1 ? "" : "median of ", SeedsOf(first), "\n",
                      FormatTable(SweepTable(sweep, rows, /*with_ranges=*/false),
                                  {.align = several ? "lllr" : "llr", .indent = "  "}));
}

std::string SweepMarkdown(const Sweep& sweep, const std::vector<SweepRow>& rows) {
  TableRows table = SweepTable(sweep, rows, /*with_ranges=*/true);
  table.insert(table.begin() + 1, TableRow(table[0].size(), "---"));
  std::string text;
  for (const TableRow& row : table) text += MarkdownRow(row);
  return text;
}

}  // namespace metaroce::scenario
