// Objects and the QP state machine, as on any RC device.

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "tests/lib/adapters/verbs/fixture.h"

namespace metaroce::test {
namespace {

using RcControl = TwoHosts;

TEST_F(RcControl, ThePortIsActiveRoce) {
  ibv_port_attr port;
  ASSERT_EQ(ibv_query_port(a_.context, 1, &port), 0);
  EXPECT_EQ(port.state, IBV_PORT_ACTIVE);
  EXPECT_EQ(port.link_layer, IBV_LINK_LAYER_ETHERNET);
  EXPECT_LE(port.active_mtu, port.max_mtu);
  EXPECT_EQ(ibv_query_port(a_.context, 2, &port), EINVAL);

  __be16 pkey = 0;
  EXPECT_EQ(ibv_query_pkey(a_.context, 1, 0, &pkey), 0);
  EXPECT_EQ(pkey, 0xffff);
  EXPECT_EQ(ibv_get_pkey_index(a_.context, 1, pkey), 0);
  EXPECT_EQ(ibv_get_pkey_index(a_.context, 1, 0x1234), -1);
  EXPECT_EQ(ibv_query_pkey(a_.context, 2, 0, &pkey), -1);
}

TEST_F(RcControl, BothDeviceQueriesAgree) {
  ibv_device_attr plain;
  ibv_device_attr_ex extended;
  ASSERT_EQ(ibv_query_device(a_.context, &plain), 0);
  ASSERT_EQ(ibv_query_device_ex(a_.context, nullptr, &extended), 0);
  EXPECT_EQ(extended.orig_attr.max_qp_wr, plain.max_qp_wr);
  EXPECT_NE(plain.node_guid, 0);
  EXPECT_EQ(plain.node_guid, ibv_get_device_guid(a_.context->device));
}

TEST_F(RcControl, AnObjectInUseIsBusy) {
  ibv_srq_init_attr srq_init = {nullptr, {4, 1, 0}};
  ibv_qp_init_attr_ex init = a_.QpInit();
  init.srq = ibv_create_srq(a_.pd, &srq_init);
  ibv_qp* const sharing = a_.MakeQp(init);
  ASSERT_NE(sharing, nullptr);
  EXPECT_EQ(ibv_destroy_srq(init.srq), EBUSY);
  EXPECT_EQ(ibv_destroy_qp(sharing), 0);
  EXPECT_EQ(ibv_destroy_cq(a_.cq), EBUSY);
  EXPECT_EQ(ibv_destroy_qp(a_.qp), 0);
  EXPECT_EQ(ibv_destroy_comp_channel(a_.channel), EBUSY);
  EXPECT_EQ(ibv_destroy_cq(a_.cq), 0);
  EXPECT_EQ(ibv_destroy_comp_channel(a_.channel), 0);
  EXPECT_EQ(ibv_dealloc_pd(a_.pd), EBUSY);
  EXPECT_EQ(ibv_dereg_mr(a_.mr), 0);
  EXPECT_EQ(ibv_dealloc_pd(a_.pd), EBUSY);
  EXPECT_EQ(ibv_destroy_srq(init.srq), 0);
  EXPECT_EQ(ibv_dealloc_pd(a_.pd), 0);
}

TEST_F(RcControl, RegisteringChecksTheMemoryAtOnce) {
  const size_t page = sysconf(_SC_PAGESIZE);
  auto* const pages = static_cast<char*>(
      mmap(nullptr, 5 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ASSERT_EQ(mprotect(pages + page, page, PROT_READ), 0);
  ASSERT_EQ(mprotect(pages + 2 * page, page, PROT_NONE), 0);
  ASSERT_EQ(munmap(pages + 4 * page, page), 0);
  const auto attempt = [&](size_t offset, size_t length, int access) {
    return ErrnoOf(ibv_reg_mr(a_.pd, pages + offset, length, access));
  };
  EXPECT_EQ(attempt(3 * page, page + 1, 0), EFAULT);
  EXPECT_EQ(attempt(1, page - 1, kAllAccess), 0);
  EXPECT_EQ(attempt(1, page, IBV_ACCESS_LOCAL_WRITE), EFAULT);
  EXPECT_EQ(attempt(0, 2 * page, IBV_ACCESS_REMOTE_READ), 0);
  if (!RxeDeparts("the kernel may pin a page that cannot be read")) {
    EXPECT_EQ(attempt(2 * page, 1, 0), EFAULT);
  }
  EXPECT_EQ(attempt(0, page, IBV_ACCESS_REMOTE_WRITE), EINVAL);
  EXPECT_EQ(attempt(0, page, IBV_ACCESS_REMOTE_ATOMIC), EINVAL);
  EXPECT_EQ(attempt(0, page, kAllAccess | IBV_ACCESS_RELAXED_ORDERING), 0);
  EXPECT_EQ(attempt(0, SIZE_MAX, 0), EINVAL);
  a_.Close();
  munmap(pages, 4 * page);
}

TEST_F(RcControl, SizesBeyondTheReportedLimitsAreInvalid) {
  ibv_device_attr device;
  ASSERT_EQ(ibv_query_device(a_.context, &device), 0);
  const auto qp_with = [&](uint32_t ibv_qp_cap::* field, int value) {
    ibv_qp_init_attr_ex init = a_.QpInit();
    init.cap.*field = value;
    return ErrnoOf(a_.MakeQp(init));
  };
  const auto srq_with = [&](uint32_t depth, uint32_t sges) {
    ibv_srq_init_attr init = {nullptr, {depth, sges, 0}};
    return ErrnoOf(ibv_create_srq(a_.pd, &init));
  };
  for (const int over : {1, 0}) {
    if (over == 0 && RxeDeparts("its deepest queues take more memory than a small host has")) break;
    const int expected = over == 0 ? 0 : EINVAL;
    EXPECT_EQ(qp_with(&ibv_qp_cap::max_send_wr, device.max_qp_wr + over), expected);
    EXPECT_EQ(qp_with(&ibv_qp_cap::max_recv_wr, device.max_qp_wr + over), expected);
    EXPECT_EQ(qp_with(&ibv_qp_cap::max_send_sge, device.max_sge + over), expected);
    EXPECT_EQ(qp_with(&ibv_qp_cap::max_recv_sge, device.max_sge + over), expected);
    EXPECT_EQ(srq_with(device.max_srq_wr + over, 1), expected);
    EXPECT_EQ(srq_with(1, device.max_srq_sge + over), expected);
    EXPECT_EQ(ErrnoOf(ibv_create_cq(a_.context, device.max_cqe + over, nullptr, nullptr, 0)),
              expected);
    EXPECT_EQ(ibv_resize_cq(a_.cq, device.max_cqe + over), expected);
  }
  EXPECT_EQ(ErrnoOf(ibv_create_cq(a_.context, 0, nullptr, nullptr, 0)), EINVAL);
  EXPECT_EQ(ErrnoOf(ibv_create_cq(a_.context, 1, nullptr, nullptr, a_.context->num_comp_vectors)),
            EINVAL);
}

TEST_F(RcControl, EachTransitionNeedsAllOfItsAttributesAndNoOthers) {
  const ibv_qp_attr attr = Towards(b_, b_.qp);
  ibv_qp_state from = IBV_QPS_RESET;
  for (const auto& [to, mask] :
       {std::pair(IBV_QPS_INIT, kInitMask), std::pair(IBV_QPS_RTR, kRtrMask),
        std::pair(IBV_QPS_RTS, kRtsMask)}) {
    for (int bit = IBV_QP_CUR_STATE; bit <= IBV_QP_DEST_QPN; bit <<= 1) {
      if ((mask & bit) == 0) continue;
      EXPECT_EQ(Move(a_.qp, to, attr, mask & ~bit), EINVAL) << to << " without " << bit;
    }
    EXPECT_EQ(Move(a_.qp, to, attr, mask | IBV_QP_QKEY), EINVAL);
    EXPECT_EQ(Query(a_.qp).qp_state, from);
    ASSERT_EQ(Move(a_.qp, to, attr, mask), 0);
    EXPECT_EQ(a_.qp->state, from = to);
  }
  EXPECT_EQ(Move(a_.qp, IBV_QPS_RTS, attr, IBV_QP_MIN_RNR_TIMER | IBV_QP_ACCESS_FLAGS), 0);
  if (RxeDeparts("a change without IBV_QP_STATE may have any attribute")) return;
  EXPECT_EQ(Move(a_.qp, IBV_QPS_RTS, attr, IBV_QP_TIMEOUT), EINVAL);
}

TEST_F(RcControl, StatesCannotBeSkipped) {
  const ibv_qp_attr attr = Towards(b_, b_.qp);
  EXPECT_EQ(Move(a_.qp, IBV_QPS_RTR, attr, kRtrMask), EINVAL);
  EXPECT_EQ(Move(a_.qp, IBV_QPS_ERR), EINVAL);
  ASSERT_EQ(Move(a_.qp, IBV_QPS_INIT, attr, kInitMask), 0);
  EXPECT_EQ(Move(a_.qp, IBV_QPS_RTS, attr, kRtsMask), EINVAL);
  ASSERT_EQ(Move(a_.qp, IBV_QPS_ERR), 0);
  EXPECT_EQ(Move(a_.qp, IBV_QPS_ERR), 0);
  EXPECT_EQ(Move(a_.qp, IBV_QPS_INIT, attr, kInitMask), EINVAL);
  EXPECT_EQ(Move(a_.qp, IBV_QPS_RESET), 0);
  EXPECT_EQ(Query(a_.qp).qp_state, IBV_QPS_RESET);
}

TEST_F(RcControl, ARefusedChangeChangesNothing) {
  const ibv_qp_attr good = Towards(b_, b_.qp);
  ibv_qp_attr bad = good;
  bad.port_num = 2;
  EXPECT_EQ(Move(a_.qp, IBV_QPS_INIT, bad, kInitMask), EINVAL);
  ASSERT_EQ(Move(a_.qp, IBV_QPS_INIT, good, kInitMask), 0);
  bad = good;
  bad.qp_access_flags = 0;
  bad.ah_attr.is_global = 0;
  EXPECT_EQ(Move(a_.qp, IBV_QPS_RTR, bad, kRtrMask | IBV_QP_ACCESS_FLAGS), EINVAL);
  EXPECT_EQ(Query(a_.qp).qp_state, IBV_QPS_INIT);
  EXPECT_EQ(Query(a_.qp).qp_access_flags, kAllAccess);
  ASSERT_EQ(Move(a_.qp, IBV_QPS_RTR, good, kRtrMask), 0);
  bad = good;
  bad.timeout = 32;
  EXPECT_EQ(Move(a_.qp, IBV_QPS_RTS, bad, kRtsMask), EINVAL);
  bad = good;
  bad.max_rd_atomic = 255;
  EXPECT_EQ(Move(a_.qp, IBV_QPS_RTS, bad, kRtsMask), EINVAL);

  BringUp(b_.qp, Towards(a_, a_.qp));
  EXPECT_EQ(Perform(b_, {IBV_WR_RDMA_WRITE, b_.Sge(0, 8), a_.Address(), a_.mr->rkey}),
            IBV_WC_SUCCESS);
}

TEST_F(RcControl, AQueryGivesBackWhatWasSet) {
  const ibv_qp_attr set = Towards(b_, b_.qp);
  BringUp(a_.qp, set);
  const ibv_qp_attr got = Query(a_.qp);
  EXPECT_EQ(got.qp_state, IBV_QPS_RTS);
  EXPECT_EQ(got.path_mtu, set.path_mtu);
  EXPECT_EQ(got.dest_qp_num, set.dest_qp_num);
  EXPECT_EQ(got.sq_psn, set.sq_psn);
  EXPECT_EQ(got.rq_psn, set.rq_psn);
  EXPECT_EQ(got.timeout, set.timeout);
  EXPECT_EQ(got.rnr_retry, set.rnr_retry);
  EXPECT_EQ(got.max_rd_atomic, set.max_rd_atomic);
  EXPECT_EQ(std::memcmp(&got.ah_attr.grh.dgid, &set.ah_attr.grh.dgid, sizeof(ibv_gid)), 0);
  EXPECT_GE(got.cap.max_send_wr, Host::kDepth);
}

TEST_F(RcControl, PostingNeedsTheRightState) {
  const ibv_qp_attr attr = Towards(b_, b_.qp);
  EXPECT_EQ(a_.Receive(1), EINVAL);
  EXPECT_EQ(To(IBV_WR_SEND).Post(a_.qp), EINVAL);
  ASSERT_EQ(Move(a_.qp, IBV_QPS_INIT, attr, kInitMask), 0);
  EXPECT_EQ(a_.Receive(1), 0);
  ASSERT_EQ(Move(a_.qp, IBV_QPS_RTR, attr, kRtrMask), 0);
  EXPECT_EQ(To(IBV_WR_SEND).Post(a_.qp), EINVAL);
}

TEST_F(RcControl, ErrFlushesWhatWaitsAndWhatComesLater) {
  Connect(a_, b_);
  ASSERT_EQ(To(IBV_WR_SEND, 0, 8, 1).Post(a_.qp), 0);
  ASSERT_EQ(b_.Receive(2), 0);
  ASSERT_THAT(Next(a_.cq), Succeeds(1));
  ASSERT_EQ(To(IBV_WR_SEND, 0, 8, 3).Post(a_.qp), 0);
  ASSERT_EQ(Move(a_.qp, IBV_QPS_ERR), 0);
  EXPECT_THAT(Next(a_.cq), Completes(3, IBV_WC_WR_FLUSH_ERR));
  Request unsignalled = To(IBV_WR_RDMA_WRITE, 0, 8, 5);
  unsignalled.wr.send_flags = 0;
  ASSERT_EQ(unsignalled.Post(a_.qp), 0);
  EXPECT_THAT(Next(a_.cq), Completes(5, IBV_WC_WR_FLUSH_ERR));
  ASSERT_EQ(a_.Receive(4), 0);
  if (!RxeDeparts("a receive that is posted in ERR is not flushed")) {
    EXPECT_THAT(Next(a_.cq), Completes(4, IBV_WC_WR_FLUSH_ERR));
  }
  EXPECT_FALSE(IsReadable(a_.context->async_fd));
}

TEST_F(RcControl, ErrFlushesAQpThatNeverConnected) {
  ASSERT_EQ(Move(a_.qp, IBV_QPS_INIT, Towards(b_, b_.qp), kInitMask), 0);
  ASSERT_EQ(a_.Receive(1), 0);
  ASSERT_EQ(Move(a_.qp, IBV_QPS_ERR), 0);
  EXPECT_THAT(Next(a_.cq), Completes(1, IBV_WC_WR_FLUSH_ERR));
  ASSERT_EQ(To(IBV_WR_SEND, 0, 8, 2).Post(a_.qp), 0);
  EXPECT_THAT(Next(a_.cq), Completes(2, IBV_WC_WR_FLUSH_ERR));
}

TEST_F(RcControl, ResetAndDestroyTakeOnlyTheirQpsCompletionsOutOfItsCqs) {
  if (RxeDeparts("RESET and destroy leave completions in the CQ")) return;
  ibv_qp_init_attr_ex init = a_.QpInit();
  init.recv_cq = ibv_create_cq(a_.context, Host::kDepth, nullptr, nullptr, 0);
  ibv_qp* const reset = a_.MakeQp(init);
  ibv_qp* const kept = a_.MakeQp(init);
  ibv_qp* const destroyed = a_.MakeQp(init);
  init.qp_type = IBV_QPT_UD;
  ibv_qp* const datagrams = a_.MakeQp(init);
  const ibv_qp_attr attr = Towards(b_, b_.qp);
  for (ibv_qp* qp : {reset, kept, destroyed}) {
    BringUp(qp, attr);
    ASSERT_EQ(Move(qp, IBV_QPS_ERR), 0);
  }
  for (const uint64_t id : {1, 2}) {
    for (ibv_qp* qp : {reset, kept, destroyed}) {
      ASSERT_EQ(To(IBV_WR_SEND, 0, 8, qp == kept ? id : 0).Post(qp), 0);
      ASSERT_EQ(PostReceive(qp, qp == kept ? id : 0, a_.Sge(0, 8)), 0);
    }
  }
  ASSERT_EQ(Move(datagrams, IBV_QPS_INIT, attr, kInitMask ^ IBV_QP_ACCESS_FLAGS ^ IBV_QP_QKEY), 0);
  ASSERT_EQ(PostReceive(datagrams, 0, a_.Sge(0, 64)), 0);
  ASSERT_EQ(Move(datagrams, IBV_QPS_ERR), 0);

  for (ibv_qp* qp : {reset, datagrams}) ASSERT_EQ(Move(qp, IBV_QPS_RESET), 0);
  ASSERT_EQ(ibv_destroy_qp(destroyed), 0);
  for (ibv_cq* cq : {init.send_cq, init.recv_cq}) {
    for (const int id : {1, 2}) EXPECT_THAT(Next(cq), Completes(id, IBV_WC_WR_FLUSH_ERR));
    EXPECT_TRUE(IsEmpty(cq));
  }
}

TEST_F(RcControl, ResetDropsReceivesSilentlyAndKeepsTheNumber) {
  const uint32_t number = b_.qp->qp_num;
  for (uint32_t round = 1; round <= 3; ++round) {
    for (const auto& [host, peer] : {std::pair(&a_, &b_), std::pair(&b_, &a_)}) {
      ibv_qp_attr attr = Towards(*peer, peer->qp);
      attr.sq_psn = attr.rq_psn = round * 0x123456;
      BringUp(host->qp, attr);
    }
    ASSERT_EQ(b_.Receive(round), 0);
    ASSERT_EQ(b_.Receive(100), 0);
    ASSERT_EQ(Perform(a_, To(IBV_WR_SEND)), IBV_WC_SUCCESS);
    const ibv_wc wc = Next(b_.cq);
    EXPECT_THAT(wc, Succeeds(round));
    EXPECT_EQ(wc.qp_num, number);
    ASSERT_EQ(Move(a_.qp, IBV_QPS_RESET), 0);
    ASSERT_EQ(Move(b_.qp, IBV_QPS_RESET), 0);
    EXPECT_TRUE(IsEmpty(b_.cq));
  }
}

}  // namespace
}  // namespace metaroce::test
