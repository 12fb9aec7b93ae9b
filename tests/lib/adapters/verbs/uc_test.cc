// UC QPs.

#include <endian.h>

#include <chrono>
#include <thread>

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

TEST_F(VerbsUc, ASendThatFindsNoReceiveIsLostAndTheNextArrives) {
  for (const bool shared : {false, true}) {
    ibv_srq_init_attr srq = {nullptr, {4, 1, 0}};
    ibv_qp_init_attr_ex init = UcInit(b_);
    if (shared) init.srq = ibv_create_srq(b_.pd, &srq);
    a_.qp = a_.MakeQp(UcInit(a_));
    b_.qp = b_.MakeQp(init);
    ConnectUc();
    EXPECT_EQ(Perform(a_, To(IBV_WR_SEND, 0, 50000)), IBV_WC_SUCCESS);
    EXPECT_EQ(Perform(a_, To(IBV_WR_RDMA_WRITE_WITH_IMM)), IBV_WC_SUCCESS);
    ASSERT_EQ(b_.Receive(1), 0);
    EXPECT_EQ(Perform(a_, To(IBV_WR_SEND, 0, 21)), IBV_WC_SUCCESS);
    const ibv_wc wc = Next(b_.cq);
    EXPECT_THAT(wc, Succeeds(1));
    EXPECT_EQ(wc.byte_len, 21);
  }
}

TEST_F(VerbsUc, ASenderNeverLearnsThatItsPeerHasGone) {
  for (const bool reset : {false, true}) {
    SetUp();
    ConnectUc();
    ASSERT_EQ(a_.Receive(1), 0);
    ASSERT_EQ(Perform(a_, To(IBV_WR_RDMA_WRITE)), IBV_WC_SUCCESS);
    ASSERT_EQ(Move(b_.qp, reset ? IBV_QPS_RESET : IBV_QPS_ERR), 0);
    for (int i = 0; i < 2; ++i) EXPECT_EQ(Perform(a_, To(IBV_WR_SEND)), IBV_WC_SUCCESS);
    EXPECT_EQ(Query(a_.qp).qp_state, IBV_QPS_RTS);
    EXPECT_FALSE(IsReadable(a_.context->async_fd));
    ASSERT_EQ(Move(a_.qp, IBV_QPS_ERR), 0);
    EXPECT_THAT(Next(a_.cq), Completes(1, IBV_WC_WR_FLUSH_ERR));
  }
}

TEST_F(VerbsUc, NorThatItsPeerHasEndedButStillOfItsOwnMistakes) {
  ConnectUc();
  ASSERT_EQ(Perform(a_, To(IBV_WR_RDMA_WRITE)), IBV_WC_SUCCESS);
  Request send = To(IBV_WR_SEND);
  b_.Close();
  EXPECT_EQ(Perform(a_, send), IBV_WC_SUCCESS);
  EXPECT_EQ(Query(a_.qp).qp_state, IBV_QPS_RTS);
  send.sge.lkey ^= 0x100;
  EXPECT_EQ(Perform(a_, send), IBV_WC_LOC_PROT_ERR);
  EXPECT_EQ(Query(a_.qp).qp_state, IBV_QPS_ERR);
}

TEST_F(VerbsUc, ItWaitsForALatePeerWhateverTheTimeouts) {
  const Variable timeout("METAROCE_TIMEOUT", "20ms");
  const Variable hrnr_timeout("METAROCE_HRNR_TIMEOUT", "20ms");
  Host host;
  host.qp = host.MakeQp(UcInit(host));
  BringUpUc(host.qp, Towards(b_, b_.qp));
  ASSERT_EQ(Request(IBV_WR_RDMA_WRITE, host.Sge(0, 8), b_.Address(), b_.mr->rkey).Post(host.qp), 0);
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  BringUpUc(b_.qp, Towards(host, host.qp));
  ASSERT_EQ(b_.Receive(1), 0);
  ASSERT_EQ(Request(IBV_WR_SEND, host.Sge(0, 8)).Post(host.qp), 0);
  EXPECT_THAT(Next(b_.cq), Succeeds(1));
}

}  // namespace
}  // namespace metaroce::test
