#include <bitset>
#include <deque>
#include <memory>
#include <vector>

#include "base/bitset256.h"
#include "base/intrusive_queue.h"
#include "base/random.h"
#include "base/ring.h"
#include "base/timer_queue.h"
#include "gtest/gtest.h"

namespace metaroce {
namespace {

TEST(Ring, BehavesLikeADequeThroughGrowthAndWrapping) {
  Ring<int> ring;
  std::deque<int> model;
  Random random(1);
  for (int step = 0; step < 2000; ++step) {
    if (model.empty() || random.Chance(0.55)) {
      ring.Push(step);
      model.push_back(step);
    } else {
      ring.Pop();
      model.pop_front();
    }
    ASSERT_EQ(ring.size(), model.size());
    for (size_t i = 0; i < model.size(); ++i) ASSERT_EQ(ring[i], model[i]);
  }
}

TEST(Bitset256, ShiftsAndSearchesLikeTheStandardBitset) {
  Random random(2);
  for (size_t shift = 0; shift <= 300; ++shift) {
    Bitset256 bits;
    std::bitset<256> model;
    for (int i = 0; i < 40; ++i) {
      const size_t bit = random.Below(256);
      bits.Set(bit);
      model.set(bit);
    }
    bits.ShiftDown(shift);
    model >>= shift;
    std::bitset<256> visited;
    bits.ForEach([&](size_t bit) { visited.set(bit); });
    ASSERT_EQ(visited, model) << shift;
    ASSERT_EQ(bits.any(), model.any());
  }
}

TEST(Bitset256, FindsTheFirstGapAndWrapsItsSearch) {
  Bitset256 bits;
  EXPECT_EQ(bits.FirstFromWrapping(7), Bitset256::kSize);
  for (size_t bit = 0; bit < 130; ++bit) bits.Set(bit);
  EXPECT_EQ(bits.FirstMissing(), 130U);
  bits.Reset(0);
  EXPECT_EQ(bits.FirstFromWrapping(130), 1U);
  EXPECT_EQ(bits.FirstFromWrapping(256), 1U);
}

TEST(Bitset256, BelowHasJustTheNumbersUnderEachCount) {
  for (size_t count = 0; count <= Bitset256::kSize; ++count) {
    const Bitset256 bits = Bitset256::Below(count);
    ASSERT_EQ(bits.FirstMissing(), count);
    ASSERT_EQ(bits.FirstFrom(count), Bitset256::kSize);
  }
}

TEST(Bitset256, IntersectsUnitesAndComplementsEveryBit) {
  Random random(3);
  Bitset256 a;
  Bitset256 b;
  for (size_t bit = 0; bit < Bitset256::kSize; ++bit) {
    a.Assign(bit, random.Chance(0.5));
    b.Assign(bit, random.Chance(0.5));
  }
  for (size_t bit = 0; bit < Bitset256::kSize; ++bit) {
    ASSERT_EQ((a & b).Test(bit), a.Test(bit) && b.Test(bit));
    ASSERT_EQ((a | b).Test(bit), a.Test(bit) || b.Test(bit));
    ASSERT_NE((~a).Test(bit), a.Test(bit));
  }
}

struct Item {
  explicit Item(int number) : id(number) {}

  int id;
  QueueLink<Item> link{this};
  TimerQueue<Item>::Timer timer{this};
};

TEST(IntrusiveQueue, KeepsOrderAsMembersMoveAndDie) {
  IntrusiveQueue<Item> queue;
  Item one(1);
  auto two = std::make_unique<Item>(2);
  Item three(3);
  for (Item* item : {&one, two.get(), &three, &one}) queue.Push(item->link);
  two.reset();

  std::vector<int> order;
  for (; !queue.empty(); queue.front().link.Leave()) order.push_back(queue.front().id);
  EXPECT_EQ(order, (std::vector{3, 1}));
}

TEST(TimerQueue, FiresInOrderAndNeverPutsADeadlineOff) {
  const auto at = [](int ns) { return Time(Duration(ns)); };
  TimerQueue<Item> timers;
  Item one(1);
  Item two(2);
  auto three = std::make_unique<Item>(3);
  timers.FireBy(one.timer, at(30));
  timers.FireBy(two.timer, at(20));
  timers.FireBy(three->timer, at(5));
  timers.FireBy(one.timer, at(10));
  timers.FireBy(two.timer, at(99));
  three.reset();

  EXPECT_EQ(timers.PopDue(at(9)), nullptr);
  EXPECT_EQ(timers.PopDue(at(20)), &one);
  EXPECT_EQ(timers.PopDue(at(20)), &two);
  EXPECT_EQ(timers.deadline(), kNever);
  timers.FireBy(two.timer, at(99));
  EXPECT_EQ(timers.deadline(), at(99));
}

}  // namespace
}  // namespace metaroce
