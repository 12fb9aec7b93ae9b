// Ids for UD and UC QPs.

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>
#include <memory>
#include <string>
#include <thread>
#include <utility>

#include "fixture.h"
#include "udp.h"

namespace metaroce::cm_test {
namespace {

constexpr size_t kLookupData = 180;
constexpr size_t kAnswerData = 136;

using OwnedId = std::unique_ptr<rdma_cm_id, decltype(&rdma_destroy_ep)>;

// Passive if `port` is 0. Null, with errno set, on failure.
OwnedId EndpointOf(int space, ibv_qp_type type, uint16_t port = 0) {
  rdma_addrinfo hints = {};
  hints.ai_flags = port == 0 ? RAI_PASSIVE : 0;
  hints.ai_port_space = space;
  hints.ai_qp_type = type;
  rdma_addrinfo* found = nullptr;
  Must(rdma_getaddrinfo("127.0.0.1", std::to_string(port).c_str(), &hints, &found) == 0, "lookup");
  ibv_qp_init_attr attr = SmallQp();
  rdma_cm_id* id = nullptr;
  int error = ErrorOf(rdma_create_ep(&id, found, nullptr, &attr));
  if (error == 0 && port == 0) error = ErrorOf(rdma_listen(id, 0));
  rdma_freeaddrinfo(found);
  errno = error;
  return {id, rdma_destroy_ep};
}

OwnedId NextRequest(const OwnedId& listener) {
  rdma_cm_id* id = nullptr;
  Must(rdma_get_request(listener.get(), &id) == 0, "rdma_get_request");
  return {id, rdma_destroy_ep};
}

// Registered memory, with room for a GRH and a word.
class Letter {
 public:
  explicit Letter(rdma_cm_id* id) : id_(id), region_(rdma_reg_msgs(id, &bytes_, sizeof(bytes_))) {}
  Letter(const Letter&) = delete;
  Letter& operator=(const Letter&) = delete;
  ~Letter() { rdma_dereg_mr(region_); }

  void Expect() { Must(rdma_post_recv(id_, {}, &bytes_, sizeof(bytes_), region_) == 0, "receive"); }

  // Without `to`, on a connection.
  void Send(const std::string& word, rdma_ud_param* to = nullptr) {
    word.copy(bytes_.data(), word.size());
    ibv_ah* address = to == nullptr ? nullptr : ibv_create_ah(id_->pd, &to->ah_attr);
    Must(to == nullptr || address != nullptr, "ibv_create_ah");
    Must((to == nullptr ? rdma_post_send(id_, {}, &bytes_, word.size(), region_, 0)
                        : rdma_post_ud_send(id_, {}, &bytes_, word.size(), region_, 0, address,
                                            to->qp_num)) == 0,
         "send");
    EXPECT_EQ(Completion(id_->send_cq).status, IBV_WC_SUCCESS);
    if (address != nullptr) ibv_destroy_ah(address);
  }

  std::string Read() {
    const ibv_wc completion = Completion(id_->recv_cq);
    Must(completion.status == IBV_WC_SUCCESS, "the receive failed");
    const size_t header = id_->qp_type == IBV_QPT_UD ? sizeof(ibv_grh) : 0;
    return {bytes_.data() + header, completion.byte_len - header};
  }

 private:
  rdma_cm_id* id_;
  std::array<char, 64> bytes_ = {};
  ibv_mr* region_;
};

constexpr size_t kTokenOffset = 32;

// A message as message.h describes it, from QP 0x010203 at 127.0.0.1, with an MTU of 1024.
std::string Datagram(char type, const std::string& token, const std::string& private_data) {
  using namespace std::string_literals;
  return "MRCM\1"s + type + '\0' + static_cast<char>(private_data.size()) + "\0\1\2\3\0\0\0\0"s +
         "\0\0\0\0\0\0\0\0\0\0\xff\xff\x7f\0\0\1"s + token + Padded("\0\0\3"s, 12) + private_data;
}

std::string LookupOf(const std::string& token) {
  return Datagram(8, token, Padded(token, kLookupData));
}

class CmLookup : public testing::Test {
 protected:
  Side server_{RDMA_PS_UDP};
  Side client_{RDMA_PS_UDP};
};

TEST_F(CmLookup, AQpIsReadyAsSoonAsItIsMade) {
  rdma_cm_id* id = server_.Bind();
  EXPECT_EQ(id->ps, RDMA_PS_UDP);
  EXPECT_EQ(id->qp_type, IBV_QPT_UD);
  server_.AddQp(id);
  EXPECT_EQ(Query(id->qp).qp_state, IBV_QPS_RTS);
  EXPECT_EQ(Query(id->qp).qkey, RDMA_UDP_QKEY);

  ibv_qp_attr attr = {};
  attr.qp_state = IBV_QPS_INIT;
  int mask = 0;
  ASSERT_EQ(rdma_init_qp_attr(id, &attr, &mask), 0);
  EXPECT_EQ(mask, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  EXPECT_EQ(attr.qkey, RDMA_UDP_QKEY);
}

TEST_F(CmLookup, AQpMustBeOfTheIdsType) {
  Side connected;
  ibv_qp_init_attr attr = SmallQp(IBV_QPT_UD);
  EXPECT_EQ(ErrorOf(rdma_create_qp(connected.Bind(), nullptr, &attr)), EINVAL);
  attr = SmallQp(IBV_QPT_RC);
  EXPECT_EQ(ErrorOf(rdma_create_qp(server_.Bind(), nullptr, &attr)), EINVAL);
}

TEST_F(CmLookup, TheAnswerLeadsToTheServersQp) {
  for (const char* host : {"127.0.0.1", "127.0.0.5"}) {
    rdma_cm_id* listener = server_.Listen("0.0.0.0");
    rdma_cm_id* active = client_.Resolve(PortOf(listener), host);
    uint8_t tos = 0x60;
    ASSERT_EQ(rdma_set_option(active, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, 1), 0);
    client_.AddQp(active);
    ASSERT_EQ(rdma_connect(active, nullptr), 0);
    rdma_cm_id* passive = server_.Accept();
    EXPECT_EQ(passive->qp_type, IBV_QPT_UD);
    EXPECT_EQ(rdma_get_dst_port(passive), rdma_get_src_port(active));

    Heard answer = client_.Await(RDMA_CM_EVENT_ESTABLISHED);
    EXPECT_EQ(answer.ud.qp_num, passive->qp->qp_num);
    EXPECT_EQ(answer.ud.qkey, RDMA_UDP_QKEY);
    EXPECT_EQ(answer.ud.ah_attr.grh.traffic_class, tos);
    Letter received(passive);
    received.Expect();
    Letter(active).Send("ping", &answer.ud);
    EXPECT_EQ(received.Read(), "ping");

    // There is no connection, so neither end hears any more.
    EXPECT_EQ(rdma_disconnect(active), 0);
    EXPECT_EQ(Query(active->qp).qp_state, IBV_QPS_ERR);
    EXPECT_FALSE(server_.HasEvent());
    EXPECT_FALSE(client_.HasEvent());
  }
}

TEST_F(CmLookup, PrivateDataHasTheLimitsOfRoce) {
  rdma_cm_id* active = client_.Resolve(PortOf(server_.Listen()));
  const std::string question(kLookupData + 1, 'q');
  rdma_conn_param param = Param(question);
  EXPECT_EQ(ErrorOf(rdma_connect(active, &param)), EINVAL);
  --param.private_data_len;
  ASSERT_EQ(rdma_connect(active, &param), 0);
  const Heard request = server_.Await(RDMA_CM_EVENT_CONNECT_REQUEST);
  EXPECT_EQ(request.private_data, question.substr(1));

  const std::string answer(kAnswerData + 1, 'a');
  param = Param(answer);
  param.qp_num = 4711;
  EXPECT_EQ(ErrorOf(rdma_reject(request.id, answer.data(), answer.size())), EINVAL);
  EXPECT_EQ(ErrorOf(rdma_accept(request.id, &param)), EINVAL);
  --param.private_data_len;
  ASSERT_EQ(rdma_accept(request.id, &param), 0);
  EXPECT_EQ(ErrorOf(rdma_accept(request.id, &param)), EINVAL);
  const Heard heard = client_.Await(RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(heard.private_data, answer.substr(1));
  EXPECT_EQ(heard.ud.qp_num, 4711U);
}

TEST_F(CmLookup, ARefusalMakesThePeerUnreachable) {
  rdma_cm_id* listener = server_.Listen();
  const uint16_t port = PortOf(listener);
  client_.Connect(port);
  ASSERT_EQ(rdma_reject(server_.Await(RDMA_CM_EVENT_CONNECT_REQUEST).id, "no", 2), 0);
  const Heard heard = client_.Await(RDMA_CM_EVENT_UNREACHABLE);
  EXPECT_EQ(heard.status, kLookupRejected);
  EXPECT_EQ(heard.private_data, Padded("no", kAnswerData));

  client_.Connect(port);
  server_.Destroy(server_.Await(RDMA_CM_EVENT_CONNECT_REQUEST).id);
  EXPECT_EQ(client_.Await(RDMA_CM_EVENT_UNREACHABLE).status, kLookupRejected);

  client_.Connect(port);
  ASSERT_TRUE(test::IsReadable(server_.channel()->fd, kPatience));
  server_.Destroy(listener);
  EXPECT_EQ(client_.Await(RDMA_CM_EVENT_UNREACHABLE).status, kLookupRejected);
}

TEST_F(CmLookup, APortThatNobodyHasIsUnreachable) {
  // The socket keeps the number from others, but only on its own address.
  const Udp elsewhere;
  client_.Connect(elsewhere.port(), "127.0.0.5");
  EXPECT_EQ(client_.Await(RDMA_CM_EVENT_UNREACHABLE).status, kNoService);
}

TEST_F(CmLookup, ARequestOutlivesItsListener) {
  rdma_cm_id* listener = server_.Listen();
  const uint16_t port = PortOf(listener);
  client_.Connect(port);
  rdma_cm_id* passive = server_.Await(RDMA_CM_EVENT_CONNECT_REQUEST).id;
  server_.Destroy(listener);
  client_.Connect(port);
  EXPECT_EQ(client_.Await(RDMA_CM_EVENT_UNREACHABLE).status, kNoService);

  server_.AddQp(passive);
  ASSERT_EQ(rdma_accept(passive, nullptr), 0);
  client_.Await(RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(ErrorOf(rdma_bind_addr(server_.NewId(), At("127.0.0.1", port).get())), 0);
}

TEST_F(CmLookup, RequestsWaitForListeningAndForRoomInTheBacklog) {
  rdma_cm_id* listener = server_.Bind();
  for (int i = 0; i < 3; ++i) client_.Connect(PortOf(listener));
  ASSERT_EQ(rdma_listen(listener, 1), 0);
  for (int i = 0; i < 3; ++i) {
    server_.Accept();
    client_.Await(RDMA_CM_EVENT_ESTABLISHED);
  }
  EXPECT_FALSE(server_.HasEvent());
}

TEST_F(CmLookup, OneNumberServesInBothPortSpacesAtOnce) {
  Pair pair;
  rdma_cm_id* listener = server_.NewId();
  // Some other program may have a number in UDP that is free in TCP.
  while (rdma_bind_addr(listener, At("127.0.0.1", PortOf(pair.listener)).get()) != 0) {
    ASSERT_EQ(errno, EADDRINUSE);
    pair.listener = pair.server.Listen();
  }
  ASSERT_EQ(rdma_listen(listener, 0), 0);
  EXPECT_EQ(ErrorOf(rdma_bind_addr(server_.NewId(), rdma_get_local_addr(listener))), EADDRINUSE);

  client_.Connect(PortOf(listener));
  pair.client.Connect(PortOf(listener));
  EXPECT_EQ(server_.Accept()->ps, RDMA_PS_UDP);
  EXPECT_EQ(pair.server.Accept()->ps, RDMA_PS_TCP);
  client_.Await(RDMA_CM_EVENT_ESTABLISHED);
  pair.client.Await(RDMA_CM_EVENT_ESTABLISHED);
}

TEST_F(CmLookup, IdsShareAPortOnlyWhileNoneListens) {
  const auto bind_shared = [&](rdma_cm_id* id, uint16_t port) {
    int on = 1;
    rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &on, sizeof(on));
    return ErrorOf(rdma_bind_addr(id, At("127.0.0.1", port).get()));
  };
  rdma_cm_id* first = server_.NewId();
  rdma_cm_id* second = server_.NewId();
  ASSERT_EQ(bind_shared(first, 0), 0);
  ASSERT_EQ(bind_shared(second, PortOf(first)), 0);
  EXPECT_EQ(ErrorOf(rdma_listen(first, 0)), EADDRINUSE);
  server_.Destroy(second);
  ASSERT_EQ(rdma_listen(first, 0), 0);
  EXPECT_EQ(bind_shared(server_.NewId(), PortOf(first)), EADDRINUSE);
  client_.Connect(PortOf(first));
  server_.Accept();
  client_.Await(RDMA_CM_EVENT_ESTABLISHED);
}

TEST_F(CmLookup, ALostLookupIsRepeatedAndOnlyItsOwnAnswerCounts) {
  const Udp peer;
  const uint16_t port = PortOf(client_.Connect(peer.port()));
  const std::string lookup = peer.Read();
  EXPECT_EQ(peer.Read(), lookup);
  const std::string token = lookup.substr(kTokenOffset, 8);
  for (const std::string& bytes : {std::string("noise"), lookup, Datagram(9, "another!", "wrong"),
                                   Datagram(9, token, "right"), Datagram(9, token, "again")}) {
    peer.Write(port, bytes);
  }
  const Heard heard = client_.Await(RDMA_CM_EVENT_ESTABLISHED);
  EXPECT_EQ(heard.private_data, Padded("right", kAnswerData));
  EXPECT_EQ(heard.ud.qp_num, 0x010203U);
  EXPECT_FALSE(client_.HasEvent());
}

TEST_F(CmLookup, TheProgramHearsOfARepeatedLookupOnceAndEachRepeatIsAnswered) {
  const Udp peer;
  const uint16_t port = PortOf(server_.Listen());
  const std::string first = LookupOf("11111111");
  for (const std::string& bytes :
       {std::string(), Datagram(8, "unpadded", "hi"), LookupOf("too long") + std::string(99, 'x'),
        Datagram(9, "answer!!", ""), first, first, LookupOf("22222222")}) {
    peer.Write(port, bytes);
  }
  const Heard request = server_.Await(RDMA_CM_EVENT_CONNECT_REQUEST);
  EXPECT_STREQ(request.private_data.c_str(), "11111111");
  EXPECT_STREQ(server_.Await(RDMA_CM_EVENT_CONNECT_REQUEST).private_data.c_str(), "22222222");

  server_.AddQp(request.id);
  ASSERT_EQ(rdma_accept(request.id, nullptr), 0);
  const std::string answer = peer.Read();
  EXPECT_EQ(answer.substr(kTokenOffset, 8), "11111111");
  server_.Destroy(request.id);
  peer.Write(port, first);
  EXPECT_EQ(peer.Read(), answer);
  EXPECT_FALSE(server_.HasEvent());
}

TEST(CmEndpoint, CarriesEachTypeOfQpThatItsPortSpaceAllows) {
  for (const auto& [space, type] : {std::pair(RDMA_PS_UDP, IBV_QPT_UD),
                                    {RDMA_PS_IB, IBV_QPT_UD},
                                    {RDMA_PS_IB, IBV_QPT_UC},
                                    {RDMA_PS_IB, IBV_QPT_RC}}) {
    SCOPED_TRACE(type);
    const OwnedId listener = EndpointOf(space, type);
    ASSERT_NE(listener, nullptr);
    const OwnedId active = EndpointOf(space, type, PortOf(listener.get()));
    ASSERT_NE(active, nullptr);
    EXPECT_EQ(active->qp->qp_type, type);
    std::jthread client([&] {
      ASSERT_EQ(rdma_connect(active.get(), nullptr), 0);
      const bool datagrams = active->qp_type == IBV_QPT_UD;
      Letter(active.get()).Send("ping", datagrams ? &active->event->param.ud : nullptr);
    });
    const OwnedId passive = NextRequest(listener);
    Letter received(passive.get());
    received.Expect();
    ASSERT_EQ(rdma_accept(passive.get(), nullptr), 0);
    EXPECT_EQ(received.Read(), "ping");
    client.join();
  }
}

TEST(CmEndpoint, RefusesAnotherTypeOfQp) {
  EXPECT_EQ(EndpointOf(RDMA_PS_TCP, IBV_QPT_UC), nullptr);
  EXPECT_EQ(errno, EINVAL);
  EXPECT_EQ(EndpointOf(RDMA_PS_IB, IBV_QPT_XRC_RECV), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);

  Side server;
  const OwnedId active = EndpointOf(RDMA_PS_IB, IBV_QPT_UC, PortOf(server.Listen()));
  EXPECT_EQ(ErrorOf(rdma_connect(active.get(), nullptr)), ECONNREFUSED);
  EXPECT_FALSE(server.HasEvent());
}

}  // namespace
}  // namespace metaroce::cm_test
