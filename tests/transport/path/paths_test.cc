#include "transport/path/paths.h"

#include <chrono>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "metaroce/sim.h"

namespace metaroce::transport {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;

// Each port reaches those of its own group (Tables 7.1 to 7.3).
Wiring GroupsOf(size_t size) {
  Wiring wiring = {};
  for (size_t port = 0; port < kMaxPlanes; ++port) {
    wiring[port] = ((1U << size) - 1) << (port / size * size);
  }
  return wiring;
}

TEST(InitialPairs, GiveEveryPortOfBothEndsAnEqualShareWhateverTheirCounts) {
  for (size_t ours = 1; ours <= kMaxPlanes; ++ours) {
    for (size_t theirs = 1; theirs <= kMaxPlanes; ++theirs) {
      const std::vector<PortPair> pairs = InitialPairs(GroupsOf(16), ours, theirs);
      std::vector<size_t> local(ours);
      std::vector<size_t> remote(theirs);
      for (const PortPair& pair : pairs) {
        ++local.at(pair.local);
        ++remote.at(pair.remote);
      }
      ASSERT_THAT(pairs, testing::Not(IsEmpty()));
      ASSERT_THAT(local, Each(pairs.size() / ours));
      ASSERT_THAT(remote, Each(pairs.size() / theirs));
    }
  }
}

TEST(InitialPairs, KeepToTheWiring) {
  EXPECT_THAT(InitialPairs(kPlanarWiring, 4, 2), ElementsAre(PortPair{0, 0}, PortPair{1, 1}));
  EXPECT_THAT(InitialPairs({0b10, 0b01}, 2, 2), ElementsAre(PortPair{0, 1}, PortPair{1, 0}));
  EXPECT_THAT(InitialPairs({0b100}, 2, 2), IsEmpty());
  for (const PortPair& pair : InitialPairs(GroupsOf(2), 8, 7)) {
    EXPECT_EQ(pair.local / 2, pair.remote / 2);
  }
}

// Four ports at each end, with flow 0 on port 2. An endpoint's `port` is its number.
class PathsTest : public testing::Test {
 protected:
  PathsTest() { Connect(); }

  void Connect(uint32_t base = 2) {
    pairs.emplace(config, ports, InitialPairs(config.wiring, 4, 4), base, counters);
    paths.emplace(config, peer, *pairs, entropy, counters);
  }
  std::pair<int, int> PortsOf(uint32_t flow) {
    const Route route = paths->RouteOf(flow);
    return {route.plane, route.peer.port};
  }
  int PlaneOf(uint32_t flow) { return PortsOf(flow).first; }
  std::vector<int> FlowsByPlane() {
    std::vector<int> flows(4);
    for (uint32_t flow = 0; flow < config.flows; ++flow) ++flows[PlaneOf(flow)];
    return flows;
  }
  Paths::Moves SetDrained(size_t port, bool drained) {
    ports.SetDrained(port, drained);
    return paths->Reassess(now);
  }

  SimNetwork network{{.planes = 4}};
  std::unique_ptr<Provider> provider = network.AddHost();
  LinkQueues queues;
  LocalPorts ports{*provider, 0, queues, 0};
  TransportConfig config = {.data_dscp = 8, .flows = 48};
  std::vector<Endpoint> peer = {{.port = 0}, {.port = 1}, {.port = 2}, {.port = 3}};
  EntropyCounter entropy{4};
  Counters counters;
  std::optional<PortPairs> pairs;
  std::optional<Paths> paths;
  Time now = Time(1s);
};

TEST_F(PathsTest, CountsUpwardFromTheBasePlane) {
  for (uint32_t flow = 0; flow < 9; ++flow) {
    const Route route = paths->RouteOf(flow);
    EXPECT_EQ(route.plane, (flow + 2) % 4);
    EXPECT_EQ(route.peer, peer[route.plane]);
    EXPECT_EQ(route.traffic_class, 0x22);
  }
}

TEST_F(PathsTest, GivesEachFlowOfAPlaneItsOwnEntropyThoughOthersShareTheCounter) {
  std::set<uint16_t> values;
  for (uint32_t flow = 0; flow < 16; flow += 4) {
    values.insert(paths->RouteOf(flow).entropy);
    for (int other = 0; other < 3; ++other) entropy.Next(2);
  }
  EXPECT_EQ(values.size(), 4U);
}

TEST_F(PathsTest, AlwaysChangesEntropyWhenAsked) {
  for (uint32_t flow = 0; flow < 32; ++flow) {
    const Route before = paths->RouteOf(flow);
    paths->ChangeEntropy(flow, now);
    EXPECT_NE(paths->RouteOf(flow).entropy, before.entropy);
    EXPECT_EQ(paths->RouteOf(flow).plane, before.plane);
  }
  EXPECT_EQ(counters.entropy_changes, 32U);
  EXPECT_EQ(counters.plane_changes, 0U);
  EXPECT_FALSE(paths->WasOnThisPath(0, now - 1ns));
  EXPECT_TRUE(paths->WasOnThisPath(0, now));
}

TEST_F(PathsTest, ALoneFlowTriesEveryPlaneDownward) {
  ASSERT_EQ(PlaneOf(0), 2);
  for (const int plane : {1, 0, 3, 2}) {
    paths->FailOver(0, now, now);
    EXPECT_EQ(PlaneOf(0), plane);
  }
}

TEST_F(PathsTest, AFlowThatFailsWhereOthersAreAnsweredGoesOnToEveryPlane) {
  paths->RouteOf(0);
  pairs->watch().OnAnswer(1, now, now);
  std::set<int> tried;
  for (uint32_t timed_out = 1; timed_out <= 4; ++timed_out) {
    paths->FailOver(0, now, now, timed_out);
    tried.insert(paths->RouteOf(0).plane);
  }
  EXPECT_EQ(tried.size(), 4U);
}

TEST_F(PathsTest, AMovedFlowJoinsAPlaneThatAnswersAndReturnsOnceItsInitialOneDoesToo) {
  ASSERT_EQ(PlaneOf(0), 2);
  pairs->watch().OnAnswer(0, now, now);
  paths->FailOver(0, now, now + 1ms);
  paths->Refresh(0, now + 2ms);
  EXPECT_EQ(PlaneOf(0), 0);
  pairs->watch().OnAnswer(2, now + 3ms, now + 4ms);
  ASSERT_TRUE(paths->ShouldReturn(0));
  paths->Refresh(0, now + 4ms);
  EXPECT_EQ(PlaneOf(0), 2);
}

TEST_F(PathsTest, SpreadsTheFlowsOfAFailedPortEvenlyAndBringsThemBack) {
  const Bitset256 on_one = paths->FlowsOn(PortBit(1));
  EXPECT_EQ(SetDrained(1, true).evicted, on_one);
  EXPECT_THAT(FlowsByPlane(), ElementsAre(16, 0, 16, 16));

  const Paths::Moves moves = SetDrained(1, false);
  EXPECT_FALSE(moves.evicted.any());
  EXPECT_EQ(moves.returning, on_one);
  moves.returning.ForEach([&](size_t flow) { paths->Refresh(flow, now); });
  EXPECT_THAT(FlowsByPlane(), Each(12));
}

// §7.5.4 forbids the failed port plus one, and asks that each other be as likely.
TEST_F(PathsTest, LoneFlowsOfManyQpsFailOverToEachOtherPortEqually) {
  config.flows = 1;
  ports.SetDrained(1, true);
  std::vector<int> landed(4);
  for (uint32_t base = 1; base < 48; base += 4) {
    Connect(base);
    ++landed[PlaneOf(0)];
  }
  EXPECT_THAT(landed, ElementsAre(4, 0, 4, 4));
}

TEST_F(PathsTest, KeepsTheWorkingPortOfAPairWhereTheWiringAllows) {
  config.wiring = GroupsOf(2);
  Connect(0);
  SetDrained(1, true);
  EXPECT_EQ(PortsOf(1), std::pair(0, 1));
  ASSERT_TRUE(pairs->OnPeerPorts(0b1011, now));
  paths->Reassess(now);
  EXPECT_EQ(PortsOf(2), std::pair(2, 3));

  SetDrained(0, true);
  for (uint32_t flow = 0; flow < config.flows; ++flow) {
    EXPECT_THAT(PortsOf(flow), testing::AnyOf(std::pair(2, 3), std::pair(3, 3)));
  }
}

TEST_F(PathsTest, DropsARemotePortAtOnceAndRestoresItAfterTheDebounce) {
  config.port_debounce = 3ms;
  EXPECT_FALSE(pairs->OnPeerPorts(0, now)) << "zero says nothing";
  EXPECT_FALSE(pairs->OnPeerPorts(0xffff, now));
  EXPECT_TRUE(pairs->OnPeerPorts(0b0111, now));
  EXPECT_FALSE(pairs->OnPeerPorts(0b1111, now + 3ms - 1ns));
  paths->Reassess(now);
  EXPECT_EQ(pairs->usable_ports(), 0b0111);
  EXPECT_TRUE(pairs->OnPeerPorts(0b1111, now + 3ms));
  paths->Reassess(now);
  EXPECT_EQ(pairs->usable_ports(), 0b1111);
}

TEST_F(PathsTest, WhenEveryPairHasAFaultPrefersThoseWhoseLocalPortIsReady) {
  pairs->OnPeerPorts(0b0011, now);
  SetDrained(0, true);
  SetDrained(1, true);
  EXPECT_THAT(FlowsByPlane(), ElementsAre(0, 0, 24, 24));
}

TEST(LocalPorts, APortIsBusyWhileEnoughWaitsForItsLink) {
  SimNetwork network({.planes = 2, .link_gbps = 8, .frame_overhead = 100});
  const std::unique_ptr<Provider> provider = network.AddHost();
  const Duration ahead = provider->info().transmit_ahead;
  LinkQueues queues;
  LocalPorts ports(*provider, 0, queues, 0);
  const Time now = network.now();
  EXPECT_EQ(ports.Gbps(0b11), 16);

  ports.OnSent(now, 1, ahead.count() - 100);  // A byte takes a nanosecond.
  EXPECT_EQ(ports.busy(), 0);
  ports.OnSent(now, 1, 900);
  EXPECT_EQ(ports.busy(), 0b10);
  EXPECT_EQ(ports.FreeAt(0b01), kNever);
  const Time free = ports.FreeAt(0b11);
  EXPECT_TRUE(free > now && free < now + ahead) << "before the link runs dry";
  ports.Advance(free - 1ns);
  EXPECT_EQ(ports.busy(), 0b10);
  ports.Advance(free);
  EXPECT_EQ(ports.busy(), 0);
}

// Each shard sends whenever the port is not busy for it. The first looks far more often.
TEST(LocalPorts, ShardsShareALinkEvenlyAndKeepItsQueueShort) {
  SimNetwork network({.link_gbps = 8, .frame_overhead = 0});
  const std::unique_ptr<Provider> provider = network.AddHost();
  const Duration ahead = provider->info().transmit_ahead;
  const Duration burst = ahead / 32;  // A byte takes a nanosecond.
  LinkQueues queues;
  std::array<LocalPorts, 2> shards = {{{*provider, 0, queues, 0}, {*provider, 0, queues, 1}}};
  std::array<Duration, 2> sent = {};
  const Time start = network.now();
  const Duration length = 200 * ahead;
  for (int tick = 0; tick * burst < length; ++tick) {
    const Time now = start + tick * burst;
    for (size_t shard = 0; shard < (tick % 5 == 0 ? 2U : 1U); ++shard) {
      for (shards[shard].Advance(now); shards[shard].busy() == 0; sent[shard] += burst) {
        shards[shard].OnSent(now, 0, burst.count());
      }
    }
  }
  EXPECT_GE(sent[0] + sent[1], length);
  EXPECT_LE(sent[0] + sent[1], length + 2 * ahead);
  EXPECT_GE(sent[1], length * 4 / 10);
}

TEST(LocalPorts, AreNeverBusyAtAnUnknownRateUnlessOneIsConfigured) {
  SimNetwork network({.hide_link_rates = true});
  const std::unique_ptr<Provider> provider = network.AddHost();
  for (const double link_gbps : {0, 10}) {
    LinkQueues queues;
    LocalPorts ports(*provider, link_gbps, queues, 0);
    ports.OnSent(network.now(), 0, 1 << 30);
    EXPECT_EQ(ports.Gbps(1), link_gbps);
    EXPECT_EQ(ports.busy() != 0, link_gbps > 0);
  }
}

// Both pairs have a packet out, and only pair 0 has answered.
class SilenceWatchTest : public testing::Test {
 protected:
  SilenceWatchTest() {
    for (uint32_t pair = 0; pair < 2; ++pair) {
      watch.AddPair();
      watch.OnSent(pair, now, 1);
    }
    Answer(0);
  }

  bool Answer(uint32_t pair) {
    now += 10us;
    return watch.OnAnswer(pair, now - 10us, now);
  }
  // Goes to the deadline, and returns the pairs that are then probed.
  std::multiset<uint32_t> Expire() {
    now = watch.deadline();
    std::vector<SilenceWatch::Probe> probes;
    watch.HandleTimer(now, probes);
    std::multiset<uint32_t> probed;
    for (const SilenceWatch::Probe& probe : probes) probed.insert(probe.pair);
    return probed;
  }
  void Kill() {
    Expire();
    Answer(0);
    Expire();
  }

  TransportConfig config;
  Counters counters;
  SilenceWatch watch{config, counters};
  Time now = Time(1s);
};

TEST_F(SilenceWatchTest, APairDiesOnlyOnceAnotherAnswersAProbeAndItDoesNot) {
  EXPECT_THAT(Expire(), ElementsAre(0, 1, 1, 1));
  EXPECT_EQ(watch.deadline(), kNever) << "the whole peer may be asleep";
  Answer(0);
  EXPECT_FALSE(watch.dead(1));
  Expire();
  EXPECT_TRUE(watch.dead(1));
  EXPECT_FALSE(watch.dead(0));
  EXPECT_EQ(counters.plane_failures, 1U);
}

TEST_F(SilenceWatchTest, OneAnsweredProbeClearsTheSuspicion) {
  Expire();
  Answer(0);
  EXPECT_FALSE(Answer(1));
  EXPECT_EQ(watch.deadline(), kNever);
  EXPECT_EQ(counters.plane_failures + counters.plane_recoveries, 0U);
}

TEST_F(SilenceWatchTest, ADeadPairIsProbedAsOftenAsTrafficWarrantsUntilItAnswers) {
  Kill();
  EXPECT_EQ(watch.deadline(), kNever);
  watch.OnSent(0, now, 1);
  Answer(0);
  EXPECT_GT(watch.deadline(), now + 2 * config.probe_interval);
  watch.OnSent(0, now, 1000);
  Answer(0);
  EXPECT_LE(watch.deadline(), now + config.probe_interval);
  EXPECT_THAT(Expire(), ElementsAre(1));
  EXPECT_TRUE(Answer(1));
  EXPECT_FALSE(watch.dead(1));
  EXPECT_EQ(counters.plane_recoveries, 1U);
}

}  // namespace
}  // namespace metaroce::transport
