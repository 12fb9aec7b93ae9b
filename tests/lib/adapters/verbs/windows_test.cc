// Memory windows. The expected statuses are those of Google's rdma-unit-test.

#include <atomic>
#include <thread>

#include "tests/lib/adapters/verbs/fixture.h"

namespace metaroce::test {
namespace {

constexpr int kBindable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND;
constexpr unsigned int kRemoteRights =
    IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

// `b_` owns the windows, on a region that gives peers nothing itself.
class VerbsWindows : public TwoHosts {
 protected:
  void SetUp() override {
    ASSERT_NE(region_, nullptr);
    Connect(a_, b_);
  }

  ibv_mr* Region(int access) { return ibv_reg_mr(b_.pd, b_.memory.data(), 16384, access); }

  ibv_mw_bind_info Bytes(size_t offset = 0, size_t length = 64,
                         unsigned int access = kRemoteRights) const {
    return {region_, b_.Address(offset), length, access};
  }

  static Request Unbuffered(ibv_wr_opcode opcode) {
    Request request(opcode, {});
    request.wr.num_sge = 0;
    return request;
  }
  static Request BindRequest(ibv_mw* mw, const ibv_mw_bind_info& info) {
    Request request = Unbuffered(IBV_WR_BIND_MW);
    request.wr.bind_mw = {mw, ibv_inc_rkey(mw->rkey), info};
    return request;
  }
  static Request Invalidating(Request request, uint32_t key) {
    request.wr.invalidate_rkey = key;
    return request;
  }

  int PostBind(ibv_mw* mw, const ibv_mw_bind_info& info, unsigned int flags = IBV_SEND_SIGNALED) {
    if (mw->type == IBV_MW_TYPE_1) {
      ibv_mw_bind bind = {7, flags, info};
      return ibv_bind_mw(b_.qp, mw, &bind);
    }
    Request request = BindRequest(mw, info);
    request.wr.wr_id = 7;
    request.wr.send_flags = flags;
    return request.Post(b_.qp);
  }
  ibv_wc_status Bind(ibv_mw* mw, const ibv_mw_bind_info& info) {
    if (PostBind(mw, info) != 0) throw std::runtime_error("the bind was refused");
    return Next(b_.cq).status;
  }
  ibv_mw* Bound(ibv_mw_type type, const ibv_mw_bind_info& info) {
    ibv_mw* const mw = ibv_alloc_mw(b_.pd, type);
    if (mw == nullptr || Bind(mw, info) != IBV_WC_SUCCESS) throw std::runtime_error("no window");
    return mw;
  }
  ibv_wc_status Invalidate(uint32_t key) {
    return Perform(b_, Invalidating(Unbuffered(IBV_WR_LOCAL_INV), key));
  }

  ibv_wc_status Use(ibv_wr_opcode opcode, uint64_t address, uint32_t key, uint32_t length = 8) {
    return Perform(a_, {opcode, a_.Sge(0, length), address, key});
  }
  ibv_wc_status ReadWith(uint32_t key) { return Use(IBV_WR_RDMA_READ, b_.Address(), key); }

  // Another pair takes the place of the hosts' QPs, which stay as they are.
  void UseNewQps() {
    for (Host* host : {&a_, &b_}) host->qp = host->MakeQp(host->QpInit());
    Connect(a_, b_);
  }

  ibv_mr* region_ = Region(kBindable);
};

class VerbsEitherWindow : public VerbsWindows, public testing::WithParamInterface<ibv_mw_type> {
 protected:
  ibv_mw* Unbound() { return ibv_alloc_mw(b_.pd, GetParam()); }
};

TEST_P(VerbsEitherWindow, CarriesWritesReadsAndAtomics) {
  ibv_mw* const mw = Unbound();
  ASSERT_NE(mw, nullptr);
  EXPECT_EQ(mw->context, b_.context);
  EXPECT_EQ(mw->pd, b_.pd);
  EXPECT_EQ(mw->type, GetParam());
  const uint32_t first_key = mw->rkey;
  ASSERT_EQ(PostBind(mw, Bytes(1000, 9000)), 0);
  EXPECT_EQ(mw->rkey, ibv_inc_rkey(first_key));
  const ibv_wc wc = Next(b_.cq);
  ASSERT_THAT(wc, Succeeds(7));
  EXPECT_EQ(wc.opcode, IBV_WC_BIND_MW);
  EXPECT_EQ(wc.qp_num, b_.qp->qp_num);

  a_.Put(0, Pattern(9000));
  EXPECT_EQ(Use(IBV_WR_RDMA_WRITE, b_.Address(1000), mw->rkey, 9000), IBV_WC_SUCCESS);
  EXPECT_TRUE(b_.Get(999, 9002) == '\0' + Pattern(9000) + '\0');
  b_.Put(1000, Pattern(9000, 2));
  EXPECT_EQ(Use(IBV_WR_RDMA_READ, b_.Address(1000), mw->rkey, 9000), IBV_WC_SUCCESS);
  EXPECT_TRUE(a_.Get(0, 9000) == Pattern(9000, 2));
  b_.Put(2000, Word(40));
  Request add(IBV_WR_ATOMIC_FETCH_AND_ADD, a_.Sge(0, 8), b_.Address(2000), mw->rkey);
  add.wr.wr.atomic.compare_add = 2;
  EXPECT_EQ(Perform(a_, add), IBV_WC_SUCCESS);
  EXPECT_EQ(a_.Get(0, 8) + b_.Get(2000, 8), Word(40) + Word(42));
}

TEST_P(VerbsEitherWindow, AllowsOnlyItsOwnBytesAndRightsAndOnlyByItsLatestKey) {
  struct Attempt {
    ibv_wr_opcode opcode;
    size_t offset;
    uint32_t key_bits;
  };
  region_ = Region(kAllAccess | IBV_ACCESS_MW_BIND);
  for (const auto [opcode, offset, key_bits] : {Attempt{IBV_WR_RDMA_READ, 63, 0},
                                                {IBV_WR_RDMA_READ, 121, 0},
                                                {IBV_WR_RDMA_READ, 64, 1},
                                                {IBV_WR_RDMA_WRITE, 64, 0},
                                                {IBV_WR_ATOMIC_CMP_AND_SWP, 64, 0}}) {
    UseNewQps();
    const ibv_mw* const mw = Bound(GetParam(), Bytes(64, 64, IBV_ACCESS_REMOTE_READ));
    EXPECT_EQ(Use(IBV_WR_RDMA_READ, b_.Address(120), mw->rkey), IBV_WC_SUCCESS);
    EXPECT_EQ(Use(opcode, b_.Address(offset), mw->rkey ^ key_bits), IBV_WC_REM_ACCESS_ERR)
        << opcode << " at " << offset;
  }
}

TEST_P(VerbsEitherWindow, AllowsNothingUntilItIsBound) {
  EXPECT_EQ(ReadWith(Unbound()->rkey), IBV_WC_REM_ACCESS_ERR);
}

TEST_P(VerbsEitherWindow, IsNoLocalKey) {
  const ibv_sge sge = {b_.Address(), 8, Bound(GetParam(), Bytes())->rkey};
  EXPECT_EQ(Perform(b_, {IBV_WR_RDMA_WRITE, sge, a_.Address(), a_.mr->rkey}), IBV_WC_LOC_PROT_ERR);
}

TEST_P(VerbsEitherWindow, NamesBytesAsItsRegionDoes) {
  ibv_mr* const shifted = ibv_reg_mr_iova(b_.pd, b_.memory.data(), 4096, 1 << 20, kBindable);
  const ibv_mw* const mw = Bound(GetParam(), {shifted, (1 << 20) + 16, 8, kRemoteRights});
  b_.Put(16, Word(5));
  EXPECT_EQ(Use(IBV_WR_RDMA_READ, (1 << 20) + 16, mw->rkey), IBV_WC_SUCCESS);
  EXPECT_EQ(a_.Get(0, 8), Word(5));
  EXPECT_EQ(Use(IBV_WR_RDMA_READ, b_.Address(16), mw->rkey), IBV_WC_REM_ACCESS_ERR);
}

TEST_P(VerbsEitherWindow, IsBoundBeforeTheSendThatTellsItsKey) {
  ibv_mw* const mw = Unbound();
  ASSERT_EQ(a_.Receive(1), 0);
  ASSERT_EQ(PostBind(mw, Bytes(), 0), 0);
  ASSERT_EQ(Request(IBV_WR_SEND, b_.Sge(0, 8)).Post(b_.qp), 0);
  ASSERT_THAT(Next(a_.cq), Succeeds(1));
  EXPECT_EQ(ReadWith(mw->rkey), IBV_WC_SUCCESS);
  EXPECT_EQ(Next(b_.cq).opcode, IBV_WC_SEND);
  EXPECT_TRUE(IsEmpty(b_.cq));
}

TEST_P(VerbsEitherWindow, ABindThatItsRegionDoesNotAllowFailsTheQpEvenIfUnsignalled) {
  ibv_mr* const read_only = Region(IBV_ACCESS_MW_BIND);
  const uint64_t start = b_.Address();
  const ibv_mw_bind_info mistakes[] = {
      {region_, start - 1, 8, 0},
      {region_, start + 1, region_->length, 0},
      {region_, start + 1, UINT64_MAX, 0},
      {b_.mr, start, 8, 0},
      {read_only, start, 8, IBV_ACCESS_REMOTE_WRITE},
      {read_only, start, 8, IBV_ACCESS_REMOTE_ATOMIC},
      {Region(kBindable | IBV_ACCESS_ZERO_BASED), 0, 8, 0},
  };
  for (const ibv_mw_bind_info& info : mistakes) {
    SCOPED_TRACE(&info - mistakes);
    ASSERT_EQ(PostBind(Unbound(), info, 0), 0);
    EXPECT_THAT(Next(b_.cq), Completes(7, IBV_WC_MW_BIND_ERR));
    EXPECT_EQ(Query(b_.qp).qp_state, IBV_QPS_ERR);
    EXPECT_EQ(Bind(Unbound(), Bytes()), IBV_WC_WR_FLUSH_ERR);
    UseNewQps();
  }
  EXPECT_EQ(ibv_dereg_mr(region_), 0);
  const ibv_mw* const mw = Bound(GetParam(), {read_only, start, 8, IBV_ACCESS_REMOTE_READ});
  EXPECT_EQ(ReadWith(mw->rkey), IBV_WC_SUCCESS);
}

TEST_P(VerbsEitherWindow, IsBoundOnlyByAQpOfItsDomain) {
  ibv_pd* const other = ibv_alloc_pd(b_.context);
  region_ = ibv_reg_mr(other, b_.memory.data(), 64, kBindable);
  EXPECT_EQ(Bind(ibv_alloc_mw(other, GetParam()), Bytes()), IBV_WC_MW_BIND_ERR);
}

TEST_P(VerbsEitherWindow, ARefusedPostLeavesItsKey) {
  ibv_mw* const mw = Unbound();
  const uint32_t key = mw->rkey;
  for (uint32_t i = 0; i < Host::kDepth; ++i) {
    ASSERT_EQ(Request(IBV_WR_SEND, b_.Sge(0, 8)).Post(b_.qp), 0);
  }
  EXPECT_EQ(PostBind(mw, Bytes()), ENOMEM);
  ASSERT_EQ(Move(b_.qp, IBV_QPS_RESET), 0);
  EXPECT_EQ(PostBind(mw, Bytes()), EINVAL);
  EXPECT_EQ(mw->rkey, key);
}

TEST_P(VerbsEitherWindow, HoldsItsRegionUntilItIsFreed) {
  ibv_mw* const mw = Bound(GetParam(), Bytes());
  const uint32_t key = mw->rkey;
  EXPECT_EQ(ibv_dereg_mr(region_), EBUSY);
  EXPECT_EQ(ibv_rereg_mr(region_, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, 0),
            IBV_REREG_MR_ERR_CMD);
  EXPECT_EQ(errno, EBUSY);
  EXPECT_EQ(ReadWith(key), IBV_WC_SUCCESS);
  EXPECT_EQ(ibv_dealloc_mw(mw), 0);
  EXPECT_EQ(ReadWith(key), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(ibv_dereg_mr(region_), 0);
}

TEST_P(VerbsEitherWindow, HoldsItsDomain) {
  ibv_pd* const pd = ibv_alloc_pd(b_.context);
  ibv_mw* const mw = ibv_alloc_mw(pd, GetParam());
  EXPECT_EQ(ibv_dealloc_pd(pd), EBUSY);
  EXPECT_EQ(ibv_dealloc_mw(mw), 0);
  EXPECT_EQ(ibv_dealloc_pd(pd), 0);
}

TEST_P(VerbsEitherWindow, MayOutliveTheQpThatBoundIt) {
  ibv_mw* const mw = Bound(GetParam(), Bytes());
  EXPECT_EQ(ibv_destroy_qp(b_.qp), 0);
  UseNewQps();
  EXPECT_EQ(ReadWith(mw->rkey),
            GetParam() == IBV_MW_TYPE_1 ? IBV_WC_SUCCESS : IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(ibv_dealloc_mw(mw), 0);
  EXPECT_EQ(ibv_dereg_mr(region_), 0);
}

TEST_P(VerbsEitherWindow, TakesNoMoreWritesOnceItIsFreed) {
  ibv_mw* const mw = Bound(GetParam(), Bytes(0, 16384));
  const uint32_t key = mw->rkey;
  a_.Put(0, Pattern(16384));
  std::atomic<int> writes = 0;
  ibv_wc_status status = IBV_WC_SUCCESS;
  std::thread writer([&] {
    while ((status = Use(IBV_WR_RDMA_WRITE, b_.Address(), key, 16384)) == IBV_WC_SUCCESS) ++writes;
  });
  EXPECT_TRUE(Eventually([&] { return writes > 2; }));
  EXPECT_EQ(ibv_dealloc_mw(mw), 0);
  b_.Put(0, Pattern(16384, 2));
  writer.join();
  EXPECT_EQ(status, IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(b_.Get(0, 16384) == Pattern(16384, 2));
}

INSTANTIATE_TEST_SUITE_P(Each, VerbsEitherWindow, testing::Values(IBV_MW_TYPE_1, IBV_MW_TYPE_2),
                         [](const auto& test) { return "Type" + std::to_string(test.param); });

TEST_F(VerbsWindows, TheDeviceOffersBothTypesAndNoOther) {
  ibv_device_attr device;
  ASSERT_EQ(ibv_query_device(b_.context, &device), 0);
  EXPECT_GT(device.max_mw, 0);
  EXPECT_NE(device.device_cap_flags & IBV_DEVICE_MEM_WINDOW, 0);
  EXPECT_NE(device.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B, 0);
  EXPECT_EQ(ErrnoOf(ibv_alloc_mw(b_.pd, static_cast<ibv_mw_type>(3))), EINVAL);
}

TEST_F(VerbsWindows, ABindOfNoWindowOrWithObjectsOfAnotherContextIsRefused) {
  Request bind = BindRequest(ibv_alloc_mw(a_.pd, IBV_MW_TYPE_2), Bytes());
  EXPECT_EQ(bind.Post(b_.qp), EINVAL);
  bind.wr.bind_mw.mw = nullptr;
  EXPECT_EQ(bind.Post(b_.qp), EINVAL);
  ibv_mw* const mw = ibv_alloc_mw(b_.pd, IBV_MW_TYPE_2);
  EXPECT_EQ(PostBind(mw, {a_.mr, a_.Address(), 8, 0}), EINVAL);
  EXPECT_EQ(PostBind(mw, {nullptr, b_.Address(), 8, 0}), EINVAL);
  EXPECT_EQ(Bind(mw, Bytes()), IBV_WC_SUCCESS);
}

// ---- Type 1

TEST_F(VerbsWindows, EachBindOfType1ReplacesTheLast) {
  ibv_mr* const first = Region(kBindable);
  ibv_mw* const mw = Bound(IBV_MW_TYPE_1, {first, b_.Address(), 8, kRemoteRights});
  EXPECT_EQ(ReadWith(mw->rkey), IBV_WC_SUCCESS);
  uint32_t old_key = 0;
  // The key's low byte wraps on the way.
  for (int i = 0; i < 257; ++i) {
    old_key = mw->rkey;
    ASSERT_EQ(Bind(mw, Bytes()), IBV_WC_SUCCESS);
  }
  EXPECT_EQ(ibv_dereg_mr(first), 0);
  EXPECT_EQ(ReadWith(mw->rkey), IBV_WC_SUCCESS);
  EXPECT_EQ(ReadWith(old_key), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(VerbsWindows, AnEmptyBindEndsType1) {
  ibv_mw* const mw = Bound(IBV_MW_TYPE_1, Bytes());
  const uint32_t key = mw->rkey;
  EXPECT_EQ(Bind(mw, Bytes(0, 0)), IBV_WC_SUCCESS);
  EXPECT_EQ(ibv_dereg_mr(region_), 0);
  EXPECT_EQ(Bind(mw, {}), IBV_WC_SUCCESS);
  EXPECT_EQ(ReadWith(key), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(VerbsWindows, Type1CannotBeZeroBased) {
  EXPECT_EQ(PostBind(ibv_alloc_mw(b_.pd, IBV_MW_TYPE_1), Bytes(0, 8, IBV_ACCESS_ZERO_BASED)),
            EINVAL);
}

// ---- Type 2

TEST_F(VerbsWindows, Type2MayBeZeroBased) {
  const ibv_mw* const mw =
      Bound(IBV_MW_TYPE_2, Bytes(100, 16, IBV_ACCESS_REMOTE_READ | IBV_ACCESS_ZERO_BASED));
  b_.Put(108, Word(5));
  EXPECT_EQ(Use(IBV_WR_RDMA_READ, 8, mw->rkey), IBV_WC_SUCCESS);
  EXPECT_EQ(a_.Get(0, 8), Word(5));
  EXPECT_EQ(Use(IBV_WR_RDMA_READ, 9, mw->rkey), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(VerbsWindows, TheProgramChoosesOnlyTheLowByteOfAKey) {
  ibv_mw* const mw = ibv_alloc_mw(b_.pd, IBV_MW_TYPE_2);
  const uint32_t index = mw->rkey & ~0xffU;
  Request bind = BindRequest(mw, Bytes());
  bind.wr.bind_mw.rkey = 0x12345678;
  ASSERT_EQ(Perform(b_, bind), IBV_WC_SUCCESS);
  EXPECT_EQ(mw->rkey, index | 0x78);
  EXPECT_EQ(ReadWith(index | 0x78), IBV_WC_SUCCESS);
}

TEST_F(VerbsWindows, Type2IsNotBoundEmptyOrTwiceOrToAnotherDomain) {
  EXPECT_EQ(Bind(Bound(IBV_MW_TYPE_2, Bytes()), Bytes()), IBV_WC_MW_BIND_ERR);
  UseNewQps();
  EXPECT_EQ(Bind(ibv_alloc_mw(b_.pd, IBV_MW_TYPE_2), Bytes(0, 0)), IBV_WC_MW_BIND_ERR);
  UseNewQps();
  region_ = ibv_reg_mr(ibv_alloc_pd(b_.context), b_.memory.data(), 64, kBindable);
  EXPECT_EQ(Bind(ibv_alloc_mw(b_.pd, IBV_MW_TYPE_2), Bytes()), IBV_WC_MW_BIND_ERR);
}

TEST_F(VerbsWindows, ALocalInvalidateFreesType2ForAnotherBind) {
  ibv_mr* const first = Region(kBindable);
  ibv_mw* const mw = Bound(IBV_MW_TYPE_2, {first, b_.Address(), 8, kRemoteRights});
  ASSERT_EQ(Invalidating(Unbuffered(IBV_WR_LOCAL_INV), mw->rkey).Post(b_.qp), 0);
  const ibv_wc wc = Next(b_.cq);
  EXPECT_EQ(wc.status, IBV_WC_SUCCESS);
  EXPECT_EQ(wc.opcode, IBV_WC_LOCAL_INV);
  EXPECT_EQ(ibv_dereg_mr(first), 0);
  ASSERT_EQ(Bind(mw, Bytes()), IBV_WC_SUCCESS);
  EXPECT_EQ(ReadWith(mw->rkey), IBV_WC_SUCCESS);
  EXPECT_EQ(Invalidate(mw->rkey), IBV_WC_SUCCESS);
  EXPECT_EQ(ReadWith(mw->rkey), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(VerbsWindows, ASendWithInvalidateFreesType2ForAnotherBind) {
  ibv_mw* const mw = Bound(IBV_MW_TYPE_2, Bytes(0, 9000));
  const uint32_t key = mw->rkey;
  ASSERT_EQ(b_.Receive(1, 10'000), 0);
  a_.Put(0, Pattern(9000));
  Request write(IBV_WR_RDMA_WRITE, a_.Sge(0, 9000), b_.Address(), key);
  Request send = Invalidating(To(IBV_WR_SEND_WITH_INV), key);
  write.Link(&send);
  ASSERT_EQ(write.Post(a_.qp), 0);
  EXPECT_EQ(Next(a_.cq).status, IBV_WC_SUCCESS);
  EXPECT_EQ(Next(a_.cq).opcode, IBV_WC_SEND);
  const ibv_wc wc = Next(b_.cq);
  ASSERT_THAT(wc, Succeeds(1));
  EXPECT_EQ(wc.opcode, IBV_WC_RECV);
  EXPECT_EQ(wc.wc_flags, IBV_WC_WITH_INV);
  EXPECT_EQ(wc.invalidated_rkey, key);
  EXPECT_TRUE(b_.Get(0, 9000) + b_.Get(10'000, 8) == Pattern(9000) + Pattern(8));

  ASSERT_EQ(Bind(mw, Bytes()), IBV_WC_SUCCESS);
  EXPECT_EQ(ReadWith(mw->rkey), IBV_WC_SUCCESS);
  EXPECT_EQ(ReadWith(key), IBV_WC_REM_ACCESS_ERR);
}

// Each key is wrong for the hosts' present QPs.
class VerbsWrongInvalidation : public VerbsWindows,
                               public testing::WithParamInterface<std::string> {
 protected:
  uint32_t WrongKey() {
    if (GetParam() == "Region") return b_.mr->rkey;
    if (GetParam() == "Type1") return Bound(IBV_MW_TYPE_1, Bytes())->rkey;
    const uint32_t key = Bound(IBV_MW_TYPE_2, Bytes())->rkey;
    if (GetParam() == "OtherLowByte") return ibv_inc_rkey(key);
    UseNewQps();
    return key;
  }
  void TearDown() override {
    EXPECT_EQ(Query(b_.qp).qp_state, IBV_QPS_ERR);
    EXPECT_EQ(ibv_dereg_mr(region_), GetParam() == "Region" ? 0 : EBUSY);
  }
};

TEST_P(VerbsWrongInvalidation, FailsALocalInvalidate) {
  EXPECT_EQ(Invalidate(WrongKey()), IBV_WC_MW_BIND_ERR);
}

TEST_P(VerbsWrongInvalidation, FailsASendAtBothEnds) {
  const uint32_t key = WrongKey();
  ASSERT_EQ(b_.Receive(1), 0);
  EXPECT_EQ(Perform(a_, Invalidating(To(IBV_WR_SEND_WITH_INV), key)), IBV_WC_REM_ACCESS_ERR);
  const ibv_wc wc = Next(b_.cq);
  EXPECT_EQ(wc.wr_id, 1);
  EXPECT_THAT(wc.status, testing::Not(testing::AnyOf(IBV_WC_SUCCESS, IBV_WC_WR_FLUSH_ERR)));
}

INSTANTIATE_TEST_SUITE_P(Each, VerbsWrongInvalidation,
                         testing::Values("Region", "Type1", "OtherLowByte", "OtherQp"),
                         [](const auto& test) { return test.param; });

TEST_F(VerbsWindows, ABatchBindsAndInvalidates) {
  for (Host* host : {&a_, &b_}) {
    ibv_qp_init_attr_ex init = host->QpInit();
    init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    init.send_ops_flags =
        IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_SEND_WITH_INV;
    ASSERT_NE(host->qp = host->MakeQp(init), nullptr);
  }
  Connect(a_, b_);
  ibv_mw* const mw = ibv_alloc_mw(b_.pd, IBV_MW_TYPE_2);
  const uint32_t first = ibv_inc_rkey(mw->rkey);
  const uint32_t second = ibv_inc_rkey(first);
  ibv_qp_ex* const owner = ibv_qp_to_qp_ex(b_.qp);
  ibv_mw_bind_info info = Bytes(64);
  ibv_wr_start(owner);
  owner->wr_flags = IBV_SEND_SIGNALED;
  ibv_wr_bind_mw(owner, mw, first, &info);
  ibv_wr_local_inv(owner, first);
  info = Bytes();
  ibv_wr_bind_mw(owner, mw, second, &info);
  info = {};
  ASSERT_EQ(ibv_wr_complete(owner), 0);
  for (const ibv_wc_opcode opcode : {IBV_WC_BIND_MW, IBV_WC_LOCAL_INV, IBV_WC_BIND_MW}) {
    const ibv_wc wc = Next(b_.cq);
    EXPECT_EQ(wc.status, IBV_WC_SUCCESS);
    EXPECT_EQ(wc.opcode, opcode);
  }
  EXPECT_EQ(ReadWith(second), IBV_WC_SUCCESS);

  ASSERT_EQ(b_.Receive(1), 0);
  ibv_qp_ex* const peer = ibv_qp_to_qp_ex(a_.qp);
  ibv_wr_start(peer);
  peer->wr_flags = 0;
  ibv_wr_send_inv(peer, second);
  ibv_wr_set_sge_list(peer, 0, nullptr);
  ASSERT_EQ(ibv_wr_complete(peer), 0);
  EXPECT_EQ(Next(b_.cq).invalidated_rkey, second);
  EXPECT_EQ(ReadWith(second), IBV_WC_REM_ACCESS_ERR);
}

}  // namespace
}  // namespace metaroce::test
