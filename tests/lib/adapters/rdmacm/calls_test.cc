// Addresses, channels, the synchronous calls, and what is refused.

#include <fcntl.h>
#include <gtest/gtest.h>
#include <netdb.h>
#include <rdma/rsocket.h>

#include <atomic>
#include <barrier>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <string>
#include <thread>

#include "fixture.h"

namespace metaroce::cm_test {
namespace {

// For all the tests of this program, since a process reads its settings once.
[[gnu::constructor]] void UseTwoPlanes() { setenv("METAROCE_PLANES", "127.0.0.1,127.0.0.2", 1); }

TEST(CmAddress, AnIdGetsTheDeviceOnceItHasAHost) {
  int count = 0;
  ibv_context** devices = rdma_get_devices(&count);
  ASSERT_EQ(count, 1);
  EXPECT_STREQ(ibv_get_device_name(devices[0]->device), "metaroce0");
  EXPECT_EQ(devices[1], nullptr);
  Side side;
  EXPECT_EQ(side.Bind("0.0.0.0")->verbs, nullptr);
  EXPECT_EQ(side.Bind("127.0.0.2")->verbs, devices[0]);
  const rdma_cm_id* resolved = side.Resolve(1);
  EXPECT_EQ(resolved->verbs, devices[0]);
  EXPECT_EQ(resolved->port_num, 1);
  EXPECT_EQ(resolved->route.num_paths, 1);
  rdma_free_devices(devices);
}

TEST(CmAddress, AWildcardListensOnlyOnThePlanes) {
  Side side;
  const uint16_t port = PortOf(side.Listen("0.0.0.0"));
  EXPECT_TRUE(Tcp::To(port, "127.0.0.1").valid());
  EXPECT_TRUE(Tcp::To(port, "127.0.0.2").valid());
  EXPECT_FALSE(Tcp::To(port, "127.0.0.3").valid());
}

TEST(CmAddress, AfOnlyKeepsIpv4FromAnIpv6Wildcard) {
  Side side;
  if (rdma_bind_addr(side.NewId(), At("::1", 0).get()) != 0) GTEST_SKIP() << "there is no ::1";
  rdma_cm_id* id = side.Bind("::");
  int only = 1;
  ASSERT_EQ(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &only, sizeof(only)), 0);
  ASSERT_EQ(rdma_listen(id, 1), 0);
  EXPECT_FALSE(Tcp::To(PortOf(id), "127.0.0.2").valid());
}

TEST(CmAddress, APortIsBoundOnceUnlessItIsShared) {
  Side side;
  At taken("0.0.0.0", PortOf(side.Bind()));
  EXPECT_EQ(ErrorOf(rdma_bind_addr(side.NewId(), taken.get())), EADDRINUSE);

  rdma_cm_id* first = side.NewId();
  rdma_cm_id* second = side.NewId();
  int reuse = 1;
  for (rdma_cm_id* id : {first, second}) {
    ASSERT_EQ(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &reuse, 4), 0);
    ASSERT_EQ(rdma_bind_addr(id, At("127.0.0.1", PortOf(first)).get()), 0);
  }
  ASSERT_EQ(rdma_listen(first, 1), 0);
  EXPECT_EQ(ErrorOf(rdma_listen(second, 1)), EADDRINUSE);
}

TEST(CmAddress, ABoundIdConnectsFromItsAddress) {
  Side server;
  Side client;
  rdma_cm_id* id = client.Bind("127.0.0.2");
  const uint16_t port = PortOf(id);
  ASSERT_EQ(rdma_resolve_addr(id, nullptr, At("127.0.0.1", PortOf(server.Listen())).get(), 1), 0);
  ASSERT_EQ(rdma_resolve_route(id, 1), 0);
  client.AddQp(id);
  ASSERT_EQ(rdma_connect(id, nullptr), 0);
  rdma_cm_id* passive = server.Accept();
  EXPECT_EQ(HostOf(rdma_get_peer_addr(passive)), "127.0.0.2");
  EXPECT_EQ(ntohs(rdma_get_dst_port(passive)), port);
}

// Neither call sends anything.
TEST(CmAddress, AHostThatNoPlaneServesHasNoDevice) {
  Side side;
  At elsewhere("192.0.2.1", 1);
  EXPECT_EQ(ErrorOf(rdma_bind_addr(side.NewId(), elsewhere.get())), ENODEV);
  ASSERT_EQ(rdma_resolve_addr(side.NewId(), nullptr, elsewhere.get(), 1), 0);
  EXPECT_EQ(side.Await(RDMA_CM_EVENT_ADDR_ERROR).status, -ENODEV);
}

TEST(CmAddress, GetaddrinfoFillsInTheEndThatTheFlagsName) {
  rdma_addrinfo hints = {};
  hints.ai_flags = RAI_NUMERICHOST;
  At source("127.0.0.2", 0);
  hints.ai_src_addr = source.get();
  hints.ai_src_len = sizeof(sockaddr_in);
  rdma_addrinfo* found = nullptr;
  ASSERT_EQ(rdma_getaddrinfo("127.0.0.1", "7471", &hints, &found), 0);
  EXPECT_EQ(HostOf(found->ai_src_addr), "127.0.0.2");
  EXPECT_EQ(HostOf(found->ai_dst_addr), "127.0.0.1");
  EXPECT_EQ(reinterpret_cast<sockaddr_in*>(found->ai_dst_addr)->sin_port, htons(7471));
  EXPECT_EQ(found->ai_qp_type, IBV_QPT_RC);
  EXPECT_EQ(found->ai_port_space, RDMA_PS_TCP);
  rdma_freeaddrinfo(found);
  EXPECT_EQ(rdma_getaddrinfo("no number", "7471", &hints, &found), EAI_NONAME);

  hints = {};
  hints.ai_flags = RAI_PASSIVE;
  hints.ai_family = AF_INET;
  ASSERT_EQ(rdma_getaddrinfo(nullptr, "7471", &hints, &found), 0);
  EXPECT_EQ(HostOf(found->ai_src_addr), "0.0.0.0");
  EXPECT_EQ(found->ai_dst_addr, nullptr);
  rdma_freeaddrinfo(found);
}

// ---- Channels

// An id with one event queued.
rdma_cm_id* Resolving(Side& side) {
  rdma_cm_id* id = side.NewId();
  Must(rdma_resolve_addr(id, nullptr, At("127.0.0.1", 1).get(), 1) == 0, "rdma_resolve_addr");
  return id;
}

TEST(CmChannel, IsReadableJustWhileItHasEvents) {
  Side side;
  ASSERT_EQ(fcntl(side.channel()->fd, F_SETFL, O_NONBLOCK), 0);
  rdma_cm_event* event = nullptr;
  EXPECT_EQ(ErrorOf(rdma_get_cm_event(side.channel(), &event)), EAGAIN);
  rdma_cm_id* first = Resolving(side);
  rdma_cm_id* second = Resolving(side);
  EXPECT_EQ(side.Await(RDMA_CM_EVENT_ADDR_RESOLVED).id, first);
  EXPECT_TRUE(side.HasEvent());
  side.Destroy(second);
  EXPECT_FALSE(side.HasEvent());
}

TEST(CmChannel, DestroyingAnIdWaitsForTheAck) {
  Side side;
  rdma_cm_id* id = Resolving(side);
  rdma_cm_event* event = nullptr;
  ASSERT_EQ(rdma_get_cm_event(side.channel(), &event), 0);
  std::atomic<bool> destroyed = false;
  std::thread destroyer([&] {
    side.Destroy(id);
    destroyed = true;
  });
  EXPECT_TRUE(Pair().Carries());
  EXPECT_FALSE(destroyed);
  EXPECT_EQ(rdma_ack_cm_event(event), 0);
  destroyer.join();
}

// rping's main thread races with its event thread so, which exits if the call fails.
TEST(CmChannel, AnEventThreadWaitsOnThoughTheChannelHasJustBeenDestroyed) {
  rdma_event_channel* channel = rdma_create_event_channel();
  rdma_cm_id* id = nullptr;
  ASSERT_EQ(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP), 0);
  ASSERT_EQ(rdma_resolve_addr(id, nullptr, At("127.0.0.1", 1).get(), 1), 0);
  struct sigaction interrupt = {};
  interrupt.sa_handler = [](int) {};
  ASSERT_EQ(sigaction(SIGUSR1, &interrupt, nullptr), 0);
  std::atomic<int> error = 0;
  std::barrier both(2);
  std::thread reader([&] {
    rdma_cm_event* event = nullptr;
    Must(rdma_get_cm_event(channel, &event) == 0, "rdma_get_cm_event");
    rdma_ack_cm_event(event);
    both.arrive_and_wait();
    both.arrive_and_wait();
    error = ErrorOf(rdma_get_cm_event(channel, &event));
  });
  both.arrive_and_wait();
  rdma_destroy_id(id);
  rdma_destroy_event_channel(channel);
  both.arrive_and_wait();
  while (error == 0) {
    pthread_kill(reader.native_handle(), SIGUSR1);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  reader.join();
  EXPECT_EQ(error, EINTR);
}

TEST(CmChannel, MigrationTakesQueuedEventsAlong) {
  Side to;
  Side from;
  rdma_cm_id* id = Resolving(from);
  ASSERT_EQ(rdma_migrate_id(id, to.channel()), 0);
  EXPECT_EQ(id->channel, to.channel());
  EXPECT_FALSE(from.HasEvent());
  EXPECT_EQ(to.Await(RDMA_CM_EVENT_ADDR_RESOLVED).id, id);

  ASSERT_EQ(rdma_migrate_id(id, nullptr), 0);
  ASSERT_EQ(rdma_resolve_route(id, 1), 0);
  EXPECT_EQ(id->event->event, RDMA_CM_EVENT_ROUTE_RESOLVED);
  EXPECT_FALSE(to.HasEvent());
}

// As libfabric does.
TEST(CmChannel, AnIdMadeWithoutOneCanGetOneLater) {
  Side server;
  Side client;
  rdma_cm_id* listener = nullptr;
  ASSERT_EQ(rdma_create_id(nullptr, &listener, nullptr, RDMA_PS_TCP), 0);
  ASSERT_EQ(rdma_bind_addr(listener, At("127.0.0.1", 0).get()), 0);
  ASSERT_EQ(rdma_migrate_id(listener, server.channel()), 0);
  ASSERT_EQ(rdma_listen(listener, 1), 0);
  client.Connect(PortOf(listener));
  EXPECT_EQ(server.Accept()->channel, server.channel());
  client.Await(RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(rdma_destroy_id(listener), 0);
}

// ---- Endpoints

rdma_cm_id* Endpoint(uint16_t port, int flags) {
  rdma_addrinfo hints = {};
  hints.ai_flags = flags;
  rdma_addrinfo* found = nullptr;
  Must(rdma_getaddrinfo("127.0.0.1", std::to_string(port).c_str(), &hints, &found) == 0, "lookup");
  ibv_qp_init_attr attr = SmallQp();
  rdma_cm_id* id = nullptr;
  Must(rdma_create_ep(&id, found, nullptr, &attr) == 0, "rdma_create_ep");
  rdma_freeaddrinfo(found);
  return id;
}

TEST(CmEndpoint, ConnectsSendsAndDisconnectsWithoutAChannel) {
  rdma_cm_id* listener = Endpoint(0, RAI_PASSIVE);
  ASSERT_EQ(rdma_listen(listener, 0), 0);
  std::string received(4, ' ');
  std::jthread server([&] {
    rdma_cm_id* id = nullptr;
    ASSERT_EQ(rdma_get_request(listener, &id), 0);
    EXPECT_STREQ(static_cast<const char*>(id->event->param.conn.private_data), "hi");
    ibv_mr* region = rdma_reg_msgs(id, received.data(), received.size());
    EXPECT_EQ(rdma_post_recv(id, nullptr, received.data(), received.size(), region), 0);
    EXPECT_EQ(rdma_accept(id, nullptr), 0);
    ibv_wc completion = {};
    EXPECT_EQ(rdma_get_recv_comp(id, &completion), 1);
    EXPECT_EQ(rdma_disconnect(id), 0);
    rdma_dereg_mr(region);
    rdma_destroy_ep(id);
  });

  rdma_cm_id* id = Endpoint(PortOf(listener), 0);
  std::string sent = "ping";
  ibv_mr* region = rdma_reg_msgs(id, sent.data(), sent.size());
  rdma_conn_param param = {"hi", 2, 1, 1, 0, 7, 7, 0, 0};
  ASSERT_EQ(rdma_connect(id, &param), 0);
  ASSERT_EQ(rdma_post_send(id, nullptr, sent.data(), sent.size(), region, 0), 0);
  ibv_wc completion = {};
  ASSERT_EQ(rdma_get_send_comp(id, &completion), 1);
  EXPECT_EQ(completion.status, IBV_WC_SUCCESS);
  EXPECT_EQ(rdma_disconnect(id), 0);
  EXPECT_EQ(rdma_disconnect(id), 0);
  server.join();
  EXPECT_EQ(received, sent);
  rdma_dereg_mr(region);
  rdma_destroy_ep(id);
  rdma_destroy_ep(listener);
}

TEST(CmEndpoint, ReportsARejectionAsConnectionRefused) {
  const Tcp closed = Tcp::Bound();
  rdma_cm_id* id = Endpoint(closed.port(), 0);
  EXPECT_EQ(ErrorOf(rdma_connect(id, nullptr)), ECONNREFUSED);
  EXPECT_EQ(id->event->status, kNoListener);
  rdma_destroy_ep(id);
}

TEST(CmEndpoint, AQpTakesTheSrqOfItsId) {
  Side server;
  Side client;
  rdma_cm_id* active = client.Connect(PortOf(server.Listen()));
  rdma_cm_id* passive = server.Await(RDMA_CM_EVENT_CONNECT_REQUEST).id;
  ibv_srq_init_attr attr = {nullptr, {8, 1, 0}};
  ASSERT_EQ(rdma_create_srq(passive, nullptr, &attr), 0);
  server.AddQp(passive);
  server.PostReceive(passive);
  ASSERT_EQ(rdma_accept(passive, nullptr), 0);
  EXPECT_EQ(client.Await(RDMA_CM_EVENT_ESTABLISHED).param.srq, 1);
  client.PostSend(active);
  EXPECT_EQ(Completion(passive->recv_cq).status, IBV_WC_SUCCESS);
}

// ---- Errors

TEST(CmErrors, CallsOutOfOrderAreInvalid) {
  Side side;
  rdma_cm_id* idle = side.NewId();
  ibv_qp_init_attr attr = SmallQp();
  rdma_cm_id* request = nullptr;
  EXPECT_EQ(ErrorOf(rdma_resolve_route(idle, 1)), EINVAL);
  EXPECT_EQ(ErrorOf(rdma_create_qp(idle, nullptr, &attr)), EINVAL);
  EXPECT_EQ(ErrorOf(rdma_connect(idle, nullptr)), EINVAL);
  EXPECT_EQ(ErrorOf(rdma_accept(idle, nullptr)), EINVAL);
  EXPECT_EQ(ErrorOf(rdma_reject(idle, nullptr, 0)), EINVAL);
  EXPECT_EQ(ErrorOf(rdma_disconnect(idle)), EINVAL);
  EXPECT_EQ(ErrorOf(rdma_get_request(side.Listen(), &request)), EINVAL);
  EXPECT_EQ(ErrorOf(rdma_bind_addr(side.Bind(), At("127.0.0.1", 0).get())), EINVAL);
  EXPECT_EQ(ErrorOf(rdma_listen(side.Resolve(1), 1)), EINVAL);
}

TEST(CmErrors, IpoibXrcMulticastAndRsocketsAreNotSupported) {
  Side side;
  rdma_cm_id* id = nullptr;
  EXPECT_EQ(ErrorOf(rdma_create_id(side.channel(), &id, nullptr, RDMA_PS_IPOIB)), EOPNOTSUPP);
  id = side.Bind();
  ibv_qp_init_attr attr = SmallQp(IBV_QPT_XRC_SEND);
  EXPECT_EQ(ErrorOf(rdma_create_qp(id, nullptr, &attr)), EOPNOTSUPP);
  EXPECT_EQ(id->send_cq, nullptr);
  EXPECT_EQ(ErrorOf(rdma_join_multicast(id, rdma_get_local_addr(id), nullptr)), EOPNOTSUPP);
  EXPECT_EQ(ErrorOf(rsocket(AF_INET, SOCK_STREAM, 0)), EOPNOTSUPP);
}

}  // namespace
}  // namespace metaroce::cm_test
