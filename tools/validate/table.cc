#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tools/validate/report.h"

namespace metaroce::validate {

std::string HostTable(const std::vector<Host>& hosts) {
  std::string text;
  for (size_t rank = 0; rank < hosts.size(); ++rank) {
    absl::StrAppendFormat(&text, "# Rank %d on %s: %s\n", rank, hosts[rank].name,
                          absl::StrJoin(hosts[rank].planes, " "));
  }
  return text;
}

std::string LinkHeader() {
  return absl::StrFormat("#\n# p2p, in Gbit/s for each link\n#%6s %11s %9s %9s %9s %14s %7s\n",
                         "plane", "size (B)", "least", "median", "most", "slowest link", "#wrong");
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
    absl::StrAppendFormat(&text, "%7s %11d %9.3f %9.3f %9.3f %14s %7d\n",
                          slowest.plane ? absl::StrCat(*slowest.plane) : "all", bytes, slowest.gbps,
                          median, row.back().gbps, absl::StrCat(slowest.from, "->", slowest.to),
                          wrong);
  }
  return text;
}

std::string CollectiveHeader(Collective collective, bool tcp) {
  return absl::StrFormat("#\n# %s of uint32, over %s\n#%11s %11s %12s %13s %13s %7s\n",
                         Name(collective), tcp ? "TCP" : "MetaRoCE", "size (B)", "count",
                         "time (us)", "algbw (GB/s)", "busbw (GB/s)", "#wrong");
}

std::string CollectiveRow(const CollectiveFigure& figure) {
  return absl::StrFormat("%12d %11d %12.1f %13.3f %13.3f %7d\n", figure.bytes,
                         figure.bytes / sizeof(uint32_t), figure.seconds * 1e6,
                         figure.algorithm_gbytes_per_s(), figure.bus_gbytes_per_s(), figure.wrong);
}

std::string VerdictText(const Outcome& outcome) {
  std::string text = "#\n";
  for (const Finding& finding : outcome.findings) absl::StrAppend(&text, "# ", finding.text, "\n");
  return text + (outcome.Verdict().ok() ? "# PASS\n" : "# FAIL\n");
}

}  // namespace metaroce::validate
