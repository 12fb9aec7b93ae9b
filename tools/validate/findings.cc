#include "tools/validate/findings.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace metaroce::validate {
namespace {

using Links = std::vector<LinkFigure>;

template <typename Predicate>
Links Select(Links links, Predicate wanted) {
  std::erase_if(links, [&](const LinkFigure& link) { return !wanted(link); });
  return links;
}

// The upper quartile: among three hosts, one that is slow affects four links of the six.
double HealthyRate(Links links) {
  std::ranges::sort(links, {}, &LinkFigure::gbps);
  return links.empty() ? 0 : links[links.size() * 3 / 4].gbps;
}

std::string OnPlane(PlaneChoice plane) {
  return plane ? absl::StrCat(" on plane ", *plane) : " on all planes together";
}

std::string NameRank(const Figures& figures, int rank) {
  return absl::StrCat("rank ", rank, " (", figures.hosts[rank].name, ")");
}

std::string NameLink(const Figures& figures, const LinkFigure& link) {
  return absl::StrCat("the link from ", NameRank(figures, link.from), " to ",
                      NameRank(figures, link.to));
}

struct Limits {
  double least_gbps;
  double most_loss;

  bool Fail(const LinkFigure& link) const {
    return link.gbps < least_gbps || !link.error.empty() || link.loss > most_loss ||
           link.lowered_mtu != 0;
  }
};

// Describes the fastest of some bad links.
std::string DescribeBad(const Links& bad, const std::string& where, const Limits& limits) {
  const LinkFigure& best = *std::ranges::max_element(bad, {}, &LinkFigure::gbps);
  if (!best.error.empty()) return absl::StrCat(" fails", where, ": ", best.error);
  if (best.loss > limits.most_loss) {
    return absl::StrFormat(" is lossy%s: it loses %.3g%% of round trips, where %.3g%% is the most",
                           where, 100 * *best.loss, 100 * limits.most_loss);
  }
  if (best.lowered_mtu != 0) {
    return absl::StrCat(" has a small MTU", where, ": its path carries a payload of only ",
                        best.lowered_mtu, " bytes, less than the links at its ends");
  }
  return absl::StrFormat(" is slow%s: %.4g Gbit/s, where %.4g is the least", where, best.gbps,
                         limits.least_gbps);
}

// `links` are all those of one choice of plane.
void JudgePlane(const Figures& figures, const Links& links, const Limits& limits,
                std::vector<Finding>& findings) {
  const auto is_bad = [&](const LinkFigure& l) { return limits.Fail(l); };
  const PlaneChoice plane = links.front().plane;
  Links unexplained = Select(links, is_bad);
  if (unexplained.size() == links.size()) {
    const std::string name =
        plane ? absl::StrCat("plane ", *plane, " (", figures.hosts[0].planes[*plane], " on rank 0)")
              : "every link";
    findings.push_back(
        {"plane", plane, {}, name + DescribeBad(links, plane ? "" : OnPlane(plane), limits)});
    return;
  }
  for (int rank = 0; rank < std::ssize(figures.hosts); ++rank) {
    Links blamed;
    for (const auto end : {&LinkFigure::from, &LinkFigure::to}) {
      const Links own = Select(links, [&](const LinkFigure& l) { return l.*end == rank; });
      // One link alone could as well be the fault of its other end.
      if (own.size() < 2 || !std::all_of(own.begin(), own.end(), is_bad)) continue;
      blamed.insert(blamed.end(), own.begin(), own.end());
      std::erase_if(unexplained, [&](const LinkFigure& l) { return l.*end == rank; });
    }
    if (blamed.empty()) continue;
    findings.push_back({"host",
                        plane,
                        {rank},
                        NameRank(figures, rank) + DescribeBad(blamed, OnPlane(plane), limits)});
  }
  for (const LinkFigure& link : unexplained) {
    findings.push_back({"link",
                        plane,
                        {link.from, link.to},
                        NameLink(figures, link) + DescribeBad({link}, OnPlane(plane), limits)});
  }
}

void JudgeLinks(const Figures& figures, const Thresholds& least, std::vector<Finding>& findings) {
  uint64_t largest = 0;
  for (const LinkFigure& link : figures.links) {
    largest = std::max(largest, link.bytes);
    if (link.wrong == 0) continue;
    findings.push_back({"data",
                        link.plane,
                        {link.from, link.to},
                        absl::StrCat(NameLink(figures, link), " gave ", link.wrong, " wrong bytes",
                                     OnPlane(link.plane), ", in writes of ", link.bytes)});
  }
  const Links judged = Select(figures.links, [&](const auto& l) { return l.bytes == largest; });
  const Links single = Select(judged, [](const auto& l) { return l.plane.has_value(); });
  const Links together = Select(judged, [](const auto& l) { return !l.plane; });

  std::map<size_t, Links> by_plane;
  for (const LinkFigure& link : single) by_plane[*link.plane].push_back(link);
  const double plane_gbps = std::max(least.plane_gbps, least.share * HealthyRate(single));
  for (const auto& [plane, links] : by_plane)
    JudgePlane(figures, links, {plane_gbps, least.loss}, findings);
  if (together.empty()) return;
  // A lone plane is measured only once.
  const double link_gbps = std::max({least.link_gbps, single.empty() ? least.plane_gbps : 0,
                                     least.share * HealthyRate(together)});
  JudgePlane(figures, together, {link_gbps, least.loss}, findings);
}

// A few packets may stray while a neighbour's address is being resolved.
void JudgeInterfaces(const Figures& figures, std::vector<Finding>& findings) {
  constexpr double kMostMisdirected = 0.01;
  for (int rank = 0; rank < std::ssize(figures.hosts); ++rank) {
    if (figures.hosts[rank].misdirected <= kMostMisdirected) continue;
    findings.push_back(
        {.kind = "host",
         .ranks = {rank},
         .text = NameRank(figures, rank) +
                 " receives a plane on the wrong interface; `metaroce ping` says why"});
  }
}

void JudgeCollectives(const Figures& figures, const Thresholds& least,
                      std::vector<Finding>& findings) {
  std::map<Collective, CollectiveFigure> largest;
  for (const CollectiveFigure& figure : figures.collectives) {
    if (figure.bytes >= largest[figure.collective].bytes) largest[figure.collective] = figure;
    if (figure.wrong == 0) continue;
    findings.push_back({.kind = "data",
                        .text = absl::StrCat(Name(figure.collective), " of ", figure.bytes,
                                             " bytes gave ", figure.wrong, " wrong elements")});
  }
  for (const auto& [collective, figure] : largest) {
    if (figure.bus_gbytes_per_s() >= least.bus_gbytes_per_s) continue;
    findings.push_back(
        {.kind = "collective",
         .text = absl::StrFormat(
             "%s is slow: %.4g GB/s of bus bandwidth at %d bytes, where %.4g is the least",
             Name(collective), figure.bus_gbytes_per_s(), figure.bytes, least.bus_gbytes_per_s)});
  }
}

}  // namespace

std::vector<Finding> Judge(const Figures& figures, const Thresholds& thresholds) {
  std::vector<Finding> findings;
  JudgeLinks(figures, thresholds, findings);
  JudgeInterfaces(figures, findings);
  JudgeCollectives(figures, thresholds, findings);
  return findings;
}

}  // namespace metaroce::validate
