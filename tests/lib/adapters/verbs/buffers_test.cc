// The newer ways to get and register memory. Older headers do not declare them.

#include "lib/adapters/verbs/abi.h"
#include "tests/lib/adapters/verbs/fixture.h"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
void* ibv_alloc_buf(ibv_pd* pd, size_t size, ibv_buf** buf);
void ibv_free_buf(ibv_buf* buf);
ibv_mr* ibv_reg_buf_mr(ibv_pd* pd, ibv_buf* buf, void* addr, size_t length, int access);
int ibv_export_buf_dmabuf_fd(ibv_buf* buf);
}
// NOLINTEND(readability-identifier-naming)

namespace metaroce::test {
namespace {

using verbs::kMrAddress;
using verbs::kMrBuffer;
using verbs::kMrDmaHandle;
using verbs::kMrFd;
using verbs::kMrFdOffset;
using verbs::kMrIova;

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
  EXPECT_EQ(ErrnoOf(ibv_reg_buf_mr(a_.pd, nullptr, data, 100, kAllAccess)), EINVAL);
  EXPECT_EQ(ibv_export_buf_dmabuf_fd(buf), -1);
  EXPECT_EQ(errno, ENODATA);
  ibv_free_buf(buf);
}

TEST_F(VerbsBuffers, AllocatingNeedsADomainASizeAndAPlaceForTheHandle) {
  ibv_buf* buf = nullptr;
  EXPECT_EQ(ErrnoOf(ibv_alloc_buf(nullptr, 1, &buf)), EINVAL);
  EXPECT_EQ(ErrnoOf(ibv_alloc_buf(a_.pd, 0, &buf)), EINVAL);
  EXPECT_EQ(ErrnoOf(ibv_alloc_buf(a_.pd, 1, nullptr)), EINVAL);
}

ibv_mr* RegisterWithMask(Host& host, uint64_t mask) {
  verbs::MrInitAttributes attributes = {};
  attributes.length = 64;
  attributes.access = kAllAccess;
  attributes.comp_mask = mask;
  attributes.iova = 4096;
  attributes.addr = host.memory.data();
  return verbs::RegisterExtended(host.pd, &attributes);
}

TEST_F(VerbsBuffers, TheExtendedCallTakesAnIovaOnlyIfItsMaskNamesOne) {
  Connect(a_, b_);
  const ibv_mr* const plain = RegisterWithMask(b_, kMrAddress);
  const ibv_mr* const shifted = RegisterWithMask(b_, kMrAddress | kMrIova);
  ASSERT_TRUE(plain != nullptr && shifted != nullptr);
  a_.Put(0, Word(5));
  EXPECT_EQ(Perform(a_, {IBV_WR_RDMA_WRITE, a_.Sge(0, 8), b_.Address(), plain->rkey}),
            IBV_WC_SUCCESS);
  EXPECT_EQ(Perform(a_, {IBV_WR_RDMA_WRITE, a_.Sge(0, 8), 4096 + 8, shifted->rkey}),
            IBV_WC_SUCCESS);
  EXPECT_EQ(b_.Get(0, 16), Word(5) + Word(5));
}

TEST_F(VerbsBuffers, TheExtendedCallTellsMistakesFromWhatItLacks) {
  for (const uint64_t mask :
       {kMrIova, kMrBuffer, kMrAddress | kMrBuffer, kMrAddress | kMrFd, kMrAddress | kMrFdOffset}) {
    EXPECT_EQ(ErrnoOf(RegisterWithMask(a_, mask)), EINVAL) << mask;
  }
  for (const uint64_t mask :
       {kMrFd | kMrFdOffset | kMrIova, kMrAddress | kMrDmaHandle, kMrAddress | 1U << 20}) {
    EXPECT_EQ(ErrnoOf(RegisterWithMask(a_, mask)), EOPNOTSUPP) << mask;
  }
  EXPECT_EQ(ErrnoOf(verbs::RegisterExtended(a_.pd, nullptr)), EINVAL);
}

}  // namespace
}  // namespace metaroce::test
