// Memory that goes away while it is registered, which a NIC would have pinned.

#include <atomic>
#include <cstdlib>
#include <thread>

#include "metaroce/metaroce.h"
#include "tests/lib/adapters/verbs/fixture.h"
#include "tests/support/mapping.h"

namespace metaroce::test {
namespace {

// A region of `host`, which closes it.
struct MappedRegion : Mapping {
  MappedRegion(const Host& host, Loss loss)
      : Mapping(Host::kBytes, loss), mr(ibv_reg_mr(host.pd, data(), size(), kAllAccess)) {}

  uint64_t address() const { return reinterpret_cast<uintptr_t>(data()); }
  ibv_sge Sge(uint32_t length) const { return {address(), length, mr->lkey}; }

  ibv_mr* mr;
};

class VerbsLostMemory : public TwoHosts, public testing::WithParamInterface<Loss> {
 protected:
  void SetUp() override {
    if (MapsAgain(GetParam()) && !HasUserfaultfd()) GTEST_SKIP() << kNoUserfaultfd;
  }

  void Reconnect() {
    ASSERT_EQ(Move(a_.qp, IBV_QPS_RESET), 0);
    ASSERT_EQ(Move(b_.qp, IBV_QPS_RESET), 0);
    Connect(a_, b_);
  }
};

TEST_P(VerbsLostMemory, AtTheTargetIsAnAccessError) {
  MappedRegion target(b_, GetParam());
  target.Lose();
  for (const ibv_wr_opcode opcode :
       {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD}) {
    Reconnect();
    a_.Put(0, Word(1));
    EXPECT_EQ(Perform(a_, Request(opcode, a_.Sge(0, 8), target.address(), target.mr->rkey)),
              IBV_WC_REM_ACCESS_ERR)
        << opcode;
  }
  Reconnect();
  ASSERT_EQ(PostReceive(b_.qp, 1, target.Sge(8)), 0);
  EXPECT_EQ(Perform(a_, To(IBV_WR_SEND)), IBV_WC_REM_OP_ERR);
  EXPECT_THAT(Next(b_.cq), Completes(1, IBV_WC_LOC_PROT_ERR));
  EXPECT_TRUE(!MapsAgain(GetParam()) || target.IsAll(std::byte{0}, 0, 8));
}

TEST_P(VerbsLostMemory, AtTheRequesterIsAProtectionError) {
  MappedRegion local(a_, GetParam());
  local.Lose();
  for (const ibv_wr_opcode opcode :
       {IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_CMP_AND_SWP}) {
    Reconnect();
    EXPECT_EQ(Perform(a_, Request(opcode, local.Sge(8), b_.Address(), b_.mr->rkey)),
              IBV_WC_LOC_PROT_ERR)
        << opcode;
  }
}

// This program has one copy of the library, and the drop-in has another.
TEST_P(VerbsLostMemory, IsNoticedThoughAnotherCopyOfTheLibraryRegisteredItFirst) {
  Mapping target(Mapping::kPage, GetParam());
  Device device = Device::Open().value();
  const MemoryRegion first = device.CreateProtectionDomain().Register(target.bytes()).value();
  const ibv_mr* second = ibv_reg_mr(b_.pd, target.data(), target.size(), kAllAccess);
  target.Lose();
  Connect(a_, b_);
  EXPECT_EQ(
      Perform(a_, Request(IBV_WR_RDMA_WRITE, a_.Sge(0, 8), first.remote().address, second->rkey)),
      IBV_WC_REM_ACCESS_ERR);
}

INSTANTIATE_TEST_SUITE_P(Each, VerbsLostMemory, testing::ValuesIn(kLosses),
                         [](const auto& test) { return NameOf(test.param); });

// A static destructor frees the target of writes. The process then stays until one has failed.
void ExitUnderWrites() {
  static std::atomic<int> writes = 0;
  static std::atomic<ibv_wc_status> status = IBV_WC_SUCCESS;
  std::atexit([] {
    Eventually([] { return status != IBV_WC_SUCCESS; });
    _exit(status == IBV_WC_REM_ACCESS_ERR ? 0 : 1);
  });
  Host writer;
  Host owner;
  Connect(writer, owner);
  static const MappedRegion kTarget(owner, Loss::kUnmap);
  const Request write(IBV_WR_RDMA_WRITE, writer.Sge(0, Host::kBytes), kTarget.address(),
                      kTarget.mr->rkey);
  std::thread([&] {
    while ((status = Perform(writer, write)) == IBV_WC_SUCCESS) ++writes;
  }).detach();
  Eventually([] { return writes > 0; });
  std::exit(2);
}

TEST(VerbsLostMemoryDeathTest, AProgramMayExitUnderWrites) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(ExitUnderWrites(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace metaroce::test
