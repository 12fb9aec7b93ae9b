#include <chrono>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::UnorderedElementsAre;
using enum CompletionStatus;

TEST(Abort, FlushesEveryTagAndAllThatIsPostedLater) {
  SimPair pair;
  Tag tag = pair.a.qp.CreateTag(1, pair.a.cq).value();
  ASSERT_OK(pair.a.qp.Send({}, {.id = 1}));
  ASSERT_OK(tag.Receive({}, {.id = 2}));
  ASSERT_OK(tag.Ping({.id = 3}));
  pair.a.qp.Abort();
  ASSERT_OK(tag.Send({}, {.id = 4}));
  Tag late = pair.a.qp.CreateTag(2, pair.a.cq).value();
  ASSERT_OK(late.Receive({}, {.id = 5}));
  pair.network.RunFor(10s);
  pair.a.Collect();
  EXPECT_THAT(pair.a.done,
              UnorderedElementsAre(Ended(1, kFlushed), Ended(2, kFlushed), Ended(3, kFlushed),
                                   Ended(4, kFlushed), Ended(5, kFlushed)));
  EXPECT_FALSE(pair.a.device.PollEvent()) << "the program asked for it";
}

TEST(Abort, BeforeConnectingNeedsAResetToo) {
  SimPair pair({.connect = false});
  pair.a.qp.Abort();
  EXPECT_THAT(pair.a.qp.Connect(pair.b.qp.address()),
              IsError(absl::StatusCode::kFailedPrecondition, "Reset()"));
  ASSERT_OK(pair.a.qp.Reset());
  EXPECT_OK(pair.a.qp.Connect(pair.b.qp.address()));
}

// The same first numbers each time make every stray look just like a packet of the new connection.
TEST(Reset, LeavesAQpAndItsTagsAsNewAndOutOfReachOfStrays) {
  SimPair pair({.qp = {.first_sent = FirstMessage()}});
  Tag tag = pair.a.qp.CreateTag(1, pair.a.cq).value();
  Tag peer = pair.b.qp.CreateTag(1, pair.b.cq).value();
  Memory source(pair.a.domain, Pattern(200, 1));
  Memory target(pair.b.domain, 100);
  Duration delay = 200us;
  pair.Watch([&](const Seen& seen, SimPacket& packet) {
    packet.extra_delay = seen.is_data() ? delay : 0us;
  });
  ASSERT_OK(tag.Send(source.region.Slice(100, 100), {.id = 1}));

  ASSERT_OK(pair.a.qp.Reset());
  ASSERT_OK(pair.b.qp.Reset());
  EXPECT_OK(tag.error());
  Connect(pair.a.qp, pair.b.qp);
  delay = 400us;
  ASSERT_OK(peer.Receive(target.region));
  ASSERT_OK(tag.Send(source.region.Slice(0, 100), {.id = 2}));
  ASSERT_TRUE(pair.Finish(2, 1));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(1, kFlushed), Succeeded(2)));
  EXPECT_EQ(target.bytes, Pattern(100, 1));
}

TEST(Counters, OfADeviceSumThoseOfItsQpsPastAndPresent) {
  SimPair pair;
  for (int round = 0; round < 2; ++round) {
    ASSERT_OK(pair.b.qp.Receive({}));
    ASSERT_OK(pair.a.qp.Send({}));
    ASSERT_TRUE(pair.Finish(round + 1));
    EXPECT_EQ(pair.a.qp.counters().data_packets_sent, 1U);
    EXPECT_EQ(pair.a.qp.counters().rtt_histogram[4], 1U) << "10 µs is from 8 to 16";
    ASSERT_OK(pair.a.qp.Reset());
    ASSERT_OK(pair.b.qp.Reset());
    Connect(pair.a.qp, pair.b.qp);
  }
  EXPECT_EQ(pair.a.device.counters().data_packets_sent, 2U);
}

}  // namespace
}  // namespace metaroce::test
