// Paths that carry less than the links at their ends: found while connecting, or met later.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/random.h"
#include "tests/support/contact.h"
#include "tests/support/log.h"
#include "tests/support/sim_pair.h"
#include "tests/support/writes.h"
#include "transport/wire/mtu.h"

namespace metaroce::test::narrow_path {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

constexpr size_t kJumboPdu = 8972;
constexpr size_t kEthernetPdu = 1472;
constexpr uint32_t kEthernetMtu = 1416;
constexpr size_t kTunnelPdu = 1024 + wire::kMaxOverheadBytes;

PairOptions Links(size_t pdu, size_t planes = 1) {
  return {.network = {.planes = planes, .max_pdu = pdu}};
}

// As on a real network. The ends are not yet connected.
PairOptions Checked(size_t planes = 1, uint64_t seed = 1) {
  return {.network = {.planes = planes, .paths_may_be_narrower = true, .seed = seed},
          .connect = false};
}

// Drops longer packets on the planes in `planes`, and returns its count of them.
std::shared_ptr<size_t> Narrow(SimPair& pair, size_t pdu, uint32_t planes = UINT32_MAX) {
  auto drops = std::make_shared<size_t>();
  pair.network.SetTap([=](SimPacket& packet) {
    packet.drop =
        (planes >> packet.datagram.route.plane & 1) != 0 && packet.datagram.bytes.size() > pdu;
    *drops += packet.drop ? 1 : 0;
  });
  return drops;
}

uint64_t Fragmented(const SimPair& pair) {
  return pair.a.qp.counters().packets_fragmented + pair.b.qp.counters().packets_fragmented;
}

TEST(MtuAgreement, FindsWhatFitsBeforeTheFirstData) {
  for (const size_t pdu : {312, 548, 1252, 1452, 1472, 2000, 4151, 4152}) {
    for (const int way : {0, 1, 2}) {
      SimPair pair(Checked());
      Narrow(pair, pdu);
      const Address a = pair.a.qp.address();
      const Address b = pair.b.qp.address();
      ASSERT_OK(way == 1 ? pair.a.qp.Discover(ContactOf(b)) : pair.a.qp.Connect(b));
      ASSERT_OK(way != 0 ? pair.b.qp.Discover(ContactOf(a)) : pair.b.qp.Connect(a));
      MoveEachWay(pair, 20'000, 10ms);
      EXPECT_EQ(pair.a.qp.mtu(), wire::LargestMtu(pdu)) << way;
      EXPECT_EQ(pair.b.qp.mtu(), wire::LargestMtu(pdu)) << way;
      EXPECT_EQ(Fragmented(pair), 0U) << pdu << " " << way;
    }
  }
}

TEST(MtuAgreement, CostsAWidePathOneRoundTripForAllQueuePairs) {
  PairOptions options = Checked();
  options.network.delay = 500us;
  SimPair pair(options);
  Connect(pair.a.qp, pair.b.qp);
  EXPECT_THAT(TimeAWrite(pair, 8), testing::AllOf(testing::Gt(2ms), testing::Lt(2100us)));
  pair.Watch();
  Stream second(pair.a, pair.b);
  second.Refill();
  ASSERT_TRUE(pair.network.RunUntil([&] { return !pair.seen.empty(); }, 10us));
  EXPECT_TRUE(pair.seen[0].is_data());
}

// The ends see different limits, post at any time, and lose, repeat and reorder what they say.
TEST(MtuAgreement, NeverLeavesTheEndsApart) {
  for (uint64_t seed = 1; seed <= 150; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    SimPair pair(Checked(1 + seed % 2, seed));
    const size_t limits[] = {random.Below(3) == 0 ? kJumboPdu : 600 + random.Below(3000),
                             600 + random.Below(3000)};
    const uint64_t percent = random.Below(30);
    pair.network.SetTap([&](SimPacket& packet) {
      packet.drop = packet.datagram.bytes.size() > limits[packet.from_host] ||
                    random.Below(100) < percent / 2;
      if (random.Below(100) < percent) packet.extra_delay = random.Below(3000) * 1us;
    });
    const Address addresses[] = {pair.b.qp.address(), pair.a.qp.address()};
    Host* const hosts[] = {&pair.a, &pair.b};
    const Memory sources[] = {{pair.a.domain, Pattern(9000, 1)}, {pair.b.domain, Pattern(9000, 2)}};
    const Memory targets[] = {{pair.b.domain, 9000}, {pair.a.domain, 9000}};
    for (const size_t end : {seed / 2 % 2, 1 - seed / 2 % 2}) {
      QueuePair& qp = hosts[end]->qp;
      ASSERT_OK(seed % 3 == 0 ? qp.Discover(ContactOf(addresses[end]))
                              : qp.Connect(addresses[end]));
      pair.network.RunFor(random.Below(2) * random.Below(3000) * 1us);
      ASSERT_OK(qp.Write(sources[end].region, targets[end].region.remote()));
      pair.network.RunFor(random.Below(2) * random.Below(3000) * 1us);
    }
    ASSERT_TRUE(pair.Finish(1, 1));
    EXPECT_EQ(pair.a.qp.mtu(), pair.b.qp.mtu());
    for (const size_t end : {0, 1}) {
      EXPECT_THAT(hosts[end]->done, testing::ElementsAre(Succeeded(0)));
      EXPECT_TRUE(targets[end].bytes == sources[end].bytes);
    }
  }
}

TEST(MtuAgreement, TakesNoLossForALimit) {
  for (uint64_t seed = 1; seed <= 100; ++seed) {
    PairOptions options = Checked(1, seed);
    options.config.faults = {.loss = 0.2, .seed = seed};
    SimPair pair(options);
    Connect(pair.a.qp, pair.b.qp);
    TimeAWrite(pair, 5000);
    EXPECT_EQ(pair.a.qp.mtu(), 4096U) << seed;
  }
}

TEST(MtuAgreement, GoesByTheWidestPlaneAndWaitsForNoDeadOne) {
  SimPair pair(Checked(3));
  ASSERT_OK(pair.network.ChangeLinks({.plane = 0}, {.silent = true}));
  Narrow(pair, kEthernetPdu, 0b010);
  Connect(pair.a.qp, pair.b.qp);
  MoveEachWay(pair, 1 << 20, 50ms);
  // A plane that was given up before its limit was known returns with a later probe.
  for (int i = 0; i < 2; ++i) {
    pair.network.RunFor(200ms);
    MoveEachWay(pair, 4 << 20, 50ms);
  }
  EXPECT_EQ(pair.a.qp.mtu(), 4096U);
  EXPECT_EQ(pair.a.qp.send_state().planes, 0b110);
}

TEST(MtuAgreement, IsNotHeldUpByChecksThatOtherQueuePairsStart) {
  PairOptions options = Checked(2);
  options.network.delay = 100us;
  SimPair pair(options);
  Narrow(pair, kEthernetPdu);
  std::vector<QueuePair> ours;
  std::vector<QueuePair> theirs;
  for (int i = 0; i < 8; ++i) {
    Connect(ours.emplace_back(pair.a.domain.CreateQueuePair(pair.a.cq).value()),
            theirs.emplace_back(pair.b.domain.CreateQueuePair(pair.b.cq).value()));
  }
  pair.network.RunFor(1s);
  ASSERT_OK(pair.network.ChangeLinks({.plane = 1}, {.silent = true}));
  const Memory source(pair.a.domain, 100'000);
  const Memory target(pair.b.domain, 100'000);
  for (QueuePair& qp : ours) {
    ASSERT_OK(qp.Write(source.region, target.region.remote()));
    pair.network.RunFor(20ms);
  }
  ASSERT_TRUE(pair.Finish(ours.size(), 0, 500ms));
  EXPECT_THAT(pair.a.done, testing::Each(Succeeded(0)));
}

TEST(MtuAgreement, WaitsForALatePeerAndGivesUpOnOneThatNeverConnects) {
  for (const bool connects : {true, false}) {
    PairOptions options = Checked();
    options.config.transport.timeout = 1s;
    options.config.transport.hrnr_timeout = 5s;
    SimPair pair(options);
    Narrow(pair, kEthernetPdu);
    const Address a = pair.a.qp.address();
    ASSERT_OK(pair.b.qp.Receive({}));
    ASSERT_OK(pair.a.qp.Connect(pair.b.qp.address()));
    ASSERT_OK(pair.a.qp.Send({}));
    ASSERT_FALSE(pair.Finish(1, 0, 4s));
    if (connects) {
      ASSERT_OK(pair.b.qp.Connect(a));
    }
    ASSERT_TRUE(pair.Finish(1, 0, 2s));
    EXPECT_EQ(pair.a.done[0].status,
              connects ? CompletionStatus::kSuccess : CompletionStatus::kPeerNotReady);
    EXPECT_EQ(pair.b.qp.mtu(), connects ? kEthernetMtu : 4096);
  }
}

TEST(MtuAgreement, HoldsDataBackForASecondAtMost) {
  SimPair pair(Checked());
  Connect(pair.a.qp, pair.b.qp);
  ASSERT_OK(pair.a.qp.Send({}));
  pair.Watch();
  pair.network.SetPaused(1, true);
  pair.network.RunFor(900ms);
  EXPECT_THAT(pair.SeenData(), testing::IsEmpty());
  pair.network.RunFor(200ms);
  EXPECT_THAT(pair.SeenData(), testing::Not(testing::IsEmpty()));
}

TEST(NarrowPath, IsNamedOnceAndSurvivedWhenTheMtuIsLowered) {
  SimPair pair(Checked());
  Connect(pair.a.qp, pair.b.qp);
  MoveEachWay(pair, 100'000);
  pair.network.RunFor(1s);
  const CapturedLog log;
  for (const size_t pdu : {kEthernetPdu, size_t{548}}) {
    const auto drops = Narrow(pair, pdu);
    TimeAWrite(pair, 100'000);
    pair.a.done.clear();
    *drops = 0;
    EXPECT_GT(Gbps(1 << 20, TimeAWrite(pair, 1 << 20)), 10);
    EXPECT_LT(*drops, 30U);
    pair.a.done.clear();
  }
  EXPECT_THAT(CapturedLog::Lines(),
              testing::ElementsAre(HasSubstr("has been lowered: it carries PDUs of 1472")));
}

TEST(NarrowPath, CarriesMessagesOfAnySize) {
  for (const size_t size : {1024, 1100, 1416, 1417, 100'000}) {
    SimPair pair(Links(kEthernetPdu));
    Narrow(pair, kTunnelPdu);
    MoveEachWay(pair, size);
    EXPECT_EQ(pair.a.qp.counters().packets_fragmented > 0, size > 1040) << size;
  }
}

TEST(NarrowPath, LosesAlmostNothingOnceItIsKnown) {
  for (const uint32_t planes : {0b1111, 0b0010}) {
    SimPair pair(Links(kEthernetPdu, 4));
    const auto drops = Narrow(pair, kTunnelPdu, planes);
    for (int i = 0; i < 4; ++i) {
      *drops = 0;
      MoveEachWay(pair, 1 << 20);
      pair.network.RunFor(100ms);
    }
    EXPECT_LT(*drops, 20U) << planes;
    EXPECT_EQ(pair.a.qp.send_state().planes, 0b1111) << planes;
  }
}

TEST(NarrowPath, MayComeAndGoUnderAConnection) {
  SimPair pair(Links(kEthernetPdu));
  MoveEachWay(pair, 100'000);
  Narrow(pair, kTunnelPdu);
  MoveEachWay(pair, 100'000);
  pair.network.SetTap(nullptr);
  pair.network.RunFor(10s);
  MoveEachWay(pair, 1 << 20);
  const uint64_t fragmented = pair.a.qp.counters().packets_fragmented;
  MoveEachWay(pair, 100'000);
  EXPECT_EQ(pair.a.qp.counters().packets_fragmented, fragmented);
}

TEST(NarrowPath, WaitsForAPeerThatConnectsLate) {
  PairOptions options = Links(kEthernetPdu);
  options.connect = false;
  options.config.transport.timeout = 1s;
  options.config.transport.hrnr_backoff = 20ms;
  SimPair pair(options);
  Narrow(pair, kTunnelPdu);
  const Memory source(pair.a.domain, Pattern(kEthernetMtu, 1));
  const Memory target(pair.b.domain, kEthernetMtu);
  ASSERT_OK(pair.a.qp.Connect(pair.b.qp.address()));
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote()));
  pair.network.RunFor(3s);
  ASSERT_OK(pair.b.qp.Connect(pair.a.qp.address()));
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_THAT(pair.a.done, testing::ElementsAre(Succeeded(0)));
}

TEST(NarrowPath, DoesNotHideThatAnotherDeviceHasThePeersAddress) {
  PairOptions options = Links(kEthernetPdu);
  options.connect = false;
  options.config.transport.hrnr_timeout = 1s;
  SimPair pair(options);
  Narrow(pair, kTunnelPdu);
  const Host successor(pair.network.AddDevice().value());
  Address peer = pair.b.qp.address();
  peer.planes = successor.qp.address().planes;
  ASSERT_OK(pair.a.qp.Connect(peer));
  const Memory source(pair.a.domain, kEthernetMtu);
  ASSERT_OK(pair.a.qp.Send(source.region));
  ASSERT_TRUE(pair.Finish(1, 0, 5s));
  EXPECT_THAT(CauseOf(pair.a.done[0]), HasSubstr("is gone"));
}

TEST(NarrowPath, IsFoundSoonAfterAPauseInTheMiddleOfACheck) {
  SimPair pair(Links(kEthernetPdu));
  MoveEachWay(pair, 8);
  pair.a.done.clear();
  bool cut = false;
  bool probed = false;
  pair.Watch([&](const Seen& seen, SimPacket& packet) {
    const bool is_long = packet.datagram.bytes.size() > kTunnelPdu;
    packet.drop = is_long || (cut && packet.from_host == 0);
    probed |= is_long && seen.is_control();
  });
  const Memory source(pair.a.domain, kEthernetMtu);
  const Memory target(pair.b.domain, kEthernetMtu);
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote()));
  ASSERT_TRUE(pair.network.RunUntil([&] { return probed; }, 1s));
  pair.network.SetPaused(0, true);
  pair.network.RunFor(30s);
  cut = true;
  pair.network.SetPaused(0, false);
  pair.network.RunFor(1ms);
  cut = false;
  ASSERT_TRUE(pair.Finish(1, 0, 3s));
  EXPECT_TRUE(pair.a.done[0].ok());
}

TEST(NarrowPath, IsFoundThoughOneOfTheWiredPortsCannotAnswer) {
  for (const uint8_t mute : {0, 1}) {
    PairOptions options = Links(kEthernetPdu, 2);
    options.network.joined_planes = true;
    options.config.transport.wiring = {0b11, 0b11};
    SimPair pair(options);
    pair.network.SetTap([mute](SimPacket& packet) {
      packet.drop =
          packet.datagram.route.plane == mute || packet.datagram.bytes.size() > kTunnelPdu;
    });
    EXPECT_LT(TimeAWrite(pair, kEthernetMtu), 500ms) << int{mute};
  }
}

TEST(NarrowPath, AMarkOnAnyFragmentCounts) {
  SimPair pair(Links(kEthernetPdu));
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    packet.drop = packet.datagram.bytes.size() > kTunnelPdu;
    if (seen.is_control() && seen.control.control.type == wire::ControlType::kFragment &&
        seen.control.control.timestamp.value() % 32 == 0) {
      packet.datagram.route.traffic_class |= kEcnCongested;
    }
  });
  MoveEachWay(pair, 10 * kEthernetMtu);
  EXPECT_EQ(pair.b.qp.counters().ce_marks_received, pair.a.qp.counters().packets_fragmented);
}

TEST(NarrowPath, IsSeldomSuspectedOfRandomLoss) {
  SimPair pair(Links(kEthernetPdu));
  Random random(1);
  pair.network.SetTap([&](SimPacket& packet) { packet.drop = random.Below(100) == 0; });
  MoveEachWay(pair, 2 << 20);
  const Counters counters = pair.a.qp.counters();
  EXPECT_LT(counters.packets_fragmented, counters.data_packets_sent / 50);
}

}  // namespace
}  // namespace metaroce::test::narrow_path
