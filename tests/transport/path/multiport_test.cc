// Two engines with several ports each, some of which fail, are drained, and return (§7.5).

#include <algorithm>
#include <chrono>
#include <set>
#include <utility>
#include <vector>

#include "base/random.h"
#include "tests/support/writes.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;
using testing::Gt;
using testing::IsEmpty;
using testing::Pair;

constexpr Wiring kFullWiring = {0xf, 0xf, 0xf, 0xf};
constexpr Wiring kPairedWiring = {0x3, 0x3, 0xc, 0xc};

// Four planes of 10 Gbit/s, which a stream from a to b has filled.
class PlanesTest : public testing::Test {
 protected:
  explicit PlanesTest(const Wiring& wiring = kPlanarWiring)
      : pair({.network = {.planes = 4, .link_gbps = 10, .joined_planes = wiring != kPlanarWiring},
              .config = {.transport = {.wiring = wiring}}}) {
    Run(2ms);
  }

  std::vector<uint64_t> Run(Duration duration) { return stream.Run(pair.network, duration); }
  // Checks that just these ports of b get data, each at most of its rate.
  void ExpectFull(uint16_t planes) {
    const std::vector<uint64_t> bytes = Run(2ms);
    for (size_t plane = 0; plane < bytes.size(); ++plane) {
      if ((planes >> plane & 1) != 0) {
        EXPECT_GT(Gbps(bytes[plane], 2ms), 8) << "plane " << plane;
      } else {
        EXPECT_EQ(bytes[plane], 0U) << "plane " << plane;
      }
    }
  }
  void Change(const SimLinks& links, const SimLinkChange& change) {
    ASSERT_OK(pair.network.ChangeLinks(links, change));
  }
  uint16_t planes() const { return stream.sender.send_state().planes; }
  Counters counters() const { return pair.a.device.counters(); }

  SimPair pair;
  Stream stream{pair.a, pair.b};
};

std::vector<std::pair<EventKind, int>> EventsOf(Device& device) {
  std::vector<std::pair<EventKind, int>> events;
  while (const std::optional<AsyncEvent> event = device.PollEvent()) {
    EXPECT_EQ(event->cause.ok(), event->kind == EventKind::kPortUp);
    events.emplace_back(event->kind, event->plane);
  }
  return events;
}

TEST_F(PlanesTest, OurLostCarrierIsReportedAndAvoidedAtOnceWithoutATimeout) {
  Change({.plane = 2, .host = 0}, {.carrier = false});
  Run(1us);
  EXPECT_EQ(planes(), 0b1011);
  EXPECT_FALSE(pair.a.device.plane_states()[2].up);
  Run(1ms);
  ExpectFull(0b1011);

  Change({.plane = 2, .host = 0}, {.carrier = true});
  Run(3ms);
  ExpectFull(0b1111);
  EXPECT_THAT(EventsOf(pair.a.device),
              ElementsAre(Pair(EventKind::kPortDown, 2), Pair(EventKind::kPortUp, 2)));
  EXPECT_THAT(EventsOf(pair.b.device), IsEmpty());
  EXPECT_EQ(counters().send_drops, 0U);
  EXPECT_EQ(counters().timeout_retransmissions, 0U);
}

TEST_F(PlanesTest, ThePeersLostCarrierIsLearnedFromAcksAndItsReturnIsDebounced) {
  Change({.plane = 1, .host = 1}, {.carrier = false});
  Run(50us);
  EXPECT_EQ(planes(), 0b1101);
  Change({.plane = 1, .host = 1}, {.carrier = true});
  Run(1ms);
  ExpectFull(0b1101);
  Run(1900us);
  EXPECT_EQ(planes(), 0b1101);
  Run(200us);
  EXPECT_EQ(planes(), 0b1111);
  Run(3ms);
  ExpectFull(0b1111);
  EXPECT_EQ(counters().timeout_retransmissions, 0U);
}

TEST_F(PlanesTest, APlaneDrainedAtEitherEndFallsQuietAndLosesNothing) {
  for (Device* device : {&pair.a.device, &pair.b.device}) {
    ASSERT_OK(device->Drain(3));
    EXPECT_TRUE(device->plane_states()[3].drained && device->plane_states()[3].up);
    Run(1ms);
    pair.seen.clear();
    pair.Watch();
    ExpectFull(0b0111);
    for (const Seen& seen : pair.seen) ASSERT_NE(seen.route.plane, 3);

    ASSERT_OK(device->Restore(3));
    Run(6ms);
    ExpectFull(0b1111);
    EXPECT_THAT(EventsOf(*device), IsEmpty());
  }
  EXPECT_EQ(counters().timeout_retransmissions + counters().plane_failures, 0U);
  EXPECT_LT(counters().retransmissions, 64U);
}

TEST_F(PlanesTest, ASilentPlaneIsGivenUpBeforeATimeoutAndFoundAgainByProbes) {
  Change({.plane = 0}, {.silent = true});
  Run(1500us);
  EXPECT_EQ(planes(), 0b1110);
  Run(1ms);
  ExpectFull(0b1110);

  const Counters before = counters();
  Run(20ms);
  EXPECT_EQ(counters().planes[0].packets_sent, before.planes[0].packets_sent);
  EXPECT_NEAR(counters().pings_sent - before.pings_sent, 4, 1);

  Change({.plane = 0}, {.silent = false});
  Run(8ms);
  ExpectFull(0b1111);
  EXPECT_EQ(counters().plane_failures, 1U);
  EXPECT_EQ(counters().plane_recoveries, 1U);
  EXPECT_EQ(counters().timeout_retransmissions, 0U);
}

TEST_F(PlanesTest, APlaneThatLosesAllButTinyPacketsOrOnlyAcksStaysOutOfUse) {
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    packet.drop = (seen.route.plane == 1 && packet.datagram.bytes.size() > 300) ||
                  (seen.route.plane == 2 && seen.from_host == 1);
  });
  Run(15ms);
  ExpectFull(0b1001);
  EXPECT_EQ(counters().plane_failures, 2U);
  EXPECT_EQ(counters().plane_recoveries, 0U);
}

TEST_F(PlanesTest, APausedPeerOrAPauseOfOurOwnIsNotADeadPlane) {
  for (const size_t host : {1, 0}) {
    for (const Duration pause : {300us, 3000us, 20000us}) {
      pair.network.SetPaused(host, true);
      pair.network.RunFor(pause);
      pair.network.SetPaused(host, false);
      Run(pause + 2ms);  // The timeout has backed off about as far.
    }
  }
  EXPECT_EQ(counters().plane_failures, 0U);
  ExpectFull(0b1111);
}

TEST_F(PlanesTest, RandomLossIsNotADeadPlane) {
  Change({}, {.loss = 0.01});
  EXPECT_THAT(Run(30ms), Each(Gt(0)));
  EXPECT_EQ(counters().plane_failures, 0U);
}

TEST_F(PlanesTest, TheLastPlaneIsNeverGivenUpAndAnyThatReturnsIsFound) {
  for (size_t plane = 0; plane < 4; ++plane) {
    Change({.plane = plane}, {.silent = true});
    Run(3ms);
  }
  Run(50ms);
  EXPECT_EQ(planes(), 0b1000);
  Change({.plane = 1}, {.silent = false});
  ASSERT_TRUE(pair.network.RunUntil([&] { return planes() == 0b0010; }, 2s));
  Run(3ms);
  ExpectFull(0b0010);
}

TEST_F(PlanesTest, SurvivesTheLossOfEveryCarrierForAWhile) {
  Change({.host = 0}, {.carrier = false});
  EXPECT_NE(planes(), 0);
  Run(20ms);
  Change({.plane = 3, .host = 0}, {.carrier = true});
  Run(10ms);
  ExpectFull(0b1000);
}

TEST_F(PlanesTest, ADrainedPlaneServesWhenNoOtherHasACarrier) {
  ASSERT_OK(pair.a.device.Drain(0));
  Run(1ms);
  for (size_t plane = 1; plane < 4; ++plane)
    Change({.plane = plane, .host = 0}, {.carrier = false});
  Run(2ms);
  ExpectFull(0b0001);
}

class FullWiringTest : public PlanesTest {
 protected:
  FullWiringTest() : PlanesTest(kFullWiring) {}
};

TEST_F(FullWiringTest, EveryPortThatWorksStaysInUseWhenEachEndLosesAnother) {
  ExpectFull(0b1111);
  Change({.plane = 0, .host = 0}, {.carrier = false});
  Change({.plane = 3, .host = 1}, {.carrier = false});
  Run(2ms);
  EXPECT_EQ(planes(), 0b1110);
  EXPECT_THAT(Run(2ms), ElementsAre(Gt(1 << 20), Gt(1 << 20), Gt(1 << 20), 0));
}

class PairedWiringTest : public PlanesTest {
 protected:
  PairedWiringTest() : PlanesTest(kPairedWiring) {}
};

TEST_F(PairedWiringTest, FailoverKeepsThePeersPortAndToTheWiring) {
  const Address peer = stream.receiver.address();
  Change({.plane = 0, .host = 0}, {.carrier = false});
  pair.Watch();
  Run(2ms);
  std::set<std::pair<int, int>> used;
  for (const Seen& seen : pair.SeenData()) {
    const auto remote = std::find(peer.planes.begin(), peer.planes.end(), seen.route.peer);
    used.emplace(seen.route.plane, remote - peer.planes.begin());
  }
  EXPECT_THAT(used, ElementsAre(Pair(1, 0), Pair(1, 1), Pair(2, 2), Pair(3, 3)));
}

// Makes b look as if it had only its first ports.
void ConnectToFewerPorts(SimPair& pair, size_t ports) {
  Address fewer = pair.b.qp.address();
  fewer.planes.resize(ports);
  ASSERT_OK(pair.a.qp.Connect(fewer));
  ASSERT_OK(pair.b.qp.Connect(pair.a.qp.address()));
}

TEST(Ports, UnequalCountsShareEvenlyUnderFullWiringAndPairOffOtherwise) {
  for (const Wiring& wiring : {kFullWiring, kPlanarWiring}) {
    SimPair pair({.network = {.planes = 3, .joined_planes = true},
                  .config = {.transport = {.wiring = wiring}},
                  .connect = false});
    ConnectToFewerPorts(pair, 2);
    TimeAWrite(pair, 6000 * 4096);
    const size_t senders = wiring == kFullWiring ? 3 : 2;
    for (size_t port = 0; port < 3; ++port) {
      EXPECT_NEAR(pair.a.qp.counters().planes[port].packets_sent,
                  port < senders ? 6000 / senders : 0, 500);
      EXPECT_NEAR(pair.b.qp.counters().planes[port].packets_received, port < 2 ? 3000 : 0, 500);
    }
  }
}

TEST(Ports, ConnectRefusesWiringThatJoinsNothingOrThatTheNetworkLacks) {
  for (const auto& [wiring, cause] :
       {std::pair(Wiring{0b100}, "joins none"), std::pair(Wiring{0b10, 0b01}, "cannot reach")}) {
    SimPair pair(
        {.network = {.planes = 2}, .config = {.transport = {.wiring = wiring}}, .connect = false});
    EXPECT_THAT(pair.a.qp.Connect(pair.b.qp.address()),
                IsError(absl::StatusCode::kInvalidArgument, cause));
  }
}

TEST(Ports, TheFirstFlowsOfManyQpsSpreadEvenly) {
  SimPair pair({.network = {.planes = 4}});
  for (int i = 0; i < 12; ++i) {
    pair.a.qp = pair.a.domain.CreateQueuePair(pair.a.cq).value();
    pair.b.qp = pair.b.domain.CreateQueuePair(pair.b.cq).value();
    Connect(pair.a.qp, pair.b.qp);
    TimeAWrite(pair, 8);
  }
  for (size_t plane = 0; plane < 4; ++plane) {
    EXPECT_EQ(pair.a.device.counters().planes[plane].packets_sent, 3U);
  }
}

TEST(Ports, AcksAndEchoesCarryTheActiveSetUnlessThereIsOnlyOnePort) {
  for (const size_t planes : {1, 4}) {
    SimPair pair({.network = {.planes = planes}});
    if (planes == 4) {
      ASSERT_OK(pair.a.device.Drain(1));
      ASSERT_OK(pair.b.device.Drain(2));
    }
    pair.Watch();
    TimeAWrite(pair, 8);
    ASSERT_OK(pair.a.qp.Ping());
    ASSERT_TRUE(pair.Finish(2));
    std::vector<uint16_t> sets;
    for (const Seen& seen : pair.seen) {
      if (seen.is_ack()) sets.push_back(seen.ack.active_ports);
      if (seen.is_control()) sets.push_back(seen.control.echo.active_ports);
    }
    EXPECT_EQ(sets, (planes == 4 ? std::vector<uint16_t>{0b1011, 0b1101, 0b1011}
                                 : std::vector<uint16_t>{0, 0, 0}));
  }
}

TEST(Ports, AnEchoTellsAnIdleQpOfThePeersPorts) {
  SimPair pair({.network = {.planes = 4}});
  ASSERT_OK(pair.b.device.Drain(2));
  ASSERT_OK(pair.a.qp.Ping());
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_EQ(pair.a.qp.send_state().planes, 0b1011);
}

TEST(Ports, WhatArrivesOnADrainedPlaneIsTakenAndAckedOnAnother) {
  SimPair pair({.network = {.planes = 2}});
  ASSERT_OK(pair.b.device.Drain(1));
  pair.Watch();
  EXPECT_LT(TimeAWrite(pair, 8 * 4096), 100us);
  EXPECT_GT(pair.b.device.counters().planes[1].packets_received, 0U);
  for (const Seen& ack : pair.SeenAcks()) EXPECT_EQ(ack.route.plane, 0);
}

TEST(Ports, DrainRefusesAPlaneThatIsMissingOrTheLastInService) {
  SimPair pair({.network = {.planes = 3}});
  Device& device = pair.a.device;
  EXPECT_THAT(device.Drain(3), IsError(absl::StatusCode::kInvalidArgument, "0 to 2"));
  EXPECT_THAT(device.Restore(3), IsError(absl::StatusCode::kInvalidArgument, "0 to 2"));
  EXPECT_OK(device.Restore(0));
  EXPECT_OK(device.Drain(0));
  EXPECT_OK(device.Drain(0));
  ASSERT_OK(pair.network.ChangeLinks({.plane = 1}, {.carrier = false}));
  pair.network.RunFor(1us);
  EXPECT_THAT(device.Drain(2), IsError(absl::StatusCode::kFailedPrecondition, "no other"));
  EXPECT_FALSE(device.plane_states()[2].drained);
  TimeAWrite(pair, 1 << 20);
}

TEST(Ports, EndsThatDrainOppositePlanesStillTalk) {
  SimPair pair({.network = {.planes = 2}});
  ASSERT_OK(pair.a.device.Drain(0));
  ASSERT_OK(pair.b.device.Drain(1));
  EXPECT_LT(TimeAWrite(pair, 4 << 20), 1ms);
}

TEST(Ports, AQpWhoseOnlyPlaneIsDrainedStaysAlive) {
  SimPair pair({.network = {.planes = 2}, .connect = false});
  const TransportConfig config = UnderTest(TransportConfig{.keepalive = 100ms});
  pair.a.qp = pair.a.domain.CreateQueuePair(pair.a.cq, {.transport = config}).value();
  ConnectToFewerPorts(pair, 1);
  ASSERT_OK(pair.a.device.Drain(0));
  TimeAWrite(pair, 1 << 20);
  pair.network.RunFor(10s);
  EXPECT_OK(pair.a.qp.error());
}

TEST(Ports, AnIdleQpSendsNoProbesButFindsThePlaneOnceItHasWork) {
  SimPair pair({.network = {.planes = 2}});
  TimeAWrite(pair, 1 << 20);
  ASSERT_OK(pair.network.ChangeLinks({.plane = 1}, {.silent = true}));
  TimeAWrite(pair, 4 << 20);
  ASSERT_EQ(pair.a.qp.send_state().planes, 0b01);
  pair.network.RunFor(1s);
  pair.Watch();
  ASSERT_OK(pair.network.ChangeLinks({.plane = 1}, {.silent = false}));
  pair.network.RunFor(60s);
  EXPECT_THAT(pair.seen, IsEmpty());
  TimeAWrite(pair, 1 << 20);
  EXPECT_EQ(pair.a.qp.send_state().planes, 0b11);
}

TEST(Ports, EveryPlaneReturnsToUseAfterAnySeriesOfFaults) {
  for (uint32_t seed = 0; seed < 24; ++seed) {
    SimPair pair(
        {.network = {.planes = 4, .link_gbps = 0.2, .joined_planes = true},
         .config = {.transport = {.flows = 4,
                                  .port_migration_limit = 1 + seed % 2,
                                  .wiring = seed % 3 == 0 ? kFullWiring : kPlanarWiring}}});
    Stream stream(pair.a, pair.b);
    Random random(seed);
    for (int step = 0; step < 8; ++step) {
      stream.Run(pair.network, Duration(random.Below(15'000'000)));
      const SimLinks links = {
          .plane = random.Chance(0.3) ? std::nullopt : std::optional(random.Below(4)),
          .host = random.Below(2)};
      ASSERT_OK(pair.network.ChangeLinks(
          links, {.silent = random.Chance(0.5), .carrier = random.Chance(0.7)}));
    }
    ASSERT_OK(pair.network.ChangeLinks({}, {.silent = false, .carrier = true}));
    stream.Run(pair.network, 300ms);
    EXPECT_THAT(stream.Run(pair.network, 20ms), Each(Gt(0))) << "seed " << seed;
  }
}

}  // namespace
}  // namespace metaroce::test
