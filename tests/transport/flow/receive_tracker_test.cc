#include "transport/flow/receive_tracker.h"

#include "gtest/gtest.h"

namespace metaroce::transport {
namespace {

using wire::AckStatus;
using wire::Fsn;
using Arrival = ReceiveTracker::Arrival;

class ReceiveTrackerTest : public testing::Test {
 protected:
  Arrival Classify(uint16_t fsn, uint16_t una = 0) const {
    return tracker.Classify(Fsn(fsn), Fsn(una));
  }
  void Deliver(uint16_t fsn, uint16_t una = 0) {
    ASSERT_EQ(Classify(fsn, una), Arrival::kNew) << fsn;
    tracker.Deliver(Fsn(fsn), Fsn(una));
  }
  wire::AckPacket Ack() const {
    wire::AckPacket ack;
    tracker.Describe(ack);
    return ack;
  }

  ReceiveTracker tracker;
};

TEST_F(ReceiveTrackerTest, ReportsHolesUntilTheyFill) {
  for (const uint16_t fsn : {0, 1, 3, 4, 7}) Deliver(fsn);
  EXPECT_EQ(Ack().status, AckStatus::kOutOfOrder);
  EXPECT_EQ(Ack().cumulative_fsn, Fsn(1));
  EXPECT_EQ(Ack().max_fsn, Fsn(7));
  EXPECT_EQ(Ack().delivered.Word32(0), 0b100110U);
  for (const uint16_t fsn : {6, 2, 5}) Deliver(fsn);
  EXPECT_EQ(Ack().status, AckStatus::kInOrder);
  EXPECT_EQ(Ack().cumulative_fsn, Fsn(7));
}

TEST_F(ReceiveTrackerTest, TakesEachFsnOnceAcrossTheWrap) {
  for (uint32_t base = 0; base < 70000; base += 2) {
    Deliver(base + 1, base);
    ASSERT_EQ(Classify(base + 1, base), Arrival::kRepeat);
    Deliver(base, base);
    ASSERT_EQ(Classify(base, base), Arrival::kRepeat);
  }
  EXPECT_EQ(Ack().cumulative_fsn, Fsn(69999 - 65536));
}

TEST_F(ReceiveTrackerTest, DropsWhatItCouldNotReport) {
  EXPECT_EQ(Classify(255), Arrival::kNew);
  EXPECT_EQ(Classify(256), Arrival::kOutOfWindow);
  EXPECT_EQ(Classify(5, /*una=*/6), Arrival::kOutOfWindow);
  EXPECT_EQ(Classify(20000, /*una=*/20000), Arrival::kOutOfWindow) << "from another lap";
}

TEST_F(ReceiveTrackerTest, FreezesAtARefusalUntilUnaPassesItAsInFigures4Point12And13) {
  for (uint16_t fsn = 0; fsn < 8; ++fsn) {
    fsn == 2 || fsn == 4 || fsn == 7 ? tracker.Refuse(Fsn(fsn), Fsn(0)) : Deliver(fsn);
  }
  EXPECT_EQ(Ack().status, AckStatus::kBrnr);
  EXPECT_EQ(Ack().cumulative_fsn, Fsn(1));
  EXPECT_EQ(Ack().max_fsn, Fsn(7));
  EXPECT_EQ(Ack().delivered.Word32(0), 0b011010U);
  EXPECT_EQ(Ack().refused.Word32(0), 0b100101U);
  EXPECT_EQ(Classify(2), Arrival::kRepeat) << "a refusal is final";

  Deliver(8, /*una=*/8);
  EXPECT_EQ(Ack().status, AckStatus::kInOrder);
  EXPECT_EQ(Ack().cumulative_fsn, Fsn(8));
}

TEST_F(ReceiveTrackerTest, AWholeWindowOfRefusalsDoesNotShutTheFlow) {
  for (uint16_t fsn = 0; fsn < 256; ++fsn) tracker.Refuse(Fsn(fsn), Fsn(0));
  Deliver(511, /*una=*/256);
  EXPECT_EQ(Ack().cumulative_fsn, Fsn(255));
  EXPECT_TRUE(Ack().delivered.Test(255));
}

}  // namespace
}  // namespace metaroce::transport
