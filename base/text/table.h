// The one printer of tables.

#ifndef METAROCE_BASE_TEXT_TABLE_H_
#define METAROCE_BASE_TEXT_TABLE_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace metaroce {

using TableRow = std::vector<std::string>;
using TableRows = std::vector<TableRow>;

struct TableStyle {
  // 'l' or 'r' for each column. The last letter also holds for any further columns.
  std::string_view align = "l";
  std::string_view indent = {};
  // The least width of each column, for a table that is printed a row at a time.
  std::vector<size_t> widths = {};
};

// A line for each row, with the cells made printable and two spaces between the columns.
std::string FormatTable(TableRows rows, TableStyle style = {});

// One line of a Markdown table.
std::string MarkdownRow(const TableRow& row);

// A cell with so many digits after the point.
std::string Fixed(double value, int decimals);

// How many of them show three digits of `value`, but no fewer than `least`.
int DecimalsFor(double value, int least);

}  // namespace metaroce

#endif  // METAROCE_BASE_TEXT_TABLE_H_
