// Whole transfers between two engines: the right bytes and completions, on good and bad networks.

#include <chrono>
#include <deque>
#include <tuple>
#include <vector>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

constexpr Faults kHostile = {.loss = 0.1, .reorder = 0.1, .duplicate = 0.05, .corrupt = 0.02};

// Moves one message of each size by each of the four operations, all in flight together, into
// slots with guard bytes between them.
void ExpectExactTransfers(SimPair& pair, const std::vector<size_t>& sizes) {
  constexpr size_t kGuard = 16;
  std::deque<Memory> sources;
  std::deque<Memory> targets;
  std::vector<Completion> expected;
  for (const size_t size : sizes) {
    for (int kind = 0; kind < 4; ++kind) {
      const uint64_t id = sources.size();
      const bool send = kind >= 2;
      const RequestOptions options = {
          .id = id, .immediate = kind % 2 == 1 ? std::optional<uint32_t>(~id) : std::nullopt};
      Memory& source = sources.emplace_back(pair.a.domain, Pattern(size, id));
      Memory& target = targets.emplace_back(pair.b.domain, size + 2 * kGuard);
      if (kind > 0) {
        ASSERT_OK(pair.b.qp.Receive(
            send ? target.region.Slice(kGuard, size + kGuard) : LocalBuffer{}, {.id = id}));
        expected.push_back({.id = id,
                            .bytes = size,
                            .immediate = options.immediate,
                            .operation = send ? Operation::kReceive : Operation::kReceiveWrite});
      }
      ASSERT_OK(send ? pair.a.qp.Send(source.region, options)
                     : pair.a.qp.Write(source.region, target.region.remote().Slice(kGuard, size),
                                       options));
    }
  }
  ASSERT_TRUE(pair.Finish(sources.size(), expected.size()));
  pair.network.RunFor(1s);
  ASSERT_EQ(pair.a.Collect(), sources.size());
  ASSERT_EQ(pair.b.Collect(), expected.size());

  for (size_t id = 0; id < sources.size(); ++id) {
    EXPECT_THAT(pair.a.done[id], Succeeded(id));
    EXPECT_EQ(pair.a.done[id].bytes, sources[id].bytes.size());
    std::vector<std::byte> image(targets[id].bytes.size());
    std::copy(sources[id].bytes.begin(), sources[id].bytes.end(), image.begin() + kGuard);
    EXPECT_TRUE(targets[id].bytes == image) << "message " << id;
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    const Completion& got = pair.b.done[i];
    EXPECT_THAT(got, Succeeded(expected[i].id));
    EXPECT_EQ(std::tie(got.bytes, got.immediate, got.operation),
              std::tie(expected[i].bytes, expected[i].immediate, expected[i].operation));
  }
}

std::vector<size_t> SizesAround(size_t mtu) {
  std::vector<size_t> sizes = {0, 1, 2, 3, 4, 5};
  for (const size_t packets : {1, 2, 3, 15, 16, 64, 256}) {
    for (const size_t size : {packets * mtu - 1, packets * mtu, packets * mtu + 1})
      sizes.push_back(size);
  }
  return sizes;
}

// Planes, MTU.
using TransferTest = testing::TestWithParam<std::tuple<size_t, uint32_t>>;

TEST_P(TransferTest, IsExactOnACleanNetworkWithNothingSentTwice) {
  const auto [planes, mtu] = GetParam();
  SimPair pair({.network = {.planes = planes}, .config = {.transport = {.mtu = mtu}}});
  ExpectExactTransfers(pair, SizesAround(mtu));
  EXPECT_EQ(pair.a.device.counters().retransmissions, 0U);
}

TEST_P(TransferTest, IsExactUnderLossReorderingDuplicationAndCorruption) {
  const auto [planes, mtu] = GetParam();
  SimPair pair(
      {.network = {.planes = planes}, .config = {.faults = kHostile, .transport = {.mtu = mtu}}});
  ExpectExactTransfers(pair, SizesAround(mtu));
  EXPECT_GT(pair.a.device.counters().sack_retransmissions, 0U);
  EXPECT_GT(pair.b.device.counters().crc_errors, 0U);
  EXPECT_GT(pair.b.device.counters().duplicates_received, 0U);
}

INSTANTIATE_TEST_SUITE_P(Shapes, TransferTest,
                         testing::Combine(testing::Values(1, 3, 16),
                                          testing::Values(256, 4096, 8192)));

TEST(Transfer, IsExactUnderFaultsInEveryRecoveryMode) {
  const TransportConfig modes[] = {
      {.sack = SackMode::kDelayed},
      {.sack = SackMode::kOff},
      {.resend_by_time = false, .tail_probe = false},
      {.rto_packets = 0},
      {.flows = 1, .qwnd_min = 1, .fwnd_max = 1, .initial_qwnd_max = 1},
      {.flows = 256, .max_ack_age = 64, .qwnd_min = 256, .fwnd_max = 256, .initial_qwnd_max = 4096},
  };
  for (const TransportConfig& mode : modes) {
    SimPair pair({.network = {.planes = 2}, .config = {.faults = kHostile, .transport = mode}});
    ExpectExactTransfers(pair, {1, 4097, 300000});
  }
}

TEST(Transfer, MovesTheLongestMessageUnderFaults) {
  SimPair pair({.network = {.planes = 8}, .config = {.faults = kHostile}});
  Memory source(pair.a.domain, Pattern(size_t{256} << 20, 1));
  Memory target(pair.b.domain, source.bytes.size());
  ASSERT_OK(pair.b.qp.Receive(target.region));
  ASSERT_OK(pair.a.qp.Send(source.region));
  ASSERT_TRUE(pair.Finish(1, 1));
  EXPECT_THAT(pair.b.done, ElementsAre(Succeeded(0)));
  EXPECT_EQ(pair.b.done[0].bytes, source.bytes.size());
  EXPECT_TRUE(target.bytes == source.bytes);
}

TEST(Transfer, WrapsEverySequenceNumberAndTheTimestamp) {
  constexpr size_t kMessages = 140000;
  SimPair pair({.network = {.start = Time(Duration(uint64_t{1} << 32) - 1ms)},
                .config = {.faults = {.loss = 0.01, .reorder = 0.01}, .transport = {.flows = 2}},
                .qp = {.send_depth = 8192, .receive_depth = 8192}});
  Memory source(pair.a.domain, Pattern(kMessages, 1));
  Memory target(pair.b.domain, kMessages);
  for (size_t i = 0; i < kMessages; ++i) {
    if (i >= 8192 && i % 4096 == 0) {
      ASSERT_TRUE(pair.Finish(i - 4096, i - 4096));
    }
    ASSERT_OK(pair.b.qp.Receive(target.region.Slice(i, 1), {.id = i}));
    ASSERT_OK(pair.a.qp.Send(source.region.Slice(i, 1), {.id = i}));
  }
  ASSERT_TRUE(pair.Finish(kMessages, kMessages));
  EXPECT_TRUE(target.bytes == source.bytes);
  for (size_t i = 0; i < kMessages; ++i) ASSERT_TRUE(pair.b.done[i].ok() && pair.b.done[i].id == i);
  EXPECT_EQ(pair.b.device.counters().hrnr_sent, 0U) << "the sender kept within the message window";
}

TEST(Transfer, PlacesLaterMessagesAtOnceButCompletesInOrder) {
  SimPair pair;
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    if (seen.opcode == wire::Opcode::kWrite) packet.extra_delay = 500us;
  });
  Memory source(pair.a.domain, Pattern(100, 1));
  Memory written(pair.b.domain, 100);
  Memory sent(pair.b.domain, 100);
  ASSERT_OK(pair.b.qp.Receive(sent.region));
  ASSERT_OK(pair.a.qp.Write(source.region, written.region.remote(), {.id = 1}));
  ASSERT_OK(pair.a.qp.Send(source.region, {.id = 2}));

  pair.network.RunFor(400us);
  EXPECT_EQ(sent.bytes, source.bytes);
  EXPECT_TRUE(written.IsZero());
  EXPECT_EQ(pair.a.Collect() + pair.b.Collect(), 0U);
  ASSERT_TRUE(pair.Finish(2, 1));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(1), Succeeded(2)));
}

TEST(Transfer, CompletesAnEmptyWriteInOrderWithoutSendingIt) {
  SimPair pair;
  pair.Watch();
  Memory source(pair.a.domain, Pattern(8, 1));
  Memory target(pair.b.domain, 8);
  ASSERT_OK(pair.a.qp.Write({}, {}, {.id = 1}));
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote(), {.id = 2}));
  ASSERT_OK(pair.a.qp.Write({}, {}, {.id = 3}));
  EXPECT_EQ(pair.a.Collect(), 1U);
  ASSERT_TRUE(pair.Finish(3));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(1), Succeeded(2), Succeeded(3)));
  EXPECT_EQ(pair.SeenData().size(), 1U);
}

TEST(Transfer, EndsWithDifferentMtusAgreeOnTheSmaller) {
  SimPair pair({.connect = false});
  pair.b.qp =
      pair.b.domain
          .CreateQueuePair(pair.b.cq, {.transport = UnderTest(TransportConfig{.mtu = 1024})})
          .value();
  Connect(pair.a.qp, pair.b.qp);
  EXPECT_EQ(pair.a.qp.mtu(), 1024U);
  ExpectExactTransfers(pair, {5000});
}

TEST(Transfer, LowersTheMtuToWhatThePlanesCarry) {
  SimPair pair({.network = {.max_pdu = 1472}});
  EXPECT_EQ(pair.a.qp.mtu(), 1416U);
  ExpectExactTransfers(pair, {5000});
}

TEST(Transfer, ReplaysExactlyFromItsSeed) {
  const auto trace = [](uint64_t seed) {
    SimPair pair({.network = {.planes = 4, .seed = seed}, .config = {.faults = kHostile}});
    pair.Watch();
    ExpectExactTransfers(pair, {100000});
    std::vector<std::tuple<Time, uint8_t, uint16_t>> packets;
    packets.reserve(pair.seen.size());
    for (const Seen& seen : pair.seen) {
      packets.emplace_back(seen.time, seen.route.plane, seen.data.meth.msn.value());
    }
    return packets;
  };
  EXPECT_TRUE(trace(5) == trace(5));
  EXPECT_FALSE(trace(5) == trace(6));
}

}  // namespace
}  // namespace metaroce::test
