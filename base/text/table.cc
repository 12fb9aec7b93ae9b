#include "base/text/table.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "base/text/text.h"

namespace metaroce {

std::string FormatTable(TableRows rows, TableStyle style) {
  const auto right = [&](size_t i) {
    return style.align[std::min(i, style.align.size() - 1)] == 'r';
  };
  std::vector<size_t>& widths = style.widths;
  for (TableRow& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = Printable(row[i]);
      // The last cell of a short row runs on over the columns that it lacks.
      if (i + 1 < row.size() || right(i)) widths[i] = std::max(widths[i], row[i].size());
    }
  }
  std::string text;
  for (const TableRow& row : rows) {
    std::string line(style.indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const auto width = static_cast<int>(widths[i]);
      absl::StrAppendFormat(&line, "%*s  ", right(i) ? width : -width, row[i]);
    }
    absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return text;
}

std::string MarkdownRow(const TableRow& row) {
  std::string line = "|";
  for (const std::string& cell : row) {
    absl::StrAppend(&line, " ", absl::StrReplaceAll(cell, {{"|", "\\|"}}), " |");
  }
  return line + "\n";
}

std::string Fixed(double value, int decimals) { return absl::StrFormat("%.*f", decimals, value); }

int DecimalsFor(double value, int least) {
  constexpr double kMost = 9;
  if (value <= 0) return least;
  return static_cast<int>(std::clamp<double>(2 - std::floor(std::log10(value)), least, kMost));
}

}  // namespace metaroce
