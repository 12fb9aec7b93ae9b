#include <cstring>
#include <set>
#include <thread>

#include "gmock/gmock.h"
#include "lib/adapters/gloo/peer_connection.h"
#include "tests/lib/adapters/gloo/collectives.h"
#include "tests/support/process.h"

namespace metaroce::gloo_test {
namespace {

constexpr size_t kSmall = 64;
constexpr size_t kLarge = 1 << 20;

auto Over(Rank& rank, Words& words) {
  return rank.context->createUnboundBuffer(words.data(), words.size() * sizeof(uint32_t));
}

void SendPattern(Rank& rank, int peer, uint64_t slot, int seed, size_t bytes) {
  Words words = Pattern(seed, bytes);
  const auto buffer = Over(rank, words);
  buffer->send(peer, slot);
  EXPECT_TRUE(buffer->waitSend());
}

Words ReceiveWords(Rank& rank, int peer, uint64_t slot, size_t bytes) {
  Words words(bytes / sizeof(uint32_t));
  const auto buffer = Over(rank, words);
  buffer->recv(peer, slot);
  EXPECT_TRUE(buffer->waitRecv());
  return words;
}

TEST(GlooTransfers, ReceiveFromAnyNamesTheSenderAndKeepsToItsList) {
  RunJob({.ranks = 4}, [](Rank& rank) {
    for (const size_t bytes : {kSmall, kLarge}) {
      if (rank.number != 0) {
        SendPattern(rank, 0, bytes, rank.number, bytes);
        continue;
      }
      std::set<int> senders;
      Words words(bytes / sizeof(uint32_t));
      const auto buffer = Over(rank, words);
      for (int i = 0; i < 2; ++i) {
        int sender = -1;
        buffer->recv(std::vector<int>{1, 3}, bytes);
        ASSERT_TRUE(buffer->waitRecv(&sender));
        EXPECT_TRUE(words == Pattern(sender, bytes));
        senders.insert(sender);
      }
      EXPECT_THAT(senders, testing::ElementsAre(1, 3));
      EXPECT_TRUE(ReceiveWords(rank, 2, bytes, bytes) == Pattern(2, bytes));
    }
  });
}

// More than a queue pair holds, and than there are credits for.
TEST(GlooTransfers, SmallAndLargeOnOneSlotMatchAndFinishInOrder) {
  RunJob({.config = {.planes = {"4"}, .faults = {.loss = 0.01, .reorder = 0.05}}}, [](Rank& rank) {
    constexpr size_t kCount = 1500;
    constexpr size_t kStride = 20'000;
    const auto length = [](size_t i) { return i % 3 == 0 ? kStride : i % 3 * 800; };
    const Words sent = Pattern(7, kCount * kStride);
    Words words = rank.number == 0 ? sent : Words(sent.size());
    const auto buffer = Over(rank, words);
    for (size_t i = 0; i < kCount; ++i) {
      if (rank.number == 0) buffer->send(1, 9, i * kStride, length(i));
      if (rank.number == 1) buffer->recv(0, 9, i * kStride, length(i));
    }
    for (size_t i = 0; i < kCount; ++i) {
      ASSERT_TRUE(rank.number == 0 ? buffer->waitSend() : buffer->waitRecv());
      const size_t first = i * kStride / sizeof(uint32_t);
      ASSERT_EQ(std::memcmp(&words[first], &sent[first], length(i)), 0) << i;
      std::memset(&words[first], 0, length(i));
    }
  });
}

TEST(GlooTransfers, EmptySendsBeyondTheCreditsStillMatch) {
  RunJob({}, [](Rank& rank) {
    constexpr int kCount = 400;
    const auto buffer = rank.context->createUnboundBuffer(nullptr, 0);
    if (rank.number == 1) rank.Await("sent");
    for (int i = 0; i < kCount; ++i) rank.number == 0 ? buffer->send(1, 1) : buffer->recv(0, 1);
    if (rank.number == 0) rank.Announce("sent");
    for (int i = 0; i < kCount; ++i) {
      ASSERT_TRUE(rank.number == 0 ? buffer->waitSend() : buffer->waitRecv());
    }
  });
}

void ExpectBoundSendsKeepPace(bool awaited) {
  RunJob({.config = {.transport = {.flows = 1, .fwnd_max = 4}}}, [&](Rank& rank) {
    constexpr size_t kCount = 2000;
    constexpr size_t kBytes = 16 << 10;
    Words words = Pattern(rank.number, kBytes);
    const auto& pair = rank.context->getPair(1 - rank.number);
    if (rank.number == 1) {
      const auto buffer = pair->createRecvBuffer(1, words.data(), kBytes);
      for (size_t i = 0; i < kCount; ++i) buffer->waitRecv();
      EXPECT_TRUE(words == Pattern(0, kBytes));
      return;
    }
    const auto buffer = pair->createSendBuffer(1, words.data(), kBytes);
    for (size_t i = 0; i < kCount; ++i) {
      buffer->send();
      if (awaited) buffer->waitSend();
    }
    EXPECT_GE(rank.counters().planes[0].bytes_sent, (kCount - 256) * kBytes);
  });
}

TEST(GlooTransfers, AwaitedBoundSendsDoNotOutrunTheNetwork) { ExpectBoundSendsKeepPace(true); }

TEST(GlooTransfers, UnawaitedBoundSendsDoNotOutrunTheNetwork) { ExpectBoundSendsKeepPace(false); }

// The credits that each returns compete with its own sends for room.
TEST(GlooTransfers, RanksThatFloodEachOtherWithBoundSendsBothFinish) {
  RunJob({.config = {.transport = {.flows = 1, .fwnd_max = 2}}}, [](Rank& rank) {
    constexpr size_t kCount = 20'000;
    constexpr size_t kBytes = 64;
    Words sent = Pattern(rank.number, kBytes);
    Words received(sent.size());
    const auto& pair = rank.context->getPair(1 - rank.number);
    const auto in = pair->createRecvBuffer(1, received.data(), kBytes);
    const auto out = pair->createSendBuffer(1, sent.data(), kBytes);
    for (size_t i = 0; i < kCount; ++i) out->send();
    for (size_t i = 0; i < kCount; ++i) in->waitRecv();
    EXPECT_EQ(received, Pattern(1 - rank.number, kBytes));
  });
}

TEST(GlooTransfers, OfTwoBoundSendsToOnePlaceTheLaterWins) {
  RunJob({}, [](Rank& rank) {
    Words words = Pattern(rank.number, kLarge);
    const auto& pair = rank.context->getPair(1 - rank.number);
    if (rank.number == 0) {
      const auto buffer = pair->createSendBuffer(3, words.data(), kLarge);
      buffer->send();
      buffer->send(0, 4, kLarge - 4);
      rank.Announce("sent");
      for (int i = 0; i < 2; ++i) buffer->waitSend();
      return;
    }
    rank.Await("sent");
    const auto buffer = pair->createRecvBuffer(3, words.data(), kLarge);
    for (int i = 0; i < 2; ++i) buffer->waitRecv();
    Words expected = Pattern(0, kLarge);
    expected.back() = expected.front();
    EXPECT_TRUE(words == expected);
  });
}

TEST(GlooTransfers, ABoundSendsMemoryIsFreeOnceAReceiveHasReturned) {
  RunJob({}, [](Rank& rank) {
    Words words = Pattern(rank.number, kLarge);
    const auto& pair = rank.context->getPair(1 - rank.number);
    if (rank.number == 0) {
      const auto data = pair->createSendBuffer(1, words.data(), kLarge);
      data->send();
      pair->createRecvBuffer(2, nullptr, 0)->waitRecv();
      words.assign(words.size(), 0);
      return data->waitSend();
    }
    pair->createSendBuffer(2, nullptr, 0)->send();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    pair->createRecvBuffer(1, words.data(), kLarge)->waitRecv();
    EXPECT_TRUE(words == Pattern(0, kLarge));
  });
}

TEST(GlooTransfers, ASmallOneTakesOnePacketAndALargeOneWaitsForItsBuffer) {
  RunJob({}, [](Rank& rank) {
    if (rank.number == 0) {
      Words large = Pattern(1, kLarge);
      const auto buffer = Over(rank, large);
      buffer->send(1, 1);
      SendPattern(rank, 1, 2, 2, kSmall);
      rank.Await("counted");
      EXPECT_TRUE(buffer->waitSend());
      return;
    }
    EXPECT_EQ(ReceiveWords(rank, 0, 2, kSmall), Pattern(2, kSmall));
    EXPECT_EQ(rank.counters().data_packets_received, 2);
    EXPECT_EQ(rank.counters().data_packets_sent, 0);
    rank.Announce("counted");
    EXPECT_TRUE(ReceiveWords(rank, 0, 1, kLarge) == Pattern(1, kLarge));
  });
}

TEST(GlooTransfers, ALoneLoopbackPlaneHasOneFlowUnlessFlowsIsSet) {
  const auto flows = [](const Config& config) {
    return gloo_transport::SettingsOn(Device::Open(config).value()).flows;
  };
  EXPECT_EQ(flows({}), 1);
  EXPECT_EQ(flows({.transport = {.flows = 8}}), 8);
  EXPECT_EQ(flows({.planes = {"4"}}), TransportConfig().flows);
}

TEST(GlooTransfers, AReceiveIsFilledWhileItsRankMakesNoCall) {
  RunJob({}, [](Rank& rank) {
    if (rank.number == 0) {
      rank.Await("posted");
      SendPattern(rank, 1, 1, 5, kLarge);
      return rank.Announce("sent");
    }
    Words words(kLarge / sizeof(uint32_t));
    const auto buffer = Over(rank, words);
    buffer->recv(0, 1);
    rank.Announce("posted");
    rank.Await("sent");
    EXPECT_TRUE(buffer->waitRecv());
    EXPECT_TRUE(words == Pattern(5, kLarge));
  });
}

TEST(GlooTransfers, ALongWaitSleeps) {
  RunJob({}, [](Rank& rank) {
    if (rank.number == 0) {
      rank.Await("watched");
      return Barrier(rank.context);
    }
    const std::jthread waiter([&] { Barrier(rank.context); });
    EXPECT_TRUE(test::OtherThreadsComeToRest({.cores = 0.25}));
    rank.Announce("watched");
  });
}

TEST(GlooTransfers, AbortEndsAWaitAndADestroyedBufferTakesNoPart) {
  RunJob({}, [](Rank& rank) {
    Words words = Pattern(9, kLarge);
    auto buffer = Over(rank, words);
    if (rank.number == 0) buffer->send(1, 1);
    if (rank.number == 1) buffer->recv(0, 2);
    std::thread aborter([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      rank.number == 0 ? buffer->abortWaitSend() : buffer->abortWaitRecv();
    });
    EXPECT_FALSE(rank.number == 0 ? buffer->waitSend() : buffer->waitRecv());
    aborter.join();
    buffer.reset();
    Barrier(rank.context);

    for (const int slot : {1, 2}) {
      if (rank.number == 0) {
        SendPattern(rank, 1, slot, slot, kLarge);
      } else {
        EXPECT_TRUE(ReceiveWords(rank, 0, slot, kLarge) == Pattern(slot, kLarge));
      }
    }
    EXPECT_TRUE(words == Pattern(9, kLarge));
  });
}

TEST(GlooTransfers, BadArgumentsThrowAndSpoilNothing) {
  RunJob({}, [](Rank& rank) {
    Words words(4);
    const auto buffer = Over(rank, words);
    const int peer = 1 - rank.number;
    EXPECT_THROW(buffer->send(rank.number, 1), ::gloo::InvalidOperationException);
    EXPECT_THROW(buffer->recv(2, 1), ::gloo::InvalidOperationException);
    EXPECT_THROW(buffer->recv(std::vector<int>(), 1), ::gloo::InvalidOperationException);
    EXPECT_THROW(buffer->send(peer, 1, 8, 9), ::gloo::InvalidOperationException);
    EXPECT_THROW(buffer->recv(peer, 1, 17), ::gloo::InvalidOperationException);
    EXPECT_THROW(CreateGlooDevice({.progress = Progress::kManual}), ::gloo::Exception);
    EXPECT_THROW(CreateGlooDevice({.provider = "none-such"}), ::gloo::Exception);
    EXPECT_TRUE(AllReduce(rank.context, 1000));
  });
}

}  // namespace
}  // namespace metaroce::gloo_test
