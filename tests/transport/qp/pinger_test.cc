#include <chrono>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using enum CompletionStatus;

TEST(Ping, MeasuresOnePlaneAndFailsOnlyThere) {
  SimPair pair(
      {.network = {.planes = 2, .delay = 50us}, .config = {.faults = {.loss = 1, .planes = 0b10}}});
  ASSERT_OK(pair.a.qp.Ping({.id = 1, .plane = 1, .timeout = 10ms}));
  ASSERT_OK(pair.a.qp.Ping({.id = 2, .plane = 0, .bytes = 4096}));
  ASSERT_TRUE(pair.Finish(2, 0, 11ms));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(2), Ended(1, kPeerUnreachable)));
  EXPECT_NEAR(pair.a.done[0].round_trip.count(), 101'500, 500);
  EXPECT_THAT(CauseOf(pair.a.done[1]), HasSubstr("plane 1"));
  EXPECT_OK(pair.a.qp.error());
  EXPECT_THAT(pair.a.qp.Ping({.plane = 2}),
              IsError(absl::StatusCode::kInvalidArgument, "planes 0 (host1/0), 1 (host1/1)"));
}

TEST(Ping, SaysWhetherTheQpOrTheTagIsMissing) {
  SimPair pair({.connect = false});
  Tag tag = pair.a.qp.CreateTag(5, pair.a.cq).value();
  ASSERT_OK(pair.a.qp.Connect(pair.b.qp.address()));
  ASSERT_OK(tag.Ping());
  ASSERT_TRUE(pair.Finish(1));
  ASSERT_OK(pair.b.qp.Connect(pair.a.qp.address()));
  ASSERT_OK(tag.Ping());
  ASSERT_TRUE(pair.Finish(2));
  EXPECT_THAT(pair.a.done, testing::Each(Ended(0, kPeerNotReady)));
  EXPECT_THAT(CauseOf(pair.a.done[0]), HasSubstr("has not connected"));
  EXPECT_THAT(CauseOf(pair.a.done[1]), HasSubstr("no tag 5"));
}

}  // namespace
}  // namespace metaroce::test
