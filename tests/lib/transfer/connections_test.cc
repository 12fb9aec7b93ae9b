#include <future>
#include <memory>
#include <set>

#include "fixture.h"
#include "metaroce/channel.h"

// Threads share the text of an absl::Status, whose count of references is in a library that the
// thread sanitizer cannot see into.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" const char* __tsan_default_suppressions() { return "race:absl::*Status*::Unref\n"; }

namespace metaroce::transfer {
namespace {

TEST(TransferConnections, ManyPeersJoinByOneAddress) {
  constexpr size_t kClients = 6;
  constexpr size_t kPart = 200'000;
  const Bytes data = Pattern(kClients * kPart, 1);
  Bytes cache(data.size());
  Endpoint server = OpenClient();
  EXPECT_EQ(server.port(), std::nullopt);
  ASSERT_OK(server.Expose("kv", cache, kWritable));
  const std::string address = server.address();

  std::vector<std::jthread> clients;
  clients.reserve(kClients);
  for (size_t i = 0; i < kClients; ++i) {
    clients.emplace_back([&, i] {
      Endpoint client = OpenClient();
      const Peer peer = client.Join(address, kForever).value();
      EXPECT_OK(
          Result(peer.Write(data, "kv", {{{{i * kPart, i * kPart, kPart}}}, absl::StrCat(i)})));
    });
  }
  std::set<std::string> messages;
  for (size_t i = 0; i < kClients; ++i) messages.insert(NextMessage(server));
  EXPECT_EQ(messages.size(), kClients);
  EXPECT_TRUE(cache == data);

  clients.clear();
  EXPECT_TRUE(test::Eventually([&] { return server.peers().empty(); }));
  EXPECT_THAT(server.Wait(Duration::zero()).status(), IsError(StatusCode::kDeadlineExceeded, ""));
}

TEST(TransferConnections, NeedsNoPlaneMoreThanAnother) {
  const Bytes weights = Pattern(4 * kMiB, 2);
  for (const uint16_t dead : {0b01, 0b10}) {
    Bytes copy(weights.size());
    Config config = TestConfig();
    config.faults = {.loss = 1, .planes = dead};
    Pair pair(config);
    ASSERT_OK(pair.server.Expose("w", weights));
    ASSERT_OK(Result(pair.peer.Read("w", copy)));
    EXPECT_TRUE(copy == weights);
  }
}

TEST(TransferConnections, TheEndsMayDifferInPlanesAndShards) {
  const Bytes data = Pattern(16 * kMiB, 3);
  Bytes cache(data.size());
  Endpoint server = OpenServer({.threads = 1});
  Endpoint client = OpenClient();
  ASSERT_OK(server.Expose("kv", cache, kWritable));
  ASSERT_OK(Result(ConnectTo(client, server).Write(data, "kv", {.notify = ""})));
  EXPECT_EQ(NextMessage(server), "");
  EXPECT_TRUE(cache == data);
}

TEST(TransferConnections, AnEndpointCanConnectToItself) {
  Endpoint endpoint = OpenServer();
  ASSERT_OK(Result(ConnectTo(endpoint, endpoint).Notify("me")));
  EXPECT_EQ(NextMessage(endpoint), "me");
}

TEST(TransferConnections, ClosingFinishesWhatIsPending) {
  Bytes cache(16 * kMiB);
  Pair pair;
  ASSERT_OK(pair.server.Expose("kv", cache, kWritable));
  pair.peer.Write(std::make_shared<Bytes>(Pattern(cache.size(), 4)), "kv", {.notify = "done"});
  pair.client.Close();
  pair.server.Close();
  EXPECT_EQ(NextMessage(pair.server), "done");
  EXPECT_TRUE(cache == Pattern(cache.size(), 4));
  EXPECT_THAT(Result(pair.peer.Notify("late")), IsError(StatusCode::kFailedPrecondition, "closed"));
  EXPECT_THAT(pair.client.Expose("kv", cache), IsError(StatusCode::kFailedPrecondition, "closed"));
  EXPECT_GT(pair.client.counters().data_packets_sent, cache.size() / 4096);
}

TEST(TransferConnections, APeerThatClosedFailsLaterBatchesButIsNotReported) {
  Pair pair;
  const Peer client = pair.server.peers().at(0);
  pair.peer.Close();
  EXPECT_THAT(Result(client.Notify("late")), IsError(StatusCode::kUnavailable, "peer has closed"));
  EXPECT_THAT(client.List().status(), IsError(StatusCode::kUnavailable, "peer has closed"));
  EXPECT_THAT(pair.server.Wait(Duration::zero()).status(),
              IsError(StatusCode::kDeadlineExceeded, ""));
  EXPECT_OK(Result(ConnectTo(pair.client, pair.server).Notify("again")));
}

TEST(TransferConnections, AbortingCancelsOursAndIsReportedAtThePeer) {
  const Bytes data(kMiB);
  Bytes cache(kMiB);
  Pair pair(ConfigForReusedBytes());
  ASSERT_OK(pair.server.Expose("kv", cache, kWritable));
  ASSERT_OK(Result(pair.peer.Notify("first")));
  const Batch batch = pair.peer.Write(data, "kv", Endless());
  pair.client.Abort();
  EXPECT_THAT(batch.Wait(Duration::zero()), IsError(StatusCode::kCancelled, "closed"));
  EXPECT_EQ(NextMessage(pair.server), "first");
  const Message report = pair.server.Wait(kForever).value();
  EXPECT_THAT(report.data.status(), IsError(StatusCode::kUnavailable, "aborted"));
  EXPECT_EQ(report.peer.status(), report.data.status());
}

TEST(TransferConnections, HandlesMayOutliveTheirEndpoint) {
  Endpoint server = OpenServer();
  std::optional<Endpoint> client = OpenClient();
  const Peer peer = ConnectTo(*client, server);
  const Batch batch = peer.Notify("before");
  client.reset();
  EXPECT_OK(batch.Wait(Duration::zero()));
  EXPECT_THAT(Result(peer.Notify("after")), IsError(StatusCode::kFailedPrecondition, "closed"));
  peer.Close();
}

TEST(TransferConnections, AMistakeInSettingUpNamesItsCause) {
  Endpoint server = OpenServer();
  Endpoint client = OpenClient();
  for (const char* text : {"127.0.0.1", "127.0.0.1:", ":9000", "127.0.0.1:70000", "::1", "[::1]"}) {
    EXPECT_THAT(client.Connect(text).status(),
                IsError(StatusCode::kInvalidArgument, "a host and a port"))
        << text;
  }
  EXPECT_OK(client.Connect(" " + Loopback(*server.port()) + "\r\n", kForever).status());

  const std::string address = server.address();
  EXPECT_THAT(client.Join(address.substr(0, 40)).status(),
              IsError(StatusCode::kInvalidArgument, "cut short"));
  EXPECT_THAT(client.Join("127.0.0.1:9000").status(),
              IsError(StatusCode::kInvalidArgument, "does not come from an endpoint"));
  EXPECT_THAT(Endpoint::Open({.port = server.port(), .host = "127.0.0.1"}).status(),
              IsError(StatusCode::kUnavailable, "cannot listen"));
  EXPECT_THAT(Endpoint::Open({.config = Config{.progress = Progress::kManual}}).status(),
              IsError(StatusCode::kInvalidArgument, "progress"));

  Listener other = Listener::Open("127.0.0.1", 0).value();
  const std::jthread other_program([&] { EXPECT_OK(other.AcceptSender(kForever)->Send("hello")); });
  EXPECT_THAT(client.Connect(Loopback(other.port()), kForever).status(),
              IsError(StatusCode::kUnavailable, "gave no endpoint's address"));
}

TEST(TransferConnections, GivesUpOnPlanesThatCarryNothing) {
  Config config = TestConfig();
  config.faults.loss = 1;
  Endpoint server = OpenServer(config);
  Endpoint client = OpenClient();
  EXPECT_THAT(client.Join(server.address(), std::chrono::milliseconds(100)).status(),
              IsError(StatusCode::kUnavailable, "no answer came from 127.0.0."));
  EXPECT_THAT(server.peers(), testing::IsEmpty());

  auto joining = std::async([&] { return client.Join(server.address(), kForever).status(); });
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  client.Close();
  EXPECT_THAT(std::string(joining.get().message()), testing::HasSubstr("closed"));
}

TEST(TransferConnections, OtherClientsOfItsPortDoNoHarm) {
  Endpoint server = OpenServer();
  const Channel silent = Channel::Connect("127.0.0.1", *server.port()).value();
  EXPECT_FALSE(Channel::Connect("127.0.0.1", *server.port())->Barrier().ok());
  ASSERT_OK(Channel::Connect("127.0.0.1", *server.port())->Send("GET /health"));
  Endpoint client = OpenClient();
  EXPECT_OK(Result(ConnectTo(client, server).Notify("hello")));
}

}  // namespace
}  // namespace metaroce::transfer
