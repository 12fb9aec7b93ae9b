#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "gloo/rendezvous/context.h"
#include "gloo/rendezvous/file_store.h"
#include "gloo/transport/context.h"
#include "gmock/gmock.h"
#include "tests/lib/adapters/gloo/collectives.h"

namespace metaroce::gloo_test {
namespace {

using testing::HasSubstr;

// The survivors stay until all have their error, so none learns of it from another's exit. The
// context's own timeout would give another text.
void ExpectKilledRankNamed(uint32_t threads) {
  RunJob({.ranks = 8, .config = {.threads = threads}, .victim = 5}, [](Rank& rank) {
    EXPECT_TRUE(AllReduce(rank.context, 1 << 20));
    if (rank.number == 5) {
      std::thread([] {
        std::this_thread::sleep_for(std::chrono::milliseconds(30));
        raise(SIGKILL);
      }).detach();
    }
    EXPECT_THAT(IoErrorOf([&] {
                  while (AllReduce(rank.context, 4 << 20)) {
                  }
                }),
                HasSubstr("lost the connection to rank 5: "));
    rank.Announce("failed " + std::to_string(rank.number));
    for (const int other : {0, 1, 2, 3, 4, 6, 7}) rank.Await("failed " + std::to_string(other));
  });
}

TEST(GlooFailures, AKilledRankGivesEveryOtherAnErrorThatNamesIt) { ExpectKilledRankNamed(1); }

TEST(GlooFailures, AKilledRankIsNamedWhenTransfersAreSpreadOverShards) { ExpectKilledRankNamed(3); }

TEST(GlooFailures, ATimeoutEndsTheContextForAllRanks) {
  RunJob({.ranks = 3}, [](Rank& rank) {
    Barrier(rank.context);
    rank.Announce("ready " + std::to_string(rank.number));
    for (const char* event : {"ready 0", "ready 1", "ready 2"}) rank.Await(event);
    const auto buffer = rank.context->createUnboundBuffer(nullptr, 0);
    const std::chrono::milliseconds timeout =
        rank.number == 0 ? std::chrono::milliseconds(50) : kPatience;
    EXPECT_THAT(IoErrorOf([&] {
                  buffer->recv((rank.number + 1) % 3, 7);
                  buffer->waitRecv(timeout);
                }),
                HasSubstr("Timed out waiting 50ms for recv operation to complete, with rank 1"));
    EXPECT_THAT(IoErrorOf([&] { Barrier(rank.context); }), HasSubstr("Timed out"));
  });
}

Job SlowJob() {
  return {.config = {.faults = {.loss = 0.2}, .transport = {.flows = 1, .fwnd_max = 4}}};
}

// The receiver lets go of its buffer once the first packets of a slow transfer have landed.
void ExpectUntouchedAfter(const std::function<void(::gloo::transport::UnboundBuffer&)>& last_call,
                          bool destroy) {
  RunJob(SlowJob(), [&](Rank& rank) {
    constexpr size_t kBytes = 32 << 20;
    Words words = Pattern(rank.number, kBytes);
    auto buffer = rank.context->createUnboundBuffer(words.data(), kBytes);
    if (rank.number == 0) {
      buffer->send(1, 1);
      EXPECT_THAT(IoErrorOf([&] { buffer->waitSend(); }), HasSubstr("rank 1"));
      return rank.Announce("failed");
    }
    buffer->recv(0, 1);
    while (rank.bytes_received() < 8192) std::this_thread::yield();
    last_call(*buffer);
    if (destroy) buffer.reset();
    const Words then = words;
    rank.Await("failed");
    EXPECT_TRUE(words == then);
    EXPECT_FALSE(words == Pattern(1, kBytes));
  });
}

TEST(GlooFailures, ABufferDestroyedInMidTransferIsLeftAlone) {
  ExpectUntouchedAfter([](auto& /*buffer*/) {}, true);
}

TEST(GlooFailures, ABufferThatTimedOutInMidTransferIsLeftAlone) {
  ExpectUntouchedAfter(
      [](auto& buffer) {
        EXPECT_THROW(buffer.waitRecv(std::chrono::milliseconds(1)), ::gloo::IoException);
      },
      false);
}

TEST(GlooFailures, ABufferDestroyedInMidSendIsNotReadAgain) {
  RunJob(SlowJob(), [](Rank& rank) {
    constexpr size_t kBytes = 32 << 20;
    constexpr uint32_t kLater = 0xdeadbeef;
    Words words(kBytes / sizeof(uint32_t));
    auto buffer = rank.context->createUnboundBuffer(words.data(), kBytes);
    if (rank.number == 0) {
      buffer->send(1, 1);
      while (rank.counters().planes[0].bytes_sent < 8192) std::this_thread::yield();
      buffer.reset();
      words.assign(words.size(), kLater);
      return rank.Await("failed");
    }
    buffer->recv(0, 1);
    EXPECT_THAT(IoErrorOf([&] { buffer->waitRecv(); }), HasSubstr("lost the connection"));
    rank.Announce("failed");
    EXPECT_EQ(std::count(words.begin(), words.end(), kLater), 0);
  });
}

TEST(GlooFailures, ASendLongerThanItsReceiveWritesNothing) {
  RunJob({}, [](Rank& rank) {
    Words words = Pattern(rank.number, 64);
    const auto buffer = rank.context->createUnboundBuffer(words.data(), 64);
    if (rank.number == 0) buffer->send(1, 4);
    EXPECT_THAT(IoErrorOf([&] {
                  buffer->recv(1 - rank.number, 4, 0, 60);
                  buffer->waitRecv();
                }),
                HasSubstr("rank 0 sent 64 bytes on slot 4, where rank 1 had room for 60"));
    EXPECT_EQ(words, Pattern(rank.number, 64));
  });
}

TEST(GlooFailures, ABoundSendThatComesBeforeTooShortABufferWritesNothing) {
  RunJob({}, [](Rank& rank) {
    constexpr size_t kBytes = 1 << 20;
    Words words = Pattern(rank.number, kBytes);
    const auto& pair = rank.context->getPair(1 - rank.number);
    const auto note = rank.context->createUnboundBuffer(nullptr, 0);
    EXPECT_THAT(IoErrorOf([&] {
                  if (rank.number == 0) {
                    const auto buffer = pair->createSendBuffer(4, words.data(), kBytes);
                    buffer->send();
                    note->send(1, 1);
                    return buffer->waitSend();
                  }
                  note->recv(0, 1);
                  note->waitRecv();
                  pair->createRecvBuffer(4, words.data(), 60)->waitRecv();
                }),
                HasSubstr("rank 0 sent 1048576 bytes on slot 4, where rank 1 had room for 60"));
    EXPECT_TRUE(words == Pattern(rank.number, kBytes));
  });
}

// Rank 0 leaves right after its sends, a tenth of whose packets are lost.
void ExpectDeliveredDespite(const std::function<void(Rank&)>& leave) {
  RunJob({.ranks = 3, .config = {.linger = Duration::zero(), .faults = {.loss = 0.1}}},
         [&](Rank& rank) {
           constexpr size_t kPart = 8000;
           Words words = Pattern(rank.number, 50 * kPart);
           for (size_t part = 0; part < 50 && rank.number < 2; ++part) {
             const auto buffer = rank.context->createUnboundBuffer(words.data(), 50 * kPart);
             if (rank.number == 0) buffer->send(1, 1, part * kPart, kPart);
             if (rank.number == 1) buffer->recv(0, 1, part * kPart, kPart);
             EXPECT_TRUE(rank.number == 0 ? buffer->waitSend() : buffer->waitRecv());
           }
           if (rank.number == 0) return leave(rank);

           const auto buffer = rank.context->createUnboundBuffer(words.data(), 50 * kPart);
           if (rank.number == 1) buffer->send(2, 1);
           if (rank.number == 2) buffer->recv(std::vector<int>{0, 1}, 1);
           EXPECT_TRUE(rank.number == 1 ? buffer->waitSend() : buffer->waitRecv());
           EXPECT_TRUE(words == Pattern(0, 50 * kPart));
         });
}

TEST(GlooFailures, ARankThatClosesFirstFailsNobody) {
  ExpectDeliveredDespite([](Rank& rank) { rank.context.reset(); });
}

TEST(GlooFailures, ARankThatExitsWithoutClosingFailsNobody) {
  ExpectDeliveredDespite([](Rank& /*rank*/) { std::exit(testing::Test::HasFailure() ? 1 : 0); });
}

// As the processes of Python's multiprocessing end.
TEST(GlooFailures, ARankThatEndsWithNoHandlersRunFailsNobody) {
  ExpectDeliveredDespite([](Rank& /*rank*/) { _exit(testing::Test::HasFailure() ? 1 : 0); });
}

// The ack of the receiver's read request may be lost, so that the farewell overtakes its
// completion.
TEST(GlooFailures, ARankThatClosesRightAfterALargeSendFailsNobody) {
  RunJob({.config = {.faults = {.loss = 0.2}}}, [](Rank& rank) {
    constexpr size_t kBytes = 20'000;
    ::gloo::rendezvous::ContextFactory factory(rank.context);
    for (int round = 0; round < 40; ++round) {
      const ContextPtr context = factory.makeContext(rank.device);
      Words words = Pattern(rank.number, kBytes);
      const auto buffer = context->createUnboundBuffer(words.data(), kBytes);
      rank.number == 0 ? buffer->send(1, 1) : buffer->recv(0, 1);
      ASSERT_TRUE(rank.number == 0 ? buffer->waitSend() : buffer->waitRecv());
      ASSERT_TRUE(words == Pattern(0, kBytes));
    }
  });
}

TEST(GlooFailures, ARankThatExitsRightAfterALargeSendFailsNobody) {
  for (uint64_t seed = 1; seed <= 15; ++seed) {
    const auto open = [&](int rank) {
      return CreateGlooDevice(
          {.linger = Duration::zero(), .faults = {.loss = 0.1, .seed = 2 * seed + rank}});
    };
    RunJob({.open = open}, [](Rank& rank) {
      constexpr size_t kBytes = 20'000;
      Words words = Pattern(rank.number, kBytes);
      const auto buffer = rank.context->createUnboundBuffer(words.data(), kBytes);
      rank.number == 0 ? buffer->send(1, 1) : buffer->recv(0, 1);
      EXPECT_TRUE(rank.number == 0 ? buffer->waitSend() : buffer->waitRecv());
      EXPECT_TRUE(words == Pattern(0, kBytes));
      if (rank.number == 0) std::exit(testing::Test::HasFailure() ? 1 : 0);
    });
  }
}

TEST(GlooFailures, ARankThatExitsRightAfterATransferOnSeveralShardsFailsNobody) {
  for (int seed = 1; seed <= 8; ++seed) {
    const auto open = [&](int rank) {
      return CreateGlooDevice(
          {.linger = Duration::zero(),
           .threads = 3,
           .faults = {.loss = 0.1, .seed = static_cast<uint64_t>(2 * seed + rank)}});
    };
    RunJob({.open = open}, [&](Rank& rank) {
      constexpr size_t kBytes = 400'000;
      for (int round = 0; round < 3; ++round) {
        Words words = Pattern(2 * round + rank.number, kBytes);
        const auto buffer = rank.context->createUnboundBuffer(words.data(), kBytes);
        rank.number == 0 ? buffer->send(1, 1) : buffer->recv(0, 1);
        EXPECT_TRUE(rank.number == 0 ? buffer->waitSend() : buffer->waitRecv());
        EXPECT_TRUE(words == Pattern(2 * round, kBytes));
      }
      if (rank.number == seed % 2) std::exit(testing::Test::HasFailure() ? 1 : 0);
    });
  }
}

TEST(GlooFailures, ARankThatIsDoneStaysForAPeerThatIsSlowToConnect) {
  RunJob({}, [](Rank& rank) {
    const int peer = 1 - rank.number;
    const auto context = rank.device->createContext(rank.number, 2);
    context->setTimeout(kPatience);
    const auto& pair = context->createPair(peer);
    ::gloo::rendezvous::FileStore store(rank.directory);
    store.set("address " + std::to_string(rank.number), pair->address().bytes());
    rank.Await("address " + std::to_string(peer));
    if (rank.number == 1) std::this_thread::sleep_for(std::chrono::seconds(6));
    pair->connect(store.get("address " + std::to_string(peer)));

    Words words = Pattern(rank.number, 64);
    const auto buffer = context->createUnboundBuffer(words.data(), 64);
    rank.number == 0 ? buffer->send(1, 1) : buffer->recv(0, 1);
    EXPECT_TRUE(rank.number == 0 ? buffer->waitSend() : buffer->waitRecv());
    EXPECT_EQ(words, Pattern(0, 64));
  });
}

// Rank 1 offers two large transfers, follows them with a small one, and goes. Rank 0 receives twice
// from any, either once it knows that, or before and so by reading from a rank that is dead.
void ExpectStaleOfferPassedOver(bool killed) {
  RunJob({.ranks = 3, .victim = killed ? 1 : -1}, [&](Rank& rank) {
    constexpr size_t kBytes = 1 << 20;
    Words words = Pattern(rank.number, kBytes);
    const auto buffer = rank.context->createUnboundBuffer(words.data(), kBytes);
    Words more = Pattern(rank.number + 10, kBytes);
    const auto second = rank.context->createUnboundBuffer(more.data(), kBytes);
    if (rank.number == 1) {
      pid_t self = getpid();
      buffer->send(0, 1, 0, kBytes / 2);
      second->send(0, 1);
      buffer->send(0, 1, 0, 64);
      rank.context->createUnboundBuffer(&self, sizeof(self))->send(0, 2);
      rank.Await("offered");
      if (killed) raise(SIGKILL);
      rank.context->getPair(0)->close();
      return;
    }
    if (rank.number == 2) {
      rank.Await("posted");
      buffer->send(0, 1);
      second->send(0, 1);
      EXPECT_TRUE(buffer->waitSend() && second->waitSend());
      return;
    }
    pid_t leaver = 0;
    const auto note = rank.context->createUnboundBuffer(&leaver, sizeof(leaver));
    note->recv(1, 2);
    ASSERT_TRUE(note->waitRecv());
    pollfd gone = {static_cast<int>(syscall(SYS_pidfd_open, leaver, 0)), POLLIN, 0};
    ASSERT_GE(gone.fd, 0);
    rank.Announce("offered");
    ASSERT_EQ(poll(&gone, 1, std::chrono::milliseconds(kPatience).count()), 1);

    int sender = -1;
    buffer->recv(std::vector<int>{1, 2}, 1);
    second->recv(std::vector<int>{1, 2}, 1);
    rank.Announce("posted");
    ASSERT_TRUE(buffer->waitRecv(&sender) && second->waitRecv());
    EXPECT_EQ(sender, 2);
    EXPECT_TRUE(words == Pattern(2, kBytes));
    EXPECT_TRUE(more == Pattern(12, kBytes));
    buffer->recv(1, 1);
    EXPECT_THAT(IoErrorOf([&] { buffer->waitRecv(); }), HasSubstr("rank 1"));
  });
}

TEST(GlooFailures, ReceiveFromAnyPassesOverTheOfferOfARankThatHasClosed) {
  ExpectStaleOfferPassedOver(false);
}

TEST(GlooFailures, ReceiveFromAnyPassesOverTheOfferOfAKilledRank) {
  ExpectStaleOfferPassedOver(true);
}

TEST(GlooFailures, WaitingForARankThatHasClosedIsAnError) {
  RunJob({}, [](Rank& rank) {
    if (rank.number == 0) rank.context->closeConnections();
    EXPECT_THAT(IoErrorOf([&] { Barrier(rank.context); }), HasSubstr("closed"));
  });
}

}  // namespace
}  // namespace metaroce::gloo_test
