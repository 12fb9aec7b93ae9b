#include "providers/sim/fabric.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cmath>

#include "providers/sim/sim_provider.h"
#include "tests/providers/contract.h"
#include "tests/providers/traffic.h"

namespace metaroce::testing {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::unique_ptr<Provider> AddHost(const std::shared_ptr<sim::Fabric>& fabric) {
  return sim::OpenProvider(fabric, fabric->AddHost());
}

void RunOut(sim::Fabric& fabric) {
  const Time end = fabric.now() + milliseconds(10);
  while (fabric.now() < end) fabric.Advance(end);
}

ProviderPair OpenPair() {
  auto fabric = std::make_shared<sim::Fabric>(SimOptions{.planes = 4});
  return {AddHost(fabric), AddHost(fabric), [fabric](Provider& receiver, size_t /*count*/) {
            RunOut(*fabric);
            return Drain(receiver);
          }};
}

INSTANTIATE_TEST_SUITE_P(Sim, ProviderContract, ::testing::Values(Subject{"FourPlanes", OpenPair}),
                         SubjectName);

// Three hosts, on links that take a microsecond for kSize bytes, 10 microseconds apart.
constexpr size_t kSize = 1000;

struct Network {
  explicit Network(SimOptions options = {}) {
    options.link_gbps = 8;
    options.delay = microseconds(10);
    fabric = std::make_shared<sim::Fabric>(options);
    a = AddHost(fabric);
    b = AddHost(fabric);
    c = AddHost(fabric);
  }

  // Runs until all is quiet, and notes when each packet reached c.
  std::vector<Packet> Run() {
    const Time start = fabric->now();
    const Time end = start + milliseconds(10);
    std::vector<Packet> packets;
    while (fabric->now() < end) {
      fabric->Advance(end);
      for (Packet& packet : Drain(*c)) {
        packets.push_back(std::move(packet));
        arrivals_us.push_back(static_cast<double>((fabric->now() - start).count()) / 1000);
      }
    }
    return packets;
  }

  // Twice what c's link carries, for 20 microseconds.
  std::vector<Packet> Incast(uint8_t traffic_class) {
    Send(*a, MakePackets(20, kSize, RouteTo(*c, 0, 0, traffic_class)));
    Send(*b, MakePackets(20, kSize, RouteTo(*c, 0, 0, traffic_class), 100));
    return Run();
  }

  std::shared_ptr<sim::Fabric> fabric;
  std::unique_ptr<Provider> a, b, c;
  std::vector<double> arrivals_us;
};

TEST(Fabric, APacketTakesTheDelayAndItsTimeOnTwoLinks) {
  Network network;
  Send(*network.a, MakePackets(3, kSize, RouteTo(*network.c, 0, 777)));
  const auto packets = network.Run();
  EXPECT_THAT(network.arrivals_us, ElementsAre(12, 13, 14));
  EXPECT_EQ(packets.at(0).route.entropy, 777);
}

TEST(Fabric, SendersShareTheReceiversLink) {
  Network network;
  Send(*network.a, MakePackets(2, kSize, RouteTo(*network.c)));
  Send(*network.b, MakePackets(2, kSize, RouteTo(*network.c), 100));
  EXPECT_THAT(IdsOf(network.Run()), ElementsAre(0, 100, 1, 101));
  EXPECT_THAT(network.arrivals_us, ElementsAre(12, 13, 14, 15));
}

TEST(Fabric, ReceiversShareTheSendersLink) {
  Network network;
  Send(*network.a, MakePackets(5, kSize, RouteTo(*network.b)));
  Send(*network.a, MakePackets(1, kSize, RouteTo(*network.c)));
  network.Run();
  EXPECT_THAT(network.arrivals_us, ElementsAre(17));
}

TEST(Fabric, PlanesShareNothing) {
  Network network({.planes = 2});
  for (const size_t plane : {0, 1}) {
    Send(*network.a, MakePackets(2, kSize, RouteTo(*network.c, plane)));
  }
  network.Run();
  EXPECT_THAT(network.arrivals_us, ElementsAre(12, 12, 13, 13));
}

TEST(Fabric, AFullQueueDropsItsTail) {
  Network network({.queue_bytes = 5 * kSize});
  EXPECT_EQ(network.Incast(0).size(), 25);
  EXPECT_EQ(network.arrivals_us.back(), 36);
}

TEST(Fabric, ALongQueueMarksOnlyWhatIsEcnCapable) {
  Network network({.ecn_bytes = 5 * kSize});
  const auto packets = network.Incast(0x68 | kEcnCapable);
  ASSERT_EQ(packets.size(), 40);
  for (size_t i = 0; i < packets.size(); ++i) {
    EXPECT_EQ(packets[i].route.traffic_class, 0x68 | (i < 11 ? kEcnCapable : kEcnCongested)) << i;
  }
  for (const Packet& packet : network.Incast(0x68)) EXPECT_EQ(packet.route.traffic_class, 0x68);
}

TEST(Fabric, TheTapDropsDelaysAndEdits) {
  Network network;
  int index = 0;
  network.fabric->SetTap([&](SimPacket& packet) {
    EXPECT_EQ(packet.from_host, 1);
    EXPECT_EQ(packet.to_host, 2);
    if (index == 0) packet.drop = true;
    if (index == 1) packet.extra_delay = microseconds(50);
    if (index == 2) packet.datagram.route.traffic_class = kEcnCongested;
    if (index == 3) packet.datagram.bytes[0] = std::byte{9};
    if (index == 4) packet.datagram.bytes = packet.datagram.bytes.first(8);
    if (index++ == 4) network.fabric->SetTap(nullptr);
  });
  Send(*network.b, MakePackets(6, kSize, RouteTo(*network.c)));
  const auto packets = network.Run();
  ASSERT_EQ(packets.size(), 5);
  EXPECT_EQ(packets[0].route.traffic_class, kEcnCongested);
  EXPECT_EQ(packets[1].bytes[0], std::byte{9});
  EXPECT_EQ(packets[2].bytes, Pattern(4, 8));
  EXPECT_EQ(IdOf(packets[4]), 1);
  EXPECT_EQ(network.arrivals_us[4], 63);
}

TEST(Fabric, DatagramsWaitForAPausedHost) {
  Network network;
  network.fabric->SetPaused(2, true);
  Send(*network.a, MakePackets(2, kSize, RouteTo(*network.c)));
  EXPECT_TRUE(network.Run().empty());
  EXPECT_EQ(network.c->deadline(), kNever);
  network.fabric->SetPaused(2, false);
  EXPECT_EQ(network.c->deadline(), network.fabric->now());
  EXPECT_THAT(IdsOf(Drain(*network.c)), ElementsAre(0, 1));
}

TEST(Fabric, AHostHoldsNoMoreThanItDeclares) {
  Network network({.receive_capacity_bytes = 3 * kSize});
  EXPECT_EQ(network.c->ReceiveCapacity(kSize), 3);
  Send(*network.a, MakePackets(5, kSize, RouteTo(*network.c)));
  RunOut(*network.fabric);
  EXPECT_THAT(IdsOf(Drain(*network.c)), ElementsAre(0, 1, 2));
  EXPECT_EQ(CountersOf(*network.c).receive_overflows, 2);
}

TEST(Fabric, ASlowHostTakesNothingWhileItWorksOnItsLastBurst) {
  Network network({.receive_gbps = 0.008});
  Send(*network.a, MakePackets(3, kSize, RouteTo(*network.c)));
  RunOut(*network.fabric);
  EXPECT_EQ(Drain(*network.c).size(), 3);
  const Time done = network.fabric->now() + milliseconds(3);
  Send(*network.a, MakePackets(1, kSize, RouteTo(*network.c)));
  network.fabric->Advance(done);
  EXPECT_FALSE(network.fabric->CanReceive(2));
  EXPECT_TRUE(Drain(*network.c).empty());
  EXPECT_EQ(network.c->deadline(), done);
  network.fabric->Advance(done);
  EXPECT_EQ(Drain(*network.c).size(), 1);
}

TEST(Fabric, RefusesADatagramOverTheLargestPdu) {
  Network network({.max_pdu = kSize - 1});
  Send(*network.a, MakePackets(1, kSize, RouteTo(*network.c)));
  EXPECT_TRUE(network.Run().empty());
  EXPECT_EQ(CountersOf(*network.a).send_drops, 1);
}

TEST(Fabric, WhatAHostSentOutlivesItAndWhatItGetsIsDropped) {
  Network network;
  Send(*network.a, MakePackets(1, kSize, RouteTo(*network.c)));
  Send(*network.c, MakePackets(1, kSize, RouteTo(*network.a)));
  network.a.reset();
  EXPECT_EQ(network.Run().size(), 1);
  EXPECT_FALSE(network.fabric->CanReceive(0));
}

TEST(Fabric, ShardsShareTheirHostsLinkAndHaveListenersOfTheirOwn) {
  Network network;
  const auto second = network.a->OpenShard().value();
  EXPECT_EQ(second->info().instance, 1);
  Send(*network.a, MakePackets(2, kSize, RouteTo(*network.c)));
  Send(*second, MakePackets(1, kSize, RouteTo(*network.c)));
  const Endpoint source = network.Run().at(2).route.peer;
  EXPECT_THAT(network.arrivals_us, ElementsAre(12, 13, 14));

  Send(*network.c, MakePackets(1, kSize, {network.c->ListenerOf(source, 1)}, 7));
  RunOut(*network.fabric);
  EXPECT_EQ(network.a->deadline(), kNever);
  EXPECT_TRUE(network.fabric->CanReceive(0));
  EXPECT_THAT(IdsOf(Drain(*second)), ElementsAre(7));
  EXPECT_FALSE(network.fabric->CanReceive(0));
}

TEST(Fabric, EveryShardSeesAPauseAndALostCarrier) {
  Network network;
  const auto second = network.c->OpenShard().value();
  network.fabric->SetPaused(2, true);
  Send(*network.a, MakePackets(1, kSize, RouteTo(*second)));
  RunOut(*network.fabric);
  EXPECT_TRUE(Drain(*second).empty());
  network.fabric->SetPaused(2, false);
  EXPECT_EQ(Drain(*second).size(), 1);

  ASSERT_EQ(network.fabric->ChangeLinks({.host = 2}, {.carrier = false}), absl::OkStatus());
  for (Provider* shard : {network.c.get(), second.get()}) {
    EXPECT_EQ(shard->deadline(), network.fabric->now());
    Drain(*shard);
    EXPECT_EQ(shard->ports().up & 1, 0);
  }
}

TEST(Fabric, AClosedShardIsReportedToTheShardThatSentAndItsNumberIsFreeAgain) {
  Network network({.reports_closed_ports = true});
  const auto sender = network.a->OpenShard().value();
  const Route route = RouteTo(*network.c->OpenShard().value());
  Send(*sender, MakePackets(1, kSize, route));
  EXPECT_TRUE(network.Run().empty());
  EXPECT_TRUE(network.a->TakeClosedPorts().empty());
  EXPECT_THAT(sender->TakeClosedPorts(), ElementsAre(route.peer));
  EXPECT_EQ(RouteTo(*network.c->OpenShard().value()), route);
}

TEST(Fabric, AHostHasNoMoreShardsThanItDeclares) {
  Network network;
  std::vector<std::unique_ptr<Provider>> further(network.a->info().max_shards - 1);
  for (auto& shard : further) shard = network.a->OpenShard().value();
  EXPECT_TRUE(absl::IsResourceExhausted(network.a->OpenShard().status()));
}

TEST(Fabric, ExplainsOptionsOutOfRange) {
  EXPECT_EQ(sim::CheckOptions({}), absl::OkStatus());
  EXPECT_THAT(sim::CheckOptions({.planes = 17}).ToString(), HasSubstr("1 to 16 planes"));
  EXPECT_THAT(sim::CheckOptions({.link_gbps = 0}).ToString(), HasSubstr("link_gbps"));
  EXPECT_THAT(sim::CheckOptions({.receive_gbps = -1}).ToString(), HasSubstr("receive_gbps"));
  EXPECT_THAT(sim::CheckOptions({.delay = Duration(-1)}).ToString(), HasSubstr("delay"));
}

TEST(Fabric, RefusesNumbersThatWouldOverflow) {
  const std::pair<SimOptions, const char*> cases[] = {
      {{.link_gbps = 1e-300},
       "link_gbps must be at least 1e-06 and at most 1e+09 Gbit/s, not 1e-300"},
      {{.link_gbps = INFINITY}, "link_gbps"},
      {{.spine_gbps = NAN}, "spine_gbps"},
      {{.delay = Duration::max()}, "delay"},
      {{.max_pdu = SIZE_MAX}, "max_pdu"},
      {{.frame_overhead = SIZE_MAX}, "frame_overhead"},
      {{.host_distances = {Duration::max()}}, "host_distances"},
      {{.leaf_distances = {Duration::min()}}, "leaf_distances"},
      {{.start = Time::max()}, "start"}};
  for (const auto& [options, name] : cases) {
    EXPECT_THAT(sim::CheckOptions(options).ToString(), HasSubstr(name));
    EXPECT_EQ(sim::CheckOptions(sim::InRange(options)), absl::OkStatus());
  }
  EXPECT_THAT(sim::CheckChange({.gbps = INFINITY}).ToString(), HasSubstr("not inf"));
}

}  // namespace
}  // namespace metaroce::testing
