// What chapter 10 adds to verbs: tags, read with immediate, several GID pairs, and the meaning of
// the PSN and MTU attributes.

#include <endian.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <thread>

#include "metaroce/device.h"
#include "metaroce/settings.h"
#include "tests/lib/adapters/verbs/fixture.h"
#include "tests/lib/adapters/verbs/report_file.h"

namespace metaroce::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Gt;

using VerbsExtensions = TwoHosts;

TEST_F(VerbsExtensions, TheDriverTypeIsAnRcQp) {
  ibv_qp_init_attr_ex init = a_.QpInit();
  init.qp_type = IBV_QPT_DRIVER;
  a_.qp = a_.MakeQp(init);
  ASSERT_NE(a_.qp, nullptr);
  Connect(a_, b_);
  EXPECT_EQ(Perform(a_, To(IBV_WR_RDMA_WRITE)), IBV_WC_SUCCESS);
}

TEST_F(VerbsExtensions, AReadWithImmediateUsesUpAReceive) {
  Connect(a_, b_);
  b_.Put(0, Pattern(3000));
  ASSERT_EQ(b_.Receive(1, 0, 0), 0);
  Request read = To(IBV_WR_DRIVER1, 0, 3000);
  read.wr.imm_data = 0x01020304;
  ASSERT_EQ(read.Post(a_.qp), 0);

  const ibv_wc ours = Next(a_.cq);
  EXPECT_EQ(ours.opcode, IBV_WC_RDMA_READ);
  EXPECT_EQ(ours.wc_flags, 0);
  EXPECT_EQ(a_.Get(0, 3000), Pattern(3000));
  const ibv_wc theirs = Next(b_.cq);
  EXPECT_THAT(theirs, Succeeds(1));
  EXPECT_EQ(theirs.opcode, IBV_WC_DRIVER1);
  EXPECT_EQ(theirs.wc_flags, IBV_WC_WITH_IMM);
  EXPECT_EQ(theirs.imm_data, 0x01020304);
  EXPECT_EQ(theirs.byte_len, 3000);
}

TEST_F(VerbsExtensions, UcxsFlushReadsNothingAndNoOtherReadPassesForIt) {
  Connect(a_, b_);
  a_.Put(0, Pattern(16));
  EXPECT_EQ(Perform(a_, {IBV_WR_RDMA_READ, a_.Sge(0, 8), 0, 0xff}), IBV_WC_SUCCESS);
  EXPECT_EQ(a_.Get(0, 16), Pattern(16));
  for (const auto& [opcode, length, address] :
       {std::tuple(IBV_WR_RDMA_READ, 8U, 8U), std::tuple(IBV_WR_RDMA_READ, 16U, 0U),
        std::tuple(IBV_WR_DRIVER1, 8U, 0U)}) {
    Host from;
    Host to;
    Connect(from, to);
    ASSERT_EQ(to.Receive(1, 0, 0), 0);
    EXPECT_EQ(Perform(from, {opcode, from.Sge(0, length), address, 0xff}), IBV_WC_REM_ACCESS_ERR);
  }
}

TEST_F(VerbsExtensions, EveryCodeOfTheTimersIsTaken) {
  ibv_qp_attr attr = Towards(b_, b_.qp);
  for (uint8_t code = 0; code < 32; ++code) {
    attr.timeout = attr.min_rnr_timer = code;
    attr.retry_cnt = attr.rnr_retry = code % 8;
    BringUp(a_.qp, attr);
    EXPECT_EQ(Query(a_.qp).timeout, code);
    ASSERT_EQ(Move(a_.qp, IBV_QPS_RESET), 0);
  }
}

// Between two of our own, a swap of the halves or of the bytes would cancel out.
TEST_F(VerbsExtensions, TheTimeoutSaysHowLongAPeerMayTakeToReachRtr) {
  std::vector<std::pair<ibv_qp*, ibv_qp*>> pairs;
  for (const uint8_t timeout : {0, 24, 14}) {
    const auto [ours, theirs] = pairs.emplace_back(a_.MakeQp(a_.QpInit()), b_.MakeQp(b_.QpInit()));
    ibv_qp_attr attr = Towards(b_, theirs);
    attr.timeout = timeout;
    BringUp(ours, attr);
    ASSERT_EQ(To(IBV_WR_RDMA_WRITE, 0, 8, timeout).Post(ours), 0);
  }
  EXPECT_THAT(Next(a_.cq), Completes(14, IBV_WC_RETRY_EXC_ERR));
  BringUp(pairs[0].second, Towards(a_, pairs[0].first));
  EXPECT_THAT(Next(a_.cq), Succeeds(0));
  BringUp(pairs[1].second, Towards(a_, pairs[1].first));
  EXPECT_THAT(Next(a_.cq), Succeeds(24));
}

TEST_F(VerbsExtensions, APeerThatHasEndedFailsASenderWithoutATimeoutButNoReceiver) {
  ibv_qp* const sender = a_.MakeQp(a_.QpInit());
  ibv_qp* const target = b_.MakeQp(b_.QpInit());
  ibv_qp_attr attr = Towards(b_, target);
  attr.timeout = 0;
  BringUp(sender, attr);
  BringUp(target, Towards(a_, sender));
  Connect(a_, b_);
  ASSERT_EQ(a_.Receive(1), 0);
  Request write = To(IBV_WR_RDMA_WRITE, 0, 8, 2);
  ASSERT_EQ(write.Post(sender), 0);
  ASSERT_THAT(Next(a_.cq), Succeeds(2));
  b_.Close();
  ASSERT_EQ(write.Post(sender), 0);
  EXPECT_THAT(Next(a_.cq), Completes(2, IBV_WC_RETRY_EXC_ERR));
  EXPECT_EQ(Query(a_.qp).qp_state, IBV_QPS_RTS);
}

TEST(VerbsWire, APsnIsACsnAndAnMsnAndImmediatesAreBigEndian) {
  Host host;
  Device device = Device::Open(ConfigFromEnvironment().value()).value();
  ProtectionDomain domain = device.CreateProtectionDomain();
  CompletionQueue cq = device.CreateCompletionQueue().value();
  QueuePair native = domain.CreateQueuePair(cq, {.first_sent = {{0x3456, 0x12}}}).value();
  ASSERT_TRUE(native.Receive({}).ok());
  const Contact contact = {.paths = {{0, std::to_array(host.Gid().raw)}},
                           .qp_number = host.qp->qp_num,
                           .first_msn = 0xcdef,
                           .first_csn = 0xab};
  ASSERT_TRUE(native.Discover(contact).ok());
  ibv_qp_attr attr = Towards(host, host.qp);
  attr.dest_qp_num = native.number();
  attr.rq_psn = 0x123456;
  attr.sq_psn = 0xabcdef;
  BringUp(host.qp, attr);

  Request send(IBV_WR_SEND_WITH_IMM, host.Sge(0, 0));
  send.wr.imm_data = htobe32(1);
  ASSERT_EQ(Perform(host, send), IBV_WC_SUCCESS);
  EXPECT_EQ(cq.Wait(kPatience).value().immediate, 1);
  ASSERT_EQ(host.Receive(1), 0);
  ASSERT_TRUE(native.Send({}, {.immediate = 2}).ok());
  EXPECT_EQ(Next(host.cq).imm_data, htobe32(2));
}

TEST(VerbsWire, TheLowerOfTheTwoPathMtusSizesThePackets) {
  constexpr int kMtu8192 = IBV_MTU_4096 + 1;
  for (const auto& [theirs, packets] : {std::pair<int, int>(kMtu8192, 8), {IBV_MTU_512, 128}}) {
    const ReportFile report;
    Host a;
    Host b;
    ibv_qp_attr attr = Towards(a, a.qp);
    attr.path_mtu = static_cast<ibv_mtu>(theirs);
    BringUp(b.qp, attr);
    attr = Towards(b, b.qp);
    attr.path_mtu = static_cast<ibv_mtu>(kMtu8192);
    BringUp(a.qp, attr);
    ASSERT_EQ(Perform(a, {IBV_WR_RDMA_WRITE, a.Sge(0, 65536), b.Address(), b.mr->rkey}),
              IBV_WC_SUCCESS);
    EXPECT_THAT(report.Close(b, "data_packets_received"), ElementsAre(packets));
  }
}

// ---- Tags

class VerbsTags : public TwoHosts {
 protected:
  static ibv_qp_init_attr_ex TagInit(const Host& host, uint32_t tag) {
    ibv_qp_init_attr_ex init = host.QpInit();
    init.comp_mask |= IBV_QP_INIT_ATTR_CREATE_FLAGS;
    init.create_flags = IBV_QP_CREATE_SOURCE_QPN;
    init.source_qpn = tag << 24 | host.qp->qp_num;
    return init;
  }

  void SetUp() override { ASSERT_TRUE(ours_ != nullptr && theirs_ != nullptr); }

  void ConnectAll(uint32_t psn = 0x070809) {
    ibv_qp_attr attr = {};
    attr.sq_psn = attr.rq_psn = psn;
    for (ibv_qp* tag : {ours_, theirs_}) {
      EXPECT_EQ(ibv_modify_qp(tag, &attr, IBV_QP_SQ_PSN | IBV_QP_RQ_PSN), 0);
    }
    Connect(a_, b_);
  }

  void ExpectTagWorks() {
    ASSERT_EQ(PostReceive(theirs_, 7, b_.Sge(0, 8)), 0);
    ASSERT_EQ(To(IBV_WR_SEND, 0, 8, 8).Post(ours_), 0);
    const ibv_wc sent = Next(a_.cq);
    EXPECT_THAT(sent, Succeeds(8));
    EXPECT_EQ(sent.qp_num, ours_->qp_num);
    const ibv_wc received = Next(b_.cq);
    EXPECT_THAT(received, Succeeds(7));
    EXPECT_EQ(received.qp_num, theirs_->qp_num);
  }

  ibv_qp* ours_ = a_.MakeQp(TagInit(a_, 200));
  ibv_qp* theirs_ = b_.MakeQp(TagInit(b_, 200));
};

TEST_F(VerbsTags, ATagMovesWithItsQpAndDoesNotWaitForIt) {
  EXPECT_EQ(ours_->qp_num, 200U << 24 | a_.qp->qp_num);
  ConnectAll();
  EXPECT_EQ(ours_->state, IBV_QPS_RTS);
  EXPECT_EQ(Query(ours_).sq_psn, 0x070809);
  ASSERT_EQ(To(IBV_WR_SEND).Post(a_.qp), 0);  // It finds no receive.
  ExpectTagWorks();
}

TEST_F(VerbsTags, ATagNeedsAFreeNumberOfAQpInResetAndItsPd) {
  EXPECT_EQ(ErrnoOf(a_.MakeQp(TagInit(a_, 200))), EEXIST);
  ibv_qp_init_attr_ex init = TagInit(a_, 1);
  init.source_qpn ^= 1;
  EXPECT_EQ(ErrnoOf(a_.MakeQp(init)), EINVAL);
  init = TagInit(a_, 1);
  init.pd = ibv_alloc_pd(a_.context);
  EXPECT_EQ(ErrnoOf(a_.MakeQp(init)), EINVAL);
  init.comp_mask &= ~IBV_QP_INIT_ATTR_PD;
  ibv_qp* const tag = a_.MakeQp(init);
  ASSERT_NE(tag, nullptr);
  EXPECT_EQ(tag->pd, a_.pd);
  ASSERT_EQ(ibv_destroy_qp(tag), 0);
  EXPECT_EQ(ErrnoOf(a_.MakeQp(init)), 0);

  ConnectAll();
  EXPECT_EQ(ErrnoOf(a_.MakeQp(TagInit(a_, 2))), EINVAL);
  ExpectTagWorks();
}

TEST_F(VerbsTags, ATagHasNoTransitionsOrSharedAttributes) {
  ibv_qp_attr attr = Towards(b_, b_.qp);
  EXPECT_EQ(Move(ours_, IBV_QPS_INIT, attr, kInitMask), 0);
  EXPECT_EQ(Query(ours_).qp_state, IBV_QPS_RESET);
  EXPECT_EQ(ibv_modify_qp(ours_, &attr, IBV_QP_PATH_MTU), EINVAL);
  ConnectAll();
  EXPECT_EQ(Move(ours_, IBV_QPS_RESET), EINVAL);
  EXPECT_EQ(ibv_modify_qp(ours_, &attr, IBV_QP_SQ_PSN), EINVAL);
}

TEST_F(VerbsTags, ATagFailsAlone) {
  ConnectAll();
  Request write = To(IBV_WR_RDMA_WRITE);
  write.wr.wr.rdma.rkey ^= 0x100;
  ASSERT_EQ(write.Post(ours_), 0);
  EXPECT_EQ(Next(a_.cq).status, IBV_WC_REM_ACCESS_ERR);
  ibv_async_event event = NextEvent(b_.context);
  EXPECT_EQ(event.element.qp, theirs_);
  ibv_ack_async_event(&event);
  EXPECT_EQ(Query(ours_).qp_state, IBV_QPS_ERR);
  EXPECT_EQ(Perform(a_, To(IBV_WR_RDMA_WRITE)), IBV_WC_SUCCESS);
}

TEST_F(VerbsTags, ErrAndResetOfTheQpTakeItsTagsAlong) {
  ConnectAll();
  ExpectTagWorks();
  ASSERT_EQ(PostReceive(ours_, 1, a_.Sge(0, 8)), 0);
  ASSERT_EQ(Move(a_.qp, IBV_QPS_ERR), 0);
  EXPECT_THAT(Next(a_.cq), Completes(1, IBV_WC_WR_FLUSH_ERR));
  for (ibv_qp* qp : {a_.qp, b_.qp}) ASSERT_EQ(Move(qp, IBV_QPS_RESET), 0);
  EXPECT_EQ(ours_->state, IBV_QPS_RESET);
  ConnectAll(0x404040);
  ExpectTagWorks();
}

TEST_F(VerbsTags, ATagThatIsBeingDestroyedGetsNoFurtherEvent) {
  ibv_srq_init_attr srq = {nullptr, {1, 1, 0}};
  ibv_qp_init_attr_ex init = TagInit(a_, 1);
  init.srq = ibv_create_srq(a_.pd, &srq);
  ibv_qp* const tag = a_.MakeQp(init);
  ASSERT_NE(tag, nullptr);
  const auto fail_afresh = [&] {
    EXPECT_EQ(Move(a_.qp, IBV_QPS_RESET), 0);
    EXPECT_EQ(Move(a_.qp, IBV_QPS_INIT, Towards(b_, b_.qp), kInitMask), 0);
    EXPECT_EQ(Move(a_.qp, IBV_QPS_ERR), 0);
  };
  fail_afresh();
  ibv_async_event event = NextEvent(a_.context);
  fail_afresh();
  // The second event goes when destroying begins, and the first then keeps that waiting.
  std::thread destroyer([&] { EXPECT_EQ(ibv_destroy_qp(tag), 0); });
  while (IsReadable(a_.context->async_fd)) std::this_thread::yield();
  fail_afresh();
  ibv_ack_async_event(&event);
  destroyer.join();
  EXPECT_FALSE(IsReadable(a_.context->async_fd));
}

TEST_F(VerbsTags, TheConnectionLastsAsLongAsAnyTag) {
  ConnectAll();
  for (ibv_qp* qp : {a_.qp, b_.qp}) ASSERT_EQ(ibv_destroy_qp(qp), 0);
  ExpectTagWorks();
}

// ---- Several GID pairs

class VerbsPlanes : public ::testing::Test {
 protected:
  static constexpr int kPool = -1;

  VerbsPlanes() { EXPECT_EQ(Move(a_.qp, IBV_QPS_INIT, Towards(b_, b_.qp), kInitMask), 0); }

  // One of our planes and one of the peer's, or kPool for a half that is left out.
  int Add(int ours, int theirs) {
    ibv_qp_attr attr = Towards(b_, b_.qp);
    attr.ah_attr.grh.sgid_index = ours;
    if (ours == kPool) attr.ah_attr.port_num = UINT8_MAX;
    if (theirs == kPool) {
      std::ranges::fill(attr.ah_attr.grh.dgid.raw, UINT8_MAX);
    } else {
      attr.ah_attr.grh.dgid = b_.Gid(theirs);
    }
    return ibv_modify_qp(a_.qp, &attr, IBV_QP_AV);
  }

  // Connects and writes for long enough that each usable plane has a share.
  void Transfer() {
    BringUp(b_.qp, Towards(a_, a_.qp));
    const ibv_qp_attr attr = Towards(b_, b_.qp);
    ASSERT_EQ(Move(a_.qp, IBV_QPS_RTR, attr, kRtrMask & ~IBV_QP_AV), 0);
    ASSERT_EQ(Move(a_.qp, IBV_QPS_RTS, attr, kRtsMask), 0);
    for (int i = 0; i < 16; ++i) {
      ASSERT_EQ(
          Perform(a_, {IBV_WR_RDMA_WRITE, a_.Sge(0, Host::kBytes), b_.Address(), b_.mr->rkey}),
          IBV_WC_SUCCESS);
    }
  }

  const Variable planes_ = Variable("METAROCE_PLANES", "4");
  const ReportFile report_;
  Host a_;
  Host b_;
};

TEST_F(VerbsPlanes, OneGidPairSpraysOverAllPlanes) {
  ASSERT_EQ(Add(0, 0), 0);
  ASSERT_EQ(Add(0, 0), 0);
  Transfer();
  EXPECT_THAT(report_.Close(a_, "bytes_sent"), Each(Gt(0)));
}

TEST_F(VerbsPlanes, SeveralPairsAreTheOnlyOnesUsed) {
  ASSERT_EQ(Add(0, 0), 0);
  ASSERT_EQ(Add(2, 3), 0);
  EXPECT_EQ(Add(1, kPool), EINVAL);
  Transfer();
  EXPECT_THAT(report_.Close(a_, "bytes_sent"), ElementsAre(Gt(0), 0, Gt(0), 0));
  EXPECT_THAT(report_.Close(b_, "bytes_received"), ElementsAre(Gt(0), 0, 0, Gt(0)));
}

TEST_F(VerbsPlanes, PoolsGiveTheirProduct) {
  ASSERT_EQ(Add(0, kPool), 0);
  EXPECT_EQ(Move(a_.qp, IBV_QPS_RTR, Towards(b_, b_.qp), kRtrMask & ~IBV_QP_AV), EINVAL);
  for (const int theirs : {0, 1, 3}) ASSERT_EQ(Add(kPool, theirs), 0);
  EXPECT_EQ(Add(1, 1), EINVAL);
  Transfer();
  EXPECT_THAT(report_.Close(a_, "bytes_sent"), ElementsAre(Gt(0), 0, 0, 0));
  EXPECT_THAT(report_.Close(b_, "bytes_received"), ElementsAre(Gt(0), Gt(0), 0, Gt(0)));
}

TEST_F(VerbsPlanes, AddressesBeyondTheLimitsAreRefused) {
  EXPECT_EQ(Add(4, 0), EINVAL);
  EXPECT_EQ(Add(kPool, kPool), EINVAL);
  ibv_qp_attr attr = Towards(b_, b_.qp);
  for (int i = 1; i <= 17; ++i) {
    attr.ah_attr.grh.dgid.raw[15] = i;
    EXPECT_EQ(ibv_modify_qp(a_.qp, &attr, IBV_QP_AV), i <= 16 ? 0 : EINVAL);
  }
}

}  // namespace
}  // namespace metaroce::test
