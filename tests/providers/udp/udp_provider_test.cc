#include "providers/udp/udp_provider.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>
#include <fstream>
#include <set>

#include "base/net/interfaces.h"
#include "base/net/ip_address.h"
#include "base/net/socket.h"
#include "base/unique_fd.h"
#include "tests/providers/contract.h"
#include "tests/providers/traffic.h"
#include "tests/providers/udp/open.h"

namespace metaroce::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr size_t kFullPacket = 4148;

bool HasIpv6() {
  const auto interfaces = ListInterfaces();
  for (const Interface& interface : interfaces.value()) {
    for (const IpAddress& address : interface.addresses) {
      if (address == ParseIpAddress("::1")) return true;
    }
  }
  return false;
}

Subject Udp(const char* name, const std::vector<std::string>& planes, bool offload_a = true,
            bool offload_b = true) {
  return {name, [=]() -> ProviderPair {
            if (planes.back() == "::1" && !HasIpv6()) return {};
            Config a = UdpConfig(planes);
            Config b = a;
            a.offload = offload_a;
            b.offload = offload_b;
            return {OpenUdp(a), OpenUdp(b)};
          }};
}

INSTANTIATE_TEST_SUITE_P(Udp, ProviderContract,
                         ::testing::Values(Udp("Ipv4", {"lo"}), Udp("Ipv6", {"::1"}),
                                           Udp("NoOffload", {"1"}, false, false),
                                           Udp("OnlySenderOffloads", {"1"}, true, false),
                                           Udp("EightPlanes", {"8"}),
                                           Udp("MixedFamilies", {"127.0.0.2", "::1"})),
                         SubjectName);

TEST(UdpProvider, FindsAnUnknownPeersPortFromItsInstanceUnlessItIsPinned) {
  EXPECT_EQ(OpenUdpProvider({}).value()->ListenerOf({}, 3).port, kDefaultPort + 3U);
  EXPECT_EQ(OpenUdpProvider({.peer_port = 4791}).value()->ListenerOf({}, 3).port, 4791U);
}

TEST(UdpProvider, ListensOnLoopbackAloneByDefault) {
  const auto provider = OpenUdp();
  ASSERT_EQ(provider->info().planes.size(), 1);
  EXPECT_THAT(provider->Describe(provider->info().planes[0]), ::testing::StartsWith("127.0.0.1:"));
}

TEST(UdpProvider, LoopbackPlanesAreUpWithNoRateAndNeedNoWatching) {
  const auto provider = OpenUdp(UdpConfig({"4"}));
  EXPECT_TRUE(provider->ports() == PortStatus());
  EXPECT_EQ(provider->deadline(), kNever);
  EXPECT_EQ(provider->info().frame_overhead, 66);
}

TEST(UdpProvider, ABurstIsFifteenFullPackets) {
  const auto provider = OpenUdp();
  EXPECT_EQ(provider->info().burst_bytes / kFullPacket, 15);
  EXPECT_EQ(provider->info().burst_datagrams, 126);
  EXPECT_TRUE(provider->outbox().HasRoom(30, 30 * kFullPacket));
}

TEST(UdpProvider, ABurstArrivesInOnePiece) {
  const auto a = OpenUdp();
  const auto b = OpenUdp();
  Send(*a, MakePackets(15, kFullPacket, RouteTo(*b)));
  pollfd readable = {b->fd(), POLLIN, 0};
  ASSERT_EQ(poll(&readable, 1, 10000), 1);
  const auto burst = b->Receive({});
  ASSERT_EQ(burst.size(), 15);
  EXPECT_EQ(burst[14].bytes.data(), burst[0].bytes.data() + 14 * kFullPacket);
}

TEST(UdpProvider, EmptyDatagramsStayApart) {
  const auto a = OpenUdp();
  const auto b = OpenUdp();
  std::vector<Packet> sent;
  for (const size_t size : {64, 0, 0, 64}) sent.push_back({Pattern(1, size), RouteTo(*b)});
  Send(*a, sent);
  EXPECT_EQ(BytesOf(Await(*b, sent.size())), BytesOf(sent));
}

TEST(UdpProvider, SharesOutSourcePortsWithAtLeastFourForEachPlane) {
  EXPECT_EQ(OpenUdp(UdpConfig({"1"}))->info().entropy_values, 128);
  Config config = UdpConfig({"8"});
  EXPECT_EQ(OpenUdp(config)->info().entropy_values, 16);
  config.source_ports = 1;
  EXPECT_EQ(OpenUdp(config)->info().entropy_values, 4);
}

TEST(UdpProvider, EachEntropyValueHasItsOwnEphemeralSourcePort) {
  const auto a = OpenUdp(UdpConfig({"8"}));
  const auto b = OpenUdp(UdpConfig({"8"}));
  std::set<uint32_t> ports;
  for (uint16_t entropy = 0; entropy < 48; ++entropy) {
    Send(*a, MakePackets(1, 64, RouteTo(*b, 3, entropy)));
    const Endpoint source = Await(*b, 1).at(0).route.peer;
    EXPECT_EQ(source.host, a->info().planes[3].host);
    ports.insert(source.port);
  }
  EXPECT_EQ(ports.size(), 16);
  EXPECT_GE(*ports.begin(), 49152);
}

TEST(UdpProvider, SharesSocketsOnceDescriptorsRunOut) {
  const auto a = OpenUdp();
  const auto b = OpenUdp();
  std::vector<Packet> sent;
  sent.reserve(20);
  for (uint16_t i = 0; i < 20; ++i) sent.push_back({Pattern(i, 64), RouteTo(*b, 0, i)});

  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  const auto next_fd = static_cast<rlim_t>(UniqueFd(fcntl(a->fd(), F_DUPFD_CLOEXEC, 0)).get());
  const rlimit scarce = {next_fd + 2, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &scarce), 0);
  Send(*a, sent);
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);

  const auto received = Await(*b, sent.size());
  EXPECT_EQ(received.size(), sent.size());
  std::set<uint32_t> ports;
  for (const Packet& packet : received) ports.insert(packet.route.peer.port);
  EXPECT_LE(ports.size(), 3);
}

// Opens a device's sixteen shards, and uses each entropy value of each.
void OpenAndUseShards(const char* planes, std::vector<std::unique_ptr<Provider>>& shards) {
  const size_t first = shards.size();
  shards.push_back(OpenUdp(UdpConfig({planes})));
  while (shards.size() < first + 16) shards.push_back(shards[first]->OpenShard().value());
  for (const auto& shard : std::span(shards).subspan(first)) {
    EXPECT_GE(shard->info().entropy_values, 2);
    for (size_t plane = 0; plane < shard->info().planes.size(); ++plane) {
      for (uint32_t entropy = 0; entropy < shard->info().entropy_values; ++entropy) {
        Send(*shard, MakePackets(1, 64, RouteTo(*shard, plane, entropy)));
        EXPECT_EQ(Await(*shard, 1).size(), 1);
      }
    }
  }
}

TEST(UdpProvider, ShardsLeaveTheProgramDescriptors) {
  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  const rlimit common = {1024, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &common), 0);
  struct Case {
    const char* planes;
    int devices;
    int most_in_use;
  };
  for (const Case& each : {Case{"1", 1, 450}, Case{"8", 1, 450}, Case{"1", 3, 800}}) {
    std::vector<std::unique_ptr<Provider>> shards;
    for (int i = 0; i < each.devices; ++i) OpenAndUseShards(each.planes, shards);
    const UniqueFd next(open("/dev/null", O_RDONLY | O_CLOEXEC));
    EXPECT_TRUE(next.valid());
    EXPECT_LT(next.get(), each.most_in_use) << each.planes << " planes, devices: " << each.devices;
  }
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
}

TEST(UdpProvider, ASocketUsedToOnePeerStillReachesAnother) {
  const auto a = OpenUdp();
  const auto b = OpenUdp();
  const auto c = OpenUdp();
  for (Provider* usual : {b.get(), c.get()}) {
    for (uint32_t i = 0; i < 40; ++i) Send(*a, MakePackets(1, 64, RouteTo(*usual)));
    ASSERT_EQ(Await(*usual, 40).size(), 40);
    Send(*a, std::vector<Packet>{{Pattern(1, 64), RouteTo(*b)}, {Pattern(2, 64), RouteTo(*c)}});
    EXPECT_THAT(IdsOf(Await(*b, 1)), ElementsAre(1));
    EXPECT_THAT(IdsOf(Await(*c, 1)), ElementsAre(2));
  }
}

TEST(UdpProvider, APeerThatIsGoneCostsAnotherNothing) {
  const auto a = OpenUdp();
  const auto b = OpenUdp();
  // The port is b's, but b is bound to another address: each of these draws an ICMP error.
  Route gone = RouteTo(*b);
  gone.peer.host = *ParseIpAddress("127.0.0.99");
  for (uint32_t i = 0; i < 40; ++i) Send(*a, MakePackets(1, 64, gone));
  Send(*a, MakePackets(1, 64, RouteTo(*b), 7));
  EXPECT_THAT(IdsOf(Await(*b, 1)), ElementsAre(7));
}

// A busy kernel delivers after the send has returned.
std::vector<Endpoint> AwaitClosedPorts(Provider& provider) {
  std::span<const Endpoint> closed = provider.TakeClosedPorts();
  for (int i = 0; i < 1000 && closed.empty(); ++i) {
    poll(nullptr, 0, 10);
    closed = provider.TakeClosedPorts();
  }
  return {closed.begin(), closed.end()};
}

TEST(UdpProvider, ReportsAClosedShardToTheShardThatSentToIt) {
  const auto a = OpenUdp();
  const auto ours = a->OpenShard().value();
  const Route gone = RouteTo(*a->OpenShard().value());
  Send(*ours, MakePackets(1, 64, gone));
  EXPECT_THAT(AwaitClosedPorts(*ours), ElementsAre(gone.peer));
  EXPECT_THAT(a->TakeClosedPorts(), ::testing::IsEmpty());
}

TEST(UdpProvider, ReportsAClosedPortWhateverItsSocketIsUsedTo) {
  for (const char* plane : {"127.0.0.1", "::1"}) {
    if (plane[0] == ':' && !HasIpv6()) continue;
    const auto a = OpenUdp(UdpConfig({plane}));
    const auto b = OpenUdp(UdpConfig({plane}));
    auto c = OpenUdp(UdpConfig({plane}));
    EXPECT_TRUE(a->info().reports_closed_ports);
    // Entropy 1 is used to the peer that stays, 2 to the one that goes, and 3 to nobody.
    for (uint32_t i = 0; i < 40; ++i) {
      Send(*a, MakePackets(1, 64, RouteTo(*b, 0, 1)));
      Send(*a, MakePackets(1, 64, RouteTo(*c, 0, 2)));
    }
    const Endpoint source = Await(*b, 40).at(0).route.peer;
    ASSERT_EQ(Await(*c, 40).size(), 40);
    EXPECT_THAT(a->TakeClosedPorts(), ::testing::IsEmpty());

    Route gone = RouteTo(*c);
    c.reset();
    for (gone.entropy = 1; gone.entropy <= 3; ++gone.entropy) {
      Send(*a, std::vector<Packet>{{Pattern(1, 64), RouteTo(*b, 0, 1)}, {Pattern(2, 64), gone}});
      EXPECT_THAT(AwaitClosedPorts(*a), ElementsAre(gone.peer)) << plane << " " << gone.entropy;
      EXPECT_THAT(a->TakeClosedPorts(), ::testing::IsEmpty());
      EXPECT_EQ(Await(*b, 1).at(0).route.peer, source);
    }
  }
}

TEST(UdpProvider, AForkedChildDoesNotKeepItsPortOpen) {
  const auto a = OpenUdp();
  auto b = OpenUdp();
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) _exit(raise(SIGSTOP));
  ASSERT_EQ(waitpid(child, nullptr, WUNTRACED), child);
  const Route gone = RouteTo(*b);
  b.reset();
  Send(*a, MakePackets(1, 64, gone));
  EXPECT_THAT(AwaitClosedPorts(*a), ElementsAre(gone.peer));
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

TEST(UdpProvider, ErrorsThatNobodyTakesLoseNoSendAndWakeNobody) {
  const auto a = OpenUdp();
  const auto b = OpenUdp();
  Route gone = RouteTo(*b);
  gone.peer.host = *ParseIpAddress("127.0.1.0");
  for (uint32_t i = 0; i < 400; ++i) {
    gone.peer.host[14] = 1 + i / 200;
    gone.peer.host[15] = 1 + i % 200;
    Send(*a, MakePackets(1, 64, gone));
    Send(*a, std::vector<Packet>{{Pattern(0, 64), gone}, {Pattern(i, 64), RouteTo(*b)}});
    ASSERT_THAT(IdsOf(Await(*b, 1)), ElementsAre(i));
  }
  EXPECT_EQ(CountersOf(*a).send_drops, 0);
  Send(*a, MakePackets(1, 64, gone));
  pollfd readable = {a->fd(), POLLIN, 0};
  EXPECT_EQ(poll(&readable, 1, 0), 0);
  EXPECT_EQ(a->TakeClosedPorts().size(), 256);
}

TEST(UdpProvider, DropsTrafficToAnAddressThatIsNotAPlane) {
  for (const char* planes : {"1", "2"}) {
    const auto a = OpenUdp();
    const auto b = OpenUdp(UdpConfig({planes}));
    std::vector<Packet> sent = MakePackets(2, 64, RouteTo(*b));
    sent[0].route.peer.host = *ParseIpAddress("127.0.0.99");
    Send(*a, sent);
    EXPECT_THAT(IdsOf(Await(*b, 1)), ElementsAre(1));
    // The kernel's own count shows that it was the filter which dropped it.
    EXPECT_EQ(CountersOf(*b).receive_overflows, b->info().planes.size() - 1);
  }
}

TEST(UdpProvider, EightDevicesShareOneAddress) {
  std::vector<std::unique_ptr<Provider>> devices;
  std::set<uint8_t> instances;
  for (int i = 0; i < 8; ++i) {
    const ProviderInfo& info = devices.emplace_back(OpenUdp())->info();
    EXPECT_EQ(info.planes[0].port, UdpConfig().udp_port + info.instance);
    instances.insert(info.instance);
  }
  EXPECT_EQ(instances.size(), 8);
  for (uint32_t i = 0; i < 8; ++i) {
    Send(*devices[i], MakePackets(1, 64, RouteTo(*devices[(i + 1) % 8]), i));
  }
  for (uint32_t i = 0; i < 8; ++i) {
    EXPECT_THAT(IdsOf(Await(*devices[(i + 1) % 8], 1)), ElementsAre(i));
  }
}

TEST(UdpProvider, HoldsItsDeclaredCapacityWithoutOffloadAndCountsOverflow) {
  Config config = UdpConfig();
  config.offload = false;
  config.socket_buffer_bytes = 212992;  // The stock limit.
  const auto a = OpenUdp(config);
  const auto b = OpenUdp(config);
  const size_t capacity = b->info().receive_capacity_bytes / kFullPacket;
  EXPECT_GE(capacity, 45);
  Send(*a, MakePackets(capacity, kFullPacket, RouteTo(*b)));
  EXPECT_EQ(Await(*b, capacity).size(), capacity);
  EXPECT_EQ(CountersOf(*b).receive_overflows, 0);

  Send(*a, MakePackets(3 * capacity, kFullPacket, RouteTo(*b)));
  // A busy kernel delivers after the send has returned.
  for (int i = 0; i < 1000 && CountersOf(*b).receive_overflows == 0; ++i) poll(nullptr, 0, 10);
  EXPECT_GT(CountersOf(*b).receive_overflows, 0);
}

TEST(UdpProvider, HoldsAsManyPacketsAsItSaysAtAnyPayload) {
  Config config = UdpConfig();
  config.offload = false;
  config.socket_buffer_bytes = 212992;
  const auto a = OpenUdp(config);
  const auto b = OpenUdp(config);
  EXPECT_EQ(b->ReceiveCapacity(1416), 179);
  EXPECT_EQ(b->ReceiveCapacity(4096), 48);
  for (const size_t payload : {256, 1416, 1536, 1544, 2048, 3584, 3592, 4096, 7680, 8192}) {
    const size_t capacity = b->ReceiveCapacity(payload);
    Send(*a, MakePackets(capacity, payload + 56, RouteTo(*b)));
    EXPECT_EQ(Await(*b, capacity).size(), capacity) << payload;
  }
  EXPECT_EQ(CountersOf(*b).receive_overflows, 0);
}

TEST(UdpProvider, PassesRmemMaxOnlyWithPrivilege) {
  uint64_t limit = 0;
  if (!(std::ifstream("/proc/sys/net/core/rmem_max") >> limit) || limit > 1 << 28) {
    GTEST_SKIP() << "rmem_max is hidden, or leaves no room above it";
  }
  const bool privileged = SetOption(OpenUdpSocket(true).value(), SOL_SOCKET, SO_RCVBUFFORCE, 4096);
  Config config = UdpConfig();
  config.socket_buffer_bytes = 2 * limit;
  EXPECT_EQ(GetOption(UniqueFd(dup(OpenUdp(config)->fd())), SOL_SOCKET, SO_RCVBUF),
            (privileged ? 4 : 2) * limit);
}

TEST(UdpProvider, CountsADatagramTooLargeForUdpAsADrop) {
  const auto a = OpenUdp();
  const auto b = OpenUdp();
  Send(*a, std::vector<Packet>{{Pattern(0, 70000), RouteTo(*b)}, {Pattern(1, 64), RouteTo(*b)}});
  EXPECT_THAT(IdsOf(Await(*b, 1)), ElementsAre(1));
  EXPECT_EQ(CountersOf(*a).send_drops, 1);
  EXPECT_THAT(a->TakeClosedPorts(), ::testing::IsEmpty());
}

TEST(UdpProvider, RefusesAPortOutOfRange) {
  EXPECT_THAT(OpenUdpProvider({.udp_port = 0}).status().ToString(), HasSubstr("1 to 65535"));
  EXPECT_THAT(OpenUdpProvider({.udp_port = 65536}).status().ToString(), HasSubstr("1 to 65535"));
}

}  // namespace
}  // namespace metaroce::testing
