#include "transport/path/paths.h"

#include <chrono>
#include <set>
#include <vector>

#include "gtest/gtest.h"

namespace metaroce::transport {
namespace {

using namespace std::chrono_literals;

class PathsTest : public testing::Test {
 protected:
  std::vector<Endpoint> peer = {{.port = 10}, {.port = 11}, {.port = 12}, {.port = 13}};
  EntropyCounter entropy{4};
  Paths paths{peer, 6, 0x22, entropy};
  Time now = Time(1s);
};

TEST_F(PathsTest, CountsUpwardFromTheBasePlane) {
  for (uint32_t flow = 0; flow < 9; ++flow) {
    const Route route = paths.RouteOf(flow);
    EXPECT_EQ(route.plane, (flow + 2) % 4);
    EXPECT_EQ(route.peer, peer[route.plane]);
    EXPECT_EQ(route.traffic_class, 0x22);
  }
}

TEST_F(PathsTest, GivesEachFlowOfAPlaneItsOwnEntropyThoughOthersShareTheCounter) {
  std::set<uint16_t> values;
  for (uint32_t flow = 0; flow < 16; flow += 4) {
    values.insert(paths.RouteOf(flow).entropy);
    for (int other = 0; other < 3; ++other) entropy.Next(2);
  }
  EXPECT_EQ(values.size(), 4U);
}

TEST_F(PathsTest, AlwaysChangesEntropyWhenAsked) {
  paths.RouteOf(31);
  for (uint32_t flow = 0; flow < 32; ++flow) {
    const Route before = paths.RouteOf(flow);
    paths.ChangeEntropy(flow);
    EXPECT_NE(paths.RouteOf(flow).entropy, before.entropy);
    EXPECT_EQ(paths.RouteOf(flow).plane, before.plane);
  }
}

TEST_F(PathsTest, ALoneFlowTriesEveryPlaneDownward) {
  ASSERT_EQ(paths.RouteOf(0).plane, 2);
  for (const int plane : {1, 0, 3, 2}) {
    paths.ChangePlane(0, now);
    EXPECT_EQ(paths.RouteOf(0).plane, plane);
  }
}

TEST_F(PathsTest, AMovedFlowJoinsAPlaneThatAnswersAndLaterTriesHome) {
  paths.RouteOf(3);
  paths.OnAck(2, now, now);
  paths.ChangePlane(0, now);
  paths.OnAck(0, now + 1ms, now + 2ms);
  EXPECT_EQ(paths.RouteOf(0).plane, 0);
  paths.OnAck(0, now + 1s, now + 1s);
  EXPECT_EQ(paths.RouteOf(0).plane, 2);
}

TEST_F(PathsTest, AFlowGoesStraightHomeIfItsPlaneWasOnlySlow) {
  paths.RouteOf(0);
  paths.ChangePlane(0, now);
  paths.OnAck(0, /*echoed=*/now - 5ms, now + 1ms);
  EXPECT_EQ(paths.RouteOf(0).plane, 2);
}

}  // namespace
}  // namespace metaroce::transport
