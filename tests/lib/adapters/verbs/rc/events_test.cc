// Completion channels, asynchronous events and shared receive queues, as on any RC device.

#include <fcntl.h>
#include <pthread.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <thread>

#include "tests/lib/adapters/verbs/fixture.h"

namespace metaroce::test {
namespace {

// Gives another thread a chance to do what it must not. No test relies on its length.
void Pause() { std::this_thread::sleep_for(std::chrono::milliseconds(20)); }

constexpr char kNoQpEvents[] = "a QP raises neither QP_ACCESS_ERR nor QP_LAST_WQE_REACHED";

class RcEvents : public TwoHosts {
 protected:
  RcEvents() { Connect(a_, b_); }

  // Returns once `b_` has the completion.
  void Deliver(int flags = 0) {
    ASSERT_EQ(b_.Receive(0), 0);
    Request send = To(IBV_WR_SEND);
    send.wr.send_flags |= flags;
    ASSERT_EQ(Perform(a_, send), IBV_WC_SUCCESS);
    ASSERT_THAT(Next(b_.cq), Succeeds(0));
  }

  // 0 or errno.
  int GetCqEvent() {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(b_.channel, &cq, &context) != 0) return errno;
    EXPECT_EQ(cq, b_.cq);
    EXPECT_EQ(context, &b_);
    return 0;
  }

  void BreakAccess() {
    Request write = To(IBV_WR_RDMA_WRITE);
    write.wr.wr.rdma.rkey ^= 0x100;
    ASSERT_EQ(Perform(a_, write), IBV_WC_REM_ACCESS_ERR);
  }
};

TEST_F(RcEvents, EachRequestForNotificationGivesOneEvent) {
  Deliver();
  EXPECT_FALSE(IsReadable(b_.channel->fd));
  ASSERT_EQ(ibv_req_notify_cq(b_.cq, 0), 0);
  std::thread sleeper([&] { EXPECT_EQ(GetCqEvent(), 0); });
  Deliver();
  sleeper.join();
  Deliver();
  EXPECT_FALSE(IsReadable(b_.channel->fd));
  ibv_ack_cq_events(b_.cq, 1);
}

TEST_F(RcEvents, ACompletionBetweenAnEmptyPollAndTheRequestGivesItsOneEvent) {
  if (RxeDeparts("unlike Mellanox's NICs, it raises events only for later completions")) return;
  ASSERT_TRUE(IsEmpty(b_.cq));
  ASSERT_EQ(b_.Receive(0), 0);
  ASSERT_EQ(Perform(a_, To(IBV_WR_SEND)), IBV_WC_SUCCESS);
  ASSERT_EQ(ibv_req_notify_cq(b_.cq, 0), 0);
  ASSERT_TRUE(IsReadable(b_.channel->fd, kPatience));
  EXPECT_EQ(GetCqEvent(), 0);
  ibv_ack_cq_events(b_.cq, 1);
  EXPECT_THAT(Next(b_.cq), Succeeds(0));
  Deliver();
  EXPECT_FALSE(IsReadable(b_.channel->fd));
}

TEST_F(RcEvents, AnUnsolicitedCompletionThatWaitsDoesNotWakeASolicitedRequest) {
  ASSERT_TRUE(IsEmpty(b_.cq));
  ASSERT_EQ(b_.Receive(0), 0);
  ASSERT_EQ(Perform(a_, To(IBV_WR_SEND)), IBV_WC_SUCCESS);
  ASSERT_EQ(ibv_req_notify_cq(b_.cq, 1), 0);
  EXPECT_FALSE(IsReadable(b_.channel->fd));
}

TEST_F(RcEvents, OnlySolicitedMessagesAndFailuresWakeASolicitedRequest) {
  ASSERT_EQ(ibv_req_notify_cq(b_.cq, 1), 0);
  Deliver();
  EXPECT_FALSE(IsReadable(b_.channel->fd));
  Deliver(IBV_SEND_SOLICITED);
  ASSERT_TRUE(IsReadable(b_.channel->fd, kPatience));
  EXPECT_EQ(GetCqEvent(), 0);

  ASSERT_EQ(ibv_req_notify_cq(b_.cq, 1), 0);
  ASSERT_EQ(b_.Receive(1), 0);
  ASSERT_EQ(Move(b_.qp, IBV_QPS_ERR), 0);
  EXPECT_TRUE(RxeDeparts("a flush does not count as solicited") ||
              IsReadable(b_.channel->fd, kPatience));
  ibv_ack_cq_events(b_.cq, 1);
}

TEST_F(RcEvents, GettingHonoursNonblockingDescriptors) {
  ASSERT_EQ(fcntl(b_.channel->fd, F_SETFL, O_NONBLOCK), 0);
  ASSERT_EQ(fcntl(b_.context->async_fd, F_SETFL, O_NONBLOCK), 0);
  EXPECT_EQ(GetCqEvent(), EAGAIN);
  ibv_async_event event;
  EXPECT_EQ(ibv_get_async_event(b_.context, &event), -1);
  EXPECT_EQ(errno, EAGAIN);
}

TEST_F(RcEvents, ASignalInterruptsAWait) {
  struct sigaction action = {};
  action.sa_handler = [](int) {};
  ASSERT_EQ(sigaction(SIGUSR1, &action, nullptr), 0);
  std::atomic<int> result = 0;
  std::thread sleeper([&] { result = GetCqEvent(); });
  for (; result == 0; Pause()) pthread_kill(sleeper.native_handle(), SIGUSR1);
  sleeper.join();
  EXPECT_EQ(result, EINTR);
}

TEST_F(RcEvents, DestroyingACqWaitsForAcknowledgementsAndDropsTheRest) {
  for (int i = 0; i < 3; ++i) {
    ASSERT_EQ(ibv_req_notify_cq(b_.cq, 0), 0);
    Deliver();
  }
  ASSERT_EQ(GetCqEvent(), 0);
  ASSERT_EQ(ibv_destroy_qp(b_.qp), 0);
  std::atomic<bool> acknowledged = false;
  std::thread destroyer([&] {
    EXPECT_EQ(ibv_destroy_cq(b_.cq), 0);
    EXPECT_TRUE(acknowledged);
  });
  Pause();
  acknowledged = true;
  ibv_ack_cq_events(b_.cq, 1);
  destroyer.join();
  EXPECT_FALSE(IsReadable(b_.channel->fd));
}

TEST_F(RcEvents, TheTargetOfABadWriteGetsAnEventThatDestroyingWaitsFor) {
  BreakAccess();
  if (RxeDeparts(kNoQpEvents)) return;
  ibv_async_event event = NextEvent(b_.context);
  EXPECT_EQ(event.event_type, IBV_EVENT_QP_ACCESS_ERR);
  EXPECT_EQ(event.element.qp, b_.qp);
  EXPECT_EQ(Query(b_.qp).qp_state, IBV_QPS_ERR);
  EXPECT_FALSE(IsReadable(a_.context->async_fd));

  std::atomic<bool> acknowledged = false;
  std::thread destroyer([&] {
    EXPECT_EQ(ibv_destroy_qp(b_.qp), 0);
    EXPECT_TRUE(acknowledged);
  });
  Pause();
  acknowledged = true;
  ibv_ack_async_event(&event);
  destroyer.join();
}

TEST_F(RcEvents, DestroyingAQpDropsItsUndeliveredEvent) {
  BreakAccess();
  ASSERT_TRUE(RxeDeparts(kNoQpEvents) || IsReadable(b_.context->async_fd, kPatience));
  EXPECT_EQ(ibv_destroy_qp(b_.qp), 0);
  EXPECT_FALSE(IsReadable(b_.context->async_fd));
}

using RcOverflow = TwoHosts;

TEST_F(RcOverflow, ACqThatOverflowsRaisesAnEvent) {
  ibv_qp_init_attr_ex init = a_.QpInit();
  init.send_cq = ibv_create_cq(a_.context, 2, nullptr, nullptr, 0);
  a_.qp = a_.MakeQp(init);
  Connect(a_, b_);
  for (int i = 0; i <= init.send_cq->cqe; ++i) ASSERT_EQ(To(IBV_WR_RDMA_WRITE).Post(a_.qp), 0);
  ibv_async_event event = NextEvent(a_.context);
  EXPECT_EQ(event.event_type, IBV_EVENT_CQ_ERR);
  EXPECT_EQ(event.element.cq, init.send_cq);
  ibv_ack_async_event(&event);
}

class RcSrq : public TwoHosts {
 protected:
  void SetUp() override {
    ibv_srq_init_attr_ex srq_init = {};
    srq_init.attr = {7, 1, 0};
    srq_init.comp_mask = IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_TYPE;
    srq_init.srq_type = IBV_SRQT_BASIC;
    srq_init.pd = b_.pd;
    init_.srq = srq_ = ibv_create_srq_ex(b_.context, &srq_init);
    ASSERT_NE(srq_, nullptr);
    b_.qp = b_.MakeQp(init_);
    Connect(a_, b_);
  }

  ibv_srq_attr QuerySrq() const {
    ibv_srq_attr attr = {};
    EXPECT_EQ(ibv_query_srq(srq_, &attr), 0);
    return attr;
  }
  int Modify(ibv_srq_attr attr, int mask) const { return ibv_modify_srq(srq_, &attr, mask); }

  ibv_qp_init_attr_ex init_ = b_.QpInit();
  ibv_srq* srq_ = nullptr;
};

TEST_F(RcSrq, QpsDrawOnItInTheOrderOfTheirMessages) {
  ibv_qp* const sender = a_.MakeQp(a_.QpInit());
  ibv_qp* const receiver = b_.MakeQp(init_);
  BringUp(sender, Towards(b_, receiver));
  BringUp(receiver, Towards(a_, sender));
  for (const int id : {1, 2}) ASSERT_EQ(b_.Receive(id), 0);
  uint64_t id = 0;
  for (const auto& [from, to] : {std::pair(sender, receiver), std::pair(a_.qp, b_.qp)}) {
    ASSERT_EQ(To(IBV_WR_SEND).Post(from), 0);
    const ibv_wc wc = Next(b_.cq);
    EXPECT_THAT(wc, Succeeds(++id));
    EXPECT_EQ(wc.qp_num, to->qp_num);
  }
  ibv_recv_wr wr = {};
  ibv_recv_wr* bad = nullptr;
  EXPECT_EQ(ibv_post_recv(b_.qp, &wr, &bad), EINVAL);
}

TEST_F(RcSrq, TheLimitGivesOneEventAndIsThenCleared) {
  for (const int id : {1, 2, 3}) ASSERT_EQ(b_.Receive(id), 0);
  EXPECT_EQ(Modify({0, 0, 1000}, IBV_SRQ_LIMIT), EINVAL);
  ASSERT_EQ(Modify({0, 0, 2}, IBV_SRQ_LIMIT), 0);
  ASSERT_EQ(Perform(a_, To(IBV_WR_SEND)), IBV_WC_SUCCESS);
  EXPECT_FALSE(IsReadable(b_.context->async_fd));
  EXPECT_EQ(QuerySrq().srq_limit, 2);
  for (int i = 0; i < 2; ++i) ASSERT_EQ(Perform(a_, To(IBV_WR_SEND)), IBV_WC_SUCCESS);
  ibv_async_event event = NextEvent(b_.context);
  EXPECT_EQ(event.event_type, IBV_EVENT_SRQ_LIMIT_REACHED);
  EXPECT_EQ(event.element.srq, srq_);
  ibv_ack_async_event(&event);
  EXPECT_EQ(QuerySrq().srq_limit, 0);
  EXPECT_FALSE(IsReadable(b_.context->async_fd));
}

TEST_F(RcSrq, ItGrowsButDoesNotShrinkBelowWhatWaits) {
  for (uint32_t i = 0; i < QuerySrq().max_wr; ++i) ASSERT_EQ(b_.Receive(i), 0);
  EXPECT_EQ(b_.Receive(0), ENOMEM);
  EXPECT_NE(Modify({1, 0, 0}, IBV_SRQ_MAX_WR), 0);
  ASSERT_EQ(Modify({100, 0, 0}, IBV_SRQ_MAX_WR), 0);
  EXPECT_GE(QuerySrq().max_wr, 100);
  EXPECT_EQ(b_.Receive(0), 0);
}

TEST_F(RcSrq, AReceiveKeepsItsSlotUntilPolledOrItsQpGoes) {
  for (uint32_t i = 0; i < QuerySrq().max_wr; ++i) ASSERT_EQ(b_.Receive(i), 0);
  for (int i = 0; i < 2; ++i) ASSERT_EQ(Perform(a_, To(IBV_WR_SEND)), IBV_WC_SUCCESS);
  EXPECT_THAT(Next(b_.cq), Succeeds(0));
  EXPECT_EQ(b_.Receive(0), 0);
  if (RxeDeparts("a slot is free as soon as its work is done")) return;
  EXPECT_EQ(b_.Receive(0), ENOMEM);
  ASSERT_EQ(ibv_destroy_qp(b_.qp), 0);
  b_.qp = b_.MakeQp(init_);
  EXPECT_EQ(b_.Receive(0), 0);
  EXPECT_EQ(b_.Receive(0), ENOMEM);
}

TEST_F(RcSrq, AQpInErrorSaysThatItDrawsNoMoreAndLeavesTheRest) {
  ASSERT_EQ(b_.Receive(1), 0);
  ASSERT_EQ(Move(b_.qp, IBV_QPS_ERR), 0);
  if (!RxeDeparts(kNoQpEvents)) {
    EXPECT_EQ(TakeEvent(b_.context), IBV_EVENT_QP_LAST_WQE_REACHED);
  }
  EXPECT_TRUE(IsEmpty(b_.cq));
}

TEST_F(RcSrq, SoDoesOneThatFails) {
  EXPECT_EQ(Perform(a_, {IBV_WR_RDMA_READ, a_.Sge(0, 8), 0, b_.mr->rkey}), IBV_WC_REM_ACCESS_ERR);
  if (RxeDeparts(kNoQpEvents)) return;
  EXPECT_EQ(TakeEvent(b_.context), IBV_EVENT_QP_ACCESS_ERR);
  EXPECT_EQ(TakeEvent(b_.context), IBV_EVENT_QP_LAST_WQE_REACHED);
}

}  // namespace
}  // namespace metaroce::test
