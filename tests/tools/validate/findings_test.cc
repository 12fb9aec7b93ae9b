#include "tools/validate/findings.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "absl/strings/str_cat.h"

namespace metaroce::validate {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;

// Each of two planes gives 10 Gbit/s and both give 20, before `damage`.
Figures Cluster(int ranks, const std::function<void(LinkFigure&)>& damage) {
  Figures figures;
  for (int from = 0; from < ranks; ++from) {
    figures.hosts.push_back({absl::StrCat("h", from), {"a", "b"}});
    for (int distance = 1; distance <= 2 && distance < ranks; ++distance) {
      for (const PlaneChoice plane : {PlaneChoice(), PlaneChoice(0), PlaneChoice(1)}) {
        figures.links.push_back({from, (from + distance) % ranks, plane, 4096, plane ? 10. : 20.});
        damage(figures.links.back());
      }
    }
  }
  return figures;
}

// With 1 Gbit/s on the links chosen.
Figures SlowCluster(int ranks, const std::function<bool(const LinkFigure&)>& slow) {
  return Cluster(ranks, [&](LinkFigure& link) { link.gbps = slow(link) ? 1 : link.gbps; });
}

Figures SoundCluster() {
  return Cluster(4, [](LinkFigure&) {});
}

std::vector<std::string> Texts(const Figures& figures, const Thresholds& thresholds = {}) {
  std::vector<std::string> texts;
  for (const Finding& finding : Judge(figures, thresholds)) texts.push_back(finding.text);
  return texts;
}

TEST(Findings, PassesAnEvenClusterThatMeetsItsThresholds) {
  EXPECT_THAT(Texts(SoundCluster(), {.share = 1, .plane_gbps = 10, .link_gbps = 20}), IsEmpty());
}

TEST(Findings, NamesAPlaneThatIsSlowEverywhere) {
  for (const int ranks : {2, 3, 8}) {
    EXPECT_THAT(Texts(SlowCluster(ranks, [](const auto& link) { return link.plane == 1; })),
                ElementsAre("plane 1 (b on rank 0) is slow: 1 Gbit/s, where 5 is the least"));
  }
}

TEST(Findings, NamesASlowHostAndNotItsPeers) {
  for (const int ranks : {3, 4, 8}) {
    EXPECT_THAT(Texts(SlowCluster(ranks, [](const auto& l) { return l.from == 2 || l.to == 2; })),
                ElementsAre(StartsWith("rank 2 (h2) is slow on plane 0"),
                            StartsWith("rank 2 (h2) is slow on plane 1"),
                            StartsWith("rank 2 (h2) is slow on all planes")));
  }
}

TEST(Findings, NamesOnePortThatIsSlowOneWay) {
  EXPECT_THAT(Texts(SlowCluster(8, [](const auto& l) { return l.to == 5 && l.plane == 0; })),
              ElementsAre(StartsWith("rank 5 (h5) is slow on plane 0")));
}

TEST(Findings, NamesALinkWhenEitherEndCouldBeAtFault) {
  EXPECT_THAT(Texts(SlowCluster(2, [](const auto& l) { return l.to == 0 && l.plane == 0; })),
              ElementsAre(StartsWith("the link from rank 1 (h1) to rank 0 (h0) is slow on plane")));
}

TEST(Findings, HoldsAnEvenClusterToAbsoluteThresholds) {
  EXPECT_THAT(Texts(SoundCluster(), {.plane_gbps = 11}),
              ElementsAre(StartsWith("plane 0"), StartsWith("plane 1")));
  EXPECT_THAT(Texts(SoundCluster(), {.link_gbps = 21}), ElementsAre(StartsWith("every link")));
}

TEST(Findings, AFailedLinkFailsWhateverTheThresholds) {
  const Figures figures = Cluster(3, [](LinkFigure& l) { l.error = l.plane == 0 ? "dead" : ""; });
  EXPECT_THAT(Texts(figures, {.share = 0}), ElementsAre("plane 0 (a on rank 0) fails: dead"));
}

TEST(Findings, JudgesRatesAtTheLargestSizeAndDataAtEvery) {
  Figures figures = SoundCluster();
  figures.links.push_back({.from = 0, .to = 1, .bytes = 8, .gbps = 0.1, .wrong = 3});
  figures.collectives = {{Collective::kAllReduce, 4, 8, 1, 2},
                         {Collective::kAllReduce, 4, 1'000'000'000, 1, 0},
                         {Collective::kAllGather, 4, 1'000'000'000, 1, 0}};
  EXPECT_THAT(Texts(figures, {.bus_gbytes_per_s = 1}),
              ElementsAre(::testing::HasSubstr("gave 3 wrong bytes"),
                          "all_reduce of 8 bytes gave 2 wrong elements",
                          StartsWith("all_gather is slow: 0.75 GB/s")));
}

TEST(BusBandwidth, ScalesAsInNcclTests) {
  const std::array expected = {3.5, 1.75, 1.75, 2.0, 1.75};
  for (size_t i = 0; i < kCollectives.size(); ++i) {
    const CollectiveFigure figure = {kCollectives[i], 8, 1'000'000'000, 0.5};
    EXPECT_DOUBLE_EQ(figure.algorithm_gbytes_per_s(), 2);
    EXPECT_DOUBLE_EQ(figure.bus_gbytes_per_s(), expected[i]) << Name(kCollectives[i]);
  }
}

}  // namespace
}  // namespace metaroce::validate
