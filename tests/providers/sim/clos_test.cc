#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <set>

#include "base/random.h"
#include "providers/sim/event_wheel.h"
#include "providers/sim/fabric.h"
#include "providers/sim/sim_provider.h"
#include "tests/providers/traffic.h"

namespace metaroce::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Gt;
using ::testing::HasSubstr;
using ::testing::Lt;
using ::testing::Pair;

// It takes a microsecond on a link, and each link a microsecond more.
constexpr size_t kPacketBytes = 1000;
constexpr size_t kSpines = 4;

// Hosts 0 and 1 on one leaf, 2 and 3 on the next, and 4 and 5 on a third.
struct Clos {
  explicit Clos(SimOptions options = {}, double gbps = 8) {
    options.link_gbps = gbps;
    options.delay = 2us;
    options.hosts_per_leaf = 2;
    options.spines = kSpines;
    fabric = std::make_shared<sim::Fabric>(options);
    for (auto& host : hosts) host = sim::OpenProvider(fabric, fabric->AddHost());
  }

  void Change(const SimLinks& links, const SimLinkChange& change) {
    ASSERT_EQ(fabric->ChangeLinks(links, change), absl::OkStatus());
  }

  void Post(size_t from, size_t to, size_t count, uint16_t entropy = 0, size_t plane = 0) {
    Send(*hosts[from],
         MakePackets(count, kPacketBytes, RouteTo(*hosts[to], plane, entropy, kEcnCapable)));
  }

  // Runs until all is quiet, and notes how long the last packet took to reach `host`.
  std::vector<Packet> Collect(size_t host) {
    const Time start = fabric->now();
    std::vector<Packet> packets;
    while (fabric->now() < start + 1s) {
      fabric->Advance(start + 1s);
      for (Packet& packet : Drain(*hosts[host])) {
        packets.push_back(std::move(packet));
        took = fabric->now() - start;
      }
    }
    return packets;
  }

  Duration TimeOf(size_t from, size_t to, size_t count = 1, uint16_t entropy = 0) {
    Post(from, to, count, entropy);
    EXPECT_EQ(Collect(to).size(), count);
    return took;
  }

  // How many arrive, for each entropy value of which any does.
  std::map<uint16_t, int> Arrivals(uint16_t entropies, size_t each, size_t from = 0) {
    for (uint16_t entropy = 0; entropy < entropies; ++entropy) Post(from, 2, each, entropy);
    std::map<uint16_t, int> counts;
    for (const Packet& packet : Collect(2)) ++counts[packet.route.entropy];
    return counts;
  }

  void LeaveOnlySpine(size_t spine) {
    Change({.tier = SimTier::kSpine}, {.silent = true});
    Change({.spine = spine}, {.silent = false});
  }

  std::shared_ptr<sim::Fabric> fabric;
  std::array<std::unique_ptr<Provider>, 6> hosts;
  Duration took = {};
};

TEST(Clos, APacketCrossesTwoLinksWithinALeafAndFourBetweenLeaves) {
  Clos clos;
  EXPECT_EQ(clos.TimeOf(0, 1), 4us);
  EXPECT_EQ(clos.TimeOf(0, 2), 8us);
}

TEST(Clos, DistanceDelaysAHostEachWayAndLeavesByTheirDifference) {
  Clos clos({.host_distances = {0us, 40us}, .leaf_distances = {0us, 500us, 500us}});
  EXPECT_EQ(clos.TimeOf(0, 1), 44us);
  EXPECT_EQ(clos.TimeOf(1, 0), 44us);
  EXPECT_EQ(clos.TimeOf(0, 2), 508us);
  EXPECT_EQ(clos.TimeOf(2, 1), 548us);
  EXPECT_EQ(clos.TimeOf(2, 4), 8us);
}

TEST(Clos, EachEntropyKeepsToOneSpineAndTheyAreEvenlySpread) {
  Clos clos;
  size_t total = 0;
  for (size_t spine = 0; spine < kSpines; ++spine) {
    clos.LeaveOnlySpine(spine);
    const auto arrivals = clos.Arrivals(1024, 3);
    EXPECT_THAT(arrivals, Each(Pair(::testing::_, 3)));
    EXPECT_NEAR(arrivals.size(), 256, 45);
    total += arrivals.size();
  }
  EXPECT_EQ(total, 1024);
}

TEST(Clos, TheHashDependsOnTheSourceAndTheSeed) {
  const auto entropies_of_spine_0 = [](uint64_t seed, size_t from) {
    Clos clos({.seed = seed});
    clos.LeaveOnlySpine(0);
    return clos.Arrivals(64, 1, from);
  };
  EXPECT_EQ(entropies_of_spine_0(1, 0), entropies_of_spine_0(1, 0));
  EXPECT_NE(entropies_of_spine_0(1, 0), entropies_of_spine_0(1, 1));
  EXPECT_NE(entropies_of_spine_0(1, 0), entropies_of_spine_0(2, 0));
}

TEST(Clos, OnlySprayingReordersAFlow) {
  for (const bool spray : {false, true}) {
    Clos clos({.spine_gbps = 2, .spray = spray});
    clos.Post(0, 2, 200);
    const std::vector<uint32_t> ids = IdsOf(clos.Collect(2));
    EXPECT_EQ(ids.size(), 200);
    EXPECT_EQ(std::is_sorted(ids.begin(), ids.end()), !spray);
  }
}

TEST(Clos, ABusyLinkKeepsItsExactRateOverheadIncluded) {
  Clos clos({.frame_overhead = 86}, 100);
  // Each frame takes 86.88 ns, and the last takes it again on the second link.
  EXPECT_EQ(clos.TimeOf(0, 1, 1000), 86'880ns + 87ns + 2us);
  EXPECT_EQ(clos.hosts[0]->info().frame_overhead, 86);
  EXPECT_NEAR(clos.hosts[0]->info().transmit_ahead.count(), 2750, 50);
}

// Two senders to one receiver: the i-th packet there has found i / 2 packets in the queue.
TEST(Clos, MarkingRampsUpBetweenTheThresholdsAndIsCertainAbove) {
  Clos clos({.ecn_bytes = 500 * kPacketBytes,
             .ecn_max_bytes = 2500 * kPacketBytes,
             .ecn_probability = 0.2});
  clos.Post(1, 0, 3000);
  clos.Post(2, 0, 3000);
  const std::vector<Packet> packets = clos.Collect(0);
  ASSERT_EQ(packets.size(), 6000);
  const auto marks = [&](size_t begin, size_t end) {
    return std::count_if(&packets[begin], packets.data() + end, [](const Packet& packet) {
      return packet.route.traffic_class == kEcnCongested;
    });
  };
  EXPECT_EQ(marks(0, 1000), 0);
  EXPECT_NEAR(marks(1000, 3000), 100, 30);
  EXPECT_NEAR(marks(3000, 5000), 300, 50);
  EXPECT_EQ(marks(5020, 6000), 980);
  EXPECT_EQ(clos.fabric->statistics().marked, marks(0, 6000));
}

TEST(Clos, ASlowUplinkQueuesAndDropsWithoutMarksIfEcnIsOff) {
  Clos clos({.planes = 2,
             .queue_bytes = 10 * kPacketBytes,
             .ecn_bytes = 0,
             .ecn = false,
             .spine_gbps = 4});
  clos.Post(0, 2, 100, 0, 1);
  const size_t arrived = clos.Collect(2).size();
  EXPECT_EQ(arrived, 60);
  const SimStatistics& statistics = clos.fabric->statistics();
  EXPECT_EQ(statistics.sent, 100);
  EXPECT_EQ(statistics.dropped, 40);
  EXPECT_EQ(statistics.marked, 0);
  EXPECT_THAT(statistics.peak_queue_bytes, AllOf(Gt(10 * kPacketBytes), Lt(11 * kPacketBytes)));
  const auto peaks = clos.fabric->TakePeakQueueBytes();
  EXPECT_EQ(peaks[0], 0);
  EXPECT_EQ(peaks[1], statistics.peak_queue_bytes);
  EXPECT_THAT(clos.fabric->TakePeakQueueBytes(), Each(0));
}

TEST(Clos, APolicerPassesItsBucketAndItsRateWithoutDelayAndTellsNobody) {
  Clos clos;
  clos.Change({.host = 0}, {.policer = SimPolicer{2, 10 * kPacketBytes}});
  EXPECT_EQ(clos.hosts[0]->deadline(), kNever);
  EXPECT_EQ(clos.fabric->WorkingGbps({.host = 0}), 2);
  // Each way has a bucket of its own, and a pause fills it no further than its size.
  for (int round = 0; round < 2; ++round) {
    clos.Post(0, 2, 401);
    clos.Post(2, 0, 401);
    EXPECT_EQ(clos.Collect(2).size(), 10 + 100);
    EXPECT_EQ(clos.took, 408us);
    EXPECT_EQ(Drain(*clos.hosts[0]).size(), 10 + 100);
  }
  EXPECT_EQ(clos.fabric->statistics().dropped, 4 * 291);
  EXPECT_EQ(clos.fabric->statistics().lost, 0);
  clos.Change({}, {.policer = SimPolicer{}});
  EXPECT_EQ(clos.TimeOf(0, 2, 401), 408us);
}

TEST(Clos, APolicersBucketHoldsTenMillisecondsAndAtLeastOneFrame) {
  for (const auto& [gbps, passed] : {std::pair{0.008, 10}, {0.00008, 1}}) {
    Clos clos;
    clos.Change({.tier = SimTier::kSpine}, {.policer = SimPolicer{gbps}});
    clos.Post(0, 2, 50);
    EXPECT_EQ(clos.Collect(2).size(), passed);
  }
}

TEST(Clos, APathLosesAtTheHighestRateAmongItsLinks) {
  Clos clos;
  clos.Change({}, {.loss = 0.1});
  EXPECT_NEAR(clos.Arrivals(1, 4000)[0], 3600, 70);
  clos.Change({.host = 2}, {.loss = 0.5});
  EXPECT_NEAR(clos.Arrivals(1, 4000)[0], 2000, 100);
  EXPECT_NEAR(clos.fabric->statistics().lost, 2400, 130);
}

TEST(Clos, ASilentPlaneLosesWhatIsOnItAndTellsNobody) {
  Clos clos({.planes = 2});
  clos.Post(0, 2, 1);
  clos.Change({.plane = 0}, {.silent = true});
  clos.Post(0, 2, 1, 0, 0);
  clos.Post(0, 2, 1, 0, 1);
  EXPECT_EQ(clos.hosts[0]->deadline(), kNever);
  EXPECT_EQ(clos.Collect(2).size(), 1);
  EXPECT_EQ(clos.hosts[2]->ports().up, 0xffff);
  EXPECT_EQ(clos.fabric->WorkingGbps({.host = 0}), 8);
  clos.Change({.plane = 0}, {.silent = false});
  EXPECT_EQ(clos.TimeOf(0, 2), 8us);
}

TEST(Clos, AHostIsWokenToSeeItsCarrierGoAndReturn) {
  Clos clos({.planes = 2});
  Provider& host = *clos.hosts[0];
  std::vector<size_t> woken;
  clos.Change({.plane = 1, .host = 0}, {.carrier = false});
  clos.fabric->TakeWoken(woken);
  EXPECT_THAT(woken, ElementsAre(0));
  EXPECT_EQ(host.deadline(), clos.fabric->now());
  Drain(host);
  EXPECT_EQ(host.ports().up & 3, 1);
  EXPECT_EQ(host.deadline(), kNever);

  clos.Post(0, 2, 1, 0, 1);
  clos.Post(2, 0, 1, 0, 1);
  EXPECT_TRUE(clos.Collect(0).empty());
  EXPECT_EQ(CountersOf(host).send_drops, 1);
  clos.Change({.host = 0}, {.carrier = true});
  Drain(host);
  EXPECT_EQ(host.ports().up & 3, 3);
}

TEST(Clos, LeavesRouteAroundALinkWithoutACarrier) {
  Clos clos;
  clos.Change({.leaf = 0, .spine = 0}, {.carrier = false});
  clos.Change({.leaf = 1, .spine = 1}, {.carrier = false});
  EXPECT_EQ(clos.Arrivals(100, 1).size(), 100);
  EXPECT_EQ(clos.fabric->WorkingGbps({.tier = SimTier::kSpine, .leaf = 0}), 24);
}

TEST(Clos, AHostSeesTheRateOfItsOwnLinkOnly) {
  Clos clos;
  clos.Change({.tier = SimTier::kSpine}, {.gbps = 2});
  EXPECT_EQ(clos.TimeOf(0, 2), 14us);
  EXPECT_EQ(clos.hosts[2]->ports().mbps[0], 8000);
  clos.Change({.host = 2}, {.gbps = 4});
  EXPECT_EQ(clos.TimeOf(0, 2), 15us);
  EXPECT_EQ(clos.hosts[2]->ports().mbps[0], 4000);
  EXPECT_THAT(Clos({.hide_link_rates = true}).hosts[0]->ports().mbps, Each(0));
}

TEST(Clos, OnlyJoinedPlanesReachEachOther) {
  for (const bool joined : {false, true}) {
    Clos clos({.planes = 3, .joined_planes = joined});
    const Endpoint& peer = clos.hosts[2]->info().planes[2];
    EXPECT_EQ(clos.hosts[0]->CheckPeer(1, peer).ok(), joined);
    Send(*clos.hosts[0], MakePackets(1, kPacketBytes, {.peer = peer, .plane = 1}));
    const std::vector<Packet> packets = clos.Collect(2);
    ASSERT_EQ(packets.size(), joined ? 1 : 0);
    if (!joined) continue;
    EXPECT_EQ(packets[0].route, (Route{.peer = clos.hosts[0]->info().planes[1], .plane = 2}));
  }
}

TEST(Clos, AnAddressNamesTheLeafThePlaneAndTheHost) {
  EXPECT_THAT(Clos({.planes = 4}).hosts[5]->info().planes[3].host,
              ElementsAre(0xfd, 0, 0, 2, 0, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0, 5));
}

TEST(Clos, RefusesAChangeThatCannotBe) {
  Clos clos;
  const auto error = [&](const SimLinks& links, const SimLinkChange& change) {
    return clos.fabric->ChangeLinks(links, change).ToString();
  };
  EXPECT_THAT(error({.plane = 1}, {}), HasSubstr("no such link"));
  EXPECT_THAT(error({.host = 0, .leaf = 1}, {}), HasSubstr("no such link"));
  EXPECT_THAT(error({}, {.loss = 1.5}), HasSubstr("from 0 to 1"));
  EXPECT_THAT(error({}, {.policer = SimPolicer{-1}}), HasSubstr("a policer's gbps"));
  EXPECT_THAT(error({}, {.gbps = 0}), HasSubstr("at least"));
  EXPECT_THAT(sim::CheckOptions({.spines = 0}).ToString(), HasSubstr("spines"));
}

TEST(EventWheel, PopsByTimeAndThenInTheOrderPushed) {
  struct Item {
    Item* next;
  };
  std::vector<Item> items(20'000);
  sim::EventWheel<Item> wheel;
  std::set<std::pair<Time, Item*>> expected;
  Random random(1);
  Time now;
  for (size_t pushed = 0; pushed < items.size() || !expected.empty();) {
    if (pushed < items.size() && (expected.empty() || random.Chance(0.52))) {
      // Coarse, so that near and far items meet at one time.
      const Time time = now + Duration(random.Below(40) * 4096 + random.Below(2));
      wheel.Push(now, time, &items[pushed]);
      expected.emplace(time, &items[pushed++]);
      continue;
    }
    now = wheel.next_time();
    ASSERT_EQ(std::pair(now, wheel.Pop()), *expected.begin());
    expected.erase(expected.begin());
  }
  EXPECT_TRUE(wheel.empty());
}

}  // namespace
}  // namespace metaroce::testing
