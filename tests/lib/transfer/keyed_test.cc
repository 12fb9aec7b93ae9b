#include <string>

#include "fixture.h"
#include "tests/support/key_file.h"
#include "tests/support/tcp_relay.h"

namespace metaroce::transfer {
namespace {

Config ConfigWithKey(const std::string& key_file) {
  Config config = TestConfig();
  config.psp_key_file = key_file;
  return config;
}

TEST(TransferWithKey, MovesDataAndShowsNoNameOnTcp) {
  const test::KeyFile key;
  const Bytes data = Pattern(kMiB, 1);
  Bytes target(kMiB);
  Endpoint server = OpenServer(ConfigWithKey(key.path()));
  ASSERT_OK(server.Expose("kv", target, kWritable));
  Endpoint client = OpenClient(ConfigWithKey(key.path()));
  test::TcpRelay relay(*server.port());
  const Peer peer = client.Connect(Loopback(relay.port()), kForever).value();
  ASSERT_OK(Result(peer.Write(data, "kv", {.notify = "done"})));
  EXPECT_EQ(NextMessage(server), "done");
  EXPECT_TRUE(target == data);
  EXPECT_GT(server.counters().psp_associations, 0);

  const test::TcpRelay::Recording& recording = relay.Finish();
  ASSERT_THAT(server.address(), testing::HasSubstr("process "));
  EXPECT_FALSE(recording.Has("process "));
  // A replay gets the greeting alone.
  EXPECT_EQ(test::SendToTcpPort(*server.port(), recording.from_client).size(), 32);
}

TEST(TransferWithKey, AnEndpointKeepsItsKeyWhenTheFileHasGone) {
  std::optional<test::KeyFile> key(std::in_place);
  // Without planes, each opens a device only as they meet.
  const Config config = {.psp_key_file = key->path()};
  Endpoint server = Endpoint::Open({.port = 0, .config = config}).value();
  Endpoint client = OpenClient(config);
  key.reset();
  const absl::StatusOr<Peer> peer = client.Connect(Loopback(*server.port()), kForever);
  EXPECT_TRUE(peer.ok()) << peer.status();
}

TEST(TransferWithKey, OtherKeysFailAtOnceByPortAndByAddress) {
  const test::KeyFile key;
  const test::KeyFile other('b');
  for (const auto& [servers, clients] :
       {std::pair(key.path(), other.path()), {key.path(), ""}, {"", key.path()}}) {
    Endpoint server = OpenServer(ConfigWithKey(servers));
    Endpoint client = OpenClient(ConfigWithKey(clients));
    EXPECT_THAT(client.Connect(Loopback(*server.port()), kForever).status(),
                IsError(StatusCode::kPermissionDenied, "psp_key_file"));
    EXPECT_THAT(client.Join(server.address(), kForever).status(),
                IsError(StatusCode::kPermissionDenied, "psp_key_file"));
    EXPECT_TRUE(server.peers().empty());
  }
}

}  // namespace
}  // namespace metaroce::transfer
