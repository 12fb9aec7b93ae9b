#include "tests/lib/adapters/verbs/fixture.h"

namespace metaroce::test {
namespace {

using VerbsBuffers = TwoHosts;

TEST_F(VerbsBuffers, OneThatTheDeviceAllocatedTakesAWrite) {
  Connect(a_, b_);
  ibv_buf* buf = nullptr;
  auto* const data = static_cast<char*>(ibv_alloc_buf(b_.pd, 10'000, &buf));
  ASSERT_NE(data, nullptr);
  ibv_mr* const mr = ibv_reg_buf_mr(b_.pd, buf, data + 1000, 9000, kAllAccess);
  ASSERT_NE(mr, nullptr);

  a_.Put(0, Pattern(9000));
  const auto target = reinterpret_cast<uintptr_t>(mr->addr);
  EXPECT_EQ(Perform(a_, {IBV_WR_RDMA_WRITE, a_.Sge(0, 9000), target, mr->rkey}), IBV_WC_SUCCESS);
  EXPECT_EQ(ibv_dereg_mr(mr), 0);
  EXPECT_TRUE(std::string(data + 1000, 9000) == Pattern(9000));
  ibv_free_buf(buf);
}

TEST_F(VerbsBuffers, OnlyItsOwnBytesAreRegisteredAndOnlyInItsOwnDomain) {
  ibv_buf* buf = nullptr;
  EXPECT_EQ(ErrnoOf(ibv_alloc_buf(a_.pd, SIZE_MAX / 2, &buf)), ENOMEM);
  auto* const data = static_cast<char*>(ibv_alloc_buf(a_.pd, 100, &buf));
  ASSERT_NE(data, nullptr);
  EXPECT_EQ(ErrnoOf(ibv_reg_buf_mr(a_.pd, buf, data + 1, 100, kAllAccess)), EINVAL);
  EXPECT_EQ(ErrnoOf(ibv_reg_buf_mr(a_.pd, buf, a_.memory.data(), 1, kAllAccess)), EINVAL);
  EXPECT_EQ(ErrnoOf(ibv_reg_buf_mr(b_.pd, buf, data, 100, kAllAccess)), EINVAL);
  ibv_free_buf(buf);
}

}  // namespace
}  // namespace metaroce::test
