#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <functional>

#include "fixture.h"
#include "tests/support/process.h"

namespace metaroce::transfer {
namespace {

// A process that runs until it is killed. It starts once `body` has called `ready`.
class OtherProcess {
 public:
  using Ready = std::function<void(const std::string& output)>;

  explicit OtherProcess(const std::function<void(const Ready&)>& body) {
    std::array<int, 2> ends = {};
    EXPECT_EQ(pipe(ends.data()), 0);
    id_ = test::ForkToRun();
    if (id_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      body([&](const std::string& output) {
        if (write(ends[1], output.data(), output.size()) <= 0) _exit(1);
        while (true) pause();
      });
      _exit(1);
    }
    close(ends[1]);
    output_.resize(1024);
    output_.resize(std::max<ssize_t>(0, read(ends[0], output_.data(), output_.size())));
    close(ends[0]);
  }
  OtherProcess(const OtherProcess&) = delete;
  OtherProcess& operator=(const OtherProcess&) = delete;
  ~OtherProcess() {
    kill(id_, SIGKILL);
    test::AwaitEnd(id_);
  }

  pid_t id() const { return id_; }
  const std::string& output() const { return output_; }

 private:
  pid_t id_;
  std::string output_;
};

// Its output is its port, or with `by_address` its address.
auto Serving(uint64_t seed, uint16_t port, bool by_address = false) {
  return [=](const OtherProcess::Ready& ready) {
    const Bytes weights = Pattern(kMiB, seed);
    Endpoint server = OpenServer(TestConfig(), port);
    server.Expose("w", weights).IgnoreError();
    ready(by_address ? server.address() : absl::StrCat(*server.port()));
  };
}

TEST(TransferProcesses, ADeadServerFailsWhatIsPendingAndItsSuccessorServes) {
  Bytes copy(kMiB);
  std::optional<OtherProcess> server(Serving(1, 0));
  const uint16_t port = std::stoi(server->output());
  Endpoint client = OpenClient();
  const Peer peer = client.Connect(Loopback(port), kForever).value();
  const Batch moving = peer.Read("w", copy, Endless());
  const Batch waiting = peer.Notify("after");
  ASSERT_TRUE(test::Eventually([&] { return moving.bytes_moved() > 0; }));

  server.emplace(Serving(2, port));
  EXPECT_THAT(Result(moving), IsError(StatusCode::kUnavailable, Loopback(port)));
  EXPECT_THAT(Result(waiting), IsError(StatusCode::kUnavailable, "connection was lost"));
  const Message report = client.Wait(kForever).value();
  EXPECT_EQ(report.peer, peer);
  EXPECT_THAT(report.data.status(), IsError(StatusCode::kUnavailable, "connection was lost"));

  ASSERT_OK(Result(client.Connect(Loopback(port), kForever)->Read("w", copy)));
  EXPECT_TRUE(copy == Pattern(kMiB, 2));
  EXPECT_THAT(Result(peer.Read("w", copy)), IsError(StatusCode::kUnavailable, "was lost"));
}

TEST(TransferProcesses, ADeadClientIsReportedAfterItsMessages) {
  Endpoint server = OpenServer();
  const uint16_t port = *server.port();
  std::optional<OtherProcess> client([&](const OtherProcess::Ready& ready) {
    Endpoint own = OpenClient();
    if (Result(own.Connect(Loopback(port), kForever)->Notify("hello")).ok()) ready("sent");
  });
  const std::string name = absl::StrCat("process ", client->id());
  client.reset();
  EXPECT_EQ(NextMessage(server), "hello");
  EXPECT_THAT(server.Wait(kForever)->data.status(), IsError(StatusCode::kUnavailable, name));
  EXPECT_THAT(server.peers(), testing::IsEmpty());
}

TEST(TransferProcesses, ASilentPeerIsReportedThoughNothingIsPending) {
  const OtherProcess server(Serving(1, 0, /*by_address=*/true));
  Config config = TestConfig();
  config.transport.timeout = std::chrono::seconds(2);
  Endpoint client = OpenClient(config);
  const Peer peer = client.Join(server.output(), kForever).value();
  kill(server.id(), SIGSTOP);
  EXPECT_THAT(client.Wait(kForever)->data.status(), IsError(StatusCode::kUnavailable, "was lost"));
}

TEST(TransferProcesses, ClosingALostPeerTakesBackItsReport) {
  std::optional<OtherProcess> server(Serving(1, 0, /*by_address=*/true));
  Endpoint client = OpenClient();
  const Peer peer = client.Join(server->output(), kForever).value();
  server.reset();
  ASSERT_TRUE(test::Eventually([&] { return !peer.status().ok(); }));
  peer.Close();
  EXPECT_THAT(client.Wait().status(), IsError(StatusCode::kFailedPrecondition, "no peer"));
}

TEST(TransferProcesses, TheAddressOfAnEndedProcessFailsWithoutWaitingOutTheTimeout) {
  Endpoint client = OpenClient();
  std::optional<OtherProcess> server(Serving(1, 0, /*by_address=*/true));
  const std::string old_address = server->output();
  server.reset();
  EXPECT_THAT(client.Join(old_address, kForever).status(),
              IsError(StatusCode::kUnavailable, "was lost"));
  server.emplace(Serving(2, 0, /*by_address=*/true));
  EXPECT_THAT(client.Join(old_address, kForever).status(),
              IsError(StatusCode::kUnavailable, "was lost"));
  EXPECT_OK(client.Join(server->output(), kForever).status());
}

TEST(TransferProcesses, AForkedChildHarmsNothing) {
  const Bytes weights = Pattern(kMiB, 3);
  Bytes copy(kMiB);
  std::optional<Pair> pair(std::in_place);
  ASSERT_OK(pair->server.Expose("w", weights));
  ASSERT_OK(Result(pair->peer.Read("w", copy)));
  std::optional<Batch> batch = pair->peer.Notify("before");
  const uint16_t port = *pair->server.port();

  EXPECT_TRUE(test::InChild([&] {
    const auto refused = IsError(StatusCode::kFailedPrecondition, "fork");
    EXPECT_THAT(Result(*batch), refused);
    EXPECT_THAT(Result(pair->peer.Read("w", copy)), refused);
    EXPECT_THAT(pair->server.Withdraw("w"), refused);
    EXPECT_THAT(pair->server.Wait().status(), refused);
    pair->peer.Close();
    pair->client.Abort();
    batch.reset();
    pair.reset();

    Bytes own(kMiB);
    EXPECT_OK(Result(OpenClient().Connect(Loopback(port), kForever)->Read("w", own)));
  }));
  EXPECT_OK(Result(*batch));
  EXPECT_OK(Result(pair->peer.Read("w", copy)));
  EXPECT_EQ(NextMessage(pair->server), "before");
  EXPECT_THAT(pair->server.Wait(Duration::zero()).status(),
              IsError(StatusCode::kDeadlineExceeded, ""));
}

}  // namespace
}  // namespace metaroce::transfer
