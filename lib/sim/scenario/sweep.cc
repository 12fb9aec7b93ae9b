#include "lib/sim/scenario/sweep.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/text/text.h"

namespace metaroce::scenario {
namespace {

// All but the first two are left out if they would always read 0.
constexpr struct {
  const char* key;
  bool needs_several_qps = false;
} kSweepFigures[] = {
    {"goodput_gbps"},
    {"share_of_ideal"},
    {"slowest_share", true},
    {"jain_index", true},
    {"message_p50_ms"},
    {"message_p99_ms"},
    {"message_p999_ms"},
    {"dropped"},
    {"overflowed"},
    {"retransmitted"},
    {"peak_queue_bytes"},
    {"window_share_of_ideal"},
    {"window_jain_index", true},
    {"failover_worst_ms"},
    {"failovers_missed"},
    {"failback_worst_ms"},
    {"failbacks_missed"},
};

}  // namespace

absl::StatusOr<Sweep> ParseSweep(absl::string_view text) {
  const auto invalid = [&](absl::string_view message) {
    return From("--sweep " + Quote(text), absl::InvalidArgumentError(message));
  };
  const size_t equals = text.find('=');
  Sweep sweep = {Tidy(text.substr(0, equals))};
  if (equals == absl::string_view::npos || sweep.key.empty()) {
    return invalid("write KEY=V1,V2,..., such as fabric.buffer=64KiB,256KiB,1MiB");
  }
  absl::string_view rest = text.substr(equals + 1);
  do {
    rest = Trim(rest);
    const bool bracketed = absl::ConsumePrefix(&rest, "[");
    const size_t end = std::min(rest.find(bracketed ? ']' : ','), rest.size());
    const std::string value = Tidy(rest.substr(0, end));
    rest.remove_prefix(end);
    if (bracketed && !absl::ConsumePrefix(&rest, "]")) return invalid("a [ has no ]");
    rest = Trim(rest);
    if (value.empty()) return invalid("a value is empty");
    if (std::ranges::count(sweep.values, value) != 0) {
      return invalid(absl::StrCat(Quote(value), " is there twice"));
    }
    sweep.values.push_back(value);
  } while (absl::ConsumePrefix(&rest, ","));
  if (!rest.empty()) return invalid("a comma must follow a ]");
  return sweep;
}

std::vector<const Figure*> SweepFigures(const std::vector<SweepRow>& rows) {
  std::vector<const Figure*> figures;
  for (const auto& column : kSweepFigures) {
    const Figure& figure = FigureOf(column.key);
    const bool always = figures.size() < 2;
    const auto tells = [&](const SweepRow& row) {
      if (column.needs_several_qps && row.trial.runs[0].qps.size() == 1) return false;
      const double most = SpreadOver(row.trial, figure).value_or(Spread()).max;
      return std::round(most * figure.scale * std::pow(10, figure.decimals)) > 0;
    };
    if (always || std::ranges::any_of(rows, tells)) figures.push_back(&figure);
  }
  return figures;
}

bool HasSeveralScenarios(const std::vector<SweepRow>& rows) {
  return std::ranges::any_of(rows,
                             [&](const SweepRow& row) { return row.scenario != rows[0].scenario; });
}

}  // namespace metaroce::scenario
