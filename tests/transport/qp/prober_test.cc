// Pings, the keep-alive, and the time limits that hang on them.

#include <chrono>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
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

PairOptions WithKeepalive(const Faults& faults = {}) {
  return {.network = {.planes = 2},
          .config = {.faults = faults, .transport = {.timeout = 4s, .keepalive = 500ms}}};
}

TEST(Keepalive, TellsASideWithOnlyReceivesOfADeadPeer) {
  SimPair pair(WithKeepalive());
  ASSERT_OK(pair.a.qp.Receive({}));
  pair.network.RunFor(1s);
  pair.network.SetPaused(1, true);
  EXPECT_FALSE(pair.Finish(1, 0, 4s));
  ASSERT_TRUE(pair.Finish(1, 0, 700ms));
  EXPECT_THAT(CauseOf(pair.a.done[0]),
              AllOf(HasSubstr("went silent"), HasSubstr(pair.b.device.planes()[0])));
  EXPECT_EQ(pair.a.device.PollEvent().value().kind, EventKind::kQueuePairError);
}

TEST(Keepalive, LearnsAtOnceOfAQpThatWasDestroyed) {
  SimPair pair(WithKeepalive());
  ASSERT_OK(pair.a.qp.Receive({}));
  pair.network.RunFor(1s);
  {
    const QueuePair gone = std::move(pair.b.qp);
  }
  ASSERT_TRUE(pair.Finish(1, 0, 700ms));
  EXPECT_THAT(CauseOf(pair.a.done[0]), HasSubstr("destroyed"));
}

TEST(Keepalive, OutlastsHeavyLossADeadPlaneOurOwnPauseAndALatePeer) {
  for (const Faults& faults : {Faults{.loss = 0.4}, Faults{.loss = 1, .planes = 0b01}}) {
    PairOptions options = WithKeepalive(faults);
    options.connect = false;
    SimPair pair(options);
    ASSERT_OK(pair.a.qp.Connect(pair.b.qp.address()));
    pair.network.RunFor(7s);
    ASSERT_OK(pair.b.qp.Connect(pair.a.qp.address()));
    pair.network.RunFor(60s);
    for (const bool paused : {true, false}) {
      for (const size_t host : {0, 1}) pair.network.SetPaused(host, paused);
      pair.network.RunFor(60s);
    }
    EXPECT_OK(pair.a.qp.error());
    EXPECT_OK(pair.b.qp.error());
  }
}

TEST(Keepalive, IsOffByDefault) {
  SimPair pair;
  pair.Watch();
  ASSERT_OK(pair.a.qp.Receive({}));
  EXPECT_FALSE(pair.Finish(1));
  EXPECT_TRUE(pair.seen.empty());
}

TEST(RequestTimeout, FailsTheOldestRequestOfItsTagAlone) {
  SimPair pair({.config = {.transport = {.request_timeout = 80ms}}});
  Tag tag = pair.a.qp.CreateTag(1, pair.a.cq).value();
  ASSERT_OK(tag.Send({}, {.id = 1}));
  EXPECT_FALSE(pair.Finish(1, 0, 79ms));
  ASSERT_TRUE(pair.Finish(1, 0, 22ms));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(1, kTimedOut)));
  EXPECT_OK(pair.a.qp.error());
}

TEST(QpTimeout, IsTheProductOfTheVerbsAttributesButNoLessThanItsFloor) {
  for (const Duration each : {1ms, 2000ms}) {
    SimPair pair({.config = {.transport = {.timeout = 1s, .ack_timeout = each, .retry_count = 2}}});
    const Duration expected = each == 1ms ? 1s : 6s;
    pair.network.SetPaused(1, true);
    ASSERT_OK(pair.a.qp.Send({}));
    EXPECT_FALSE(pair.Finish(1, 0, expected - 1ms));
    EXPECT_TRUE(pair.Finish(1, 0, 200ms));
  }
}

}  // namespace
}  // namespace metaroce::test
