// Ranks that are stopped or cut off, and ranks that have ended.

#include <atomic>
#include <cstdlib>
#include <thread>

#include "gloo/transport/context.h"
#include "gmock/gmock.h"
#include "lib/adapters/gloo/peer_connection.h"
#include "tests/lib/adapters/gloo/collectives.h"

namespace metaroce::gloo_test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

TEST(GlooSilence, OnlyGloosTimeoutAppliesUnlessAnotherIsSet) {
  const TransportConfig usual = gloo_transport::ConnectionSettings({});
  EXPECT_EQ(usual.timeout, 24h);
  EXPECT_EQ(usual.hrnr_timeout, 24h);
  EXPECT_EQ(usual.keepalive, 0s);
  EXPECT_EQ(usual.ack_delay, 0s);
  const TransportConfig set =
      gloo_transport::ConnectionSettings({.timeout = 3s, .keepalive = 1s, .hrnr_timeout = 5s});
  EXPECT_EQ(set.timeout, 3s);
  EXPECT_EQ(set.hrnr_timeout, 5s);
  EXPECT_EQ(set.keepalive, 1s);
}

TEST(GlooSilence, ATimeoutThatIsSetFailsARankThatOnlyReceives) {
  std::atomic<bool> cut = false;
  const auto open = [&](int rank) {
    return rank == 0 ? CreateCuttableDevice(cut)
                     : CreateGlooDevice({.transport = {.timeout = 200ms, .hrnr_timeout = 200ms}});
  };
  RunJob({.open = open}, [&](Rank& rank) {
    if (rank.number == 0) {
      cut = true;
      rank.Announce("cut");
      return rank.Await("failed");
    }
    rank.Await("cut");
    const auto buffer = rank.context->createUnboundBuffer(nullptr, 0);
    buffer->recv(0, 1);
    EXPECT_THAT(IoErrorOf([&] { buffer->waitRecv(); }), HasSubstr("lost the connection to rank 0"));
    rank.Announce("failed");
  });
}

TEST(GlooSilence, ARankThatClosesDuringAnOutageStaysUntilItsSendHasArrived) {
  std::atomic<bool> cut = false;
  RunJob({.open = [&](int /*rank*/) { return CreateCuttableDevice(cut); }}, [&](Rank& rank) {
    Barrier(rank.context);
    Words words = Pattern(rank.number, 64);
    auto buffer = rank.context->createUnboundBuffer(words.data(), 64);
    if (rank.number == 1) {
      buffer->recv(0, 1);
      EXPECT_TRUE(buffer->waitRecv());
      EXPECT_EQ(words, Pattern(0, 64));
      return;
    }
    cut = true;
    const std::jthread mender([&] {
      std::this_thread::sleep_for(2600ms);
      cut = false;
    });
    buffer->send(1, 1);
    buffer.reset();
    rank.context.reset();
    EXPECT_FALSE(cut);
  });
}

TEST(GlooSilence, ARankThatClosesStaysNoLongerThanItsContextsTimeout) {
  std::atomic<bool> cut = true;
  const auto ours = CreateCuttableDevice(cut)->createContext(0, 2);
  const auto theirs = CreateGlooDevice(Config())->createContext(1, 2);
  ours->setTimeout(10ms);
  const auto& pair = ours->createPair(1);
  pair->connect(theirs->createPair(0)->address().bytes());
  ours->createUnboundBuffer(nullptr, 0)->send(1, 1);
  pair->close();
  EXPECT_THAT(IoErrorOf([&] { ours->createUnboundBuffer(nullptr, 0)->send(1, 1); }),
              HasSubstr("has been closed"));
}

// Some of the bound algorithms end with a notification that its rank does not stay for.
TEST(GlooSilence, ANotificationToARankThatHasExitedFailsNothing) {
  RunJob({.ranks = 3}, [](Rank& rank) {
    Barrier(rank.context);
    if (rank.number == 0) std::exit(testing::Test::HasFailure() ? 1 : 0);
    Words words = Pattern(rank.number, 64);
    const auto note = rank.context->getPair(0)->createSendBuffer(1, words.data(), 4);
    for (int i = 0; i < 3; ++i) {
      note->send();
      note->waitSend();
    }
    const auto buffer = rank.context->createUnboundBuffer(words.data(), 64);
    rank.number == 1 ? buffer->send(2, 1) : buffer->recv(1, 1);
    EXPECT_TRUE(rank.number == 1 ? buffer->waitSend() : buffer->waitRecv());
    EXPECT_EQ(words, Pattern(1, 64));
    buffer->recv(0, 1);
    EXPECT_THAT(IoErrorOf([&] { buffer->waitRecv(); }), HasSubstr("rank 0 has exited"));
  });
}

}  // namespace
}  // namespace metaroce::gloo_test
