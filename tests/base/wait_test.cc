#include "base/net/wait.h"

#include <array>
#include <chrono>

#include "gtest/gtest.h"

namespace metaroce {
namespace {

TEST(Wakeup, IsReadableFromSignalUntilClear) {
  const Wakeup wakeup;
  EXPECT_FALSE(WaitReadable(wakeup.fd(), Duration(-1)));
  wakeup.Signal();
  wakeup.Signal();
  EXPECT_TRUE(WaitReadable(wakeup.fd(), Duration::max()));
  EXPECT_TRUE(Deadline(Duration::max()).Wait(wakeup.fd(), POLLIN));
  wakeup.Clear();
  wakeup.Clear();
  EXPECT_FALSE(WaitReadable(wakeup.fd(), Duration::zero()));
}

TEST(Deadline, HasPassedWhenAWaitFails) {
  const Wakeup wakeup;
  const Deadline deadline(std::chrono::milliseconds(2));
  EXPECT_FALSE(deadline.Wait(wakeup.fd(), POLLIN));
  EXPECT_TRUE(deadline.passed());
  EXPECT_EQ(deadline.Describe(), "within 2ms");
}

TEST(Epoll, ReportsTheMembersThatHaveEvents) {
  const Epoll epoll;
  const std::array<Wakeup, 2> members;
  ASSERT_TRUE(epoll.Add(members[0].fd(), {.u32 = 10}));
  ASSERT_TRUE(epoll.Add(members[1].fd(), {.u32 = 11}));
  members[1].Signal();
  std::array<epoll_event, 2> room = {};
  ASSERT_EQ(epoll.Ready(room).size(), 1U);
  EXPECT_EQ(uint32_t{room[0].data.u32}, 11U);
  epoll.Remove(members[1].fd());
  EXPECT_TRUE(epoll.Ready(room).empty());
}

}  // namespace
}  // namespace metaroce
