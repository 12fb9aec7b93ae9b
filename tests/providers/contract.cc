#include "tests/providers/contract.h"

#include <gmock/gmock.h>
#include <poll.h>

#include <algorithm>
#include <set>

#include "base/random.h"

namespace metaroce::testing {
namespace {

using ::testing::UnorderedElementsAreArray;

TEST_P(ProviderContract, DeclaresUsableLimits) {
  const ProviderInfo& info = a().info();
  EXPECT_FALSE(info.name.empty());
  EXPECT_GE(info.planes.size(), 1);
  EXPECT_LE(info.planes.size(), kMaxPlanes);
  EXPECT_GE(info.entropy_values, 1);
  EXPECT_GE(info.burst_datagrams, 1);
  EXPECT_GE(info.burst_bytes, info.max_pdu);
  EXPECT_GT(info.max_pdu, info.min_pdu);
}

TEST_P(ProviderContract, LendsOneOutboxWithRoomForABurst) {
  const Outbox* outbox = &a().outbox();
  EXPECT_TRUE(outbox->empty());
  EXPECT_TRUE(outbox->HasRoom(a().info().burst_datagrams, a().info().burst_bytes));
  Carry(MakePackets(1, 64, RouteTo(b())));
  EXPECT_EQ(&a().outbox(), outbox);
}

TEST_P(ProviderContract, IsSilentWhenNothingHasArrived) {
  a().Send({}, {});
  EXPECT_TRUE(b().Receive({}).empty());
  EXPECT_EQ(b().deadline(), kNever);
  pollfd readable = {b().fd(), POLLIN, 0};
  EXPECT_EQ(poll(&readable, 1, 0), 0);
}

TEST_P(ProviderContract, CarriesTheSmallestAndTheLargestDatagram) {
  for (const size_t size : {std::max<size_t>(a().info().min_pdu, 1), a().info().max_pdu}) {
    const auto sent = MakePackets(2, size, RouteTo(b()));
    EXPECT_TRUE(BytesOf(Carry(sent)) == BytesOf(sent)) << size;
  }
}

TEST_P(ProviderContract, KeepsOrderAndBoundariesOnOneRoute) {
  std::vector<Packet> sent;
  for (const size_t size : {900, 900, 900, 100, 900, 1000, 1000, 64, 64, 900, 899, 899}) {
    sent.push_back({Pattern(sent.size(), size), RouteTo(b())});
  }
  EXPECT_EQ(BytesOf(Carry(sent)), BytesOf(sent));
}

TEST_P(ProviderContract, SendsMoreThanABurstFromOutsideTheOutbox) {
  size_t room = Outbox::kMaxDatagrams;
  while (!a().outbox().HasRoom(room, room * 64)) --room;
  const auto sent = MakePackets(room + 22, 64, RouteTo(b()));
  std::vector<Packet> scattered = sent;
  std::vector<Datagram> datagrams;
  datagrams.reserve(scattered.size());
  for (Packet& packet : scattered) datagrams.push_back({packet.bytes, packet.route});
  a().Send({}, datagrams);
  // The caller may reuse the bytes at once.
  for (Packet& packet : scattered) std::fill(packet.bytes.begin(), packet.bytes.end(), std::byte{});
  EXPECT_EQ(BytesOf(AwaitAt(b(), sent.size())), BytesOf(sent));
}

TEST_P(ProviderContract, CarriesAnyMixOfRoutesAndSizes) {
  Random random(1);
  const size_t full = std::min<size_t>(a().info().max_pdu, 4148);
  for (int round = 0; round < 100; ++round) {
    std::vector<Packet> sent;
    Route route = RouteTo(b());
    for (uint32_t id = 0; id < 24; ++id) {
      if (random.Chance(0.2)) {
        route = RouteTo(b(), random.Below(b().info().planes.size()), random.Below(3),
                        random.Below(2) * kEcnCapable);
      }
      sent.push_back({Pattern(id, random.Chance(0.7) ? full : 64 + random.Below(2)), route});
    }
    const auto received = Carry(sent);
    ASSERT_THAT(IdsOf(received), UnorderedElementsAreArray(IdsOf(sent)));
    for (const Packet& packet : received) {
      const Packet& original = sent[IdOf(packet)];
      ASSERT_TRUE(packet.bytes == original.bytes);
      ASSERT_EQ(packet.route.plane, original.route.plane);
      ASSERT_EQ(packet.route.traffic_class, Carried(original.route.traffic_class));
    }
  }
}

TEST_P(ProviderContract, AnswersOnEachPlaneThroughTheListenerOfTheSource) {
  for (size_t plane = 0; plane < a().info().planes.size(); ++plane) {
    const auto request = Carry(MakePackets(1, 64, RouteTo(b(), plane, 5)));
    ASSERT_EQ(request.size(), 1);
    Route back = request[0].route;
    EXPECT_EQ(back.plane, plane);
    back.peer = b().ListenerOf(back.peer, a().info().instance);
    ASSERT_EQ(back.peer, a().info().planes[plane]);

    Send(b(), MakePackets(1, 64, back, 7));
    const auto reply = AwaitAt(a(), 1);
    ASSERT_THAT(IdsOf(reply), ::testing::ElementsAre(7));
    EXPECT_EQ(reply[0].route.plane, plane);
  }
}

TEST_P(ProviderContract, InboundEntropyChangesExactlyWhenTheSendersDoes) {
  const auto seen_for = [&](uint32_t entropy) {
    return Carry(MakePackets(1, 64, RouteTo(b(), 0, entropy))).at(0).route.entropy;
  };
  const uint32_t values = std::min<uint32_t>(a().info().entropy_values, 32);
  std::set<uint16_t> seen;
  for (uint32_t i = 0; i < 2 * values; ++i) seen.insert(seen_for(i % values));
  EXPECT_EQ(seen.size(), values);
}

TEST_P(ProviderContract, ReportsDscpAndEcnOfEachDatagram) {
  for (const int traffic_class : {26 << 2 | kEcnCapable, 0, 48 << 2, 0xff, 0}) {
    // Long enough for a provider to settle on each value.
    for (int round = 0; round < 40; ++round) {
      const auto received =
          Carry(MakePackets(1 + round % 3, 64, RouteTo(b(), 0, 0, traffic_class)));
      ASSERT_EQ(received.size(), 1 + round % 3);
      for (const Packet& packet : received) {
        ASSERT_EQ(packet.route.traffic_class, Carried(traffic_class));
      }
    }
  }
}

TEST_P(ProviderContract, KeepsAReceivedBurstValidAcrossASend) {
  Send(a(), MakePackets(1, 64, RouteTo(b()), 1));
  // A datagram of a's to itself, sent second, shows that the first has had time to arrive.
  Send(a(), MakePackets(1, 64, RouteTo(a())));
  AwaitAt(a(), 1);
  pollfd readable = {b().fd(), POLLIN, 0};
  if (readable.fd >= 0) poll(&readable, 1, 10000);
  const std::span<const Datagram> burst = b().Receive({});
  ASSERT_EQ(burst.size(), 1);

  Send(b(), MakePackets(8, 64, RouteTo(a()), 2));
  AwaitAt(a(), 8);
  EXPECT_EQ(Bytes(burst[0].bytes.begin(), burst[0].bytes.end()), Pattern(1, 64));
}

TEST_P(ProviderContract, ReachesItself) {
  const auto sent = MakePackets(3, 64, RouteTo(a()));
  Send(a(), sent);
  EXPECT_EQ(BytesOf(AwaitAt(a(), sent.size())), BytesOf(sent));
}

TEST_P(ProviderContract, CountsWhatItCannotSendAndSendsTheRest) {
  std::vector<Packet> sent = MakePackets(3, 64, RouteTo(b()));
  sent[1].route.plane = kMaxPlanes;
  Send(a(), sent);
  EXPECT_THAT(IdsOf(AwaitAt(b(), 2)), ::testing::ElementsAre(0, 2));

  Counters counters = {.send_drops = 10};
  a().AddCounters(counters);
  EXPECT_EQ(counters.send_drops, 11);
}

TEST_P(ProviderContract, AcceptsItsPeerAndRefusesWhatIsNone) {
  const std::vector<Endpoint>& planes = b().info().planes;
  for (size_t plane = 0; plane < planes.size(); ++plane) {
    EXPECT_EQ(a().CheckPeer(plane, planes[plane]), absl::OkStatus());
  }
  EXPECT_FALSE(a().CheckPeer(0, Endpoint{}).ok());
  EXPECT_FALSE(a().CheckPeer(planes.size(), planes[0]).ok());
}

TEST_P(ProviderContract, DescribesEachEndpointDifferently) {
  std::set<std::string> names;
  for (const Provider* provider : {&a(), &b()}) {
    for (const Endpoint& plane : provider->info().planes) names.insert(a().Describe(plane));
  }
  EXPECT_EQ(names.size(), 2 * a().info().planes.size());
}

TEST_P(ProviderContract, AFurtherShardHasTheSameHostsAndListenersOfItsOwn) {
  const ProviderInfo& first = a().info();
  if (first.max_shards == 1) {
    EXPECT_FALSE(a().OpenShard().ok());
    return;
  }
  std::vector<std::unique_ptr<Provider>> shards;
  std::set<uint8_t> instances = {first.instance};
  while (instances.size() < std::min(first.max_shards, 3U)) {
    const ProviderInfo& info = shards.emplace_back(a().OpenShard().value())->info();
    ASSERT_TRUE(instances.insert(info.instance).second);
    EXPECT_EQ(info.name, first.name);
    EXPECT_EQ(info.max_pdu, first.max_pdu);
    EXPECT_GE(info.entropy_values, 1);
    EXPECT_NE(&shards.back()->outbox(), &a().outbox());
    ASSERT_EQ(info.planes.size(), first.planes.size());
    for (size_t plane = 0; plane < info.planes.size(); ++plane) {
      EXPECT_EQ(info.planes[plane].host, first.planes[plane].host);
      EXPECT_NE(info.planes[plane].port, first.planes[plane].port);
    }
  }
}

TEST_P(ProviderContract, FurtherShardsAnswerEachOtherWithoutTheFirstSeeingIt) {
  if (a().info().max_shards == 1) return;
  const std::unique_ptr<Provider> ours = a().OpenShard().value();
  const std::unique_ptr<Provider> theirs = b().OpenShard().value();
  for (size_t plane = 0; plane < a().info().planes.size(); ++plane) {
    const auto carry = [&](Provider& from, Provider& to, const Route& route) {
      Send(from, MakePackets(3, 64, route));
      // The first shards may have to resolve an address.
      for (Provider* other : {&a(), &b(), &a(), &from}) EXPECT_TRUE(Drain(*other).empty());
      return AwaitAt(to, 3);
    };
    const auto request = carry(*ours, *theirs, RouteTo(*theirs, plane));
    ASSERT_THAT(IdsOf(request), ::testing::ElementsAre(0, 1, 2));
    Route back = request[0].route;
    back.peer = theirs->ListenerOf(back.peer, ours->info().instance);
    ASSERT_EQ(back.peer, ours->info().planes[plane]);
    EXPECT_THAT(IdsOf(carry(*theirs, *ours, back)), ::testing::ElementsAre(0, 1, 2));
  }
}

}  // namespace
}  // namespace metaroce::testing
