// With the setting psp_key_file. A process reads it once, so each end is a child of the test.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <functional>
#include <string>

#include "fixture.h"
#include "tests/support/key_file.h"
#include "tests/support/process.h"
#include "tests/support/tcp_relay.h"
#include "udp.h"

namespace metaroce::cm_test {
namespace {

class CmWithKey : public testing::Test {
 protected:
  static void With(const std::string& key_file, const std::function<void()>& body) {
    EXPECT_TRUE(test::InChild([&] {
      setenv("METAROCE_PSP_KEY_FILE", key_file.c_str(), 1);
      body();
    }));
  }

  static rdma_cm_id* ConnectWithSecret(Side& client, uint16_t port) {
    rdma_cm_id* id = client.Resolve(port);
    client.AddQp(id);
    const std::string secret = "a secret";
    rdma_conn_param param = Param(secret);
    Must(rdma_connect(id, &param) == 0, "rdma_connect");
    return id;
  }

  test::KeyFile key_;
};

TEST_F(CmWithKey, HidesPrivateDataAndTakesNoRecordedRequest) {
  With(key_.path(), [] {
    Side server;
    Side client;
    const uint16_t port = PortOf(server.Listen());
    test::TcpRelay relay(port);
    ConnectWithSecret(client, relay.port());
    const Heard request = server.Await(RDMA_CM_EVENT_CONNECT_REQUEST);
    EXPECT_THAT(request.private_data, testing::StartsWith("a secret"));
    ASSERT_EQ(rdma_reject(request.id, "a reason", 8), 0);
    EXPECT_THAT(client.Await(RDMA_CM_EVENT_REJECTED).private_data, testing::StartsWith("a reason"));

    const test::TcpRelay::Recording& recording = relay.Finish();
    EXPECT_FALSE(recording.Has("secret") || recording.Has("reason"));
    EXPECT_EQ(test::SendToTcpPort(port, recording.from_client).size(), 32);
    EXPECT_FALSE(server.HasEvent());
    EXPECT_TRUE(Pair().Carries());
  });
}

TEST_F(CmWithKey, ALookupIsHiddenAndARecordedOneReachesNoProgram) {
  With(key_.path(), [] {
    Side server(RDMA_PS_UDP);
    Side client(RDMA_PS_UDP);
    const Udp relay;
    const uint16_t port = PortOf(server.Listen());
    const uint16_t clients_port = PortOf(ConnectWithSecret(client, relay.port()));
    std::vector<std::string> recording;
    while (!server.HasEvent()) {
      uint16_t from = 0;
      const std::string bytes = relay.Read(&from);
      EXPECT_THAT(bytes, testing::Not(testing::HasSubstr("secret")));
      if (from != port) recording.push_back(bytes);
      relay.Write(from == port ? clients_port : port, bytes);
    }
    const Heard request = server.Await(RDMA_CM_EVENT_CONNECT_REQUEST);
    EXPECT_THAT(request.private_data, testing::StartsWith("a secret"));
    ASSERT_EQ(rdma_reject(request.id, nullptr, 0), 0);

    const Udp intruder;
    for (const std::string& bytes : recording) intruder.Write(port, bytes);
    // Only this is answered, with the ids of the keys.
    intruder.Write(port, "MRD\1" + std::string(100, 'x'));
    EXPECT_THAT(intruder.Read(), testing::StartsWith("MRKI"));
    const uint16_t later_port = PortOf(server.Listen());
    for (const std::string& bytes : recording) {
      intruder.Write(later_port, bytes);
      intruder.Read();
    }
    EXPECT_FALSE(server.HasEvent());
  });
}

TEST_F(CmWithKey, OtherKeysFailAtOnceAndReachNoProgram) {
  const test::KeyFile other('b');
  for (const rdma_port_space space : {RDMA_PS_TCP, RDMA_PS_UDP}) {
    for (const auto& keys :
         {std::pair(key_.path(), other.path()), {key_.path(), ""}, {"", key_.path()}}) {
      With(keys.first, [&] {
        Side server(space);
        const uint16_t port = PortOf(server.Listen());
        With(keys.second, [&] {
          Side client(space);
          testing::internal::CaptureStderr();
          ConnectWithSecret(client, port);
          const Heard failure = client.Await(space == RDMA_PS_TCP ? RDMA_CM_EVENT_CONNECT_ERROR
                                                                  : RDMA_CM_EVENT_UNREACHABLE);
          EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("psp_key_file"));
          EXPECT_EQ(failure.status, -EKEYREJECTED);
        });
        EXPECT_FALSE(server.HasEvent());
      });
    }
  }
}

}  // namespace
}  // namespace metaroce::cm_test
