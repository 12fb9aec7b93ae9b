#include "transport/qp/peer_budget.h"

#include <chrono>
#include <deque>
#include <memory>

#include "gmock/gmock.h"

namespace metaroce::transport {

// All that the budget needs of a QP is its place in the queue.
class QueuePairSlot {};

namespace {

using namespace std::chrono_literals;

constexpr uint32_t kCapacity = 100;

// A sender with data and window without end, and one bottleneck that passes a packet in each step.
class PeerBudgetTest : public testing::Test {
 protected:
  static constexpr Duration kStep = 10us;  // 3.3 Gbit/s.

  PeerBudgetTest() {
    budget.Limit(kCapacity);
    budget.waiting().Push(link);
  }

  // Returns the share of the steps in which the bottleneck had a packet.
  double Run(Duration time) {
    int busy = 0;
    longest_queue = dropped = 0;
    for (const Time end = now + time; now < end; now += kStep) {
      if (!queue.empty() && !paused) {
        ++busy;
        acks.push_back({queue.front(), now + round_trip});
        queue.pop_front();
      }
      for (; !acks.empty() && acks.front().due <= now; acks.pop_front()) {
        budget.OnAck(now, {now - acks.front().sent, 1, hint_gbps, 4096});
        SetInFlight(in_flight - 1);
      }
      for (; !lost_until.empty() && lost_until.front() <= now; lost_until.pop_front()) {
        SetInFlight(in_flight - 1);
      }
      budget.Advance(now);
      for (int sent = 0; sent < 2 && budget.Available(1) > 0; ++sent) {
        budget.OnSent(now, 1);
        SetInFlight(in_flight + 1);
        if (queue.size() < room) {
          queue.push_back(now);
        } else {
          ++dropped;
          lost_until.push_back(now + 2 * round_trip);
        }
      }
      longest_queue = std::max(longest_queue, queue.size());
    }
    return busy / (time / std::chrono::duration<double>(kStep));
  }

  void SetInFlight(uint32_t packets) { budget.Update(std::exchange(in_flight, packets), packets); }

  struct Ack {
    Time sent;
    Time due;
  };

  QueuePairSlot slot;
  PeerBudget budget{std::make_shared<SendingShards>()};
  QueueLink<QueuePairSlot> link{&slot};
  Time now = Time(1s);
  Duration round_trip = 50us;
  uint32_t hint_gbps = 4;  // The peer is the bottleneck.
  bool paused = false;
  std::deque<Time> queue;
  std::deque<Ack> acks;
  std::deque<Time> lost_until;
  size_t room = kCapacity;
  size_t dropped = 0;
  uint32_t in_flight = 0;
  size_t longest_queue = 0;
};

TEST_F(PeerBudgetTest, OnAShortPathNoMoreIsInFlightThanTheSocketHolds) {
  EXPECT_GT(Run(500ms), 0.99);
  paused = true;
  Run(10ms);
  EXPECT_EQ(longest_queue, kCapacity);
  EXPECT_EQ(dropped, 0U);
}

TEST_F(PeerBudgetTest, FillsAPathThatHoldsTenSocketsAndKeepsTheBacklogWithinOne) {
  round_trip = 10ms;
  Run(300ms);
  EXPECT_GT(Run(1s), 0.98);
  EXPECT_LT(dropped, 1000U) << "of 100,000";
}

TEST_F(PeerBudgetTest, FollowsAPathThatGetsLonger) {
  Run(100ms);
  round_trip = 10ms;
  Run(600ms);
  EXPECT_GT(Run(500ms), 0.98);
}

TEST_F(PeerBudgetTest, LeavesAQueueInTheNetworkToCongestionControl) {
  hint_gbps = 40;
  room = SIZE_MAX;
  Run(30ms);
  EXPECT_GT(longest_queue, 5 * kCapacity);
}

TEST_F(PeerBudgetTest, PacketsThatAreNeverAcknowledgedDoNotProlongAPause) {
  SetInFlight(kCapacity / 2);
  EXPECT_GT(Run(500ms), 0.95);
}

}  // namespace
}  // namespace metaroce::transport
