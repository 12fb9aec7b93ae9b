// UC QPs.

#include <endian.h>

#include "tests/lib/adapters/verbs/fixture.h"

namespace metaroce::test {
namespace {

constexpr int kUcRtrMask = kRtrMask & ~(IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
constexpr int kUcRtsMask = IBV_QP_STATE | IBV_QP_SQ_PSN;

ibv_qp_init_attr_ex UcInit(const Host& host) {
  ibv_qp_init_attr_ex init = host.QpInit();
  init.qp_type = IBV_QPT_UC;
  return init;
}

void BringUpUc(ibv_qp* qp, const ibv_qp_attr& attr) {
  EXPECT_EQ(Move(qp, IBV_QPS_INIT, attr, kInitMask), 0);
  EXPECT_EQ(Move(qp, IBV_QPS_RTR, attr, kUcRtrMask), 0);
  EXPECT_EQ(Move(qp, IBV_QPS_RTS, attr, kUcRtsMask), 0);
}

class VerbsUc : public TwoHosts {
 protected:
  void SetUp() override {
    for (Host* host : {&a_, &b_}) ASSERT_NE(host->qp = host->MakeQp(UcInit(*host)), nullptr);
  }

  void ConnectUc() {
    BringUpUc(a_.qp, Towards(b_, b_.qp));
    BringUpUc(b_.qp, Towards(a_, a_.qp));
  }
};

TEST_F(VerbsUc, ItSendsAndWrites) {
  ConnectUc();
  const std::string bytes = Pattern(100000);
  a_.Put(0, bytes);
  ASSERT_EQ(b_.Receive(1, 0, 50000), 0);
  ASSERT_EQ(b_.Receive(2), 0);
  EXPECT_EQ(Perform(a_, To(IBV_WR_SEND, 0, 50000)), IBV_WC_SUCCESS);
  Request write = To(IBV_WR_RDMA_WRITE_WITH_IMM, 50000, 50000);
  write.wr.imm_data = htobe32(7);
  EXPECT_EQ(Perform(a_, write), IBV_WC_SUCCESS);
  EXPECT_THAT(Next(b_.cq), Succeeds(1));
  EXPECT_EQ(Next(b_.cq).imm_data, htobe32(7));
  EXPECT_TRUE(b_.Get(0, bytes.size()) == bytes);
}

TEST_F(VerbsUc, ItHasNoReadsOrAtomics) {
  ConnectUc();
  for (const ibv_wr_opcode opcode :
       {IBV_WR_RDMA_READ, IBV_WR_DRIVER1, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_FETCH_AND_ADD}) {
    EXPECT_EQ(To(opcode).Post(a_.qp), EINVAL);
  }
  ibv_qp_init_attr_ex init = UcInit(a_);
  init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  init.send_ops_flags = IBV_QP_EX_WITH_RDMA_READ;
  EXPECT_EQ(ErrnoOf(a_.MakeQp(init)), EOPNOTSUPP);
}

TEST_F(VerbsUc, ItsTransitionsTakeNoAttributesOfReliability) {
  const ibv_qp_attr attr = Towards(b_, b_.qp);
  ASSERT_EQ(Move(a_.qp, IBV_QPS_INIT, attr, kInitMask), 0);
  EXPECT_EQ(Move(a_.qp, IBV_QPS_RTR, attr, kRtrMask), EINVAL);
  EXPECT_EQ(Move(a_.qp, IBV_QPS_RTR, attr, kUcRtrMask & ~IBV_QP_AV), EINVAL);
  ASSERT_EQ(Move(a_.qp, IBV_QPS_RTR, attr, kUcRtrMask), 0);
  EXPECT_EQ(Move(a_.qp, IBV_QPS_RTS, attr, kRtsMask), EINVAL);
  EXPECT_EQ(Move(a_.qp, IBV_QPS_RTS, attr, kUcRtsMask), 0);
}

TEST_F(VerbsUc, ThePsnsOfItsEndsNeedNotMatch) {
  ibv_qp_attr attr = Towards(b_, b_.qp);
  attr.sq_psn = 0x123456;
  BringUpUc(a_.qp, attr);
  BringUpUc(b_.qp, Towards(a_, a_.qp));
  ASSERT_EQ(b_.Receive(1), 0);
  EXPECT_EQ(Perform(a_, To(IBV_WR_SEND)), IBV_WC_SUCCESS);
  EXPECT_THAT(Next(b_.cq), Succeeds(1));
  EXPECT_EQ(Query(a_.qp).sq_psn, 0x123456);
}

}  // namespace
}  // namespace metaroce::test
