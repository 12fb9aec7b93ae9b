// Transfers that are spread over shards. All ranks are in this process.

#include <algorithm>
#include <array>
#include <atomic>
#include <thread>
#include <tuple>

#include "gloo/transport/context.h"
#include "gmock/gmock.h"
#include "lib/adapters/gloo/cores.h"
#include "tests/lib/adapters/gloo/collectives.h"
#include "tests/support/stat.h"

namespace metaroce::gloo_test {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::HasSubstr;
using testing::SizeIs;
using TransportContext = std::shared_ptr<::gloo::transport::Context>;
using UnboundBuffer = std::unique_ptr<::gloo::transport::UnboundBuffer>;

constexpr size_t kLarge = 1 << 20;

TransportContext ContextOf(const DevicePtr& device, int rank, int ranks = 2) {
  TransportContext context = device->createContext(rank, ranks);
  context->setTimeout(kPatience);
  return context;
}

void Join(const TransportContext& a, const TransportContext& b) {
  const auto& ours = a->createPair(b->rank);
  const auto& theirs = b->createPair(a->rank);
  ours->connect(theirs->address().bytes());
  theirs->connect(ours->address().bytes());
}

// The receive has room to spare, which must stay as it was.
void ExpectCarried(const TransportContext& from, const TransportContext& to, size_t bytes) {
  Words out = Pattern(from->rank + 1, bytes);
  Words in(out.size() + 16);
  const UnboundBuffer source = from->createUnboundBuffer(out.data(), bytes);
  const UnboundBuffer target = to->createUnboundBuffer(in.data(), bytes + 64);
  source->send(to->rank, 9);
  target->recv(from->rank, 9);
  EXPECT_TRUE(target->waitRecv() && source->waitSend());
  out.resize(in.size());
  EXPECT_TRUE(in == out) << bytes;
}

struct TwoRanks {
  TwoRanks(const DevicePtr& first, const DevicePtr& second)
      : zero(ContextOf(first, 0)), one(ContextOf(second, 1)) {
    Join(zero, one);
  }

  // The first large transfer sends rank 0's addresses. Rank 1 has answered before the second
  // transfer ends, and rank 0 has that answer before the third ends.
  void OpenStripes() const {
    ExpectCarried(one, zero, kLarge);
    ExpectCarried(zero, one, 4);
    ExpectCarried(one, zero, 4);
  }

  TransportContext zero;
  TransportContext one;
};

// For each device of this process, the shards that have received a good part of a large transfer.
std::vector<size_t> BusyShards() {
  std::vector<size_t> counts;
  for (const auto& shards : test::BytesByShard("bytes_received")) {
    counts.push_back(
        std::ranges::count_if(shards, [](const auto& each) { return each.second > kLarge / 8; }));
  }
  return counts;
}

class GlooShardCounts : public testing::TestWithParam<std::tuple<uint32_t, uint32_t>> {};

INSTANTIATE_TEST_SUITE_P(Threads, GlooShardCounts,
                         testing::Values(std::tuple(4, 4), std::tuple(2, 5), std::tuple(5, 3),
                                         std::tuple(1, 4), std::tuple(4, 1)));

TEST_P(GlooShardCounts, LargeTransfersUseAsManyShardsAsBothEndsHave) {
  const auto [first, second] = GetParam();
  const TwoRanks ranks(CreateGlooDevice({.threads = first}), CreateGlooDevice({.threads = second}));
  ranks.OpenStripes();
  for (const size_t bytes : {262'140, 262'144, 400'004, 1 << 20, 3'000'004}) {
    ExpectCarried(ranks.zero, ranks.one, bytes);
    ExpectCarried(ranks.one, ranks.zero, bytes);
  }
  const size_t common = std::min(first, second);
  EXPECT_THAT(BusyShards(), testing::ElementsAre(common, common));
  EXPECT_THAT(test::BytesByShard("bytes_received"), Each(SizeIs(common)));
}

TEST(GlooStripes, SmallerTransfersMakeNoFurtherShard) {
  const TwoRanks ranks(CreateGlooDevice({.threads = 4}), CreateGlooDevice({.threads = 4}));
  for (const size_t bytes : {4, 20'000, 262'140, 4}) ExpectCarried(ranks.zero, ranks.one, bytes);
  EXPECT_THAT(test::BytesByShard("bytes_received"), testing::ElementsAre(SizeIs(1), SizeIs(1)));
}

TEST(GlooStripes, ByDefaultARankForEachCoreMakesNoFurtherShard) {
  const int count = static_cast<int>(gloo_transport::Cores::OfThisProcess().count) + 1;
  const DevicePtr device = CreateGlooDevice(Config());
  std::vector<TransportContext> ranks = {ContextOf(device, 0, count)};
  for (int rank = 1; rank < count; ++rank) {
    ranks.push_back(ContextOf(device, rank, count));
    Join(ranks.front(), ranks.back());
  }
  for (int i = 0; i < 3; ++i) ExpectCarried(ranks[1], ranks[0], kLarge);
  EXPECT_THAT(test::BytesByShard("bytes_received"), testing::ElementsAre(SizeIs(1)));
}

// Both ends send their addresses at once, and more pieces are pending than a queue pair holds.
TEST(GlooStripes, ManyTransfersCrossOnSeveralThreadsUnderLoss) {
  const Config config = {.threads = 3, .faults = {.loss = 0.01}};
  const TwoRanks ranks(CreateGlooDevice(config), CreateGlooDevice(config));
  const auto exchange = [](const TransportContext& context, int slot) {
    constexpr size_t kPart = 400'000, kParts = 24;
    const int peer = 1 - context->rank;
    Words out = Pattern(2 * slot + context->rank, kParts * kPart);
    for (int round = 0; round < 2; ++round) {
      Words in(out.size());
      const UnboundBuffer from = context->createUnboundBuffer(out.data(), kParts * kPart);
      const UnboundBuffer into = context->createUnboundBuffer(in.data(), kParts * kPart);
      for (size_t i = 0; i < kParts; ++i) {
        into->recv(peer, slot, i * kPart, kPart);
        from->send(peer, slot, i * kPart, kPart);
      }
      for (size_t i = 0; i < kParts; ++i) EXPECT_TRUE(into->waitRecv() && from->waitSend());
      EXPECT_TRUE(in == Pattern(2 * slot + peer, kParts * kPart));
    }
  };
  {
    const std::array<std::jthread, 4> threads = {
        std::jthread(exchange, ranks.zero, 0), std::jthread(exchange, ranks.one, 0),
        std::jthread(exchange, ranks.zero, 1), std::jthread(exchange, ranks.one, 1)};
  }
  EXPECT_THAT(BusyShards(), testing::ElementsAre(3, 3));
}

TEST(GlooStripes, ARankThatClosesRightAfterItsWaitFailsNobody) {
  const Config config = {.threads = 3, .faults = {.loss = 0.1}};
  const std::array<DevicePtr, 2> devices = {CreateGlooDevice(config), CreateGlooDevice(config)};
  for (int round = 0; round < 16; ++round) {
    constexpr size_t kBytes = 400'000;
    TwoRanks ranks(devices[0], devices[1]);
    ranks.OpenStripes();
    Words out = Pattern(round, kBytes);
    Words in(out.size());
    UnboundBuffer source = ranks.one->createUnboundBuffer(out.data(), kBytes);
    UnboundBuffer target = ranks.zero->createUnboundBuffer(in.data(), kBytes);
    source->send(0, 1);
    target->recv(1, 1);
    const bool sender_closes = round % 2 == 0;
    EXPECT_TRUE(sender_closes ? source->waitSend() : target->waitRecv());
    (sender_closes ? source : target).reset();
    (sender_closes ? ranks.one : ranks.zero).reset();
    EXPECT_TRUE(sender_closes ? target->waitRecv() : source->waitSend());
    EXPECT_TRUE(in == out);
  }
}

// Rank 0 has the piece that rank 1's first shard sent, and what its other shards send is lost.
class GlooStalledPieces : public testing::Test {
 protected:
  GlooStalledPieces() {
    ranks.OpenStripes();
    cut = true;
    const uint64_t before = Received();
    source->send(0, 1);
    target->recv(1, 1);
    while (Received() < before + kLarge / 4) std::this_thread::sleep_for(1ms);
  }
  ~GlooStalledPieces() override { cut = false; }

  uint64_t Received() const { return GlooCounters(*receiver).planes[0].bytes_received; }

  // Lets the lost pieces be sent again, and expects that they change nothing.
  void ExpectTargetLeftAlone() {
    const Words then = in;
    cut = false;
    EXPECT_THAT(IoErrorOf([&] { source->waitSend(); }), HasSubstr("rank 0"));
    std::this_thread::sleep_for(100ms);
    EXPECT_TRUE(in == then);
    EXPECT_FALSE(in == out);
  }

  std::atomic<bool> cut = false;
  const DevicePtr receiver = CreateGlooDevice({.threads = 4});
  TwoRanks ranks = {receiver, CreateCuttableDevice(cut, {.threads = 4}, Cut::kFurtherShards)};
  Words out = Pattern(7, kLarge);
  Words in = Words(out.size());
  UnboundBuffer source = ranks.one->createUnboundBuffer(out.data(), kLarge);
  UnboundBuffer target = ranks.zero->createUnboundBuffer(in.data(), kLarge);
};

TEST_F(GlooStalledPieces, AnAbortedWaitLeavesTheTransferPending) {
  const std::jthread aborter([&] {
    std::this_thread::sleep_for(50ms);
    target->abortWaitRecv();
    source->abortWaitSend();
  });
  EXPECT_FALSE(target->waitRecv());
  EXPECT_FALSE(source->waitSend());
  ExpectCarried(ranks.one, ranks.zero, 64);
  cut = false;
  EXPECT_TRUE(target->waitRecv() && source->waitSend());
  EXPECT_TRUE(in == out);
}

TEST_F(GlooStalledPieces, ALaterSendDoesNotEndTheWaitForIt) {
  source->send(0, 1, 0, 0);
  target->recv(1, 1, 0, 0);
  ExpectCarried(ranks.one, ranks.zero, 64);
  EXPECT_THAT(IoErrorOf([&] { target->waitRecv(20ms); }), HasSubstr("Timed out"));
  ExpectTargetLeftAlone();
}

TEST_F(GlooStalledPieces, ADestroyedReceiveBufferIsLeftAlone) {
  target.reset();
  ExpectTargetLeftAlone();
}

TEST_F(GlooStalledPieces, ADestroyedSendBufferIsNotReadAgain) {
  constexpr uint32_t kLater = 0xdeadbeef;
  source.reset();
  out.assign(out.size(), kLater);
  cut = false;
  EXPECT_THAT(IoErrorOf([&] { target->waitRecv(); }), HasSubstr("lost the connection"));
  EXPECT_EQ(std::ranges::count(in, kLater), 0);
}

TEST_F(GlooStalledPieces, ASenderThatClosesFailsTheReceive) {
  ranks.one->getPair(0)->close();
  EXPECT_THAT(IoErrorOf([&] { target->waitRecv(); }), HasSubstr("rank 1 has closed"));
}

}  // namespace
}  // namespace metaroce::gloo_test
