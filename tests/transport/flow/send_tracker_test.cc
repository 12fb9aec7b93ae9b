#include "transport/flow/send_tracker.h"

#include <vector>

#include "gmock/gmock.h"

namespace metaroce::transport {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using wire::Fsn;

// Time is in nanoseconds, and the index of each packet is its FSN.
class SendTrackerTest : public testing::Test {
 protected:
  void Send(int count) {
    for (; count > 0; --count) tracker.Add({.index = tracker.next().value()}, At(now));
  }

  static wire::AckPacket Sack(uint16_t cumulative, uint32_t bits, uint16_t max) {
    wire::AckPacket ack = {.cumulative_fsn = Fsn(cumulative), .max_fsn = Fsn(max)};
    ack.delivered.AddWord32(0, bits);
    return ack;
  }

  void Apply(const wire::AckPacket& ack, int echoed = 0) {
    ASSERT_EQ(tracker.Check(ack), SendTracker::AckCheck::kAccept);
    uint32_t settled = 0;
    overtaken_by = tracker.Apply(
        ack, At(echoed), [&](const PacketId& packet, uint32_t packets, bool was_delivered) {
          for (uint32_t i = 0; i < packets; ++i)
            (was_delivered ? delivered : refused).push_back(packet.index + i);
          settled += packets;
        });
    tracker.DetectLosses(ack, {At(echoed), reorder_window}, settled, 12, config);
  }

  std::vector<int> Resend(size_t at_most = 256) {
    std::vector<int> fsns;
    while (fsns.size() < at_most && tracker.MayResend()) {
      const std::optional<transport::Resend> resend = tracker.TakeResend(At(now));
      if (!resend) break;
      EXPECT_EQ(resend->packet.index, resend->fsn.value());
      fsns.push_back(resend->fsn.value());
      cause = resend->cause;
    }
    return fsns;
  }

  std::vector<int> State() const {
    return {tracker.una().value(), tracker.cursor().value(), tracker.next().value()};
  }
  static Time At(int ns) { return Time(Duration(ns)); }

  TransportConfig config;
  SendTracker tracker;
  int now = 0;
  Duration reorder_window = Duration::zero();
  std::optional<Duration> overtaken_by;
  std::vector<int> delivered;
  std::vector<int> refused;
  ResendCause cause = ResendCause::kHrnr;
};

TEST_F(SendTrackerTest, ReportsEachPacketOfATrainOnceHoweverTheAcksCutIt) {
  Send(1);
  tracker.AddTrain(9);
  Apply(Sack(2, 0, 2));
  EXPECT_THAT(delivered, ElementsAre(0, 1, 2));
  Apply(Sack(2, 0b100, 5));
  tracker.ProbeTail();
  EXPECT_EQ(tracker.in_flight(), 6U);
  Apply(Sack(9, 0, 9));
  EXPECT_THAT(delivered, ElementsAre(0, 1, 2, 5, 3, 4, 6, 7, 8, 9));
  EXPECT_EQ(tracker.in_flight(), 0U);
  EXPECT_THAT(Resend(), IsEmpty());
}

TEST_F(SendTrackerTest, FollowsFigure4Point8) {
  struct Row {
    wire::AckPacket ack;
    std::vector<int> resent;
    int sent;
    std::vector<int> state;
  };
  const Row rows[] = {
      {Sack(1, 0, 1), {}, 2, {2, 2, 12}},          {Sack(1, 0b10, 3), {2}, 0, {2, 3, 12}},
      {Sack(1, 0b110, 4), {}, 1, {2, 3, 13}},      {Sack(1, 0b100110, 7), {5}, 1, {2, 6, 14}},
      {Sack(1, 0b1100110, 8), {6}, 0, {2, 7, 14}}, {Sack(4, 0b11100, 9), {}, 2, {5, 7, 16}},
  };
  Send(10);
  for (const Row& row : rows) {
    Apply(row.ack);
    EXPECT_EQ(Resend(1), row.resent);
    Send(row.sent);
    EXPECT_EQ(State(), row.state);
  }
  EXPECT_THAT(delivered, ElementsAre(0, 1, 3, 4, 7, 8, 2, 9));
  EXPECT_EQ(tracker.in_flight(), 8U);
}

TEST_F(SendTrackerTest, RetransmitsAHoleOncePerRoundTrip) {
  Send(4);
  now = 10;
  Apply(Sack(0, 0b10, 2));
  EXPECT_THAT(Resend(), ElementsAre(1));
  Apply(Sack(0, 0b110, 3));
  EXPECT_THAT(Resend(), IsEmpty());

  now = 20;
  Send(1);
  Apply(Sack(0, 0b1110, 4), /*echoed=*/20);
  EXPECT_THAT(Resend(), ElementsAre(1)) << "a later packet arrived, and the retransmission did not";
}

TEST_F(SendTrackerTest, WithoutResendByTimeOnlyATimeoutResendsAHoleAgain) {
  config.resend_by_time = false;
  Send(4);
  Apply(Sack(0, 0b10, 2));
  EXPECT_THAT(Resend(), ElementsAre(1));
  Apply(Sack(0, 0b110, 3), /*echoed=*/20);
  EXPECT_THAT(Resend(), IsEmpty());
  tracker.Restart(At(30), ResendCause::kTimeout, 0);
  EXPECT_THAT(Resend(), ElementsAre(1));
}

TEST_F(SendTrackerTest, DelayedModeToleratesAFractionOfTheWindow) {
  config.sack = SackMode::kDelayed;  // A quarter of 12 is 3.
  Send(8);
  Apply(Sack(0, 0b1110, 4));
  EXPECT_THAT(Resend(), IsEmpty());
  Apply(Sack(0, 0b11110, 5));
  EXPECT_THAT(Resend(), ElementsAre(1));
}

TEST_F(SendTrackerTest, WithSackOffATimeoutStillSkipsWhatArrived) {
  config.sack = SackMode::kOff;
  Send(5);
  Apply(Sack(0, 0b110, 3));
  EXPECT_THAT(Resend(), IsEmpty());
  tracker.Restart(At(1), ResendCause::kTimeout, 0);
  EXPECT_THAT(Resend(), ElementsAre(1, 4));
  EXPECT_EQ(cause, ResendCause::kTimeout);
}

TEST_F(SendTrackerTest, GoesOnFromAPartialTimeoutBurstAsInFigure4Point10) {
  config.resend_by_time = false;
  Send(16);
  tracker.Restart(At(1), ResendCause::kTimeout, 5);
  EXPECT_THAT(Resend(), ElementsAre(0, 1, 2, 3, 4));
  Apply(Sack(1, 0, 1));
  EXPECT_THAT(Resend(), ElementsAre(5, 6));
}

TEST_F(SendTrackerTest, TheEchoTellsASpuriousTimeoutFromARealOne) {
  Send(6);
  now = 50;
  tracker.Restart(At(now), ResendCause::kTimeout, 1);
  EXPECT_THAT(Resend(), ElementsAre(0));
  Apply(Sack(0, 0, 0), /*echoed=*/0);
  EXPECT_THAT(Resend(), IsEmpty());
  Apply(Sack(2, 0, 2), /*echoed=*/50);
  EXPECT_THAT(Resend(), ElementsAre(3, 4, 5));
}

TEST_F(SendTrackerTest, ProbesWithTheLastPacketInFlight) {
  Send(3);
  tracker.ProbeTail();
  EXPECT_THAT(Resend(), ElementsAre(2));
  EXPECT_EQ(cause, ResendCause::kTailProbe);
}

TEST_F(SendTrackerTest, MovesUnaPastRefusalsWhileTheCumulativeFsnIsFrozen) {
  Send(9);
  wire::AckPacket ack = Sack(1, 0b011010, 7);
  ack.refused.AddWord32(0, 0b100101);
  Apply(ack);
  EXPECT_THAT(refused, ElementsAre(2, 4, 7));
  EXPECT_EQ(tracker.una(), Fsn(8));
  EXPECT_THAT(Resend(), IsEmpty());

  ack.delivered.Set(6);
  ack.max_fsn = Fsn(8);
  Apply(ack);
  EXPECT_THAT(delivered, ElementsAre(0, 1, 3, 5, 6, 8));
  EXPECT_EQ(refused.size(), 3U);
}

TEST_F(SendTrackerTest, RejectsAcksThatDoNotFitItsFsns) {
  Send(10);
  Apply(Sack(3, 0, 3));
  using enum SendTracker::AckCheck;
  EXPECT_EQ(tracker.Check(Sack(3, 0, 3)), kStale);
  EXPECT_EQ(tracker.Check(Sack(10, 0, 10)), kUnsentData);
  EXPECT_EQ(tracker.Check(Sack(5, 0, 10)), kUnsentData);
  EXPECT_EQ(tracker.Check(Sack(7, 0, 6)), kMalformed);
}

TEST_F(SendTrackerTest, NoAcceptedCumulativeFsnReachesPastWhatWasSent) {
  Send(10);
  for (uint32_t cumulative = 0; cumulative <= UINT16_MAX; ++cumulative) {
    SendTracker copy = tracker;
    const wire::AckPacket ack = Sack(cumulative, 0, 5);
    if (copy.Check(ack) != SendTracker::AckCheck::kAccept) continue;
    copy.Apply(ack, At(0), [](const PacketId&, uint32_t, bool) {});
    ASSERT_GE(copy.in_flight(), 4U) << cumulative;
  }
}

TEST_F(SendTrackerTest, AbandonedPacketsAreNeverResent) {
  Send(4);
  tracker.Abandon([](const PacketId& packet) { return packet.index % 2 == 0; });
  tracker.Restart(At(1), ResendCause::kTimeout, 0);
  EXPECT_THAT(Resend(), ElementsAre(1, 3));
  EXPECT_EQ(tracker.una(), Fsn(1));
}

TEST_F(SendTrackerTest, WithAReorderWindowAHoleIsLostOnlyOnceOvertakenByMoreThanThat) {
  reorder_window = Duration(25);
  for (; now < 60; now += 10) Send(1);
  Apply(Sack(0, 0b100, 3), /*echoed=*/30);
  EXPECT_THAT(Resend(), IsEmpty());
  Apply(Sack(0, 0b1100, 4), /*echoed=*/40);
  EXPECT_THAT(Resend(), ElementsAre(1));
  Apply(Sack(0, 0b11100, 5), /*echoed=*/50);
  EXPECT_THAT(Resend(), ElementsAre(2));
}

TEST_F(SendTrackerTest, SaysByHowMuchALatePacketWasOvertaken) {
  for (; now < 40; now += 10) Send(1);
  Apply(Sack(0, 0b110, 3), /*echoed=*/30);
  EXPECT_EQ(overtaken_by, std::nullopt);
  Apply(Sack(3, 0, 3), /*echoed=*/10);
  EXPECT_EQ(overtaken_by, Duration(20));
}

TEST_F(SendTrackerTest, TheEchoTellsALateOriginalFromItsRetransmission) {
  for (; now < 40; now += 10) Send(1);
  Apply(Sack(0, 0b100, 3), /*echoed=*/30);
  EXPECT_THAT(Resend(), ElementsAre(1, 2));
  Apply(Sack(1, 0b10, 3), /*echoed=*/10);
  EXPECT_EQ(overtaken_by, Duration(20));
  Apply(Sack(3, 0, 3), /*echoed=*/now);
  EXPECT_EQ(overtaken_by, std::nullopt);
}

}  // namespace
}  // namespace metaroce::transport
