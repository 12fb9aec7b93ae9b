#include "tests/lib/adapters/gloo/collectives.h"

#include <filesystem>
#include <fstream>
#include <thread>

#include "gloo/rendezvous/context.h"
#include "gtest/gtest.h"
#include "providers/udp/udp_provider.h"
#include "providers/wrappers/wrapper.h"

namespace metaroce::gloo_test {
namespace {

constexpr size_t kMiB = 1 << 20;
constexpr uint8_t kCutPlane = 1;

// Once it has carried so many bytes, one plane silently drops all, both ways.
class CutProvider final : public ProviderWrapper {
 public:
  CutProvider(const Config& config, int64_t bytes)
      : ProviderWrapper(OpenUdpProvider(config).value()), left_(bytes) {}

  void Send(Time now, std::span<const Datagram> all) override {
    inner().Send(now, Pass(all, out_));
  }
  std::span<const Datagram> Receive(Time now) override { return Pass(inner().Receive(now), in_); }
  void AddCounters(Counters& counters) const override { counters.faults_lost += dropped_; }

 private:
  std::span<const Datagram> Pass(std::span<const Datagram> all, std::vector<Datagram>& passed) {
    passed.clear();
    for (const Datagram& datagram : all) {
      if (datagram.route.plane == kCutPlane && (left_ -= std::ssize(datagram.bytes)) < 0) {
        ++dropped_;
      } else {
        passed.push_back(datagram);
      }
    }
    return passed;
  }

  int64_t left_;
  uint64_t dropped_ = 0;
  std::vector<Datagram> in_;
  std::vector<Datagram> out_;
};

// Only rank 0 loses the plane, and nobody is told.
Job JobWithCut(int ranks, int64_t after_bytes) {
  return {.ranks = ranks, .open = [=](int rank) {
            const Config config = {.planes = {"4"}};
            if (rank != 0) return CreateGlooDevice(config);
            return CreateGlooDevice(Device::Open(config, {.provider = std::make_unique<CutProvider>(
                                                              config, after_bytes)})
                                        .value());
          }};
}

Job JobWithLoss(int ranks) {
  return {.ranks = ranks, .open = [](int rank) {
            return CreateGlooDevice(
                {.planes = {"2"}, .faults = {.loss = 0.01, .seed = rank + uint64_t{1}}});
          }};
}

// In each of them rank 0 gets at least half of the bytes from others, and those before the barrier.
void ExpectExact(Rank& rank, const Collective& collective, size_t bytes) {
  const uint64_t before = rank.bytes_received();
  Barrier(rank.context);
  EXPECT_TRUE(collective.run(rank.context, bytes)) << collective.name << " of " << bytes;
  if (rank.number == 0) {
    EXPECT_GE(rank.bytes_received() - before, bytes / 2) << collective.name << " of " << bytes;
  }
}

void Sweep(Rank& rank) {
  for (const size_t bytes : {0, 4, 1000, 16384, 16388, 100'004, 5'000'012}) {
    for (const Collective& collective : kCollectives) ExpectExact(rank, collective, bytes);
  }
}

class GlooCollectives : public testing::TestWithParam<int> {};

TEST_P(GlooCollectives, AreExact) { RunJob({.ranks = GetParam()}, Sweep); }

TEST_P(GlooCollectives, AreExactUnderLoss) {
  RunJob(JobWithLoss(GetParam()), [](Rank& rank) {
    Sweep(rank);
    EXPECT_GT(rank.counters().faults_lost, 0);
    EXPECT_GT(rank.counters().retransmissions, 0);
  });
}

TEST_P(GlooCollectives, AreExactWhenAPlaneIsCutInTheMiddle) {
  for (const Collective& collective : kCollectives) {
    RunJob(JobWithCut(GetParam(), 64 << 10), [&](Rank& rank) {
      ExpectExact(rank, collective, 4 * kMiB);
      Barrier(rank.context);
      if (rank.number != 0) return;
      EXPECT_GT(rank.counters().planes[kCutPlane].packets_received +
                    rank.counters().planes[kCutPlane].packets_sent,
                0);
      EXPECT_GT(rank.counters().faults_lost, 0) << collective.name;
    });
  }
}

TEST_P(GlooCollectives, BarriersGoOnWhenAPlaneIsCut) {
  RunJob(JobWithCut(GetParam(), 256), [](Rank& rank) {
    for (int barriers = 0; barriers < 200; ++barriers) Barrier(rank.context);
    EXPECT_EQ(rank.counters().faults_lost > 0, rank.number == 0);
  });
}

TEST_P(GlooCollectives, TheOtherAlgorithmsAreExactUnderLoss) {
  RunJob(JobWithLoss(GetParam()), [](Rank& rank) {
    for (const size_t bytes : {256, 400'000}) {
      for (const Collective& collective : OtherAlgorithms()) ExpectExact(rank, collective, bytes);
    }
  });
}

TEST_P(GlooCollectives, NoRankLeavesABarrierBeforeAllHaveEntered) {
  RunJob(JobWithLoss(GetParam()), [](Rank& rank) {
    const auto mark = [&](int round, int number) {
      return rank.directory + "/" + std::to_string(round) + "-" + std::to_string(number);
    };
    for (int round = 0; round < rank.context->size; ++round) {
      if (round == rank.number) std::this_thread::sleep_for(std::chrono::milliseconds(10));
      std::ofstream(mark(round, rank.number)).put('!');
      Barrier(rank.context);
      for (int other = 0; other < rank.context->size; ++other) {
        EXPECT_TRUE(std::filesystem::exists(mark(round, other)));
      }
    }
    EXPECT_GE(rank.counters().data_packets_received, rank.context->size);
  });
}

INSTANTIATE_TEST_SUITE_P(Ranks, GlooCollectives, testing::Values(2, 3, 8),
                         testing::PrintToStringParamName());

TEST(GlooLargest, EachCollectiveIsExactOnTwoRanksUnderLoss) {
  RunJob(JobWithLoss(2), [](Rank& rank) {
    for (const Collective& collective : kCollectives) ExpectExact(rank, collective, 256 * kMiB);
  });
}

TEST(GlooLargest, AllReduceIsExactOnThreeRanksWhenAPlaneIsCut) {
  RunJob(JobWithCut(3, 4 * kMiB), [](Rank& rank) {
    ExpectExact(rank, kCollectives[0], 256 * kMiB);
    EXPECT_EQ(rank.counters().faults_lost > 0, rank.number == 0);
  });
}

TEST(GlooLargest, AllReduceIsExactOnEightRanks) {
  RunJob({.ranks = 8}, [](Rank& rank) { ExpectExact(rank, kCollectives[0], 256 * kMiB); });
}

TEST(GlooContexts, AFactoryMakesMoreOnSixteenPlanes) {
  RunJob({.ranks = 3, .config = {.planes = {"16"}}}, [](Rank& rank) {
    ::gloo::rendezvous::ContextFactory factory(rank.context);
    for (int i = 0; i < 3; ++i) EXPECT_TRUE(AllReduce(factory.makeContext(rank.device), 8 * kMiB));
    for (const PlaneCounters& plane : rank.counters().planes) EXPECT_GT(plane.bytes_received, 0);
  });
}

TEST(GlooContexts, OneRankNeedsNoPeer) {
  RunJob({.ranks = 1}, [](Rank& rank) { EXPECT_TRUE(AllReduce(rank.context, 1000)); });
}

TEST(GlooShards, EveryAlgorithmIsExactAmongRanksWithUnequalShards) {
  const auto open = [](int rank) {
    return CreateGlooDevice({.threads = 4U - rank, .faults = {.loss = 0.005}});
  };
  RunJob({.ranks = 4, .open = open}, [](Rank& rank) {
    for (const Collective& each : kCollectives) ExpectExact(rank, each, 4 << 20);
    for (const Collective& each : OtherAlgorithms()) ExpectExact(rank, each, 2 << 20);
  });
}

}  // namespace
}  // namespace metaroce::gloo_test
