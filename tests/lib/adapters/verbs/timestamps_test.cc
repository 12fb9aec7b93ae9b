#include <chrono>

#include "tests/lib/adapters/verbs/fixture.h"

namespace metaroce::test {
namespace {

template <typename Clock>
uint64_t NanosecondsOf() {
  return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

using VerbsTimestamps = TwoHosts;

TEST_F(VerbsTimestamps, ACompletionTellsWhenItWasAddedAndNotWhenItWasPolled) {
  ibv_cq_init_attr_ex cq_init = {};
  cq_init.cqe = 8;
  cq_init.wc_flags =
      IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
  ibv_cq_ex* const cq = ibv_create_cq_ex(b_.context, &cq_init);
  ASSERT_NE(cq, nullptr);
  ibv_qp_init_attr_ex init = b_.QpInit();
  init.recv_cq = ibv_cq_ex_to_cq(cq);
  b_.qp = b_.MakeQp(init);
  Connect(a_, b_);
  ASSERT_EQ(b_.Receive(1), 0);

  const uint64_t wall_before = NanosecondsOf<std::chrono::system_clock>();
  const uint64_t before = NanosecondsOf<std::chrono::steady_clock>();
  ASSERT_EQ(Perform(a_, To(IBV_WR_SEND)), IBV_WC_SUCCESS);
  // The write is taken after the send, and so after that has completed.
  ASSERT_EQ(Perform(a_, To(IBV_WR_RDMA_WRITE)), IBV_WC_SUCCESS);
  const uint64_t after = NanosecondsOf<std::chrono::steady_clock>();

  ibv_poll_cq_attr poll = {};
  ASSERT_EQ(ibv_start_poll(cq, &poll), 0);
  EXPECT_GE(ibv_wc_read_completion_ts(cq), before);
  EXPECT_LE(ibv_wc_read_completion_ts(cq), after);
  const uint64_t wall = ibv_wc_read_completion_wallclock_ns(cq);
  EXPECT_GE(wall, wall_before);
  EXPECT_LE(wall, NanosecondsOf<std::chrono::system_clock>());
  ibv_end_poll(cq);
}

}  // namespace
}  // namespace metaroce::test
