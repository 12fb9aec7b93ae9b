// Detecting a failed peer with no packet in flight, and the timeouts of requests and QPs.

#include <chrono>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using enum CompletionStatus;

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
