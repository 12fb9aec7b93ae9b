#include <atomic>
#include <thread>

#include "tests/lib/adapters/verbs/fixture.h"
#include "tests/support/mapping.h"

namespace metaroce::test {
namespace {

class VerbsReregister : public TwoHosts {
 protected:
  void SetUp() override { Connect(a_, b_); }

  static int ChangeAccess(ibv_mr* mr, int access) {
    return ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, access);
  }
  static int ChangeDomain(ibv_mr* mr, ibv_pd* pd) {
    return ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, pd, nullptr, 0, 0);
  }
  static int ChangeBytes(ibv_mr* mr, void* data, size_t length) {
    return ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, data, length, 0);
  }

  ibv_wc_status Write(uint64_t address, uint32_t key) {
    return Perform(a_, {IBV_WR_RDMA_WRITE, a_.Sge(0, 8), address, key});
  }
};

TEST_F(VerbsReregister, NewAccessAppliesToTheSameKey) {
  const uint32_t key = b_.mr->rkey;
  ASSERT_EQ(ChangeAccess(b_.mr, 0), 0);
  ASSERT_EQ(ChangeAccess(b_.mr, kAllAccess), 0);
  EXPECT_EQ(Write(b_.Address(), key), IBV_WC_SUCCESS);
  ASSERT_EQ(ChangeAccess(b_.mr, IBV_ACCESS_REMOTE_READ), 0);
  EXPECT_EQ(b_.mr->lkey, key);
  EXPECT_EQ(b_.mr->rkey, key);
  EXPECT_EQ(Perform(a_, To(IBV_WR_RDMA_READ)), IBV_WC_SUCCESS);
  EXPECT_EQ(Write(b_.Address(), key), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(VerbsReregister, WorkThatTheNewAccessAllowsGoesOn) {
  ASSERT_EQ(b_.Receive(1), 0);
  std::atomic<bool> done = false;
  std::thread changer([&] {
    for (int i = 0; !done; ++i) {
      EXPECT_EQ(ChangeAccess(b_.mr, kAllAccess & ~(i % 2 * IBV_ACCESS_REMOTE_ATOMIC)), 0);
      std::this_thread::yield();
    }
  });
  for (int i = 0; i < 10; ++i) {
    EXPECT_EQ(Perform(a_, To(IBV_WR_RDMA_WRITE, 0, 100'000)), IBV_WC_SUCCESS);
    EXPECT_EQ(Perform(a_, To(IBV_WR_RDMA_READ, 0, 100'000)), IBV_WC_SUCCESS);
  }
  done = true;
  changer.join();
  EXPECT_EQ(Perform(a_, To(IBV_WR_SEND)), IBV_WC_SUCCESS);
  EXPECT_THAT(Next(b_.cq), Succeeds(1));
}

TEST_F(VerbsReregister, APostedReceiveFailsOnceItsRegionCannotBeWritten) {
  ASSERT_EQ(b_.Receive(1), 0);
  ASSERT_EQ(ChangeAccess(b_.mr, 0), 0);
  a_.Put(0, Word(1));
  EXPECT_EQ(Perform(a_, To(IBV_WR_SEND)), IBV_WC_REM_OP_ERR);
  EXPECT_THAT(Next(b_.cq), Completes(1, IBV_WC_LOC_PROT_ERR));
  EXPECT_EQ(b_.Get(0, 8), Word(0));
}

TEST_F(VerbsReregister, ARegionServesAndHoldsOnlyItsNewDomain) {
  ibv_pd* const first = ibv_alloc_pd(b_.context);
  ibv_mr* const mr = ibv_reg_mr(first, b_.memory.data(), 8, kAllAccess);
  const uint32_t key = mr->rkey;
  ASSERT_EQ(ChangeDomain(mr, b_.pd), 0);
  EXPECT_EQ(mr->pd, b_.pd);
  EXPECT_EQ(ibv_dealloc_pd(first), 0);
  EXPECT_EQ(Write(b_.Address(), key), IBV_WC_SUCCESS);

  ibv_pd* const last = ibv_alloc_pd(b_.context);
  ASSERT_EQ(ChangeDomain(mr, last), 0);
  EXPECT_EQ(Write(b_.Address(), key), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(ibv_dealloc_pd(last), EBUSY);
  EXPECT_EQ(ibv_dereg_mr(mr), 0);
  EXPECT_EQ(ibv_dealloc_pd(last), 0);
}

TEST_F(VerbsReregister, NewBytesReplaceTheOldAndTheirIova) {
  ibv_mr* const mr = ibv_reg_mr_iova(b_.pd, b_.memory.data(), 8, 4096, kAllAccess);
  const uint32_t old_key = mr->rkey;
  ASSERT_EQ(ChangeBytes(mr, b_.memory.data() + 64, 16), 0);
  EXPECT_EQ(mr->addr, b_.memory.data() + 64);
  EXPECT_EQ(mr->length, 16);
  a_.Put(0, Word(5));
  EXPECT_EQ(Write(b_.Address(72), mr->rkey), IBV_WC_SUCCESS);
  const ibv_sge sge = {b_.Address(72), 8, mr->lkey};
  EXPECT_EQ(Perform(b_, {IBV_WR_RDMA_WRITE, sge, a_.Address(8), a_.mr->rkey}), IBV_WC_SUCCESS);
  EXPECT_EQ(a_.Get(8, 8), Word(5));
  EXPECT_EQ(Write(4096, old_key), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(VerbsReregister, NewAccessKeepsTheIovaUnlessItIsAboutZeroBasing) {
  ibv_mr* const mr = ibv_reg_mr_iova(b_.pd, b_.memory.data(), 8, 4096, 0);
  ASSERT_EQ(ChangeAccess(mr, kAllAccess), 0);
  EXPECT_EQ(Write(4096, mr->rkey), IBV_WC_SUCCESS);
  ASSERT_EQ(ChangeAccess(mr, kAllAccess | IBV_ACCESS_ZERO_BASED), 0);
  EXPECT_EQ(Write(0, mr->rkey), IBV_WC_SUCCESS);
  ASSERT_EQ(ChangeAccess(mr, kAllAccess), 0);
  EXPECT_EQ(Write(4096, mr->rkey), IBV_WC_SUCCESS);
}

TEST_F(VerbsReregister, AllThreeChangeAtOnce) {
  ibv_mr* const mr = ibv_reg_mr(ibv_alloc_pd(b_.context), b_.memory.data(), 8, 0);
  ASSERT_EQ(ibv_rereg_mr(mr, IBV_REREG_MR_FLAGS_SUPPORTED, b_.pd, &b_.memory[64], 8, kAllAccess),
            0);
  a_.Put(0, Word(5));
  EXPECT_EQ(Write(b_.Address(64), mr->rkey), IBV_WC_SUCCESS);
  EXPECT_EQ(b_.Get(64, 8), Word(5));
}

TEST_F(VerbsReregister, AFailureLeavesTheRegionAsItWas) {
  ibv_mr* const mr = b_.mr;
  const ibv_mr before = *mr;
  const auto with_errno = [](int result) { return std::pair(result, errno); };
  const std::pair<int, int> bad_input = {IBV_REREG_MR_ERR_INPUT, EINVAL};
  EXPECT_EQ(with_errno(ibv_rereg_mr(mr, 8, nullptr, nullptr, 0, 0)), bad_input);
  EXPECT_EQ(with_errno(ChangeBytes(mr, nullptr, 8)), bad_input);
  EXPECT_EQ(with_errno(ChangeBytes(mr, mr->addr, 0)), bad_input);
  EXPECT_EQ(with_errno(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_PD, b_.pd, nullptr, 0, 1)), bad_input);

  const auto refused = [](int error) { return std::pair<int, int>(IBV_REREG_MR_ERR_CMD, error); };
  EXPECT_EQ(with_errno(ChangeAccess(mr, IBV_ACCESS_REMOTE_WRITE)), refused(EINVAL));
  EXPECT_EQ(with_errno(ChangeAccess(mr, IBV_ACCESS_ON_DEMAND)), refused(EOPNOTSUPP));
  EXPECT_EQ(with_errno(ChangeDomain(mr, nullptr)), refused(EINVAL));
  EXPECT_EQ(with_errno(ChangeDomain(mr, a_.pd)), refused(EINVAL));
  static constexpr char kConstant[] = "cannot be written";
  char* const constant = const_cast<char*>(kConstant);
  EXPECT_EQ(with_errno(ChangeBytes(mr, constant, 8)), refused(EFAULT));
  EXPECT_EQ(with_errno(ChangeAccess(ibv_reg_mr(b_.pd, constant, 8, 0), IBV_ACCESS_LOCAL_WRITE)),
            refused(EFAULT));

  EXPECT_EQ(std::tie(mr->pd, mr->addr, mr->length, mr->lkey, mr->rkey),
            std::tie(before.pd, before.addr, before.length, before.lkey, before.rkey));
  EXPECT_EQ(Perform(a_, To(IBV_WR_RDMA_WRITE)), IBV_WC_SUCCESS);
}

TEST_F(VerbsReregister, TheSameAddressMeansWhatIsMappedThereNow) {
  Mapping pages(Mapping::kPage, Loss::kMapOver);
  ibv_mr* const mr = ibv_reg_mr(b_.pd, pages.data(), pages.size(), kAllAccess);
  pages.Lose();
  ASSERT_EQ(ChangeBytes(mr, pages.data(), pages.size()), 0);
  EXPECT_EQ(Write(reinterpret_cast<uintptr_t>(pages.data()), mr->rkey), IBV_WC_SUCCESS);
}

}  // namespace
}  // namespace metaroce::test
