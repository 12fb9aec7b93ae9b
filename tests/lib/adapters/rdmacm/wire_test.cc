// The messages of message.h, with the test as the peer or between the two ends.

#include <gtest/gtest.h>

#include <random>
#include <string>
#include <utility>
#include <vector>

#include "fixture.h"

namespace metaroce::cm_test {
namespace {

using namespace std::string_literals;

constexpr size_t kPrefixBytes = 8;
constexpr size_t kFixedBytes = 52;
constexpr size_t kBackupBytes = 18;
constexpr char kReply = 2;
constexpr char kReady = 3;

std::string Request() {
  return "MRCM\1\1\0\2"                            // Version, type, no backups, 2 private bytes.
         "\0\xfe\x34\x56"                          // QP number
         "\0\x0a\x0b\x0c"                          // PSN
         "\0\0\0\0\0\0\0\0\0\0\xff\xff\x7f\0\0\1"  // GID
         "\1\2\3\4\5\6\7\x08"                      // Token
         "\0\0"                                    // Reason
         "\3\4\2\6\5\x12\x20\1\0\0"                // From the MTU on.
         "hi"s;
}

std::string Bare(char type) { return "MRCM\1"s + type + std::string(kFixedBytes - 6, '\0'); }

std::string With(std::string message, size_t offset, char byte) {
  message[offset] = byte;
  return message;
}

std::string ReadMessage(const Tcp& from) {
  const std::string prefix = from.Read(kPrefixBytes);
  const size_t variable = prefix.at(6) * kBackupBytes + static_cast<uint8_t>(prefix.at(7));
  return prefix + from.Read(kFixedBytes - kPrefixBytes + variable);
}

TEST(CmWire, ARequestIsReadAsDocumentedHoweverItIsCutUp) {
  Side server;
  const Tcp peer = Tcp::To(PortOf(server.Listen()));
  for (const char byte : Request()) peer.Write({byte});
  const Heard request = server.Await(RDMA_CM_EVENT_CONNECT_REQUEST);
  EXPECT_STREQ(request.private_data.c_str(), "hi");
  EXPECT_EQ(request.param.qp_num, 0xfe3456U);
  EXPECT_EQ(request.param.initiator_depth, 4);
  EXPECT_EQ(request.param.responder_resources, 2);
  EXPECT_EQ(request.param.retry_count, 6);
  EXPECT_EQ(request.param.rnr_retry_count, 5);
  EXPECT_EQ(request.param.flow_control, 1);

  ibv_qp_attr attr = {};
  attr.qp_state = IBV_QPS_RTR;
  int mask = 0;
  ASSERT_EQ(rdma_init_qp_attr(request.id, &attr, &mask), 0);
  EXPECT_EQ(attr.rq_psn, 0x0a0b0cU);
  EXPECT_EQ(attr.path_mtu, IBV_MTU_1024);
  EXPECT_EQ(attr.ah_attr.grh.traffic_class, 0x20);
  EXPECT_EQ(attr.ah_attr.grh.dgid.raw[12], 127);

  ASSERT_EQ(rdma_reject(request.id, "no", 2), 0);
  EXPECT_EQ(peer.Read(1000),
            "MRCM\1\4\0\2"s + std::string(32, '\0') + "\0\x1c"s + std::string(10, '\0') + "no");
}

TEST(CmWire, AListenerDropsWhatIsNoRequestAndCarriesOn) {
  Side server;
  const uint16_t port = PortOf(server.Listen("127.0.0.1", 1));
  const Tcp silent = Tcp::To(port);
  const std::vector<std::pair<size_t, char>> faults = {
      {0, 'm'}, {4, 2},  {5, 0},  {5, kReply}, {5, 8},  {6, 17}, {7, 57},
      {8, 1},   {12, 1}, {42, 0}, {42, 7},     {45, 8}, {46, 8}, {47, 32}};
  for (const auto& [offset, byte] : faults) {
    const Tcp peer = Tcp::To(port);
    peer.Write(With(Request(), offset, byte));
    EXPECT_EQ(peer.Read(1), "") << offset;
  }
  EXPECT_FALSE(server.HasEvent());
  Side client;
  client.Connect(port);
  server.Accept();
  client.Await(RDMA_CM_EVENT_ESTABLISHED);
}

TEST(CmWire, AnyBytesAfterARequestEndInOneEvent) {
  Side server;
  const uint16_t port = PortOf(server.Listen());
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    Tcp peer = Tcp::To(port);
    peer.Write(Request());
    rdma_cm_id* id = server.Await(RDMA_CM_EVENT_CONNECT_REQUEST).id;
    std::string bytes = Bare(random() % 9);
    for (int i = random() % 3; i > 0; --i) {
      const size_t offset = random() % bytes.size();
      bytes[offset] = random();
    }
    peer.Write(bytes);
    peer.Reset();
    ASSERT_EQ(server.Await(RDMA_CM_EVENT_REJECTED).status, kTimedOut);
    ASSERT_FALSE(server.HasEvent());
    server.Destroy(id);
  }
}

TEST(CmWire, AnotherServiceOnThePortIsAConnectError) {
  const Tcp service = Tcp::Bound();
  service.Listen();
  for (const std::string& answer : {"220 ready for mail\r\n"s, Bare(kReady), Bare(kReply)}) {
    Side client;
    client.Connect(service.port());
    const Tcp peer = service.Accept();
    peer.Write(answer);
    EXPECT_EQ(client.Await(RDMA_CM_EVENT_CONNECT_ERROR).status, -EPROTO);
  }
}

// The two ends get what they would if the plane under their TCP connection had failed.
TEST(CmWire, AConnectionOutlivesItsStreamAndStillGetsTheDisconnection) {
  Side server;
  Side client;
  const Tcp relay = Tcp::Bound();
  relay.Listen();
  rdma_cm_id* active = client.Connect(relay.port());
  Tcp to_client = relay.Accept();
  Tcp to_server = Tcp::To(PortOf(server.Listen()));
  to_server.Write(ReadMessage(to_client));
  rdma_cm_id* passive = server.Accept();
  to_client.Write(ReadMessage(to_server));
  client.Await(RDMA_CM_EVENT_ESTABLISHED);
  to_server.Write(ReadMessage(to_client));
  server.Await(RDMA_CM_EVENT_ESTABLISHED);
  to_client.Reset();
  to_server.Reset();

  // The wait for this event is longer than that for a disconnection.
  Pair other;
  ASSERT_EQ(rdma_disconnect(other.active), 0);
  other.client.Await(RDMA_CM_EVENT_DISCONNECTED);
  other.client.Await(RDMA_CM_EVENT_TIMEWAIT_EXIT);
  EXPECT_FALSE(client.HasEvent());
  EXPECT_FALSE(server.HasEvent());

  ASSERT_EQ(rdma_disconnect(active), 0);
  EXPECT_EQ(server.Await(RDMA_CM_EVENT_DISCONNECTED).id, passive);
  EXPECT_EQ(client.Await(RDMA_CM_EVENT_DISCONNECTED).status, 0);
}

}  // namespace
}  // namespace metaroce::cm_test
