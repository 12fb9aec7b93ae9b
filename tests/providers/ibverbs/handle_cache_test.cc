#include "providers/ibverbs/handle_cache.h"

#include <gtest/gtest.h>

#include <set>

namespace metaroce::ibverbs {
namespace {

// Hosts are told apart by their first byte. An attempt for one in `silent_` lasts until it leaves.
class IbverbsHandleCache : public ::testing::Test {
 protected:
  static constexpr size_t kCapacity = 32;

  ~IbverbsHandleCache() override {
    silent_.clear();
    changed_.notify_all();
    hold_.unlock();
  }

  static Route To(uint8_t host, uint16_t entropy = 0) { return {{{host}, 9}, entropy}; }

  Handle Attempt(const Route& route) {
    std::unique_lock hold(mutex_);
    const uint8_t host = route.peer.host[0];
    ++attempts_;
    changed_.notify_all();
    changed_.wait(hold, [&] { return !silent_.contains(host); });
    return dead_.contains(host) ? nullptr : std::make_shared<ibv_ah>();
  }

  void Await(const std::function<bool()>& done) {
    changed_.notify_all();
    ASSERT_TRUE(changed_.wait_for(hold_, std::chrono::minutes(1), done));
  }
  void AwaitAnswers(int count) {
    Await([&] { return answers_ == count; });
  }
  Handle Resolve(const Route& route) {
    handles_.Find(now_, route);
    Await([&] { return !handles_.Peek(route).worth_waiting; });
    return handles_.Peek(route).handle;
  }

  std::mutex mutex_;
  std::unique_lock<std::mutex> hold_{mutex_};
  std::condition_variable changed_;
  std::set<uint8_t> silent_;
  std::set<uint8_t> dead_;
  int attempts_ = 0;
  int answers_ = 0;
  Time now_ = {};
  HandleCache handles_{mutex_, kCapacity,
                       [this](const Source&, const Route& route) { return Attempt(route); },
                       [this] {
                         ++answers_;
                         changed_.notify_all();
                       }};
};

TEST_F(IbverbsHandleCache, AHostThatDoesNotAnswerHoldsUpNoOtherAndIsTriedOnce) {
  silent_ = dead_ = {1};
  for (uint16_t entropy = 0; entropy < 16; ++entropy) {
    EXPECT_TRUE(handles_.Find(now_, To(1, entropy)).worth_waiting);
  }
  EXPECT_NE(Resolve(To(2)), nullptr);
  silent_.clear();
  EXPECT_EQ(Resolve(To(1, 15)), nullptr);
  EXPECT_EQ(attempts_, 2);
}

TEST_F(IbverbsHandleCache, HostsThatHaveFailedAreTriedAgainButLeaveThreadsFree) {
  for (uint8_t host = 1; host <= 12; ++host) {
    dead_.insert(host);
    ASSERT_EQ(Resolve(To(host)), nullptr);
  }
  silent_ = std::exchange(dead_, {});
  now_ += HandleCache::kRetryAfter;
  for (const uint8_t host : silent_) EXPECT_FALSE(handles_.Find(now_, To(host)).worth_waiting);
  EXPECT_NE(Resolve(To(99)), nullptr);
  silent_.clear();
  AwaitAnswers(25);
  EXPECT_NE(handles_.Peek(To(12)).handle, nullptr);
}

TEST_F(IbverbsHandleCache, GivesUpTheLeastRecentlyUsed) {
  const Handle kept = Resolve(To(1));
  const std::weak_ptr<ibv_ah> oldest = Resolve(To(2));
  for (uint16_t entropy = 0; entropy < kCapacity - 1; ++entropy) {
    EXPECT_FALSE(oldest.expired());
    EXPECT_EQ(handles_.Find(now_, To(1)).handle, kept);
    Resolve(To(3, entropy));
  }
  EXPECT_TRUE(oldest.expired());
}

TEST_F(IbverbsHandleCache, KeepsAHandleInUseUntilItsRenewalSucceeds) {
  const Handle first = Resolve(To(1));
  dead_ = {1};
  EXPECT_EQ(handles_.Find(now_ += HandleCache::kRenewAfter, To(1)).handle, first);
  AwaitAnswers(2);
  dead_.clear();
  EXPECT_EQ(handles_.Find(now_ += HandleCache::kRenewAfter, To(1)).handle, first);
  AwaitAnswers(3);
  EXPECT_NE(handles_.Peek(To(1)).handle, first);
}

TEST_F(IbverbsHandleCache, DropsAHandleThatWasBegunBeforeAReset) {
  silent_ = {1};
  handles_.Find(now_, To(1));
  Await([&] { return attempts_ == 1; });
  handles_.Reset({});
  silent_.clear();
  AwaitAnswers(1);
  EXPECT_EQ(handles_.Peek(To(1)).handle, nullptr);
}

}  // namespace
}  // namespace metaroce::ibverbs
