#include "bench/cable/cable.h"

#include <chrono>
#include <cstddef>
#include <span>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace metaroce::bench {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class CableTest : public ::testing::Test {
 protected:
  static constexpr Cable::Direction kUp = Cable::Direction::kUp;
  static constexpr Cable::Direction kDown = Cable::Direction::kDown;
  static constexpr Time kStart = Time(1s);

  // Frames numbered from 0, which take 8 µs each at 1 Gbit/s.
  static void Send(Cable& cable, Cable::Direction direction, Duration when, int count) {
    for (int i = 0; i < count; ++i) {
      cable.Send(direction, kStart + when, std::vector(1000, static_cast<std::byte>(i)));
    }
  }

  static std::vector<int> Arrived(Cable& cable, Cable::Direction direction, Duration by) {
    std::vector<int> numbers;
    cable.Deliver(direction, kStart + by, [&](std::span<const std::byte> frame) {
      EXPECT_EQ(frame.size(), 1000U);
      numbers.push_back(static_cast<int>(frame.back()));
    });
    return numbers;
  }
};

TEST_F(CableTest, DelaysEachDirectionByHalfTheRoundTrip) {
  Cable cable({.rtt = 20ms, .gbps = 1});
  Send(cable, kDown, 0ms, 1);
  Send(cable, kUp, 1ms, 1);
  EXPECT_EQ(cable.next_arrival(), kStart + 10ms + 8us);
  EXPECT_THAT(Arrived(cable, kDown, 10ms + 7us), IsEmpty());
  EXPECT_THAT(Arrived(cable, kDown, 10ms + 8us), ElementsAre(0));
  EXPECT_EQ(cable.next_arrival(), kStart + 11ms + 8us);
  EXPECT_THAT(Arrived(cable, kUp, 11ms + 8us), ElementsAre(0));
  EXPECT_EQ(cable.next_arrival(), Time::max());
}

TEST_F(CableTest, SpacesFramesByItsRateAndSavesUpNoIdleTime) {
  Cable cable({.gbps = 0.5});
  for (const Duration when : {0ms, 5ms}) {
    Send(cable, kUp, when, 3);
    EXPECT_THAT(Arrived(cable, kUp, when + 47us), ElementsAre(0, 1));
    EXPECT_THAT(Arrived(cable, kUp, when + 48us), ElementsAre(2));
  }
}

TEST_F(CableTest, DropsTheTailOfAFullQueueButDoesNotCountFramesOnTheirWay) {
  Cable cable({.rtt = 20ms, .gbps = 1, .queue_bytes = 2500});
  Send(cable, kUp, 0us, 10);
  Send(cable, kDown, 0us, 10);
  Send(cable, kUp, 16us, 10);
  EXPECT_THAT(Arrived(cable, kUp, 1s), ElementsAre(0, 1, 2, 0, 1));
  EXPECT_THAT(Arrived(cable, kDown, 1s), ElementsAre(0, 1, 2));
}

TEST_F(CableTest, LosesItsShareInEachDirectionAheadOfTheQueue) {
  Cable cable({.gbps = 1, .queue_bytes = 1 << 30, .loss = 0.25});
  for (const Cable::Direction direction : {kUp, kDown}) {
    Send(cable, direction, 0us, 4000);
    // Were a lost frame to take its time on the link, some of the others would come later.
    EXPECT_NEAR(Arrived(cable, direction, 3100 * 8us).size(), 3000, 100);
    EXPECT_EQ(cable.next_arrival(), Time::max());
  }
}

}  // namespace
}  // namespace metaroce::bench
