#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstdlib>
#include <future>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/net/unheard_connections.h"
#include "metaroce/channel.h"
#include "tests/support/key_file.h"
#include "tests/support/process.h"
#include "tests/support/tcp_relay.h"

namespace metaroce {
namespace {

using test::kForever;
using testing::HasSubstr;

class KeyedChannel : public testing::Test {
 protected:
  static Channel ConnectWith(const std::string& key_file, uint16_t port) {
    return Channel::Connect("127.0.0.1", port, {.psp_key_file = key_file}).value();
  }
  static Listener ListenWith(const std::string& key_file) {
    return Listener::Open("127.0.0.1", 0, {.psp_key_file = key_file}).value();
  }
  static bool NamesTheKey(const absl::Status& status) {
    return absl::IsPermissionDenied(status) &&
           testing::Value(std::string(status.message()), HasSubstr("psp_key_file"));
  }

  test::KeyFile key_;
  Listener listener_ = ListenWith(key_.path());
};

TEST_F(KeyedChannel, HidesItsMessagesAndARecordingIsOfNoUse) {
  test::TcpRelay relay(listener_.port());
  {
    Channel client = ConnectWith(key_.path(), relay.port());
    Channel server = listener_.Accept(kForever).value();
    ASSERT_TRUE(client.Send("a question").ok());
    ASSERT_TRUE(server.Send("an answer").ok());
    EXPECT_EQ(server.Receive().value(), "a question");
    EXPECT_EQ(client.Receive().value(), "an answer");
  }
  const test::TcpRelay::Recording recording = relay.Finish();
  EXPECT_FALSE(recording.Has("question") || recording.Has("answer"));

  // Nor is what the server sent, as if from a client.
  for (const std::string& bytes : {recording.from_client, recording.from_server}) {
    auto replay = std::async([&] { return test::SendToTcpPort(listener_.port(), bytes); });
    EXPECT_TRUE(absl::IsPermissionDenied(listener_.Accept(kForever)->Receive().status()));
    replay.wait();
  }
}

TEST_F(KeyedChannel, CarriesMessagesOfEverySize) {
  Channel client = ConnectWith(key_.path(), listener_.port());
  Channel server = listener_.Accept(kForever).value();
  for (const size_t size : {size_t{0}, size_t{1}, size_t{70'000}, Channel::kMaxMessageBytes}) {
    const std::string message(size, 'x');
    auto sent = std::async([&] { return client.Send(message); });
    EXPECT_TRUE(server.Receive().value() == message) << size;
    EXPECT_TRUE(sent.get().ok());
  }
}

TEST_F(KeyedChannel, TakesNoMessageOnceAByteHasBeenChanged) {
  // In the greeting's random bytes, the record's length, its text and its tag.
  for (const size_t offset : {20, 32, 44, 62}) {
    test::TcpRelay relay(listener_.port(), offset);
    Channel client = ConnectWith(key_.path(), relay.port());
    Channel server = listener_.Accept(kForever).value();
    ASSERT_TRUE(client.Send("first").ok() && client.Send("second").ok());
    for (int i = 0; i < 2; ++i) {
      EXPECT_THAT(std::string(server.Receive().status().message()), HasSubstr("authentication"));
    }
  }
}

TEST_F(KeyedChannel, EndsWithAKeyInCommonMeet) {
  const test::KeyFile both('b', 'a');
  const test::KeyFile newer('b');
  for (const auto& [ours, theirs] : {std::pair(&both, &newer), {&newer, &both}, {&both, &both}}) {
    Listener listener = ListenWith(theirs->path());
    Channel client = ConnectWith(ours->path(), listener.port());
    Channel server = listener.Accept(kForever).value();
    EXPECT_TRUE(client.Send("hello").ok());
    EXPECT_EQ(server.Receive().value(), "hello");
  }
}

TEST_F(KeyedChannel, AClientWithOtherKeysIsToldSoAndTheServerWaitsOn) {
  const test::KeyFile other('b');
  const std::string none;
  for (const auto& [servers, clients] :
       {std::pair(key_.path(), other.path()), {key_.path(), none}, {none, key_.path()}}) {
    Listener listener = ListenWith(servers);
    auto first = std::async([&] { return listener.AcceptSender(kForever)->Receive().value(); });
    testing::internal::CaptureStderr();
    const absl::Status refusal = ConnectWith(clients, listener.port()).Barrier();
    EXPECT_TRUE(NamesTheKey(refusal)) << refusal;
    Channel rightful = ConnectWith(servers, listener.port());
    EXPECT_TRUE(rightful.Send("rightful").ok());
    EXPECT_EQ(first.get(), "rightful");
    EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("psp_key_file"));
  }
}

TEST_F(KeyedChannel, AServerNamesTheCauseThoughTheClientStaysSilent) {
  const test::KeyFile other('b');
  const Channel client = ConnectWith(other.path(), listener_.port());
  testing::internal::CaptureStderr();
  EXPECT_FALSE(listener_.AcceptSender(std::chrono::milliseconds(100)).ok());
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("psp_key_file"));
}

TEST_F(KeyedChannel, AServerThatEndsIsNotSaidToLackTheKey) {
  Channel client = ConnectWith(key_.path(), listener_.port());
  listener_ = ListenWith(key_.path());
  EXPECT_TRUE(absl::IsUnavailable(client.Barrier()));
}

// None can send before it is accepted, so its time to do so must count from then.
TEST_F(KeyedChannel, ClientsThatHaveLongWaitedToBeAcceptedGetTheirTurn) {
  using Unheard = UnheardConnections<std::string>;
  std::vector<Channel> clients;
  while (clients.size() < Unheard::kLimit + 8) {
    clients.push_back(ConnectWith(key_.path(), listener_.port()));
  }
  std::this_thread::sleep_for(Unheard::kLeastWait);
  EXPECT_FALSE(listener_.AcceptSender(Duration::zero()).ok());
  for (Channel& client : clients) {
    auto sent = std::async([&] { return client.Send("hello"); });
    ASSERT_TRUE(listener_.AcceptSender(std::chrono::seconds(10)).ok());
    EXPECT_TRUE(sent.get().ok());
  }
}

TEST_F(KeyedChannel, OneWithoutAKeyWarnsIfItCarriesTheAddressOfADeviceWithOne) {
  Channel client = ConnectWith("", listener_.port());
  testing::internal::CaptureStderr();
  EXPECT_FALSE(client.Exchange(Address{.psp_key_ids = {1}}, Duration::zero()).ok());
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("Channel sends in the clear"));
}

TEST_F(KeyedChannel, AndSoDoesOneWithAKeyForADeviceWithout) {
  const auto exchange = [&] {
    ConnectWith(key_.path(), listener_.port()).Exchange(Address(), {}).IgnoreError();
    std::_Exit(0);
  };
  // A process warns only once.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exchange(), testing::ExitedWithCode(0), "device sends in the clear");
}

TEST_F(KeyedChannel, ASendThatRunsOutOfTimeBeforeTheAcceptMayBeRepeated) {
  Channel client = ConnectWith(key_.path(), listener_.port());
  EXPECT_TRUE(absl::IsDeadlineExceeded(client.Send("early", Duration::zero())));
  Channel server = listener_.Accept(kForever).value();
  EXPECT_TRUE(client.Send("again").ok());
  EXPECT_EQ(server.Receive().value(), "again");
}

// If each counted its records by itself, they would use one nonce twice.
TEST_F(KeyedChannel, AParentAndItsChildMayTakeTurns) {
  Channel client = ConnectWith(key_.path(), listener_.port());
  Channel server = listener_.Accept(kForever).value();
  for (const char* message : {"one", "two"}) {
    EXPECT_TRUE(test::InChild([&] { EXPECT_TRUE(client.Send(message).ok()); }));
    EXPECT_TRUE(client.Send("parent").ok());
    EXPECT_TRUE(test::InChild([&] { EXPECT_EQ(server.Receive().value_or(""), message); }));
    EXPECT_EQ(server.Receive().value_or(""), "parent");
  }
}

}  // namespace
}  // namespace metaroce
