#include "lib/sim/scheduler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <memory>
#include <utility>
#include <vector>

#include "providers/sim/sim_provider.h"
#include "tests/providers/traffic.h"

namespace metaroce::testing {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using ::testing::ElementsAre;

// A host that takes what arrives and keeps one timer.
struct Host {
  Time Drive(Time now) {
    calls.push_back(now);
    received += provider->Receive(now).size();
    if (timer <= now) timer = kNever;
    return timer;
  }

  std::unique_ptr<Provider> provider;
  std::vector<Time> calls;
  size_t received = 0;
  Time timer = kNever;
};

class SchedulerTest : public ::testing::Test {
 protected:
  SchedulerTest() {
    for (Host* host : {&a_, &b_}) {
      const size_t number = fabric_->AddHost();
      host->provider = sim::OpenProvider(fabric_, number);
      scheduler_.SetDriver(number, [this, host] { return host->Drive(fabric_->now()); });
    }
  }

  void RunFor(Duration duration) {
    EXPECT_FALSE(scheduler_.RunUntil([] { return false; }, duration));
  }

  std::shared_ptr<sim::Fabric> fabric_ = std::make_shared<sim::Fabric>(SimOptions{.link_gbps = 8});
  sim::Scheduler scheduler_{*fabric_};
  Time start_ = fabric_->now();
  Host a_;
  Host b_;
};

TEST_F(SchedulerTest, DrivesAHostOnlyForItsOwnArrivalsAndDeadlines) {
  a_.timer = start_ + microseconds(100);
  Send(*a_.provider, MakePackets(1, 1000, RouteTo(*b_.provider)));
  RunFor(milliseconds(1));
  EXPECT_THAT(a_.calls, ElementsAre(start_, start_ + microseconds(100)));
  EXPECT_THAT(b_.calls, ElementsAre(start_, start_ + microseconds(7)));
  EXPECT_EQ(fabric_->now(), start_ + milliseconds(1));
}

TEST_F(SchedulerTest, StopsTheClockAtTheStepThatIsDone) {
  Send(*a_.provider, MakePackets(5, 1000, RouteTo(*b_.provider)));
  EXPECT_TRUE(scheduler_.RunUntil([&] { return b_.received == 2; }, Duration::max()));
  EXPECT_EQ(fabric_->now(), start_ + microseconds(8));
}

TEST_F(SchedulerTest, MeetsADeadlineThatFallsOnTheLimit) {
  a_.timer = start_ + milliseconds(1);
  EXPECT_TRUE(scheduler_.RunUntil([&] { return a_.timer == kNever; }, milliseconds(1)));
}

TEST_F(SchedulerTest, LearnsOfATimerSetInsideAPollingDone) {
  const Time due = start_ + microseconds(30);
  bool set = false;
  const auto done = [&] {
    a_.provider->Receive(fabric_->now());
    if (!std::exchange(set, true)) a_.timer = due;
    return a_.timer == kNever;
  };
  EXPECT_TRUE(scheduler_.RunUntil(done, milliseconds(1)));
  EXPECT_EQ(fabric_->now(), due);
}

TEST_F(SchedulerTest, CallsAgainAtOnceWhenAsked) {
  int calls = 0;
  scheduler_.SetDriver(0, [&] { return ++calls < 100 ? Time::min() : kNever; });
  EXPECT_TRUE(scheduler_.RunUntil([&] { return calls == 100; }, milliseconds(1)));
  EXPECT_EQ(fabric_->now(), start_);
}

TEST_F(SchedulerTest, AHostThatNeverRestsCannotStopTheClock) {
  scheduler_.SetDriver(0, [&] { return fabric_->now(); });
  RunFor(milliseconds(1));
  EXPECT_EQ(fabric_->now(), start_ + milliseconds(1));
}

TEST_F(SchedulerTest, APausedHostCatchesUpWhenResumed) {
  fabric_->SetPaused(1, true);
  b_.timer = start_ + microseconds(1);
  Send(*a_.provider, MakePackets(200, 100, RouteTo(*b_.provider)));
  RunFor(milliseconds(1));
  EXPECT_TRUE(b_.calls.empty());
  fabric_->SetPaused(1, false);
  RunFor(Duration::zero());
  EXPECT_EQ(b_.received, 200);
  EXPECT_EQ(b_.timer, kNever);
}

}  // namespace
}  // namespace metaroce::testing
