// UD QPs and address handles.

#include <endian.h>

#include <array>
#include <cstring>
#include <string>

#include "tests/lib/adapters/verbs/fixture.h"

namespace metaroce::test {
namespace {

constexpr uint32_t kQKey = 0x11223344;
constexpr uint32_t kGrh = sizeof(ibv_grh);
constexpr int kUdInitMask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;

ibv_qp_init_attr_ex UdInit(const Host& host) {
  ibv_qp_init_attr_ex init = host.QpInit();
  init.qp_type = IBV_QPT_UD;
  return init;
}

ibv_qp_attr WithQKey(uint32_t q_key) {
  ibv_qp_attr attr = {};
  attr.port_num = 1;
  attr.qkey = q_key;
  return attr;
}

void BringUpUd(ibv_qp* qp) {
  ASSERT_EQ(Move(qp, IBV_QPS_INIT, WithQKey(kQKey), kUdInitMask), 0);
  ASSERT_EQ(Move(qp, IBV_QPS_RTR), 0);
  ASSERT_EQ(Move(qp, IBV_QPS_RTS, {}, IBV_QP_STATE | IBV_QP_SQ_PSN), 0);
}

void MakeUd(Host& host, const ibv_qp_init_attr_ex& init) {
  host.qp = host.MakeQp(init);
  ASSERT_NE(host.qp, nullptr);
  BringUpUd(host.qp);
}

Request Datagram(const Host& from, ibv_ah* ah, uint32_t qp_number, uint32_t length) {
  Request send(IBV_WR_SEND, from.Sge(0, length));
  send.wr.wr.ud = {ah, qp_number, kQKey};
  return send;
}

class VerbsUd : public TwoHosts {
 protected:
  void SetUp() override {
    for (Host* host : {&a_, &b_}) ASSERT_NO_FATAL_FAILURE(MakeUd(*host, UdInit(*host)));
    ASSERT_NE(ah_, nullptr);
  }

  Request Send(uint32_t length = 8) const { return Datagram(a_, ah_, b_.qp->qp_num, length); }

  // Datagrams keep their order, so this also shows that no earlier one took the receive. One must
  // be posted.
  void ExpectTheNextToArrive() {
    ASSERT_EQ(Perform(a_, Send(21)), IBV_WC_SUCCESS);
    const ibv_wc wc = Next(b_.cq);
    EXPECT_EQ(wc.status, IBV_WC_SUCCESS);
    EXPECT_EQ(wc.byte_len, kGrh + 21);
  }

  // Returns once `b_` has taken or dropped all that was sent to it.
  void AwaitArrival() {
    ibv_qp* const other = b_.MakeQp(UdInit(b_));
    BringUpUd(other);
    ASSERT_EQ(PostReceive(other, 99, b_.Sge(4096, 64)), 0);
    ASSERT_EQ(Perform(a_, Datagram(a_, ah_, other->qp_num, 1)), IBV_WC_SUCCESS);
    ASSERT_THAT(Next(b_.cq), Succeeds(99));
  }

  ibv_ah_attr route_ = Towards(b_, b_.qp).ah_attr;
  ibv_ah* ah_ = ibv_create_ah(a_.pd, &route_);
};

TEST_F(VerbsUd, ADatagramLandsAfterItsGrhAndNamesItsSender) {
  a_.Put(0, Pattern(3000));
  std::array into = {b_.Sge(8000, 30), b_.Sge(0, 4000)};
  ibv_recv_wr receive = {7, nullptr, into.data(), into.size()};
  ASSERT_EQ(ibv_post_recv(b_.qp, &receive, nullptr), 0);
  Request send = Send(3000);
  send.wr.opcode = IBV_WR_SEND_WITH_IMM;
  send.wr.imm_data = htobe32(0x01020304);
  ASSERT_EQ(send.Post(a_.qp), 0);

  const ibv_wc sent = Next(a_.cq);
  EXPECT_THAT(sent, Succeeds(0));
  EXPECT_EQ(sent.opcode, IBV_WC_SEND);
  const ibv_wc wc = Next(b_.cq);
  EXPECT_THAT(wc, Succeeds(7));
  EXPECT_EQ(wc.opcode, IBV_WC_RECV);
  EXPECT_EQ(wc.byte_len, kGrh + 3000);
  EXPECT_EQ(wc.qp_num, b_.qp->qp_num);
  EXPECT_EQ(wc.src_qp, a_.qp->qp_num);
  EXPECT_EQ(wc.wc_flags, IBV_WC_GRH | IBV_WC_WITH_IMM);
  EXPECT_EQ(wc.imm_data, htobe32(0x01020304));
  EXPECT_TRUE(b_.Get(kGrh - 30, 3000) == Pattern(3000));
}

TEST_F(VerbsUd, APostCopiesInlineDataAndTheAddress) {
  ASSERT_EQ(b_.Receive(1, 0, 200), 0);
  std::string bytes = Pattern(100);
  Request send = Send();
  send.sge = {reinterpret_cast<uintptr_t>(bytes.data()), 100, 0};
  send.wr.send_flags |= IBV_SEND_INLINE;
  ASSERT_EQ(send.Post(a_.qp), 0);
  bytes.assign(100, 0);
  ASSERT_EQ(ibv_destroy_ah(ah_), 0);
  EXPECT_THAT(Next(b_.cq), Succeeds(1));
  EXPECT_EQ(b_.Get(kGrh, 100), Pattern(100));
}

TEST_F(VerbsUd, AWrongQKeyOrQpNumberLosesOnlyThatDatagram) {
  ASSERT_EQ(b_.Receive(1), 0);
  Request wrong_key = Send();
  wrong_key.wr.wr.ud.remote_qkey = kQKey + 1;
  EXPECT_EQ(Perform(a_, wrong_key), IBV_WC_SUCCESS);
  EXPECT_EQ(Perform(a_, Datagram(a_, ah_, b_.qp->qp_num ^ 0x1000, 8)), IBV_WC_SUCCESS);
  ExpectTheNextToArrive();
}

TEST_F(VerbsUd, AQKeyWithItsHighBitStandsForTheQpsOwn) {
  for (ibv_qp* qp : {a_.qp, b_.qp}) {
    ASSERT_EQ(Move(qp, IBV_QPS_RTS, WithQKey(5), IBV_QP_QKEY), 0);
  }
  ASSERT_EQ(b_.Receive(1), 0);
  ASSERT_EQ(Perform(a_, Send(1)), IBV_WC_SUCCESS);
  Request send = Send(2);
  send.wr.wr.ud.remote_qkey = 0x80000007;
  ASSERT_EQ(Perform(a_, send), IBV_WC_SUCCESS);
  EXPECT_EQ(Next(b_.cq).byte_len, kGrh + 2);
}

TEST_F(VerbsUd, ADatagramThatFindsNoReceiveIsLost) {
  EXPECT_EQ(Perform(a_, Send()), IBV_WC_SUCCESS);
  AwaitArrival();
  ASSERT_EQ(b_.Receive(1), 0);
  ExpectTheNextToArrive();
}

TEST_F(VerbsUd, ResetKeepsTheNumberAndDatagramsAreTakenFromRtrOn) {
  const uint32_t number = b_.qp->qp_num;
  ASSERT_EQ(b_.Receive(1), 0);
  ASSERT_EQ(Move(b_.qp, IBV_QPS_RESET), 0);
  EXPECT_EQ(b_.qp->qp_num, number);
  EXPECT_EQ(Query(b_.qp).qkey, 0);
  EXPECT_EQ(b_.Receive(2), EINVAL);
  ASSERT_EQ(Move(b_.qp, IBV_QPS_INIT, WithQKey(kQKey), kUdInitMask), 0);
  ASSERT_EQ(b_.Receive(3), 0);
  ASSERT_EQ(Perform(a_, Send()), IBV_WC_SUCCESS);
  AwaitArrival();
  ASSERT_EQ(Move(b_.qp, IBV_QPS_RTR), 0);
  ExpectTheNextToArrive();
  EXPECT_EQ(Datagram(b_, ibv_create_ah(b_.pd, &route_), number, 8).Post(b_.qp), EINVAL);
}

TEST_F(VerbsUd, ItsTransitionsTakeOnlyItsOwnAttributes) {
  ibv_qp* const qp = a_.MakeQp(UdInit(a_));
  const ibv_qp_attr attr = Towards(b_, b_.qp);
  EXPECT_EQ(Move(qp, IBV_QPS_INIT, attr, kInitMask), EINVAL);
  EXPECT_EQ(Move(qp, IBV_QPS_INIT, attr, kUdInitMask & ~IBV_QP_QKEY), EINVAL);
  ASSERT_EQ(Move(qp, IBV_QPS_INIT, WithQKey(7), kUdInitMask), 0);
  EXPECT_EQ(Move(qp, IBV_QPS_RTR, attr, IBV_QP_STATE | IBV_QP_AV), EINVAL);
  ASSERT_EQ(Move(qp, IBV_QPS_RTR), 0);
  EXPECT_EQ(Move(qp, IBV_QPS_RTS), EINVAL);
  ASSERT_EQ(Move(qp, IBV_QPS_RTS, attr, IBV_QP_STATE | IBV_QP_SQ_PSN), 0);
  EXPECT_EQ(Move(qp, IBV_QPS_SQE), EINVAL);
  const ibv_qp_attr queried = Query(qp);
  EXPECT_EQ(queried.qp_state, IBV_QPS_RTS);
  EXPECT_EQ(queried.qkey, 7);
  EXPECT_EQ(queried.sq_psn, attr.sq_psn);
  EXPECT_EQ(queried.port_num, 1);
}

TEST_F(VerbsUd, AFailedSendStopsOnlySendingUntilRts) {
  ibv_port_attr port = {};
  ASSERT_EQ(ibv_query_port(a_.context, 1, &port), 0);
  const uint32_t mtu = 128U << port.active_mtu;
  Request bad_key = Send();
  bad_key.sge.lkey ^= 0x100;
  ibv_ah* const back = ibv_create_ah(b_.pd, &(route_ = Towards(a_, a_.qp).ah_attr));
  for (const auto& [send, status] :
       {std::pair(Send(mtu + 1), IBV_WC_LOC_LEN_ERR), std::pair(bad_key, IBV_WC_LOC_PROT_ERR)}) {
    ASSERT_EQ(a_.Receive(1, 8192), 0);
    ASSERT_EQ(b_.Receive(2, 0, kGrh + mtu), 0);
    EXPECT_EQ(Perform(a_, send), status);
    EXPECT_EQ(Query(a_.qp).qp_state, IBV_QPS_SQE);
    EXPECT_EQ(Perform(a_, Send()), IBV_WC_WR_FLUSH_ERR);
    ASSERT_EQ(Perform(b_, Datagram(b_, back, a_.qp->qp_num, 8)), IBV_WC_SUCCESS);
    EXPECT_THAT(Next(a_.cq), Succeeds(1));

    ASSERT_EQ(Move(a_.qp, IBV_QPS_RTS), 0);
    EXPECT_EQ(Query(a_.qp).qp_state, IBV_QPS_RTS);
    EXPECT_EQ(Perform(a_, Send(mtu)), IBV_WC_SUCCESS);
    EXPECT_EQ(Next(b_.cq).byte_len, kGrh + mtu);
  }
  EXPECT_FALSE(IsReadable(a_.context->async_fd));
}

TEST_F(VerbsUd, AReceiveThatIsTooShortFailsAlone) {
  ASSERT_EQ(b_.Receive(1, 0, kGrh + 7), 0);
  ASSERT_EQ(b_.Receive(2), 0);
  EXPECT_EQ(Perform(a_, Send(8)), IBV_WC_SUCCESS);
  EXPECT_THAT(Next(b_.cq), Completes(1, IBV_WC_LOC_LEN_ERR));
  ExpectTheNextToArrive();
}

TEST_F(VerbsUd, AReceiveWithABadKeyFailsItsQpUntilReset) {
  ASSERT_EQ(PostReceive(b_.qp, 1, {b_.Address(), 64, b_.mr->lkey ^ 0x100}), 0);
  ASSERT_EQ(b_.Receive(2), 0);
  EXPECT_EQ(Perform(a_, Send()), IBV_WC_SUCCESS);
  EXPECT_THAT(Next(b_.cq), Completes(1, IBV_WC_LOC_PROT_ERR));
  EXPECT_THAT(Next(b_.cq), Completes(2, IBV_WC_WR_FLUSH_ERR));
  EXPECT_EQ(Query(b_.qp).qp_state, IBV_QPS_ERR);
  EXPECT_FALSE(IsReadable(b_.context->async_fd));
  ASSERT_EQ(Move(b_.qp, IBV_QPS_RESET), 0);
  BringUpUd(b_.qp);
  ASSERT_EQ(b_.Receive(3), 0);
  ExpectTheNextToArrive();
}

TEST_F(VerbsUd, ErrFlushesBothQueues) {
  ASSERT_EQ(a_.Receive(1), 0);
  ASSERT_EQ(Move(a_.qp, IBV_QPS_ERR), 0);
  EXPECT_THAT(Next(a_.cq), Completes(1, IBV_WC_WR_FLUSH_ERR));
  EXPECT_EQ(Perform(a_, Send()), IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(Query(a_.qp).qp_state, IBV_QPS_ERR);
}

TEST_F(VerbsUd, ASendKeepsItsSlotUntilPolled) {
  for (uint32_t i = 0; i < Host::kDepth; ++i) ASSERT_EQ(Send().Post(a_.qp), 0);
  EXPECT_EQ(Send().Post(a_.qp), ENOMEM);
  EXPECT_THAT(Next(a_.cq), Succeeds(0));
  EXPECT_EQ(Send().Post(a_.qp), 0);
}

TEST_F(VerbsUd, ItDrawsOnAnSrqUntilErr) {
  ibv_srq_init_attr srq = {nullptr, {4, 1, 0}};
  ibv_qp_init_attr_ex init = UdInit(b_);
  init.srq = ibv_create_srq(b_.pd, &srq);
  ASSERT_NO_FATAL_FAILURE(MakeUd(b_, init));
  for (const int id : {1, 2}) ASSERT_EQ(b_.Receive(id), 0);
  ExpectTheNextToArrive();
  ASSERT_EQ(Move(b_.qp, IBV_QPS_ERR), 0);
  EXPECT_EQ(TakeEvent(b_.context), IBV_EVENT_QP_LAST_WQE_REACHED);
  EXPECT_TRUE(IsEmpty(b_.cq));
}

TEST_F(VerbsUd, OnlyASolicitedDatagramWakesASolicitedRequest) {
  ASSERT_EQ(ibv_req_notify_cq(b_.cq, 1), 0);
  for (const int id : {1, 2}) ASSERT_EQ(b_.Receive(id), 0);
  ExpectTheNextToArrive();
  EXPECT_FALSE(IsReadable(b_.channel->fd));
  Request send = Send();
  send.wr.send_flags |= IBV_SEND_SOLICITED;
  ASSERT_EQ(Perform(a_, send), IBV_WC_SUCCESS);
  EXPECT_TRUE(IsReadable(b_.channel->fd, kPatience));
}

TEST_F(VerbsUd, ABatchNeedsAnAddressForEachSend) {
  ibv_qp_init_attr_ex init = UdInit(a_);
  init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  init.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE;
  EXPECT_EQ(ErrnoOf(a_.MakeQp(init)), EOPNOTSUPP);
  init.send_ops_flags = IBV_QP_EX_WITH_SEND;
  ASSERT_NO_FATAL_FAILURE(MakeUd(a_, init));
  ibv_qp_ex* const qp = ibv_qp_to_qp_ex(a_.qp);
  for (const int id : {1, 2}) ASSERT_EQ(b_.Receive(id), 0);
  for (const bool addressed : {false, true}) {
    ibv_wr_start(qp);
    for (const uint32_t length : {1, 2}) {
      ibv_wr_send(qp);
      if (addressed || length == 1) ibv_wr_set_ud_addr(qp, ah_, b_.qp->qp_num, kQKey);
      ibv_wr_set_sge(qp, a_.mr->lkey, a_.Address(), length);
    }
    EXPECT_EQ(ibv_wr_complete(qp), addressed ? 0 : EINVAL);
  }
  for (const uint32_t length : {1, 2}) EXPECT_EQ(Next(b_.cq).byte_len, kGrh + length);
}

TEST_F(VerbsUd, APostNeedsASendAndAHandleOfItsOwnPd) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND_WITH_INV,
                                     IBV_WR_LOCAL_INV, IBV_WR_BIND_MW}) {
    Request request = Send();
    request.wr.opcode = opcode;
    EXPECT_EQ(request.Post(a_.qp), EINVAL);
  }
  for (ibv_ah* ah :
       {static_cast<ibv_ah*>(nullptr), ibv_create_ah(ibv_alloc_pd(a_.context), &route_)}) {
    EXPECT_EQ(Datagram(a_, ah, b_.qp->qp_num, 8).Post(a_.qp), EINVAL);
  }
  ASSERT_EQ(b_.Receive(1), 0);
  ExpectTheNextToArrive();
}

TEST_F(VerbsUd, ItHasNeitherTagsNorMulticast) {
  ibv_qp* const in_reset = a_.MakeQp(UdInit(a_));
  ibv_qp_init_attr_ex init = a_.QpInit();
  init.comp_mask |= IBV_QP_INIT_ATTR_CREATE_FLAGS;
  init.create_flags = IBV_QP_CREATE_SOURCE_QPN;
  init.source_qpn = 1 << 24 | in_reset->qp_num;
  EXPECT_EQ(ErrnoOf(a_.MakeQp(init)), EINVAL);
  init.qp_type = IBV_QPT_UD;
  EXPECT_EQ(ErrnoOf(a_.MakeQp(init)), EOPNOTSUPP);
  route_.grh.dgid.raw[12] = 224;
  EXPECT_EQ(ErrnoOf(ibv_create_ah(a_.pd, &route_)), EOPNOTSUPP);
  EXPECT_EQ(ibv_attach_mcast(a_.qp, &route_.grh.dgid, 0), EOPNOTSUPP);
}

TEST_F(VerbsUd, AHandleKeepsItsPdBusy) {
  ibv_pd* const pd = ibv_alloc_pd(a_.context);
  ibv_ah* const ah = ibv_create_ah(pd, &route_);
  ASSERT_NE(ah, nullptr);
  EXPECT_EQ(ibv_dealloc_pd(pd), EBUSY);
  EXPECT_EQ(ibv_destroy_ah(ah), 0);
  EXPECT_EQ(ibv_dealloc_pd(pd), 0);
}

TEST_F(VerbsUd, AHandleNeedsARouteFromOneOfOurGids) {
  std::array<ibv_ah_attr, 5> routes;
  routes.fill(route_);
  routes[0].is_global = 0;
  routes[1].port_num = 2;
  routes[2].grh.sgid_index = 200;
  routes[3].grh.dgid = {};
  routes[4].grh.dgid = {.raw = {0xfd}};
  for (ibv_ah_attr& route : routes) EXPECT_EQ(ErrnoOf(ibv_create_ah(a_.pd, &route)), EINVAL);
}

TEST_F(VerbsUd, OnlyAGrhToOneOfOurGidsLeadsBack) {
  ibv_wc wc = {};
  ibv_grh grh = {};
  EXPECT_EQ(ErrnoOf(ibv_create_ah_from_wc(b_.pd, &wc, nullptr, 1)), EINVAL);
  wc.wc_flags = IBV_WC_GRH;
  EXPECT_EQ(ErrnoOf(ibv_create_ah_from_wc(b_.pd, &wc, &grh, 1)), EINVAL);
}

// The planes of the two hosts. The datagram travels on the last.
class VerbsUdReply : public ::testing::TestWithParam<std::pair<const char*, const char*>> {};

TEST_P(VerbsUdReply, ACompletionAndItsGrhLeadBackToTheSender) {
  const Variable planes_of_a("METAROCE_PLANES", GetParam().first);
  Host a;
  const Variable planes_of_b("METAROCE_PLANES", GetParam().second);
  Host b;
  const int index = std::strchr(GetParam().first, ',') != nullptr ? 1 : 0;
  for (Host* host : {&a, &b}) {
    ASSERT_NO_FATAL_FAILURE(MakeUd(*host, UdInit(*host)));
    ASSERT_EQ(host->Receive(1), 0);
  }
  ibv_ah_attr route = Towards(b, b.qp).ah_attr;
  route.grh.dgid = b.Gid(index);
  route.grh.sgid_index = index;
  route.grh.traffic_class = 0x28;
  ASSERT_EQ(Perform(a, Datagram(a, ibv_create_ah(a.pd, &route), b.qp->qp_num, 8)), IBV_WC_SUCCESS);
  ibv_wc wc = Next(b.cq);
  ibv_grh grh;
  std::memcpy(&grh, b.Get(0, kGrh).data(), kGrh);

  ASSERT_EQ(ibv_init_ah_from_wc(b.context, 1, &wc, &grh, &route), 0);
  EXPECT_THAT(route.grh.dgid.raw, ::testing::ElementsAreArray(a.Gid(index).raw));
  EXPECT_EQ(route.grh.sgid_index, index);
  EXPECT_EQ(route.grh.traffic_class & 0xfc, 0x28);
  EXPECT_GT(route.grh.hop_limit, 0);
  ibv_ah* const back = ibv_create_ah_from_wc(b.pd, &wc, &grh, 1);
  ASSERT_EQ(Perform(b, Datagram(b, back, wc.src_qp, 3)), IBV_WC_SUCCESS);
  EXPECT_EQ(Next(a.cq).byte_len, kGrh + 3);
}

INSTANTIATE_TEST_SUITE_P(, VerbsUdReply,
                         ::testing::Values(std::pair("127.0.0.1,127.0.0.2", "127.0.0.3,127.0.0.4"),
                                           std::pair("::1", "::1")),
                         [](const auto& test) { return test.index == 0 ? "Ipv4" : "Ipv6"; });

}  // namespace
}  // namespace metaroce::test
