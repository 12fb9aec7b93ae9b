// Completion vectors, which are the device's shards.

#include <array>
#include <set>
#include <thread>

#include "tests/lib/adapters/verbs/fixture.h"

namespace metaroce::test {
namespace {

class CompletionVectors : public testing::Test {
 protected:
  ibv_cq* MakeCq(int vector) const {
    return ibv_create_cq(host_.context, Host::kDepth, nullptr, host_.channel, vector);
  }
  // A QP that is connected to itself.
  ibv_qp* MakeLoop(ibv_cq* sends, ibv_cq* receives) const {
    ibv_qp_init_attr_ex init = host_.QpInit();
    init.send_cq = sends;
    init.recv_cq = receives;
    ibv_qp* const qp = host_.MakeQp(init);
    BringUp(qp, Towards(host_, qp));
    return qp;
  }

  Variable threads_{"METAROCE_THREADS", "3"};
  Host host_;
};

TEST_F(CompletionVectors, AreAsManyAsTheSettingThreads) {
  EXPECT_EQ(host_.context->num_comp_vectors, 3);
  EXPECT_EQ(ErrnoOf(MakeCq(2)), 0);
  EXPECT_EQ(ErrnoOf(MakeCq(3)), EINVAL);
  EXPECT_EQ(ErrnoOf(MakeCq(-1)), EINVAL);
}

TEST_F(CompletionVectors, EachHasAUdpPortAndCarriesOneThreadsTraffic) {
  constexpr uint32_t kLength = 50'000;
  std::set<uint32_t> udp_ports;
  std::vector<std::jthread> threads;
  for (uint32_t vector = 0; vector < 3; ++vector) {
    ibv_cq* const cq = MakeCq(static_cast<int>(vector));
    ibv_qp* const qp = MakeLoop(cq, cq);
    udp_ports.insert(qp->qp_num >> 16);
    const size_t from = size_t{2} * vector * kLength;
    host_.Put(from, Pattern(kLength, vector + 1));
    threads.emplace_back([=, this] {
      for (int i = 0; i < 50; ++i) {
        Request write(IBV_WR_RDMA_WRITE, host_.Sge(from, kLength), host_.Address(from + kLength),
                      host_.mr->rkey);
        ASSERT_EQ(write.Post(qp), 0);
        ASSERT_THAT(Next(cq), Succeeds(0));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(udp_ports.size(), 3U);
  for (uint32_t vector = 0; vector < 3; ++vector) {
    EXPECT_EQ(host_.Get((size_t{2} * vector + 1) * kLength, kLength), Pattern(kLength, vector + 1));
  }
}

TEST_F(CompletionVectors, AReceiveCqOnAnotherVectorGetsItsCompletionAndItsEvent) {
  ibv_cq* const sends = MakeCq(1);
  ibv_cq* const receives = MakeCq(2);
  ibv_qp* const qp = MakeLoop(sends, receives);
  host_.Put(0, Pattern(64));
  ASSERT_EQ(PostReceive(qp, 7, host_.Sge(64, 64)), 0);
  ASSERT_EQ(ibv_req_notify_cq(receives, 0), 0);
  ASSERT_EQ(Request(IBV_WR_SEND, host_.Sge(0, 64)).Post(qp), 0);

  ibv_cq* notified = nullptr;
  void* unused = nullptr;
  ASSERT_EQ(ibv_get_cq_event(host_.channel, &notified, &unused), 0);
  ibv_ack_cq_events(notified, 1);
  EXPECT_EQ(notified, receives);
  EXPECT_THAT(Next(receives), Succeeds(7));
  EXPECT_EQ(host_.Get(64, 64), Pattern(64));
}

}  // namespace
}  // namespace metaroce::test
