// Work requests and their completions, as on any RC device.

#include <endian.h>

#include <array>

#include "tests/lib/adapters/verbs/fixture.h"

namespace metaroce::test {
namespace {

constexpr const char* kFlushesAll = "a bad L_Key flushes its own request, and those under way";

// The status that the InfiniBand rules give, or on rxe also its own.
::testing::Matcher<ibv_wc> FailsWith(uint64_t id, ibv_wc_status status, ibv_wc_status on_rxe) {
  const bool rxe = RxeDeparts("a bad L_Key or a short receive counts as an operation error");
  return ::testing::AnyOf(Completes(id, status), Completes(id, rxe ? on_rxe : status));
}

class RcTransfer : public TwoHosts {
 protected:
  RcTransfer() { Connect(a_, b_); }
};

TEST_F(RcTransfer, ASendGathersAndItsReceiveScatters) {
  const std::string bytes = Pattern(5000);
  a_.Put(0, bytes);
  std::array into = {b_.Sge(10000, 1), b_.Sge(0, 8000)};
  ibv_recv_wr receive = {7, nullptr, into.data(), into.size()};
  ibv_recv_wr* bad = nullptr;
  ASSERT_EQ(ibv_post_recv(b_.qp, &receive, &bad), 0);
  std::array from = {a_.Sge(3000, 2000), a_.Sge(0, 3000)};
  Request send = To(IBV_WR_SEND, 0, 0, 9);
  send.wr.sg_list = from.data();
  send.wr.num_sge = from.size();
  ASSERT_EQ(send.Post(a_.qp), 0);

  const ibv_wc sent = Next(a_.cq);
  EXPECT_THAT(sent, Succeeds(9));
  EXPECT_EQ(sent.opcode, IBV_WC_SEND);
  EXPECT_EQ(sent.qp_num, a_.qp->qp_num);
  const ibv_wc received = Next(b_.cq);
  EXPECT_THAT(received, Succeeds(7));
  EXPECT_EQ(received.opcode, IBV_WC_RECV);
  EXPECT_EQ(received.byte_len, 5000);
  EXPECT_EQ(received.wc_flags & IBV_WC_WITH_IMM, 0);
  EXPECT_EQ(b_.Get(10000, 1) + b_.Get(0, 4999), bytes.substr(3000) + bytes.substr(0, 3000));
}

TEST_F(RcTransfer, ImmediatesArriveAsPosted) {
  for (const auto& [opcode, seen] :
       {std::pair(IBV_WR_SEND_WITH_IMM, IBV_WC_RECV),
        std::pair(IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RECV_RDMA_WITH_IMM)}) {
    for (const uint32_t length : {0, 3000}) {
      ASSERT_EQ(b_.Receive(1, 0, 3000), 0);
      Request request = To(opcode, 0, length);
      request.wr.num_sge = length == 0 ? 0 : 1;
      request.wr.imm_data = htobe32(0x01020304);
      ASSERT_EQ(Perform(a_, request), IBV_WC_SUCCESS);
      const ibv_wc wc = Next(b_.cq);
      EXPECT_EQ(wc.opcode, seen);
      EXPECT_NE(wc.wc_flags & IBV_WC_WITH_IMM, 0);
      EXPECT_EQ(wc.imm_data, htobe32(0x01020304));
      EXPECT_EQ(wc.byte_len, length);
    }
  }
}

TEST_F(RcTransfer, WritesAndReadsNeedNoCallsAtTheTarget) {
  const std::string bytes = Pattern(Host::kBytes / 2);
  a_.Put(0, bytes);
  ASSERT_EQ(To(IBV_WR_RDMA_WRITE, 0, bytes.size()).Post(a_.qp), 0);
  EXPECT_EQ(Next(a_.cq).opcode, IBV_WC_RDMA_WRITE);
  Request read(IBV_WR_RDMA_READ, a_.Sge(bytes.size(), bytes.size()), b_.Address(), b_.mr->rkey);
  ASSERT_EQ(read.Post(a_.qp), 0);
  const ibv_wc wc = Next(a_.cq);
  EXPECT_EQ(wc.opcode, IBV_WC_RDMA_READ);
  EXPECT_EQ(wc.byte_len, bytes.size());
  EXPECT_TRUE(a_.Get(bytes.size(), bytes.size()) == bytes);
  EXPECT_TRUE(IsEmpty(b_.cq));
}

TEST_F(RcTransfer, AnEmptyWriteOrReadNeedsNoKey) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    Request request(opcode, {});
    request.wr.num_sge = 0;
    EXPECT_EQ(Perform(a_, request), IBV_WC_SUCCESS);
  }
}

TEST_F(RcTransfer, AtomicsReturnTheValueFromBefore) {
  b_.Put(8, Word(40));
  Request add = To(IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
  add.wr.wr.atomic.compare_add = 2;
  ASSERT_EQ(add.Post(a_.qp), 0);
  EXPECT_EQ(Next(a_.cq).opcode, IBV_WC_FETCH_ADD);
  EXPECT_EQ(a_.Get(8, 8), Word(40));
  for (const uint64_t expected : {41, 42}) {
    Request swap = To(IBV_WR_ATOMIC_CMP_AND_SWP, 8);
    swap.wr.wr.atomic.compare_add = expected;
    swap.wr.wr.atomic.swap = 7;
    ASSERT_EQ(swap.Post(a_.qp), 0);
    EXPECT_EQ(Next(a_.cq).opcode, IBV_WC_COMP_SWAP);
    EXPECT_EQ(a_.Get(8, 8), Word(42));
  }
  EXPECT_EQ(b_.Get(8, 8), Word(7));
}

TEST_F(RcTransfer, InlineDataIsCopiedByThePost) {
  std::string bytes = Pattern(128);
  Request send(IBV_WR_SEND, {reinterpret_cast<uintptr_t>(bytes.data()), 128, 0});
  send.wr.send_flags |= IBV_SEND_INLINE;
  ASSERT_EQ(send.Post(a_.qp), 0);
  bytes.assign(128, 0);
  ASSERT_EQ(b_.Receive(1, 0, 128), 0);
  EXPECT_THAT(Next(b_.cq), Succeeds(1));
  EXPECT_EQ(b_.Get(0, 128), Pattern(128));
  send.sge = a_.Sge(0, Query(a_.qp).cap.max_inline_data + 1);
  EXPECT_EQ(send.Post(a_.qp), EINVAL);
}

TEST_F(RcTransfer, AFencedWriteSendsWhatTheReadBeforeItFetched) {
  b_.Put(0, Pattern(50000));
  Request read = To(IBV_WR_RDMA_READ, 0, 50000, 1);
  read.wr.send_flags = 0;
  Request write(IBV_WR_RDMA_WRITE, a_.Sge(0, 50000), b_.Address(50000), b_.mr->rkey);
  write.wr.send_flags |= IBV_SEND_FENCE;
  write.wr.wr_id = 2;
  read.Link(&write);
  ASSERT_EQ(read.Post(a_.qp), 0);
  EXPECT_THAT(Next(a_.cq), Succeeds(2));
  EXPECT_TRUE(b_.Get(50000, 50000) == Pattern(50000));
}

TEST_F(RcTransfer, AChainIsPostedUpToItsBadRequest) {
  Request first = To(IBV_WR_RDMA_WRITE, 0, 8, 1);
  Request second = first;
  Request third = first;
  std::vector<ibv_sge> many(Query(a_.qp).cap.max_send_sge + 1, a_.Sge(0, 1));
  second.wr.sg_list = many.data();
  second.wr.num_sge = static_cast<int>(many.size());
  second.Link(&third);
  ibv_send_wr* bad = nullptr;
  EXPECT_EQ(ibv_post_send(a_.qp, first.Link(&second), &bad), EINVAL);
  EXPECT_EQ(bad, &second.wr);
  EXPECT_THAT(Next(a_.cq), Succeeds(1));
  ASSERT_EQ(To(IBV_WR_RDMA_WRITE, 0, 8, 4).Post(a_.qp), 0);
  EXPECT_THAT(Next(a_.cq), Succeeds(4));
}

TEST_F(RcTransfer, ALongChainIsPostedAsFarAsTheQueueHasRoom) {
  const size_t depth = Query(a_.qp).cap.max_send_wr;
  a_.Put(0, Pattern(8 * depth));
  std::vector<Request> chain;
  for (size_t i = 0; i < depth + 5; ++i) {
    chain.push_back(To(IBV_WR_RDMA_WRITE_WITH_IMM, 8 * i, 8, i));
    chain.back().wr.imm_data = i;
  }
  for (size_t i = 0; i < chain.size(); ++i)
    chain[i].Link(i + 1 < chain.size() ? &chain[i + 1] : nullptr);
  std::array<ibv_sge, 2> halves = {a_.Sge(8 * 40, 4), a_.Sge(8 * 40 + 4, 4)};
  chain[40].wr.sg_list = halves.data();
  chain[40].wr.num_sge = halves.size();
  ibv_send_wr* bad = nullptr;
  EXPECT_EQ(ibv_post_send(a_.qp, &chain[0].wr, &bad), ENOMEM);
  EXPECT_EQ(bad, &chain[depth].wr);

  for (size_t i = 0; i < depth; ++i) ASSERT_EQ(b_.Receive(i), 0);
  for (size_t i = 0; i < depth; ++i) EXPECT_THAT(Next(a_.cq), Succeeds(i));
  for (size_t i = 0; i < depth; ++i) EXPECT_EQ(Next(b_.cq).imm_data, i);
  EXPECT_TRUE(b_.Get(0, 8 * depth) == Pattern(8 * depth));
}

TEST_F(RcTransfer, AFullQueueIsOutOfMemory) {
  const ibv_qp_cap cap = Query(a_.qp).cap;
  for (uint32_t i = 0; i < cap.max_recv_wr; ++i) ASSERT_EQ(a_.Receive(i), 0);
  EXPECT_EQ(a_.Receive(0), ENOMEM);
  for (uint32_t i = 0; i < cap.max_send_wr; ++i) ASSERT_EQ(To(IBV_WR_SEND, 0, 8, i).Post(a_.qp), 0);
  EXPECT_EQ(To(IBV_WR_SEND).Post(a_.qp), ENOMEM);

  for (uint32_t i = 0; i < cap.max_send_wr; ++i) ASSERT_EQ(b_.Receive(i, 8 * i, 8), 0);
  for (uint32_t i = 0; i < cap.max_send_wr; ++i) EXPECT_THAT(Next(a_.cq), Succeeds(i));
  std::vector<ibv_wc> all(cap.max_send_wr + 1);
  ASSERT_EQ(ibv_resize_cq(b_.cq, 1), EINVAL);
  ASSERT_EQ(ibv_resize_cq(b_.cq, 5000), 0);
  EXPECT_GE(b_.cq->cqe, 5000);
  EXPECT_EQ(ibv_poll_cq(b_.cq, static_cast<int>(all.size()), all.data()), cap.max_send_wr);
  EXPECT_THAT(all[cap.max_send_wr - 1], Succeeds(cap.max_send_wr - 1));
}

TEST_F(RcTransfer, BothKeysOfARegionAddressItByIova) {
  const uint64_t iova = (uint64_t{1} << 40) + a_.Address() % 4096;
  const uint64_t peer_iova = b_.Address() % 4096;
  const ibv_mr* ours = ibv_reg_mr_iova(a_.pd, a_.memory.data(), 8192, iova, kAllAccess);
  const ibv_mr* theirs = ibv_reg_mr_iova(b_.pd, b_.memory.data(), 8192, peer_iova, kAllAccess);
  ASSERT_TRUE(ours != nullptr && theirs != nullptr);
  a_.Put(100, "by iova");
  const ibv_sge from = {iova + 100, 7, ours->lkey};
  ASSERT_EQ(Perform(a_, {IBV_WR_RDMA_WRITE, from, peer_iova + 200, theirs->rkey}), IBV_WC_SUCCESS);
  EXPECT_EQ(b_.Get(200, 7), "by iova");
  ASSERT_EQ(PostReceive(b_.qp, 1, {peer_iova + 300, 7, theirs->lkey}), 0);
  ASSERT_EQ(Perform(a_, To(IBV_WR_SEND, 100, 7)), IBV_WC_SUCCESS);
  EXPECT_EQ(b_.Get(300, 7), "by iova");
  const bool rxe = RxeDeparts(kFlushesAll);
  EXPECT_THAT(
      Perform(a_, {IBV_WR_SEND, {a_.Address(), 7, ours->lkey}}),
      ::testing::AnyOf(IBV_WC_LOC_PROT_ERR, rxe ? IBV_WC_WR_FLUSH_ERR : IBV_WC_LOC_PROT_ERR));
}

TEST_F(RcTransfer, ABadLocalKeyFailsInItsTurnAndFlushesTheRest) {
  ASSERT_EQ(a_.Receive(4), 0);
  Request good = To(IBV_WR_RDMA_WRITE, 0, 8, 1);
  Request bad = To(IBV_WR_RDMA_WRITE, 0, 8, 2);
  Request later = To(IBV_WR_RDMA_WRITE, 0, 8, 3);
  bad.sge.lkey ^= 0x100;
  bad.Link(&later);
  good.Link(&bad);
  ASSERT_EQ(good.Post(a_.qp), 0);
  const auto fails = FailsWith(2, IBV_WC_LOC_PROT_ERR, IBV_WC_LOC_QP_OP_ERR);
  std::vector<ibv_wc> requests;
  for (int i = 0; i < 4; ++i) {
    const ibv_wc wc = Next(a_.cq);
    if (wc.wr_id != 4) requests.push_back(wc);
  }
  EXPECT_EQ(Query(a_.qp).qp_state, IBV_QPS_ERR);
  if (RxeDeparts(kFlushesAll) && requests.at(1).status == IBV_WC_WR_FLUSH_ERR) return;
  EXPECT_THAT(requests,
              ::testing::ElementsAre(Succeeds(1), fails, Completes(3, IBV_WC_WR_FLUSH_ERR)));
}

TEST_F(RcTransfer, AReceiveWithABadKeyFailsWhenItsMessageComes) {
  ASSERT_EQ(PostReceive(b_.qp, 1, {b_.Address(), 64, b_.mr->lkey ^ 0x100}), 0);
  EXPECT_EQ(Perform(a_, To(IBV_WR_SEND)), IBV_WC_REM_OP_ERR);
  const auto fails = FailsWith(1, IBV_WC_LOC_PROT_ERR, IBV_WC_LOC_QP_OP_ERR);
  EXPECT_THAT(Next(b_.cq), fails);
}

TEST_F(RcTransfer, ASendLongerThanItsReceiveFailsBothEnds) {
  ASSERT_EQ(b_.Receive(1, 0, 8), 0);
  const auto send_fails = FailsWith(0, IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_OP_ERR);
  ASSERT_EQ(To(IBV_WR_SEND, 0, 9).Post(a_.qp), 0);
  EXPECT_THAT(Next(a_.cq), send_fails);
  EXPECT_THAT(Next(b_.cq), FailsWith(1, IBV_WC_LOC_LEN_ERR, IBV_WC_LOC_QP_OP_ERR));
  EXPECT_EQ(Query(b_.qp).qp_state, IBV_QPS_ERR);
}

TEST_F(RcTransfer, AWriteBeyondItsRegionIsARemoteAccessError) {
  a_.Put(0, "12345678");
  const uint64_t end = b_.Address(Host::kBytes - 4);
  EXPECT_EQ(Perform(a_, {IBV_WR_RDMA_WRITE, a_.Sge(0, 8), end, b_.mr->rkey}),
            IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(b_.Get(Host::kBytes - 4, 4), std::string(4, 0));
}

TEST_F(RcTransfer, TheQpsAccessFlagsLimitWhatTheRegionAllows) {
  ibv_qp_attr attr = {};
  attr.qp_access_flags = IBV_ACCESS_REMOTE_READ;
  ASSERT_EQ(ibv_modify_qp(b_.qp, &attr, IBV_QP_ACCESS_FLAGS), 0);
  EXPECT_EQ(Perform(a_, To(IBV_WR_RDMA_READ)), IBV_WC_SUCCESS);
  EXPECT_EQ(Perform(a_, To(IBV_WR_RDMA_WRITE)), IBV_WC_REM_INV_REQ_ERR);
}

using RcOptions = TwoHosts;

TEST_F(RcOptions, ASendThatFindsNoReceiveRunsOutOfRetries) {
  ibv_qp_attr attr = Towards(b_, b_.qp);
  attr.rnr_retry = 1;
  BringUp(b_.qp, Towards(a_, a_.qp));
  BringUp(a_.qp, attr);
  EXPECT_EQ(Perform(a_, To(IBV_WR_SEND)), IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST_F(RcOptions, AQpThatSignalsAllCanTalkToItself) {
  ibv_qp_init_attr_ex init = a_.QpInit();
  init.sq_sig_all = 1;
  a_.qp = a_.MakeQp(init);
  BringUp(a_.qp, Towards(a_, a_.qp));
  a_.Put(0, "loop");
  Request write(IBV_WR_RDMA_WRITE, a_.Sge(0, 4), a_.Address(64), a_.mr->rkey);
  write.wr.send_flags = 0;
  EXPECT_EQ(Perform(a_, write), IBV_WC_SUCCESS);
  EXPECT_EQ(a_.Get(64, 4), "loop");
}

TEST_F(RcOptions, AnExtendedCqGivesEachField) {
  ibv_cq_init_attr_ex cq_init = {};
  cq_init.cqe = 8;
  cq_init.wc_flags = IBV_WC_STANDARD_FLAGS;
  ibv_cq_ex* const cq = ibv_create_cq_ex(b_.context, &cq_init);
  ASSERT_NE(cq, nullptr);
  ibv_qp_init_attr_ex init = b_.QpInit();
  init.recv_cq = ibv_cq_ex_to_cq(cq);
  b_.qp = b_.MakeQp(init);
  Connect(a_, b_);
  ibv_poll_cq_attr poll = {};
  EXPECT_EQ(ibv_start_poll(cq, &poll), ENOENT);
  for (const uint32_t id : {1, 2}) {
    ASSERT_EQ(b_.Receive(id), 0);
    Request send = To(IBV_WR_SEND_WITH_IMM, 0, 10 * id);
    send.wr.imm_data = id;
    ASSERT_EQ(Perform(a_, send), IBV_WC_SUCCESS);
  }
  for (const uint32_t id : {1, 2}) {
    ASSERT_EQ(id == 1 ? ibv_start_poll(cq, &poll) : ibv_next_poll(cq), 0);
    EXPECT_EQ(cq->wr_id, id);
    EXPECT_EQ(cq->status, IBV_WC_SUCCESS);
    EXPECT_EQ(ibv_wc_read_opcode(cq), IBV_WC_RECV);
    EXPECT_EQ(ibv_wc_read_byte_len(cq), 10 * id);
    EXPECT_EQ(ibv_wc_read_imm_data(cq), id);
    EXPECT_EQ(ibv_wc_read_qp_num(cq), b_.qp->qp_num);
    EXPECT_NE(ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM, 0);
  }
  EXPECT_EQ(ibv_next_poll(cq), ENOENT);
  ibv_end_poll(cq);
  if (RxeDeparts("ending a poll that ran dry skips an entry")) return;
  EXPECT_EQ(ibv_start_poll(cq, &poll), ENOENT);
}

// A NIC frees a slot when the program polls its completion, so a CQ with an entry for each slot
// never overflows.
class RcSlots : public TwoHosts {
 protected:
  // Gives `a_` a QP whose CQ has just as many entries as its send queue.
  RcSlots() {
    ibv_qp_init_attr_ex init = a_.QpInit();
    init.send_cq = init.recv_cq = cq_;
    a_.qp = a_.MakeQp(init);
    Connect(a_, b_);
  }

  // Fills the send queue with sends, and returns once all have arrived.
  void Fill(bool signal_all) {
    for (uint32_t i = 0; i < Host::kDepth; ++i) {
      ASSERT_EQ(b_.Receive(i), 0);
      Request send = To(IBV_WR_SEND, 0, 8, i);
      if (!signal_all && i != 2) send.wr.send_flags = 0;
      ASSERT_EQ(send.Post(a_.qp), 0);
    }
    for (uint32_t i = 0; i < Host::kDepth; ++i) ASSERT_THAT(Next(b_.cq), Succeeds(i));
  }

  // How many more requests the send queue takes, if that is few.
  uint32_t Room() {
    uint32_t room = 0;
    while (room < 8 && To(IBV_WR_RDMA_WRITE).Post(a_.qp) == 0) ++room;
    return room;
  }

  static bool FreesEarly() { return RxeDeparts("a slot is free as soon as its work is done"); }

  ibv_cq* cq_ = ibv_create_cq(a_.context, Host::kDepth, nullptr, nullptr, 0);
};

TEST_F(RcSlots, PollingARequestFreesItsSlot) {
  Fill(true);
  EXPECT_THAT(Next(cq_), Succeeds(0));
  if (FreesEarly()) return;
  EXPECT_EQ(Room(), 1);
  for (uint32_t i = 1; i < Host::kDepth; ++i) EXPECT_THAT(Next(cq_), Succeeds(i));
  EXPECT_THAT(Next(cq_), Succeeds(0));
}

TEST_F(RcSlots, PollingARequestFreesTheUnsignalledOnesBeforeIt) {
  Fill(false);
  EXPECT_THAT(Next(cq_), Succeeds(2));
  if (FreesEarly()) return;
  EXPECT_EQ(Room(), 3);
}

TEST_F(RcSlots, AFlushedRequestKeepsItsSlotToo) {
  ASSERT_EQ(Move(a_.qp, IBV_QPS_ERR), 0);
  if (FreesEarly()) return;
  for (uint32_t i = 0; i < Host::kDepth; ++i) ASSERT_EQ(To(IBV_WR_SEND, 0, 8, i).Post(a_.qp), 0);
  EXPECT_EQ(Room(), 0);
  EXPECT_THAT(Next(cq_), Completes(0, IBV_WC_WR_FLUSH_ERR));
  EXPECT_EQ(Room(), 1);
}

TEST_F(RcSlots, AReceiveKeepsItsSlotUntilPolled) {
  for (uint32_t i = 0; i < Host::kDepth; ++i) ASSERT_EQ(b_.Receive(i), 0);
  for (int i = 0; i < 2; ++i) ASSERT_EQ(To(IBV_WR_SEND, 0, 8, i).Post(a_.qp), 0);
  for (int i = 0; i < 2; ++i) ASSERT_THAT(Next(cq_), Succeeds(i));
  EXPECT_THAT(Next(b_.cq), Succeeds(0));
  EXPECT_EQ(b_.Receive(0), 0);
  if (FreesEarly()) return;
  EXPECT_EQ(b_.Receive(0), ENOMEM);
}

TEST_F(RcSlots, CompletionsFromBeforeResetLeaveTheWholeQueueAndCq) {
  if (RxeDeparts("completions from before RESET take up room in the CQ")) return;
  ASSERT_EQ(Move(a_.qp, IBV_QPS_ERR), 0);
  for (uint32_t i = 0; i < Host::kDepth; ++i) ASSERT_EQ(To(IBV_WR_SEND, 0, 8, i).Post(a_.qp), 0);
  for (ibv_qp* qp : {a_.qp, b_.qp}) ASSERT_EQ(Move(qp, IBV_QPS_RESET), 0);
  Connect(a_, b_);
  Fill(true);
  for (uint32_t i = 0; i < Host::kDepth; ++i) ASSERT_THAT(Next(cq_), Succeeds(i));
}

}  // namespace
}  // namespace metaroce::test
