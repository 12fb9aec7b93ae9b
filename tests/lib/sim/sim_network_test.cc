#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <fstream>
#include <memory>
#include <utility>
#include <vector>

#include "metaroce/sim.h"
#include "tests/providers/traffic.h"

namespace metaroce::testing {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr size_t kMessageBytes = 100000;

// A device gives out its shards in the order in which their numbers are first used.
CompletionQueue CqOn(Device& device, uint32_t shard) {
  for (uint32_t before = 0; before < shard; ++before) {
    EXPECT_TRUE(device.CreateCompletionQueue({.shard = before}).ok());
  }
  return device.CreateCompletionQueue({.shard = shard}).value();
}

// It keeps no Device handle, so the network has only the objects behind it to go by.
struct End {
  End(Device device, uint32_t pattern, uint32_t shard = 0)
      : memory(Pattern(pattern, kMessageBytes)),
        domain(device.CreateProtectionDomain()),
        cq(CqOn(device, shard)),
        region(domain.Register(memory, Access::kLocalWrite | Access::kRemoteWrite).value()),
        qp(domain.CreateQueuePair(cq).value()) {}

  Bytes memory;
  ProtectionDomain domain;
  CompletionQueue cq;
  MemoryRegion region;
  QueuePair qp;
};

struct Pair {
  explicit Pair(SimNetwork& network, const Config& config = {}, uint32_t shard = 0)
      : a(network.AddDevice(config).value(), 1, shard),
        b(network.AddDevice(config).value(), 2, shard) {
    EXPECT_EQ(a.qp.Connect(b.qp.address()), absl::OkStatus());
    EXPECT_EQ(b.qp.Connect(a.qp.address()), absl::OkStatus());
  }

  void Post() { EXPECT_EQ(a.qp.Write(a.region, b.region.remote()), absl::OkStatus()); }

  bool Succeeded() {
    std::array<Completion, 1> completion;
    return a.cq.Poll(completion).value() == 1 && completion[0].ok();
  }

  bool Finish(SimNetwork& network, Duration limit = seconds(1)) {
    return network.RunUntil([&] { return Succeeded(); }, limit);
  }

  End a;
  End b;
};

TEST(SimNetwork, DrivesDevicesWhoseHandlesAreGone) {
  SimNetwork network({.planes = 2});
  Pair pair(network);
  pair.Post();
  ASSERT_TRUE(pair.Finish(network));
  EXPECT_TRUE(pair.b.memory == pair.a.memory);
}

TEST(SimNetwork, ReopensAHostAtItsAddressesOnceItsDeviceHasGone) {
  SimNetwork network({.planes = 2});
  Pair pair(network);
  EXPECT_TRUE(absl::IsFailedPrecondition(network.ReopenDevice(1).status()));
  EXPECT_TRUE(absl::IsFailedPrecondition(network.ReopenDevice(2).status()));

  const std::vector<Endpoint> planes = pair.b.qp.address().planes;
  {
    const End gone = std::move(pair.b);
  }
  pair.b = End(network.ReopenDevice(1).value(), 3);
  EXPECT_EQ(pair.b.qp.address().planes, planes);
  ASSERT_EQ(pair.a.qp.Reset(), absl::OkStatus());
  ASSERT_EQ(pair.a.qp.Connect(pair.b.qp.address()), absl::OkStatus());
  ASSERT_EQ(pair.b.qp.Connect(pair.a.qp.address()), absl::OkStatus());
  pair.Post();
  ASSERT_TRUE(pair.Finish(network));
  EXPECT_TRUE(pair.b.memory == pair.a.memory);
}

TEST(SimNetwork, ReportsAClosedPortOnlyIfAskedTo) {
  for (const bool reports : {false, true}) {
    SimNetwork network({.reports_closed_ports = reports});
    Pair pair(network);
    pair.Post();
    ASSERT_TRUE(pair.Finish(network));
    {
      const End gone = std::move(pair.b);
    }
    network.RunFor(seconds(2));
    EXPECT_EQ(pair.a.qp.error().ok(), !reports);
  }
}

TEST(SimNetwork, ADeviceHasOneShardUnlessItsSettingsAskForMore) {
  SimNetwork network;
  EXPECT_EQ(network.AddDevice().value().max_shards(), 1);
  EXPECT_EQ(network.AddDevice({.threads = kMaxShards}).value().max_shards(), kMaxShards);
}

TEST(SimNetwork, AFurtherShardIsSeenToEndAndIsReopenedAtItsAddresses) {
  SimNetwork network({.planes = 2, .reports_closed_ports = true});
  const Config config = {.threads = 3};
  Pair pair(network, config, 2);
  const std::vector<Endpoint> planes = pair.b.qp.address().planes;
  EXPECT_EQ(planes[0].port, kDefaultPort + 2U);
  pair.Post();
  ASSERT_TRUE(pair.Finish(network));
  {
    const End gone = std::move(pair.b);
  }
  network.RunFor(seconds(2));
  EXPECT_FALSE(pair.a.qp.error().ok());

  pair.b = End(network.ReopenDevice(1, config).value(), 3, 2);
  EXPECT_EQ(pair.b.qp.address().planes, planes);
  ASSERT_EQ(pair.a.qp.Reset(), absl::OkStatus());
  ASSERT_EQ(pair.a.qp.Connect(pair.b.qp.address()), absl::OkStatus());
  ASSERT_EQ(pair.b.qp.Connect(pair.a.qp.address()), absl::OkStatus());
  pair.Post();
  ASSERT_TRUE(pair.Finish(network));
  EXPECT_TRUE(pair.b.memory == pair.a.memory);
}

TEST(SimNetwork, RunsWhatIsPostedInsideDone) {
  SimNetwork network;
  Pair pair(network);
  pair.Post();
  int left = 5;
  const auto done = [&] {
    if (pair.Succeeded() && --left > 0) pair.Post();
    return left == 0;
  };
  EXPECT_TRUE(network.RunUntil(done, seconds(1)));
}

TEST(SimNetwork, ARunRepeatsFromItsSeed) {
  const auto trace = [](uint64_t seed) {
    std::vector<std::pair<Time, size_t>> sends;
    SimNetwork network({.planes = 4, .seed = seed});
    network.SetTap([&](SimPacket& packet) {
      sends.emplace_back(network.now(), packet.datagram.bytes.size());
    });
    Pair pair(network, {.faults = {.loss = 0.1, .reorder = 0.1, .seed = seed}});
    pair.Post();
    EXPECT_TRUE(pair.Finish(network));
    network.SetTap(nullptr);
    return std::pair(sends, pair.a.qp.address());
  };
  EXPECT_TRUE(trace(1) == trace(1));
  EXPECT_FALSE(trace(1).second == trace(2).second);
}

TEST(SimNetwork, APausedDeviceAnswersOnceResumed) {
  SimNetwork network;
  Pair pair(network);
  network.SetPaused(1, true);
  pair.Post();
  EXPECT_FALSE(pair.Finish(network, milliseconds(10)));
  network.SetPaused(1, false);
  EXPECT_TRUE(pair.Finish(network));
}

TEST(SimNetwork, KeepsNoDeviceAlive) {
  SimNetwork network;
  End a(network.AddDevice().value(), 1);
  const Address gone = End(network.AddDevice().value(), 2).qp.address();
  // A device that lived on would answer for its closed queue pair.
  std::array<int, 2> sent = {};
  network.SetTap([&](SimPacket& packet) { ++sent.at(packet.from_host); });
  ASSERT_EQ(a.qp.Connect(gone), absl::OkStatus());
  ASSERT_EQ(a.qp.Send(a.region), absl::OkStatus());
  network.RunFor(milliseconds(10));
  network.SetTap(nullptr);
  EXPECT_GT(sent[0], 0);
  EXPECT_EQ(sent[1], 0);
}

TEST(SimNetwork, DevicesOutliveItWithoutItsTap) {
  auto network = std::make_unique<SimNetwork>();
  Pair pair(*network);
  int tapped = 0;
  network->SetTap([&](SimPacket& /*packet*/) { ++tapped; });
  network.reset();
  pair.Post();
  EXPECT_FALSE(pair.Succeeded());
  EXPECT_EQ(tapped, 0);
}

TEST(SimNetwork, HostsWorkedByHandKeepWhatArrives) {
  SimNetwork network;
  const auto a = network.AddHost();
  const auto b = network.AddHost();
  const Time start = network.now();
  Send(*a, MakePackets(3, 64, RouteTo(*b)));
  network.RunFor(milliseconds(1));
  EXPECT_EQ(network.now(), start + milliseconds(1));
  EXPECT_THAT(IdsOf(Drain(*b)), ::testing::ElementsAre(0, 1, 2));
}

TEST(SimNetwork, RefusesADeviceOnOptionsOutOfRange) {
  EXPECT_THAT(SimNetwork({.planes = 0}).AddDevice().status().ToString(),
              ::testing::HasSubstr("1 to 16 planes"));
}

TEST(SimNetwork, CallsAProgramOnlyWhileItsHostHasWork) {
  SimNetwork network;
  Pair pair(network);
  bool succeeded = false;
  int calls = 0;
  network.SetProgram(0, [&] {
    ++calls;
    succeeded = pair.Succeeded() || succeeded;
  });
  pair.Post();
  EXPECT_TRUE(network.RunUntil([&] { return succeeded; }, seconds(1)));
  network.RunFor(seconds(10));
  calls = 0;
  network.RunFor(seconds(10));
  EXPECT_EQ(calls, 1);
}

TEST(SimNetwork, RefusesHostsBeforeTheyUseUpTheMemory) {
  SimNetwork network({.planes = 4, .hosts_per_leaf = 1, .spines = 1024});
  for (int host = 0; host < 64; ++host) network.AddHost();
  uint64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  rlimit usual = {};
  getrlimit(RLIMIT_AS, &usual);
  const rlimit tight = {pages * getpagesize() + (4 << 20), usual.rlim_max};
  setrlimit(RLIMIT_AS, &tight);
  const absl::Status status = network.AddDevice().status();
  setrlimit(RLIMIT_AS, &usual);
  EXPECT_THAT(status.ToString(), ::testing::ContainsRegex("past 64 hosts.*ulimit -v"));
  EXPECT_EQ(network.AddDevice().status(), absl::OkStatus());
}

}  // namespace
}  // namespace metaroce::testing
