#include "metaroce/channel.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/resource.h>

#include <array>
#include <chrono>
#include <csignal>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/net/socket.h"
#include "base/unique_fd.h"
#include "tests/support/descriptors.h"

namespace metaroce {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using absl::StatusCode;

constexpr char kLoopback[] = "127.0.0.1";

MATCHER_P2(Fails, code, words, "") {
  return arg.code() == code &&
         testing::Value(std::string(arg.message()), testing::HasSubstr(words));
}

// A bare socket on loopback. It holds its port without listening, or plays a peer byte by byte.
class RawSocket {
 public:
  RawSocket() {
    const int on = 1;
    setsockopt(fd_.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    socklen_t size = sizeof(address_);
    EXPECT_EQ(bind(fd_.get(), reinterpret_cast<sockaddr*>(&address_), size), 0);
    EXPECT_EQ(getsockname(fd_.get(), reinterpret_cast<sockaddr*>(&address_), &size), 0);
  }

  uint16_t port() const { return ntohs(address_.sin_port); }

  Channel ConnectToNewChannel() {
    Listener listener = Listener::Open(kLoopback, 0).value();
    ConnectTo(listener);
    return listener.Accept().value();
  }

  void ConnectTo(const Listener& listener) {
    const sockaddr_in to = Loopback(listener.port());
    EXPECT_EQ(connect(fd_.get(), reinterpret_cast<const sockaddr*>(&to), sizeof(to)), 0);
  }

  int SegmentBytes() const { return GetOption(fd_, IPPROTO_TCP, TCP_MAXSEG); }

  void Write(const std::string& bytes) {
    EXPECT_EQ(send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
  }

  std::string Read(size_t size) {
    std::string bytes(size, '\0');
    EXPECT_EQ(recv(fd_.get(), bytes.data(), size, MSG_WAITALL), std::ssize(bytes));
    return bytes;
  }

 private:
  static sockaddr_in Loopback(uint16_t port) {
    return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  }

  UniqueFd fd_{socket(AF_INET, SOCK_STREAM, 0)};
  sockaddr_in address_ = Loopback(0);
};

struct Pair {
  explicit Pair(const std::string& listen_on = kLoopback, const std::string& connect_to = kLoopback)
      : listener(Listener::Open(listen_on, 0).value()),
        client(Channel::Connect(connect_to, listener.port()).value()),
        server(listener.Accept().value()) {}

  Listener listener;
  Channel client;
  Channel server;
};

template <typename T>
void Destroy(T& object) {
  const T doomed = std::move(object);
}

TEST(Channel, KeepsMessagesApartAndInOrder) {
  Pair pair;
  const std::string messages[] = {"one", "", "a\0b"s};
  for (const std::string& message : messages) ASSERT_TRUE(pair.client.Send(message).ok());
  for (const std::string& message : messages) EXPECT_EQ(pair.server.Receive().value(), message);
}

TEST(Channel, CarriesTheLargestMessageAndNoLarger) {
  Pair pair;
  std::string message(Channel::kMaxMessageBytes, '\0');
  for (size_t i = 0; i < message.size(); ++i) message[i] = static_cast<char>(i % 251);
  EXPECT_THAT(pair.client.Send(message + "x"),
              Fails(StatusCode::kInvalidArgument, "at most 1048576"));
  const std::jthread sender([&] { EXPECT_TRUE(pair.client.Send(message, Duration::max()).ok()); });
  EXPECT_TRUE(pair.server.Receive(Duration::max()).value() == message);
}

TEST(Channel, ExchangesAddressesAndBuffers) {
  Pair pair;
  const auto run = [](Channel& channel, uint32_t us, uint32_t them) {
    const auto address = [](uint32_t n) {
      return Address{.provider = "udp", .planes = {{.port = n}}, .qp_number = n, .mtu = 4096};
    };
    const auto buffer = [](uint32_t n) { return RemoteBuffer{~uint64_t{n}, uint64_t{n} << 40, n}; };
    EXPECT_EQ(channel.Exchange(address(us)).value(), address(them));
    EXPECT_EQ(channel.Exchange(buffer(us)).value(), buffer(them));
    EXPECT_TRUE(channel.Barrier().ok());
  };
  const std::jthread other([&] { run(pair.client, 1, 2); });
  run(pair.server, 2, 1);
}

TEST(Channel, CountsARepeatedBarrierOnce) {
  Pair pair;
  for (int i = 0; i < 3; ++i) {
    EXPECT_THAT(pair.client.Barrier(0s), Fails(StatusCode::kDeadlineExceeded, "a barrier"));
  }
  EXPECT_TRUE(pair.server.Barrier().ok());
  EXPECT_TRUE(pair.client.Barrier().ok());
  ASSERT_TRUE(pair.client.Send("next").ok());
  EXPECT_EQ(pair.server.Receive().value(), "next");
}

TEST(Channel, ReportsCallsThatDoNotMatchAndKeepsTheMessage) {
  Pair pair;
  ASSERT_TRUE(pair.client.Send("hello").ok());
  EXPECT_THAT(pair.server.Barrier(),
              Fails(StatusCode::kFailedPrecondition, "sent a message where we expect a barrier"));
  EXPECT_EQ(pair.server.Receive().value(), "hello");
}

TEST(Channel, HasAFixedFrameFormat) {
  RawSocket raw;
  Channel channel = raw.ConnectToNewChannel();
  ASSERT_TRUE(channel.Send("hi").ok());
  EXPECT_EQ(raw.Read(10), "MRC\1\0\0\0\2hi"s);
  raw.Write("MRC\1\2\0\0\25"s + "\0\0\0\0\0\0\0\1\0\0\0\0\0\0\0\2\0\0\0\3?"s);
  EXPECT_EQ(channel.Exchange(RemoteBuffer()).value(), (RemoteBuffer{1, 2, 3}));
}

TEST(Channel, LosesNothingWhenAReceiveTimesOut) {
  RawSocket raw;
  Channel channel = raw.ConnectToNewChannel();
  for (const char byte : "MRC\1\0\0\0\3abc"s) {
    EXPECT_THAT(channel.Receive(1ms).status(),
                Fails(StatusCode::kDeadlineExceeded, channel.peer()));
    raw.Write({byte});
  }
  EXPECT_EQ(channel.Receive().value(), "abc");
  EXPECT_EQ(channel.Receive(Duration::min()).status().code(), StatusCode::kDeadlineExceeded);
}

TEST(Channel, DeliversOnlyWholeMessagesWhenASendTimesOut) {
  Pair pair;
  const std::string message(Channel::kMaxMessageBytes, 'x');
  int sent = 0;
  absl::Status status;
  while (sent < 256 && (status = pair.client.Send(message, 0s)).ok()) ++sent;
  EXPECT_THAT(status, Fails(StatusCode::kDeadlineExceeded, "not receiving"));
  Destroy(pair.client);
  for (int i = 0; i < sent; ++i) EXPECT_TRUE(pair.server.Receive().value() == message);
  EXPECT_EQ(pair.server.Receive().status().code(), StatusCode::kUnavailable);
}

TEST(Channel, NamesAPeerThatHasGoneAfterItsLastMessage) {
  Pair pair;
  ASSERT_TRUE(pair.server.Send("bye").ok());
  Destroy(pair.server);
  const std::string peer = absl::StrCat("127.0.0.1:", pair.listener.port());
  EXPECT_EQ(pair.client.Receive().value(), "bye");
  EXPECT_THAT(pair.client.Receive().status(), Fails(StatusCode::kUnavailable, peer));

  // The first failure is a reset, and the second would raise SIGPIPE.
  const std::string message(Channel::kMaxMessageBytes, 'x');
  for (int i = 0; i < 256 && pair.client.Send(message).ok();) ++i;
  EXPECT_THAT(pair.client.Send(message), Fails(StatusCode::kUnavailable, peer));
}

TEST(Channel, ExplainsAPeerThatItCannotUnderstand) {
  const std::pair<std::string, std::string> cases[] = {
      {"SSH-2.0-OpenSSH\r\n", "is not a metaroce peer"},
      {"\n", "is not a metaroce peer"},
      {"MRC\2", "another version"},
      {"MRC\1\0\20\0\1"s, "at most 1048576"},
      {"MRC\1\77\0\0\0"s, "an unknown frame"}};
  for (const auto& [bytes, words] : cases) {
    RawSocket raw;
    Channel channel = raw.ConnectToNewChannel();
    raw.Write(bytes);
    EXPECT_THAT(std::string(channel.Receive().status().message()),
                testing::AllOf(testing::HasSubstr(channel.peer()), testing::HasSubstr(words)));
  }
}

TEST(Channel, RefusesAMalformedAddressOrBuffer) {
  RawSocket raw;
  Channel channel = raw.ConnectToNewChannel();
  raw.Write("MRC\1\1\0\0\1?MRC\1\2\0\0\1?"s);
  EXPECT_THAT(channel.Exchange(Address()).status(),
              Fails(StatusCode::kInvalidArgument, channel.peer()));
  EXPECT_THAT(channel.Exchange(RemoteBuffer()).status(),
              Fails(StatusCode::kInvalidArgument, channel.peer()));
}

TEST(Channel, WaitsOnThroughSignals) {
  Pair pair;
  std::signal(SIGUSR1, [](int) {});
  const std::jthread sender([&, receiver = pthread_self()] {
    for (int i = 0; i < 20; ++i) {
      pthread_kill(receiver, SIGUSR1);
      std::this_thread::sleep_for(1ms);
    }
    EXPECT_TRUE(pair.client.Send("late").ok());
  });
  EXPECT_EQ(pair.server.Receive().value(), "late");
}

TEST(Channel, LeavesNoSocketToAChildProcess) {
  const auto count_inherited = [] {
    int count = 0;
    for (int fd = 0; fd < 256; ++fd) count += fcntl(fd, F_GETFD) == 0 ? 1 : 0;
    return count;
  };
  const int before = count_inherited();
  const Pair pair;
  EXPECT_EQ(count_inherited(), before);
}

TEST(Channel, WorksOverIpv6) {
  if (!Listener::Open("::1", 0).ok()) GTEST_SKIP() << "loopback has no IPv6 address";
  const Pair pair("::1", "[::1]");
  EXPECT_EQ(pair.server.local_host(), "::1");
  EXPECT_EQ(pair.client.peer(), absl::StrCat("[::1]:", pair.listener.port()));
}

TEST(Channel, ShowsAMappedAddressAsPlainIpv4) {
  if (!Listener::Open("::1", 0).ok()) GTEST_SKIP() << "loopback has no IPv6 address";
  const Pair pair("::ffff:127.0.0.1", kLoopback);
  EXPECT_EQ(pair.server.local_host(), kLoopback);
  EXPECT_THAT(pair.server.peer(), testing::StartsWith("127.0.0.1:"));
}

TEST(Connect, WaitsForAListenerThatStartsLater) {
  const RawSocket reserved;
  const std::jthread client(
      [&] { EXPECT_TRUE(Channel::Connect(kLoopback, reserved.port(), Duration::max()).ok()); });
  std::this_thread::sleep_for(30ms);
  EXPECT_TRUE(Listener::Open(kLoopback, reserved.port()).value().Accept().ok());
}

TEST(Connect, NamesThePortThatNobodyListensOn) {
  const RawSocket reserved;
  EXPECT_THAT(Channel::Connect(kLoopback, reserved.port(), 30ms).status(),
              Fails(StatusCode::kDeadlineExceeded,
                    absl::StrCat("127.0.0.1:", reserved.port(), " within 30ms")));
}

TEST(Connect, TellsAtOnceThatAPeerIsNotListeningIfItShouldBe) {
  const RawSocket reserved;
  EXPECT_THAT(Channel::ConnectToListening(kLoopback, reserved.port(), Duration::max()).status(),
              Fails(StatusCode::kNotFound, absl::StrCat("127.0.0.1:", reserved.port())));
  const Listener listener = Listener::Open(kLoopback, reserved.port()).value();
  EXPECT_TRUE(Channel::ConnectToListening(kLoopback, reserved.port()).ok());
}

TEST(Connect, RefusesAMalformedHostOrPortWithoutLookingItUp) {
  for (const char* host : {"", "127.0.0.999", "127.1", "127.0.0.1:1", "[::1]:1", "127.0.0.1/8"}) {
    EXPECT_THAT(Channel::Connect(host, 0).status(),
                Fails(StatusCode::kInvalidArgument, "is not a host"));
  }
  EXPECT_THAT(Channel::Connect(kLoopback, 0).status(),
              Fails(StatusCode::kInvalidArgument, "1 to 65535"));
}

TEST(Listener, NamesAPortThatIsTaken) {
  const Listener first = Listener::Open(kLoopback, 0).value();
  EXPECT_THAT(Listener::Open(kLoopback, first.port()).status(),
              Fails(StatusCode::kUnavailable, absl::StrCat("127.0.0.1:", first.port())));
}

TEST(Listener, ReopensAPortThatStillHasAConnection) {
  Pair pair;
  const uint16_t port = pair.listener.port();
  Destroy(pair.listener);
  EXPECT_TRUE(Listener::Open(kLoopback, port).ok());
}

TEST(Listener, AsksForSegmentsThatEveryPathCarries) {
  RawSocket raw;
  const Channel channel = raw.ConnectToNewChannel();
  EXPECT_LE(raw.SegmentBytes(), 536);
}

TEST(Listener, PassesOverAllThatSendNoWholeMessage) {
  Listener listener = Listener::Open(kLoopback, 0).value();
  std::vector<RawSocket> staying;
  for (const std::string& bytes : {""s, "GET / HTTP/1.0\r\n\r\n"s, "\26\3\1\2\0\1"s, "MR"s,
                                   "MRCM\1\1\0\0"s, "MRC\1\0\0\0\2?"s, "MRC\1\0\77\0\0"s}) {
    RawSocket leaving;
    for (RawSocket* stray : {&leaving, &staying.emplace_back()}) {
      stray->ConnectTo(listener);
      stray->Write(bytes);
    }
  }
  EXPECT_THAT(listener.AcceptSender(0s).status(), Fails(StatusCode::kDeadlineExceeded, "nobody"));
  Channel client = Channel::Connect(kLoopback, listener.port()).value();
  ASSERT_TRUE(client.Send("hello").ok());
  EXPECT_EQ(listener.AcceptSender().value().Receive().value(), "hello");
}

TEST(Listener, ClosesTheOldestOfTooManySilentClients) {
  Listener listener = Listener::Open(kLoopback, 0).value();
  std::vector<Channel> clients;
  clients.reserve(200);
  while (clients.size() < 200)
    clients.push_back(Channel::Connect(kLoopback, listener.port()).value());
  ASSERT_TRUE(clients.back().Send("last").ok());
  EXPECT_EQ(listener.AcceptSender().value().Receive().value(), "last");
  EXPECT_THAT(clients.front().Receive().status(), Fails(StatusCode::kUnavailable, "closed"));
  ASSERT_TRUE(clients[150].Send("slow").ok());
  EXPECT_EQ(listener.AcceptSender().value().Receive().value(), "slow");
}

TEST(Listener, LeavesMostDescriptorsToTheProgram) {
  rlimit before = {};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
  const rlimit low = {64, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &low), 0);
  Listener listener = Listener::Open(kLoopback, 0).value();
  std::array<RawSocket, 8> silent;
  for (RawSocket& each : silent) each.ConnectTo(listener);
  const int first_free = UniqueFd(dup(STDERR_FILENO)).get();
  EXPECT_FALSE(listener.AcceptSender(0s).ok());
  EXPECT_LE(UniqueFd(dup(STDERR_FILENO)).get(), first_free + 4);
  setrlimit(RLIMIT_NOFILE, &before);
}

TEST(Listener, HandsOverAClientOfAnotherVersionToBeExplained) {
  Listener listener = Listener::Open(kLoopback, 0).value();
  RawSocket raw;
  raw.ConnectTo(listener);
  raw.Write("MRC\2");
  EXPECT_THAT(listener.AcceptSender().value().Receive().status(),
              Fails(StatusCode::kFailedPrecondition, "another version"));
}

TEST(Listener, GivesUpWhenNobodyConnects) {
  Listener listener = Listener::Open(kLoopback, 0).value();
  EXPECT_THAT(listener.Accept(1ms).status(),
              Fails(StatusCode::kDeadlineExceeded, "nobody connected"));
}

TEST(ChannelDescriptors, AFailureForLackOfThemNamesTheLimitAlone) {
  const DescriptorLimit limit(64);
  const TakenDescriptors all;
  for (const char* host : {"127.0.0.1", "localhost"}) {
    const std::string message(Channel::Connect(host, 1).status().message());
    EXPECT_TRUE(message.ends_with("raise the limit with ulimit -n")) << message;
  }
}

}  // namespace
}  // namespace metaroce
