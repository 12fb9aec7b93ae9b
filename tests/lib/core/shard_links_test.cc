// The shards of a device share its links, and together behave as one shard would (§6.3.1, §7.5).

#include <algorithm>
#include <array>
#include <chrono>
#include <deque>
#include <numeric>
#include <vector>

#include "tests/support/writes.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;

// For each QP, its shard on the device that is under test.
using Placement = std::vector<uint32_t>;

constexpr double kLinkGbps = 50;
constexpr size_t kWriteBytes = 256 << 10;
constexpr Duration kSettling = 4ms;
constexpr Duration kMeasured = 4ms;

// A pair of QPs that always has more to write.
class Writer {
 public:
  Writer(Host& from, uint32_t from_shard, Host& to, uint32_t to_shard)
      : from_cq_(from.device.CreateCompletionQueue({.shard = from_shard}).value()),
        to_cq_(to.device.CreateCompletionQueue({.shard = to_shard}).value()),
        source_(from.domain, kWriteBytes),
        target_(to.domain, kWriteBytes),
        sender_(from.domain.CreateQueuePair(from_cq_).value()),
        receiver_(to.domain.CreateQueuePair(to_cq_).value()) {
    Connect(sender_, receiver_);
  }

  void Refill() {
    std::array<Completion, 32> done;
    for (pending_ -= from_cq_.Poll(done).value(); pending_ < done.size(); ++pending_) {
      ASSERT_OK(sender_.Write(source_.region, target_.region.remote()));
    }
  }
  SendState state() const { return sender_.send_state(); }
  uint64_t bytes_received() const {
    uint64_t bytes = 0;
    for (const auto& plane : receiver_.counters().planes) bytes += plane.bytes_received;
    return bytes;
  }

 private:
  CompletionQueue from_cq_;
  CompletionQueue to_cq_;
  Memory source_;
  Memory target_;
  QueuePair sender_;
  QueuePair receiver_;
  size_t pending_ = 0;
};

// Means over the measured time, unless they say otherwise.
struct Figures {
  double total_gbps() const { return std::accumulate(gbps.begin(), gbps.end(), 0.0); }

  std::vector<double> gbps;  // Of each QP, like the next.
  std::vector<double> hint_gbps;
  double rtt_us = 0;            // It includes the wait for the sender's own link.
  size_t peak_queue_bytes = 0;  // In a switch.
  SimStatistics whole_run;
};

enum class Role : uint8_t { kSender, kReceiver };

// Each QP of the device under test has a peer on a host of its own.
Figures Measure(Role role, const Placement& placement) {
  SimNetwork network({.planes = 2, .link_gbps = kLinkGbps, .burst = 4});
  Config config = UnderTest(Config());
  config.threads = kMaxShards;
  Host ours(network.AddDevice(config).value());
  std::deque<Host> peers;
  std::deque<Writer> writers;
  for (const uint32_t shard : placement) {
    Host& peer = peers.emplace_back(network.AddDevice(config).value());
    role == Role::kSender ? writers.emplace_back(ours, shard, peer, 0)
                          : writers.emplace_back(peer, 0, ours, shard);
  }
  constexpr Duration kStep = 100us;
  const auto step = [&] {
    for (Writer& writer : writers) writer.Refill();
    network.RunFor(kStep);
  };
  for (int i = 0; i < kSettling / kStep; ++i) step();
  network.TakePeakQueueBytes();

  Figures figures;
  for (const Writer& writer : writers)
    figures.gbps.push_back(-Gbps(writer.bytes_received(), kMeasured));
  figures.hint_gbps.resize(writers.size());
  constexpr int kSteps = kMeasured / kStep;
  for (int i = 0; i < kSteps; ++i) {
    step();
    for (size_t qp = 0; qp < writers.size(); ++qp) {
      const SendState state = writers[qp].state();
      figures.hint_gbps[qp] += 1.0 * state.target_gbps / kSteps;
      figures.rtt_us += state.smoothed_rtt / 1.0us / kSteps / static_cast<double>(writers.size());
    }
  }
  for (size_t qp = 0; qp < writers.size(); ++qp) {
    figures.gbps[qp] += Gbps(writers[qp].bytes_received(), kMeasured);
  }
  figures.peak_queue_bytes = std::ranges::max(network.TakePeakQueueBytes());
  figures.whole_run = network.statistics();
  return figures;
}

class ShardsOnTheSameLinks : public testing::TestWithParam<Placement> {
 protected:
  static Placement OnOneShard() { return Placement(GetParam().size(), 0); }
};

TEST_P(ShardsOnTheSameLinks, FillThemInEqualPartsAndQueueOneBurstMoreEach) {
  const Placement& placement = GetParam();
  const Figures one = Measure(Role::kSender, OnOneShard());
  const Figures several = Measure(Role::kSender, placement);
  EXPECT_GT(one.total_gbps(), 95);
  EXPECT_GT(several.total_gbps(), 0.98 * one.total_gbps());
  EXPECT_EQ(several.whole_run.dropped, 0U);

  std::vector<double> of_shard(std::ranges::max(placement) + 1);
  for (size_t qp = 0; qp < placement.size(); ++qp) of_shard[placement[qp]] += several.gbps[qp];
  const double part = several.total_gbps() / static_cast<double>(of_shard.size());
  EXPECT_THAT(of_shard, testing::Each(testing::DoubleNear(part, 0.15 * part)));
  // A shard hands over whole bursts, however small its part of the queue is.
  constexpr double kBurstUs = 4 * 4200 * 8 / (kLinkGbps * 1000);
  EXPECT_LT(several.rtt_us, one.rtt_us + static_cast<double>(of_shard.size() - 1) * kBurstUs);
}

TEST_P(ShardsOnTheSameLinks, TakeAnIncastAsOneShardDoes) {
  const Figures one = Measure(Role::kReceiver, OnOneShard());
  const Figures several = Measure(Role::kReceiver, GetParam());
  EXPECT_GT(one.total_gbps(), 95);
  EXPECT_GT(several.total_gbps(), 0.98 * one.total_gbps());
  EXPECT_THAT(several.hint_gbps, testing::Pointwise(testing::DoubleNear(1), one.hint_gbps));
  const double part = several.total_gbps() / static_cast<double>(several.gbps.size());
  EXPECT_THAT(several.gbps, testing::Each(testing::DoubleNear(part, 0.15 * part)));
  EXPECT_LT(several.peak_queue_bytes, 1.25 * one.peak_queue_bytes);
  EXPECT_LT(several.whole_run.peak_queue_bytes, 1.25 * one.whole_run.peak_queue_bytes);
  EXPECT_EQ(several.whole_run.dropped, 0U);
}

INSTANTIATE_TEST_SUITE_P(, ShardsOnTheSameLinks,
                         testing::Values(Placement{0, 1}, Placement{0, 1, 2, 3, 0, 1, 2, 3},
                                         Placement{0, 1, 2, 3, 4, 5, 6, 7},
                                         Placement{0, 0, 0, 0, 0, 0, 1, 2}));

TEST(ShardsToOnePeer, TogetherStayWithinItsSocketBuffer) {
  constexpr uint32_t kCapacity = 16;  // In packets.
  // The path holds almost nothing.
  SimNetwork network(
      {.link_gbps = 400, .delay = 1ns, .receive_capacity_bytes = size_t{kCapacity} * 4096});
  Config config = UnderTest(Config());
  config.threads = 4;
  Host ours(network.AddDevice(config).value());
  Host peer(network.AddDevice(config).value());
  std::deque<Writer> writers;
  for (uint32_t shard = 0; shard < 4; ++shard) writers.emplace_back(ours, shard, peer, 0);
  const auto run = [&] {
    for (int step = 0; step < 50; ++step) {
      for (Writer& writer : writers) writer.Refill();
      network.RunFor(10us);
    }
  };
  run();
  network.SetPaused(1, true);
  run();
  uint32_t in_flight = 0;
  for (Writer& writer : writers) in_flight += writer.state().in_flight;
  EXPECT_EQ(in_flight, kCapacity);
  for (const Writer& writer : writers) EXPECT_GT(writer.bytes_received(), kWriteBytes);
}

}  // namespace
}  // namespace metaroce::test
