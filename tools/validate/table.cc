#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text/table.h"
#include "tools/validate/run.h"

namespace metaroce::validate {
namespace {

// `mark` is "#" for the headings, and a space for figures.
std::string LinkLine(const char* mark, const TableRow& row) {
  return FormatTable({row}, {.align = "r", .indent = mark, .widths = {6, 10, 8, 8, 8, 13, 6}});
}

std::string CollectiveLine(const char* mark, const TableRow& row) {
  return FormatTable({row}, {.align = "r", .indent = mark, .widths = {11, 10, 11, 12, 12, 6}});
}

}  // namespace

std::string HostTable(const std::vector<Host>& hosts) {
  std::string text;
  for (size_t rank = 0; rank < hosts.size(); ++rank) {
    absl::StrAppendFormat(&text, "# Rank %d on %s: %s\n", rank, hosts[rank].name,
                          absl::StrJoin(hosts[rank].planes, " "));
  }
  return text;
}

std::string LinkHeader() {
  return "#\n# p2p, in Gbit/s for each link\n" +
         LinkLine("#", {"plane", "size (B)", "least", "median", "most", "slowest link", "#wrong"});
}

std::string LinkRows(const std::vector<LinkFigure>& links) {
  std::map<uint64_t, std::vector<LinkFigure>> by_size;
  for (const LinkFigure& link : links) by_size[link.bytes].push_back(link);
  std::string text;
  for (auto& [bytes, row] : by_size) {
    std::sort(row.begin(), row.end(), [](const auto& a, const auto& b) { return a.gbps < b.gbps; });
    uint64_t wrong = 0;
    for (const LinkFigure& link : row) wrong += link.wrong;
    const LinkFigure& slowest = row.front();
    const double median = (row[(row.size() - 1) / 2].gbps + row[row.size() / 2].gbps) / 2;
    text +=
        LinkLine(" ", {slowest.plane ? absl::StrCat(*slowest.plane) : "all", absl::StrCat(bytes),
                       Fixed(slowest.gbps, 3), Fixed(median, 3), Fixed(row.back().gbps, 3),
                       absl::StrCat(slowest.from, "->", slowest.to), absl::StrCat(wrong)});
  }
  return text;
}

std::string CollectiveHeader(Collective collective, bool tcp) {
  return absl::StrCat("#\n# ", Name(collective), " of uint32, over ", tcp ? "TCP\n" : "MetaRoCE\n",
                      CollectiveLine("#", {"size (B)", "count", "time (us)", "algbw (GB/s)",
                                           "busbw (GB/s)", "#wrong"}));
}

std::string CollectiveRow(const CollectiveFigure& figure) {
  return CollectiveLine(" ",
                        {absl::StrCat(figure.bytes), absl::StrCat(figure.bytes / sizeof(uint32_t)),
                         Fixed(figure.seconds * 1e6, 1), Fixed(figure.algorithm_gbytes_per_s(), 3),
                         Fixed(figure.bus_gbytes_per_s(), 3), absl::StrCat(figure.wrong)});
}

std::string FindingsText(const Outcome& outcome) {
  std::string text = "#\n";
  for (const Finding& finding : outcome.findings) absl::StrAppend(&text, "# ", finding.text, "\n");
  return text + (outcome.FinalStatus().ok() ? "# PASS\n" : "# FAIL\n");
}

}  // namespace metaroce::validate
