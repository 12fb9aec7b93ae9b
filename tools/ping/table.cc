#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/text/table.h"
#include "base/text/text.h"
#include "tools/ping/run.h"

namespace metaroce::ping {
namespace {

std::string OrDash(const std::string& text) { return text.empty() ? "-" : text; }

std::string MtuCell(const Survey& survey, const Measurement& plane) {
  const Survey::Fit fit = survey.FitOn(plane);
  return absl::StrCat(survey.QpMtu(), fit == Survey::Fit::kFragments ? ", in fragments"
                                      : fit == Survey::Fit::kDropped ? ", too large"
                                                                     : "");
}

std::vector<std::string> RowOf(const Outcome& outcome, size_t index) {
  const Measurement& plane = outcome.survey->planes[index];
  std::vector<std::string> kinds;
  for (const Finding& finding : outcome.findings) {
    if (finding.plane == index) kinds.push_back(finding.kind);
  }
  const auto& largest = plane.largest_pdu;
  return {outcome.survey->NameOf(plane),
          OrDash(outcome.client_addresses[plane.client_port]),
          OrDash(outcome.server_addresses[plane.server_port]),
          plane.sent > 0 ? absl::StrFormat("%.3g%%", 100 * plane.loss()) : "-",
          plane.rtt ? Microseconds(plane.rtt->min_us) : "-",
          plane.rtt ? Microseconds(plane.rtt->p50_us) : "-",
          plane.rtt ? Microseconds(plane.rtt->p99_us) : "-",
          largest ? absl::StrCat(*largest) : "-",
          largest ? MtuCell(*outcome.survey, plane) : "-",
          plane.gbps ? absl::StrFormat("%.3f", *plane.gbps) : "-",
          kinds.empty() ? "ok" : absl::StrJoin(kinds, ", ")};
}

std::string DistanceText(const Distance& distance) {
  const std::string& profile = distance.configured_profile;
  return absl::StrFormat("A round trip of %s is at most %.1f km of fibre.\n%s",
                         Microseconds(distance.rtt_us), distance.km,
                         profile.empty() ? "The default settings suit that, with no profile.\n"
                                         : absl::StrCat("Your profile ", profile, " applies.\n"));
}

}  // namespace

std::string TableReport(const Outcome& outcome) {
  std::vector<std::string> parts;
  if (outcome.survey) {
    TableRows rows = {{"Plane", "Client", "Server", "Loss", "RTT min", "p50", "p99", "Largest PDU",
                       "QP mtu", "Echo Gbit/s", "State"}};
    for (size_t i = 0; i < outcome.survey->planes.size(); ++i) rows.push_back(RowOf(outcome, i));
    parts.push_back(FormatTable(rows));
  }
  if (outcome.distance) parts.push_back(DistanceText(*outcome.distance));
  std::string result = outcome.status.ok() ? "Every plane is healthy.\n" : "";
  for (const Finding& finding : outcome.findings) {
    absl::StrAppend(&result, "- ", finding.headline, ": ", Printable(finding.detail), ".\n");
  }
  if (!result.empty()) parts.push_back(result);
  return absl::StrJoin(parts, "\n");
}

}  // namespace metaroce::ping
