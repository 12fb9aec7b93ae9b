// From the request to the disconnection, with the library at both ends.

#include <gtest/gtest.h>

#include <chrono>
#include <csignal>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "fixture.h"
#include "tests/support/process.h"

namespace metaroce::cm_test {
namespace {

TEST(CmConnection, CarriesSendsWritesAndReads) {
  Pair pair;
  EXPECT_TRUE(pair.Carries());

  auto& local = pair.client.memory();
  auto& remote = pair.server.memory();
  auto* region = const_cast<ibv_mr*>(&pair.client.region());
  const auto address = reinterpret_cast<uintptr_t>(remote.data());
  const uint32_t key = pair.server.region().rkey;
  local.fill('w');
  ASSERT_EQ(rdma_post_write(pair.active, nullptr, &local[0], 32, region, 0, address, key), 0);
  ASSERT_EQ(Completion(pair.active->send_cq).status, IBV_WC_SUCCESS);
  ASSERT_EQ(rdma_post_read(pair.active, nullptr, &local[32], 32, region, 0, address + 32, key), 0);
  ASSERT_EQ(Completion(pair.active->send_cq).status, IBV_WC_SUCCESS);
  EXPECT_EQ(local, remote);
  EXPECT_NE(local.front(), local.back());
}

TEST(CmConnection, EachEndSeesTheOthersAddress) {
  Pair pair("0.0.0.0", "127.0.0.2");
  EXPECT_EQ(HostOf(rdma_get_peer_addr(pair.active)), "127.0.0.2");
  EXPECT_EQ(HostOf(rdma_get_local_addr(pair.passive)), "127.0.0.2");
  EXPECT_EQ(HostOf(rdma_get_peer_addr(pair.passive)), HostOf(rdma_get_local_addr(pair.active)));
  EXPECT_EQ(rdma_get_dst_port(pair.active), rdma_get_src_port(pair.listener));
  EXPECT_EQ(rdma_get_dst_port(pair.passive), rdma_get_src_port(pair.active));
  EXPECT_EQ(pair.passive->context, &pair.server);
  EXPECT_EQ(Query(pair.passive->qp).ah_attr.grh.sgid_index, 1);
  EXPECT_TRUE(pair.Carries());
}

TEST(CmConnection, AnIpv6WildcardTakesIpv4Too) { EXPECT_TRUE(Pair("::", "127.0.0.1").Carries()); }

TEST(CmConnection, AWildcardTakesEveryLoopbackAddress) {
  for (const char* host : {"127.0.1.1", "127.9.8.7"}) {
    Pair pair("0.0.0.0", host);
    EXPECT_EQ(HostOf(rdma_get_peer_addr(pair.active)), host);
    EXPECT_TRUE(pair.Carries());
  }
}

TEST(CmConnection, WorksOverIpv6) {
  if (rdma_bind_addr(Side().NewId(), At("::1", 0).get()) != 0) GTEST_SKIP() << "there is no ::1";
  Pair pair("::", "::1");
  EXPECT_EQ(HostOf(rdma_get_peer_addr(pair.passive)), "::1");
  EXPECT_TRUE(pair.Carries());
}

TEST(CmConnection, ParametersAndPrivateDataReachTheOtherEnd) {
  Side server;
  Side client;
  rdma_cm_id* listener = server.Listen();
  rdma_cm_id* active = client.Resolve(PortOf(listener));
  uint8_t timeout = 19;
  uint8_t tos = 0x68;
  ASSERT_EQ(rdma_set_option(active, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, 1), 0);
  ASSERT_EQ(rdma_set_option(active, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, 1), 0);
  client.AddQp(active);
  rdma_conn_param asked = {"hello", 5, 4, 2, 1, 15, 3, 0, 0};
  ASSERT_EQ(rdma_connect(active, &asked), 0);

  const Heard request = server.Await(RDMA_CM_EVENT_CONNECT_REQUEST);
  EXPECT_EQ(request.listener, listener);
  EXPECT_EQ(request.private_data, Padded("hello", 56));
  EXPECT_EQ(request.param.responder_resources, 2);
  EXPECT_EQ(request.param.initiator_depth, 4);
  EXPECT_EQ(request.param.retry_count, 7);
  EXPECT_EQ(request.param.qp_num, active->qp->qp_num);
  server.AddQp(request.id);
  rdma_conn_param granted = {"welcome", 7, 1, 3, 0, 0, 5, 0, 0};
  ASSERT_EQ(rdma_accept(request.id, &granted), 0);
  EXPECT_EQ(client.Await(RDMA_CM_EVENT_ESTABLISHED).private_data, Padded("welcome", 196));

  const ibv_qp_attr ours = Query(active->qp);
  const ibv_qp_attr theirs = Query(request.id->qp);
  EXPECT_EQ(ours.max_rd_atomic, 1);
  EXPECT_EQ(ours.max_dest_rd_atomic, 3);
  EXPECT_EQ(ours.rnr_retry, 5);
  EXPECT_EQ(theirs.rnr_retry, 3);
  EXPECT_EQ(theirs.timeout, timeout);
  EXPECT_EQ(theirs.ah_attr.grh.traffic_class, tos);
  EXPECT_EQ(ours.sq_psn, theirs.rq_psn);
}

TEST(CmConnection, UnlessAskedOtherwiseItsQpsOutlastAPeerStoppedForTwoMinutes) {
  Side server;
  Side client;
  const uint16_t port = PortOf(server.Listen());
  for (const uint8_t retries : {0, 2, 7}) {
    rdma_cm_id* active = client.Resolve(port);
    client.AddQp(active);
    rdma_conn_param asked = {nullptr, 0, 1, 1, 0, retries, 7, 0, 0};
    ASSERT_EQ(rdma_connect(active, &asked), 0);
    rdma_cm_id* passive = server.Accept();
    client.Await(RDMA_CM_EVENT_ESTABLISHED);
    server.Await(RDMA_CM_EVENT_ESTABLISHED);
    for (const ibv_qp_attr& attr : {Query(active->qp), Query(passive->qp)}) {
      const double seconds = 4.096e-6 * (1U << attr.timeout) * (attr.retry_cnt + 1);
      EXPECT_GT(seconds, 120);
      EXPECT_LT(seconds, 300);
    }
  }
}

TEST(CmConnection, PrivateDataHasTheLimitsOfRoce) {
  Side server;
  Side client;
  rdma_cm_id* active = client.Resolve(PortOf(server.Listen()));
  client.AddQp(active);
  const std::string data(197, 'x');
  rdma_conn_param param = Param(data);
  param.private_data_len = 57;
  EXPECT_EQ(ErrorOf(rdma_connect(active, &param)), EINVAL);
  param.private_data_len = 56;
  ASSERT_EQ(rdma_connect(active, &param), 0);

  const Heard request = server.Await(RDMA_CM_EVENT_CONNECT_REQUEST);
  EXPECT_EQ(request.private_data, data.substr(0, 56));
  server.AddQp(request.id);
  EXPECT_EQ(ErrorOf(rdma_reject(request.id, data.data(), 149)), EINVAL);
  param.private_data_len = 197;
  EXPECT_EQ(ErrorOf(rdma_accept(request.id, &param)), EINVAL);
  param.private_data_len = 196;
  ASSERT_EQ(rdma_accept(request.id, &param), 0);
  EXPECT_EQ(client.Await(RDMA_CM_EVENT_ESTABLISHED).private_data, data.substr(0, 196));
}

TEST(CmConnection, AProgramMayMoveAQpOfItsOwn) {
  Side server;
  Side client;
  rdma_cm_id* active = client.Resolve(PortOf(server.Listen()));
  rdma_cm_id* holder = client.Bind();
  client.AddQp(holder);
  rdma_conn_param param = {nullptr, 0, 1, 1, 0, 7, 7, 0, holder->qp->qp_num};
  ASSERT_EQ(rdma_connect(active, &param), 0);
  rdma_cm_id* passive = server.Accept();
  client.Await(RDMA_CM_EVENT_CONNECT_RESPONSE);
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    ibv_qp_attr attr = {};
    attr.qp_state = state;
    int mask = 0;
    ASSERT_EQ(rdma_init_qp_attr(active, &attr, &mask), 0);
    ASSERT_EQ(ibv_modify_qp(holder->qp, &attr, mask), 0);
  }
  EXPECT_FALSE(server.HasEvent());
  ASSERT_EQ(rdma_establish(active), 0);
  server.Await(RDMA_CM_EVENT_ESTABLISHED);
  server.PostReceive(passive);
  client.PostSend(holder);
  EXPECT_EQ(Completion(passive->recv_cq).status, IBV_WC_SUCCESS);
}

TEST(CmConnection, ARequestToABoundPortWaitsForTheListen) {
  Side server;
  Side client;
  rdma_cm_id* listener = server.Bind();
  client.Connect(PortOf(listener));
  // A whole exchange, which a refusal would not have trailed.
  EXPECT_TRUE(Pair().Carries());
  EXPECT_FALSE(client.HasEvent());
  EXPECT_FALSE(server.HasEvent());
  ASSERT_EQ(rdma_listen(listener, 1), 0);
  server.Accept();
  client.Await(RDMA_CM_EVENT_ESTABLISHED);
}

// As with perftest -R.
TEST(CmConnection, ARequestWaitsAMomentForItsPortToBeTaken) {
  Side client;
  const Tcp server = Tcp::Bound();
  client.Connect(server.port());
  server.Listen();
  EXPECT_EQ(server.Accept().Read(4), "MRCM");
}

TEST(CmConnection, RequestsBeyondTheBacklogWaitTheirTurn) {
  constexpr size_t kClients = 100;
  Side server;
  const uint16_t port = PortOf(server.Listen("127.0.0.1", 1));
  std::vector<Side> clients(kClients);
  for (Side& client : clients) client.Connect(port);
  std::set<uint32_t> qp_numbers;
  for (size_t i = 0; i < kClients; ++i) qp_numbers.insert(Query(server.Accept()->qp).dest_qp_num);
  EXPECT_EQ(qp_numbers.size(), kClients);
  for (Side& client : clients) client.Await(RDMA_CM_EVENT_ESTABLISHED);
}

TEST(CmConnection, ThreadsConnectAndLeaveAtOnce) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      for (int round = 0; round < 10; ++round) EXPECT_TRUE(Pair().Carries());
    });
  }
}

// ---- Refusals

TEST(CmRejection, CarriesPrivateDataAndFailsTheQp) {
  Side server;
  Side client;
  rdma_cm_id* active = client.Connect(PortOf(server.Listen()));
  client.PostReceive(active);
  ASSERT_EQ(rdma_reject(server.Await(RDMA_CM_EVENT_CONNECT_REQUEST).id, "full", 4), 0);
  const Heard rejection = client.Await(RDMA_CM_EVENT_REJECTED);
  EXPECT_EQ(rejection.status, kByConsumer);
  EXPECT_EQ(rejection.private_data, Padded("full", 148));
  EXPECT_EQ(Completion(active->recv_cq).status, IBV_WC_WR_FLUSH_ERR);
}

TEST(CmRejection, ComesFromAPortThatNobodyHas) {
  const Tcp closed = Tcp::Bound();
  Side client;
  client.Connect(closed.port());
  EXPECT_EQ(client.Await(RDMA_CM_EVENT_REJECTED).status, kNoListener);
}

TEST(CmRejection, ComesFromAPortThatClosesWithoutListening) {
  Side server;
  Side client;
  rdma_cm_id* bound = server.Bind();
  client.Connect(PortOf(bound));
  server.Destroy(bound);
  EXPECT_EQ(client.Await(RDMA_CM_EVENT_REJECTED).status, kNoListener);
}

TEST(CmRejection, ComesFromARequestThatIsDestroyed) {
  Side server;
  Side client;
  client.Connect(PortOf(server.Listen()));
  server.Destroy(server.Await(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  EXPECT_EQ(client.Await(RDMA_CM_EVENT_REJECTED).status, kByConsumer);
}

TEST(CmRejection, TellsTheServerThatTheClientGaveUp) {
  Side server;
  Side client;
  rdma_cm_id* active = client.Connect(PortOf(server.Listen()));
  rdma_cm_id* passive = server.Await(RDMA_CM_EVENT_CONNECT_REQUEST).id;
  client.Destroy(active);
  EXPECT_EQ(server.Await(RDMA_CM_EVENT_REJECTED).id, passive);
  server.AddQp(passive);
  EXPECT_EQ(ErrorOf(rdma_accept(passive, nullptr)), EINVAL);
}

// ---- Leaving

TEST(CmDisconnection, FlushesTheCallersQpAndLeavesThePeersToThePeer) {
  Pair pair;
  pair.client.PostReceive(pair.active);
  pair.server.PostReceive(pair.passive);
  ASSERT_EQ(rdma_disconnect(pair.active), 0);
  EXPECT_EQ(Completion(pair.active->recv_cq).status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(pair.server.Await(RDMA_CM_EVENT_DISCONNECTED).status, 0);
  pair.client.Await(RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_EQ(Query(pair.passive->qp).qp_state, IBV_QPS_RTS);
  ASSERT_EQ(rdma_disconnect(pair.passive), 0);
  EXPECT_EQ(Completion(pair.passive->recv_cq).status, IBV_WC_WR_FLUSH_ERR);
}

TEST(CmDisconnection, ByBothEndsGivesEachOneEvent) {
  Pair pair;
  for (rdma_cm_id* id : {pair.active, pair.passive, pair.active}) ASSERT_EQ(rdma_disconnect(id), 0);
  for (Side* side : {&pair.client, &pair.server}) {
    side->Await(RDMA_CM_EVENT_DISCONNECTED);
    side->Await(RDMA_CM_EVENT_TIMEWAIT_EXIT);
    EXPECT_FALSE(side->HasEvent());
  }
}

TEST(CmDisconnection, FollowsWhenAnIdIsDestroyed) {
  Pair pair;
  pair.server.Destroy(pair.passive);
  EXPECT_EQ(pair.client.Await(RDMA_CM_EVENT_DISCONNECTED).id, pair.active);
}

void ExpectTheLastSendToSucceed(std::chrono::milliseconds least_wait, void (*after_disconnect)()) {
  for (int round = 0; round < 10; ++round) {
    Pair pair;
    pair.server.PostReceive(pair.passive);
    pair.client.PostSend(pair.active);
    ASSERT_EQ(Completion(pair.passive->recv_cq).status, IBV_WC_SUCCESS);
    const auto start = std::chrono::steady_clock::now();
    ASSERT_EQ(rdma_disconnect(pair.passive), 0);
    after_disconnect();
    pair.client.Await(RDMA_CM_EVENT_DISCONNECTED);
    ASSERT_GE(std::chrono::steady_clock::now() - start, least_wait);
    ASSERT_EQ(rdma_disconnect(pair.active), 0);
    ASSERT_EQ(Completion(pair.active->send_cq).status, IBV_WC_SUCCESS);
  }
}

TEST(CmDisconnection, DoesNotOvertakeTheLastAck) {
  ExpectTheLastSendToSucceed(std::chrono::milliseconds(50), [] {});
}

TEST(CmDisconnection, WaitsForTheLastAckAfterTheProcessWasStopped) {
  static constexpr std::chrono::milliseconds kStopped(70);
  const auto disconnect_and_stop = [] {
    ExpectTheLastSendToSucceed(kStopped + std::chrono::milliseconds(30), [] {
      std::this_thread::sleep_for(std::chrono::microseconds(200));  // For the wait to begin.
      raise(SIGSTOP);
    });
  };
  const auto resume_until_it_ends = [](pid_t child) {
    int status = -1;
    while (waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status)) {
      std::this_thread::sleep_for(kStopped);
      kill(child, SIGCONT);
    }
    return status;
  };
  EXPECT_TRUE(test::InChild(disconnect_and_stop, resume_until_it_ends));
}

TEST(CmDisconnection, DoesNotFollowWhenTheListenerGoes) {
  Pair pair;
  const uint16_t port = PortOf(pair.listener);
  pair.server.Destroy(pair.listener);
  EXPECT_EQ(rdma_bind_addr(pair.server.NewId(), At("127.0.0.1", port).get()), 0);
  EXPECT_TRUE(pair.Carries());
  EXPECT_FALSE(pair.client.HasEvent());
}

}  // namespace
}  // namespace metaroce::cm_test
