// Which end hears of a mistake, and as what, where soft-RoCE differs from a NIC.

#include "tests/lib/adapters/verbs/fixture.h"

namespace metaroce::test {
namespace {

class VerbsErrors : public TwoHosts {
 protected:
  VerbsErrors() { Connect(a_, b_); }

  void Reconnect() {
    for (Host* host : {&a_, &b_}) host->qp = host->MakeQp(host->QpInit());
    Connect(a_, b_);
  }

  // For an end that has reported its failure already, so that no event follows.
  static void ExpectInError(const Host& host) {
    EXPECT_EQ(Query(host.qp).qp_state, IBV_QPS_ERR);
    EXPECT_FALSE(IsReadable(host.context->async_fd));
  }
};

constexpr ibv_wr_opcode kFetching[] = {IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD,
                                       IBV_WR_ATOMIC_CMP_AND_SWP};

TEST_F(VerbsErrors, AWriteWithImmediateAndABadRKeyFailsTheReceiveThatItTakes) {
  for (const uint32_t length : {8, 50000}) {
    Reconnect();
    for (const int id : {1, 2, 3}) ASSERT_EQ(b_.Receive(id), 0);
    Request good = To(IBV_WR_SEND);
    Request bad = To(IBV_WR_RDMA_WRITE_WITH_IMM, 0, length, 4);
    bad.wr.wr.rdma.rkey ^= 0x100;
    good.Link(&bad);
    ASSERT_EQ(good.Post(a_.qp), 0);
    EXPECT_THAT(Next(a_.cq), Succeeds(0));
    EXPECT_THAT(Next(a_.cq), Completes(4, IBV_WC_REM_ACCESS_ERR));
    EXPECT_THAT(Next(b_.cq), Succeeds(1));
    EXPECT_THAT(Next(b_.cq), Completes(2, IBV_WC_LOC_ACCESS_ERR));
    EXPECT_THAT(Next(b_.cq), Completes(3, IBV_WC_WR_FLUSH_ERR));
    ExpectInError(a_);
    ExpectInError(b_);
  }
}

TEST_F(VerbsErrors, AMisalignedAtomicPutsBothQpsInError) {
  for (const ibv_wr_opcode opcode : {IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP}) {
    Reconnect();
    ASSERT_EQ(b_.Receive(1), 0);
    Request atomic = To(opcode);
    atomic.wr.wr.atomic.remote_addr += 1;
    atomic.wr.wr.atomic.swap = 1;
    atomic.wr.wr.atomic.compare_add = opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? 1 : 0;
    EXPECT_EQ(Perform(a_, atomic), IBV_WC_REM_INV_REQ_ERR);
    EXPECT_THAT(Next(b_.cq), Completes(1, IBV_WC_WR_FLUSH_ERR));
    EXPECT_EQ(TakeEvent(b_.context), IBV_EVENT_QP_REQ_ERR);
    ExpectInError(a_);
    ExpectInError(b_);
    EXPECT_EQ(b_.Get(0, 16), std::string(16, 0));
  }
}

TEST_F(VerbsErrors, OfTwoBadKeysOfAReadOrAtomicTheRemoteIsReported) {
  for (const ibv_wr_opcode opcode : kFetching) {
    Reconnect();
    const Request request(opcode, {a_.Address(), 8, a_.mr->lkey ^ 0x100}, b_.Address(),
                          b_.mr->rkey ^ 0x100);
    EXPECT_EQ(Perform(a_, request), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(TakeEvent(b_.context), IBV_EVENT_QP_ACCESS_ERR);
    ExpectInError(a_);
    ExpectInError(b_);
  }
}

TEST_F(VerbsErrors, ABadLocalKeyOfAReadOrAtomicFailsWhenTheResponseComes) {
  b_.Put(0, Word(40));
  for (const ibv_wr_opcode opcode : kFetching) {
    Reconnect();
    Request request = To(opcode);
    request.sge.lkey ^= 0x100;
    if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) request.wr.wr.atomic.compare_add = 2;
    EXPECT_EQ(Perform(a_, request), IBV_WC_LOC_PROT_ERR);
    ExpectInError(a_);
    EXPECT_EQ(a_.Get(0, 8), Word(0));
  }
  EXPECT_EQ(b_.Get(0, 8), Word(42));
}

TEST_F(VerbsErrors, AnEmptySendSucceedsIntoAReceiveWithABadKey) {
  for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_SEND_WITH_IMM}) {
    ASSERT_EQ(PostReceive(b_.qp, 1, {b_.Address(), 64, b_.mr->lkey ^ 0x100}), 0);
    Request send = To(opcode);
    send.wr.num_sge = 0;
    EXPECT_EQ(Perform(a_, send), IBV_WC_SUCCESS);
    const ibv_wc wc = Next(b_.cq);
    EXPECT_THAT(wc, Succeeds(1));
    EXPECT_EQ(wc.byte_len, 0);
  }
  for (const Host* host : {&a_, &b_}) EXPECT_EQ(Query(host->qp).qp_state, IBV_QPS_RTS);
}

TEST_F(VerbsErrors, AnSrqOfAnotherPdTakesThatPdsKeys) {
  ibv_pd* const pd = ibv_alloc_pd(b_.context);
  const ibv_mr* const mr = ibv_reg_mr(pd, b_.memory.data(), 64, kAllAccess);
  ibv_srq_init_attr srq = {nullptr, {4, 1, 0}};
  ibv_qp_init_attr_ex init = b_.QpInit();
  init.srq = ibv_create_srq(a_.pd, &srq);
  EXPECT_EQ(ErrnoOf(b_.MakeQp(init)), EINVAL);
  init.srq = ibv_create_srq(pd, &srq);
  b_.qp = b_.MakeQp(init);
  ASSERT_NE(b_.qp, nullptr);
  a_.qp = a_.MakeQp(a_.QpInit());
  Connect(a_, b_);

  ASSERT_EQ(PostReceive(b_.qp, 1, {b_.Address(), 64, mr->lkey}), 0);
  ASSERT_EQ(b_.Receive(2), 0);
  a_.Put(0, "12345678");
  EXPECT_EQ(Perform(a_, To(IBV_WR_SEND)), IBV_WC_SUCCESS);
  EXPECT_THAT(Next(b_.cq), Succeeds(1));
  EXPECT_EQ(b_.Get(0, 8), "12345678");
  EXPECT_EQ(Perform(a_, To(IBV_WR_SEND)), IBV_WC_REM_OP_ERR);
  EXPECT_THAT(Next(b_.cq), Completes(2, IBV_WC_LOC_PROT_ERR));
}

}  // namespace
}  // namespace metaroce::test
