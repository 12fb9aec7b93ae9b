// A peer that is not ready yet (§4.10).

#include <chrono>
#include <vector>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Rnr, ASendWaitsForItsReceiveWithOneProbeAtATime) {
  SimPair pair;
  Memory source(pair.a.domain, Pattern(100000, 1));
  Memory target(pair.b.domain, 100000);
  ASSERT_OK(pair.a.qp.Send(source.region));
  pair.network.RunFor(1ms);
  pair.Watch();
  EXPECT_FALSE(pair.Finish(1, 0, 20s));
  const std::vector<Seen> probes = pair.SeenData();
  for (size_t i = 1; i < probes.size(); ++i) {
    ASSERT_GE(probes[i].time - probes[i - 1].time, 1280us);
    ASSERT_FALSE(probes[i].data.meth.retransmission);
  }
  EXPECT_EQ(pair.a.device.counters().brnr_probes_sent, probes.size());

  ASSERT_OK(pair.b.qp.Receive(target.region));
  ASSERT_TRUE(pair.Finish(1, 1, 100us)) << "the RNR-Cancel ends the backoff";
  EXPECT_TRUE(target.bytes == source.bytes);
}

TEST(Rnr, AProbeFindsTheReceiveIfTheCancelIsLost) {
  SimPair pair;
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    packet.drop = seen.opcode == wire::Opcode::kRnrCancel;
  });
  ASSERT_OK(pair.a.qp.Send({}));
  pair.network.RunFor(100us);
  ASSERT_OK(pair.b.qp.Receive({}));
  EXPECT_TRUE(pair.Finish(1, 1, 2ms));
  EXPECT_EQ(pair.b.device.counters().rnr_cancels_sent, 1U);
}

TEST(Rnr, AWriteWithImmediateLandsNothingBeforeItsReceive) {
  SimPair pair;
  Memory source(pair.a.domain, Pattern(20000, 1));
  Memory target(pair.b.domain, 20000);
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote(), {.immediate = 5}));
  pair.network.RunFor(10ms);
  EXPECT_TRUE(target.IsZero());
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_TRUE(pair.Finish(1, 1));
  EXPECT_TRUE(target.bytes == source.bytes);
}

TEST(Rnr, ReceivesPostedOneByOneMatchInOrderWithLittleWaste) {
  constexpr size_t kMessages = 200;
  for (const double loss : {0.0, 0.2}) {
    SimPair pair({.network = {.planes = 4}, .config = {.faults = {.loss = loss, .reorder = loss}}});
    Memory source(pair.a.domain, Pattern(kMessages * 100, 1));
    Memory target(pair.b.domain, kMessages * 100);
    for (size_t i = 0; i < kMessages; ++i)
      ASSERT_OK(pair.a.qp.Send(source.region.Slice(i * 100, 100)));
    for (size_t i = 0; i < kMessages; ++i) {
      pair.network.RunFor(100us);
      ASSERT_OK(pair.b.qp.Receive(target.region.Slice(i * 100, 100)));
      ASSERT_TRUE(pair.Finish(0, i + 1));
    }
    ASSERT_TRUE(pair.Finish(kMessages));
    EXPECT_TRUE(target.bytes == source.bytes);
    if (loss == 0) {
      EXPECT_LE(pair.a.device.counters().data_packets_sent, 3 * kMessages);
    }
  }
}

TEST(Rnr, GivesUpOnAReceiveAfterTheConfiguredTime) {
  SimPair pair({.config = {.transport = {.brnr_timeout = 50ms}}});
  ASSERT_OK(pair.a.qp.Send({}));
  EXPECT_FALSE(pair.Finish(1, 0, 49ms));
  ASSERT_TRUE(pair.Finish(1, 0, 3ms));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, CompletionStatus::kPeerHasNoReceive)));
  EXPECT_THAT(CauseOf(pair.a.done[0]), HasSubstr("posted no receive"));
}

TEST(Rnr, RequestsWaitPastTheQpTimeoutForThePeerToConnect) {
  SimPair pair({.network = {.planes = 4}, .connect = false});
  Memory source(pair.a.domain, Pattern(1 << 20, 1));
  Memory target(pair.b.domain, 1 << 20);
  ASSERT_OK(pair.a.qp.Connect(pair.b.qp.address()));
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote()));
  EXPECT_FALSE(pair.Finish(1, 0, 6s));
  EXPECT_TRUE(target.IsZero());

  ASSERT_OK(pair.b.qp.Connect(pair.a.qp.address()));
  ASSERT_TRUE(pair.Finish(1, 0, 200us)) << "the RNR-Cancel ends the backoff";
  EXPECT_TRUE(target.bytes == source.bytes);
}

TEST(Rnr, GivesUpOnAQpThatNeverAppears) {
  SimPair pair({.config = {.transport = {.hrnr_timeout = 8s}}, .connect = false});
  Address nobody = pair.b.qp.address();
  nobody.qp_number ^= 0x40;
  nobody.wire_number = 0;
  ASSERT_OK(pair.a.qp.Connect(nobody));
  ASSERT_OK(pair.a.qp.Send({}));
  ASSERT_TRUE(pair.Finish(1, 0, 8100ms));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, CompletionStatus::kPeerNotReady)));
  EXPECT_THAT(CauseOf(pair.a.done[0]), HasSubstr(pair.b.device.planes()[0]));
}

}  // namespace
}  // namespace metaroce::test
