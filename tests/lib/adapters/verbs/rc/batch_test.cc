// The ibv_wr_* calls, as on any RC device.

#include <array>

#include "tests/lib/adapters/verbs/fixture.h"

namespace metaroce::test {
namespace {

class RcBatch : public TwoHosts {
 protected:
  void SetUp() override {
    ibv_qp_init_attr_ex init = a_.QpInit();
    init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    init.send_ops_flags = (IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD << 1) - 1;
    a_.qp = a_.MakeQp(init);
    ASSERT_NE(a_.qp, nullptr);
    qp_ = ibv_qp_to_qp_ex(a_.qp);
    ASSERT_NE(qp_, nullptr);
    qp_->wr_flags = IBV_SEND_SIGNALED;
    Connect(a_, b_);
  }

  void AddWrite(uint64_t id) {
    qp_->wr_id = id;
    ibv_wr_rdma_write(qp_, b_.mr->rkey, b_.Address());
    ibv_wr_set_sge(qp_, a_.mr->lkey, a_.Address(), 8);
  }

  ibv_qp_ex* qp_ = nullptr;
};

TEST_F(RcBatch, APlainQpHasNoExtendedForm) { EXPECT_EQ(ibv_qp_to_qp_ex(b_.qp), nullptr); }

TEST_F(RcBatch, CarriesOutEachOperationInOrder) {
  for (const int id : {1, 2, 3}) ASSERT_EQ(b_.Receive(id, 1000 * id), 0);
  a_.Put(0, Word(5) + "listed");
  const std::array list = {a_.Sge(11, 3), a_.Sge(8, 3)};

  ibv_wr_start(qp_);
  AddWrite(1);
  qp_->wr_id = 2;
  ibv_wr_atomic_fetch_add(qp_, b_.mr->rkey, b_.Address(), 2);
  ibv_wr_set_sge(qp_, a_.mr->lkey, a_.Address(64), 8);
  qp_->wr_id = 3;
  ibv_wr_atomic_cmp_swp(qp_, b_.mr->rkey, b_.Address(), 7, 9);
  ibv_wr_set_sge(qp_, a_.mr->lkey, a_.Address(72), 8);
  qp_->wr_id = 4;
  ibv_wr_rdma_read(qp_, b_.mr->rkey, b_.Address());
  ibv_wr_set_sge(qp_, a_.mr->lkey, a_.Address(80), 8);
  qp_->wr_id = 5;
  ibv_wr_send(qp_);
  ibv_wr_set_sge(qp_, a_.mr->lkey, a_.Address(8), 6);
  qp_->wr_id = 6;
  ibv_wr_send_imm(qp_, 66);
  ibv_wr_set_sge_list(qp_, list.size(), list.data());
  qp_->wr_id = 7;
  ibv_wr_rdma_write_imm(qp_, b_.mr->rkey, b_.Address(500), 77);
  ibv_wr_set_sge(qp_, a_.mr->lkey, a_.Address(10), 4);
  ASSERT_EQ(ibv_wr_complete(qp_), 0);

  for (int id = 1; id <= 7; ++id) EXPECT_THAT(Next(a_.cq), Succeeds(id));
  EXPECT_EQ(a_.Get(64, 24), Word(5) + Word(7) + Word(9));
  EXPECT_THAT(Next(b_.cq), Succeeds(1));
  EXPECT_EQ(Next(b_.cq).imm_data, 66);
  EXPECT_EQ(Next(b_.cq).imm_data, 77);
  EXPECT_EQ(b_.Get(1000, 6) + b_.Get(2000, 6) + b_.Get(500, 4), "listedtedlissted");
}

TEST_F(RcBatch, AListMayHoldBuffersOfUnequalLengths) {
  ASSERT_EQ(b_.Receive(1), 0);
  a_.Put(0, "listed");
  const std::array list = {a_.Sge(4, 2), a_.Sge(0, 4)};
  ibv_wr_start(qp_);
  qp_->wr_id = 1;
  ibv_wr_send(qp_);
  ibv_wr_set_sge_list(qp_, list.size(), list.data());
  ASSERT_EQ(ibv_wr_complete(qp_), 0);
  EXPECT_THAT(Next(a_.cq), Succeeds(1));
  const bool rxe = RxeDeparts("each buffer of a list counts as long as the first");
  const uint32_t length = Next(b_.cq).byte_len;
  EXPECT_EQ(b_.Get(0, length), rxe && length == 4 ? "edli" : "edlist");
}

TEST_F(RcBatch, InlineDataIsCopiedByItsSetter) {
  for (const int id : {1, 2}) ASSERT_EQ(b_.Receive(id, 1000 * id), 0);
  std::string text = "inline";
  const std::array<ibv_data_buf, 2> pieces = {{{&text[2], 4}, {text.data(), 2}}};
  const bool rxe = RxeDeparts("inline setters need IBV_SEND_INLINE, and a list is sent empty");
  if (rxe) qp_->wr_flags |= IBV_SEND_INLINE;

  ibv_wr_start(qp_);
  qp_->wr_id = 1;
  ibv_wr_send(qp_);
  ibv_wr_set_inline_data_list(qp_, pieces.size(), pieces.data());
  qp_->wr_id = 2;
  ibv_wr_rdma_write_imm(qp_, b_.mr->rkey, b_.Address(500), 77);
  ibv_wr_set_inline_data(qp_, text.data(), text.size());
  text = "reused";
  ASSERT_EQ(ibv_wr_complete(qp_), 0);

  for (const int id : {1, 2}) EXPECT_THAT(Next(a_.cq), Succeeds(id));
  const uint32_t listed = Next(b_.cq).byte_len;
  EXPECT_EQ(Next(b_.cq).imm_data, 77);
  EXPECT_EQ(b_.Get(500, 6), "inline");
  if (rxe && listed == 0) return;
  EXPECT_EQ(b_.Get(1000, listed), "linein");
}

TEST_F(RcBatch, NothingIsPostedAfterAnAbortOrAFailure) {
  ibv_wr_start(qp_);
  AddWrite(1);
  ibv_wr_abort(qp_);

  ibv_wr_start(qp_);
  AddWrite(2);
  ibv_wr_send(qp_);
  ibv_wr_set_inline_data(qp_, a_.memory.data(), 100'000);
  EXPECT_NE(ibv_wr_complete(qp_), 0);

  ibv_wr_start(qp_);
  AddWrite(3);
  ASSERT_EQ(ibv_wr_complete(qp_), 0);
  EXPECT_THAT(Next(a_.cq), Succeeds(3));
}

TEST_F(RcBatch, ABatchThatDoesNotFitIsNotPostedInPart) {
  const uint32_t waiting = Query(a_.qp).cap.max_send_wr - 2;
  for (uint32_t i = 0; i < waiting; ++i) ASSERT_EQ(To(IBV_WR_SEND).Post(a_.qp), 0);
  ibv_wr_start(qp_);
  for (const int id : {1, 2, 3}) AddWrite(id);
  EXPECT_NE(ibv_wr_complete(qp_), 0);
  ibv_wr_start(qp_);
  for (const int id : {4, 5}) AddWrite(id);
  ASSERT_EQ(ibv_wr_complete(qp_), 0);

  for (uint32_t i = 0; i < waiting; ++i) ASSERT_EQ(b_.Receive(0, 64), 0);
  for (uint32_t i = 0; i < waiting; ++i) ASSERT_THAT(Next(a_.cq), Succeeds(0));
  EXPECT_THAT(Next(a_.cq), Succeeds(4));
  EXPECT_THAT(Next(a_.cq), Succeeds(5));
}

}  // namespace
}  // namespace metaroce::test
