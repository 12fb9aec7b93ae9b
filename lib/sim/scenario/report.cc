#include "lib/sim/scenario/report.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text/table.h"

namespace metaroce::scenario {
namespace {

constexpr const char* kColumns[] = {"share_of_ideal", "mean_share", "slowest_share",
                                    "jain_index",     "dropped",    "spurious"};
// These share the last column, in the scenarios that have them. A count of none is left out.
constexpr const char* kNotes[] = {"window_share_of_ideal", "window_least_fraction",
                                  "failover_worst_ms",     "failovers_missed",
                                  "failback_worst_ms",     "failbacks_missed"};

const Figure& FigureOf(absl::string_view key) {
  return *std::find_if(Figures().begin(), Figures().end(),
                       [&](const Figure& figure) { return figure.key == key; });
}

std::string Cell(const Trial& trial, const Figure& figure) {
  const std::optional<Spread> spread = SpreadOver(trial, figure);
  if (!spread) return "";
  const auto format = [&](double value) { return Fixed(value * figure.scale, figure.decimals); };
  std::string cell = format(spread->median) + figure.unit;
  if (format(spread->min) != format(spread->max)) {
    absl::StrAppend(&cell, " (", format(spread->min), " to ", format(spread->max), ")");
  }
  return cell;
}

bool IsVerified(const Trial& trial) { return std::ranges::all_of(trial.runs, &Result::verified); }

bool IsMemoryLimited(const Trial& trial) {
  return std::ranges::any_of(trial.runs, &Result::memory_limited);
}

}  // namespace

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
  add_row("verified", [](const Trial& trial) { return IsVerified(trial) ? "yes" : "NO"; });
  add_row("held back by `memory`",
          [](const Trial& trial) { return IsMemoryLimited(trial) ? "yes" : ""; });

  const std::vector<Result>& runs = trials[0].runs;
  const std::string seeds = runs.size() == 1 ? absl::StrCat("seed ", runs[0].seed)
                                             : absl::StrCat("median and range of seeds ",
                                                            runs[0].seed, " to ", runs.back().seed);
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
    if (!IsVerified(trial)) notes.emplace_back("FAILED");
    if (IsMemoryLimited(trial)) notes.emplace_back("held back by `memory`");
    row.push_back(absl::StrJoin(notes, "; "));
    text += MarkdownRow(row);
  }
  return text;
}

}  // namespace metaroce::scenario
