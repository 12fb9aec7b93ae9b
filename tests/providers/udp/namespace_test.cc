// What takes real interfaces, or every port. Each test moves the process into a new network
// namespace, which is why these are a program of their own, and is skipped where that is forbidden.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdarg>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/net/ip_address.h"
#include "base/net/socket.h"
#include "base/net/wait.h"
#include "base/unique_fd.h"
#include "providers/udp/link_rate.h"
#include "providers/udp/vrf_sockets.h"
#include "tests/providers/traffic.h"
#include "tests/providers/udp/open.h"
#include "tests/providers/udp/two_hosts.h"
#include "tests/support/waiting.h"

namespace {

thread_local int own_ethtool_calls = 0;
std::atomic<int> all_ethtool_calls = 0;

}  // namespace

// Takes the place of the C library's, in order to count.
// NOLINTNEXTLINE(cert-dcl50-cpp,readability-inconsistent-declaration-parameter-name)
extern "C" int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list arguments;
  va_start(arguments, request);
  void* const argument = va_arg(arguments, void*);
  va_end(arguments);
  if (request == SIOCETHTOOL) {
    ++own_ethtool_calls;
    ++all_ethtool_calls;
  }
  return static_cast<int>(syscall(SYS_ioctl, fd, request, argument));
}

namespace metaroce::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST_F(TwoHosts, InterfacesCarryTheSmallestMtu) {
  EXPECT_EQ(OpenUdp({.planes = {"a0"}})->info().max_pdu, 8972);
  const auto a = OpenUdp({.planes = {"a0", "a1"}});
  EXPECT_EQ(a->info().max_pdu, 1472);
  ExpectEachPlaneWorks(*a, *OpenOnB({"b0", "b1"}));
}

TEST_F(TwoHosts, FamiliesMix) {
  ExpectEachPlaneWorks(*OpenUdp({.planes = {"fd00::1", "a1"}}), *OpenOnB({"fd00::2", "b1"}));
}

TEST_F(TwoHosts, TheInterfaceTellsApartPlanesWithOneLinkLocalAddress) {
  ExpectEachPlaneWorks(*OpenUdp({.planes = {"fe80::1%a0", "fe80::1%a1"}}),
                       *OpenOnB({"fe80::2%b0", "fe80::2%b1"}));
}

TEST_F(TwoHosts, DevicesOfOneHostReachEachOtherOnItsInterfaces) {
  const Config config = {.planes = {"a0", "fd00:1::1", "fe80::1%a0"}};
  ExpectEachPlaneWorks(*OpenUdp(config), *OpenUdp(config));
}

TEST_F(TwoHosts, TheFilterDropsIpv6TrafficToAnAddressThatIsNotAPlane) {
  const auto a = OpenUdp({.planes = {"fd00::1"}});
  const auto b = OpenUdp({.planes = {"fd00:1::1", "::1"}});
  std::vector<Packet> sent = MakePackets(2, 64, RouteTo(*b, 1));
  sent[0].route.peer.host = a->info().planes[0].host;
  Send(*b, sent);
  EXPECT_THAT(IdsOf(Await(*b, 1)), ElementsAre(1));
  EXPECT_EQ(CountersOf(*b).receive_overflows, 1);
}

TEST_F(TwoHosts, ADeadPlaneDoesNotLeakThroughTheDefaultRoute) {
  const auto a = OpenUdp({.planes = {"a0", "a1"}});
  const auto b = OpenOnB({"b0", "b1"});
  ExpectEachPlaneWorks(*a, *b);
  ASSERT_TRUE(Shell("ip route add default via 10.0.0.2; ip link set a1 down"));
  Send(*a, std::vector<Packet>{{Pattern(0, 64), RouteTo(*b, 1, 1, kEcnCapable)},
                               {Pattern(1, 64), RouteTo(*b, 0)}});
  EXPECT_THAT(IdsOf(Await(*b, 1)), ElementsAre(1));
  EXPECT_EQ(CountersOf(*a).send_drops, 1);

  ASSERT_TRUE(Shell("ip link set a1 up"));
  ExpectEachPlaneWorks(*a, *b);
}

TEST_F(TwoHosts, AFullSendBufferDropsAndNeverBlocks) {
  if (!Shell("tc qdisc add dev a0 root tbf rate 8kbit burst 10k limit 10m")) GTEST_SKIP();
  const auto a = OpenUdp({.planes = {"a0"}, .socket_buffer_bytes = 65536});
  Send(*a, MakePackets(300, 4148, RouteTo(*OpenOnB({"b0"}))));
  EXPECT_GT(CountersOf(*a).send_drops, 200);
}

TEST_F(TwoHosts, OnePlanesBacklogCostsAnotherNothing) {
  if (!Shell("tc qdisc add dev a0 root tbf rate 8kbit burst 10k limit 10m")) {
    GTEST_SKIP() << "cannot limit a link's rate";
  }
  const auto a = OpenUdp({.planes = {"a0", "a1"}, .socket_buffer_bytes = 65536});
  const auto b = OpenOnB({"b0", "b1"});
  Route nowhere = RouteTo(*b, 0);
  nowhere.peer.port = 9;
  for (uint32_t id = 0; id < 20; ++id) {
    std::vector<Packet> sent = MakePackets(41, 1400, nowhere, 100);
    sent[20] = {Pattern(id, 1400), RouteTo(*b, 1)};
    Send(*a, sent);
    ASSERT_THAT(IdsOf(Await(*b, 1)), ElementsAre(id));
  }
  EXPECT_GT(CountersOf(*a).send_drops, 400);
}

// The kernel keeps a bounded queue for each such neighbour, and charges it to the socket.
TEST_F(TwoHosts, AnUnresolvedNeighbourCostsOtherPlanesAndPeersNothing) {
  const auto a = OpenUdp({.planes = {"a0", "a1"}, .socket_buffer_bytes = 212992});
  const auto b = OpenOnB({"b0", "b1"});
  ExpectEachPlaneWorks(*a, *b);
  Route absent = RouteTo(*b, 0, 1);
  absent.peer.host = ParseIpAddress("10.0.0.3").value();
  Send(*a, MakePackets(2000, 1400, absent));
  ExpectEachPlaneWorks(*a, *b);
}

TEST_F(TwoHosts, PortsFollowTheCarrierAndTheAdministrator) {
  const auto a = OpenUdp({.planes = {"a0", "a1"}});
  const auto b = OpenOnB({"b0", "b1"});
  ASSERT_TRUE(PortsBecome(*a, 0b11));
  ASSERT_TRUE(ShellOnB("ip link set b1 down"));
  ASSERT_TRUE(PortsBecome(*a, 0b01));
  EXPECT_EQ(OpenUdp({.planes = {"a0", "a1"}})->ports().up & 0b11, 0b01);
  ASSERT_TRUE(Shell("ip link set a0 down"));
  ASSERT_TRUE(PortsBecome(*a, 0b00));

  ASSERT_TRUE(Shell("ip link set a0 up") && ShellOnB("ip link set b1 up"));
  ASSERT_TRUE(PortsBecome(*a, 0b11) && PortsBecome(*b, 0b11));
  ExpectEachPlaneWorks(*a, *b);

  ASSERT_TRUE(Shell("ip link delete a0"));
  EXPECT_TRUE(PortsBecome(*a, 0b10));
}

TEST_F(TwoHosts, APlaneThatIsDownAtFirstIsUsedOnceItComesUp) {
  const std::vector<std::string> names = {"a1", "10.0.1.1", "10.0.1.0/24", "fd00:1::1",
                                          "fe80::1%a1"};
  for (const std::string& name : names) {
    SCOPED_TRACE(name);
    ASSERT_TRUE(Shell("ip link set a1 down"));
    const auto a = OpenUdp({.planes = {name, "a0"}});
    ASSERT_NE(a, nullptr);
    ASSERT_TRUE(PortsBecome(*a, 0b10));
    ASSERT_TRUE(Shell(R"(ip link set a1 up
                         ip address replace fd00:1::1/64 dev a1 nodad
                         ip address replace fe80::1/64 dev a1 nodad)"));
    ASSERT_TRUE(AwaitAddressesOfA());
    const auto b = OpenOnB({name == names[3]   ? "fd00:1::2"
                            : name == names[4] ? "fe80::2%b1"
                                               : "b1",
                            "b0"});
    ASSERT_TRUE(PortsBecome(*a, 0b11) && PortsBecome(*b, 0b11));
    Send(*a, MakePackets(1, 64, RouteTo(*b, 0)));
    EXPECT_EQ(Await(*b, 1).at(0).route.plane, 0);
  }
}

TEST_F(TwoHosts, APlaneWithoutAnAddressKeepsItsPlaceAndIsRefusedAtBothEnds) {
  ASSERT_TRUE(Shell("ip link set a0 down; ip address flush dev a0"));
  const auto b = OpenOnB({"b0", "b1"});
  for (const char* name : {"a0", "10.0.0.0/24"}) {
    const auto a = OpenUdp({.planes = {name, "a1"}});
    ASSERT_NE(a, nullptr);
    EXPECT_TRUE(PortsBecome(*a, 0b10));
    EXPECT_THAT(a->CheckPeer(0, b->info().planes[0]).ToString(), HasSubstr("is down"));
    EXPECT_FALSE(b->CheckPeer(0, a->info().planes[0]).ok());
    Send(*b, MakePackets(1, 64, RouteTo(*a, 1)));
    EXPECT_EQ(Await(*a, 1).at(0).route.plane, 1);
  }
}

// A socket that is tied to an ordinary interface hears as little as one in a VRF, which many
// kernels lack.
TEST_F(TwoHosts, PlanesInDifferentVrfsShareAUdpPort) {
  const Config config = {.planes = {"a0", "a1"}};
  auto planes = udp::FindPlanes(config.planes, ListInterfaces().value()).value();
  planes[1].vrf = planes[1].interface_index;
  planes[1].vrf_name = "a1";
  const auto in_the_way = OpenUdp({.planes = {"a1"}});
  const udp::Listener listener = udp::Listener::Open(planes, config, /*first_shard=*/true).value();
  ASSERT_EQ(listener.port(), kDefaultPort + 1);
  const auto sockets = udp::VrfSockets::Open(listener, planes).value();
  const auto b = OpenOnB({"b0", "b1"});
  for (const uint8_t plane : {0, 1}) {
    Send(*b,
         MakePackets(1, 64, {.peer = {planes[plane].address, listener.port()}, .plane = plane}));
    ASSERT_TRUE(WaitReadable(sockets->fd(), std::chrono::seconds(30)));
    const std::span<const Datagram> burst = sockets->Receive();
    ASSERT_EQ(burst.size(), 1);
    EXPECT_EQ(burst[0].route.plane, plane);
  }
}

TEST_F(TwoHosts, AnAddressHasManyNames) {
  ASSERT_TRUE(Shell(R"(ip address add 169.254.0.1/16 dev a0 scope link
                       ip address add 10.0.0.7/24 dev a0 label a0:1
                       ip address add 10.5.0.1 peer 10.5.0.2 dev a0 label a0far
                       ip address add fd00::9/64 dev a0 nodad preferred_lft 0
                       ip link property add dev a0 altname first)"));
  const std::pair<const char*, const char*> names[] = {
      {"a0", "10.0.0.1"},       {"first", "10.0.0.1"},       {"a0:1", "10.0.0.7"},
      {"a0far", "10.5.0.1"},    {"10.5.0.0/16", "10.5.0.1"}, {"10.0.0.0/24", "10.0.0.1"},
      {"fd00::/64", "fd00::1"}, {"127.0.1.1", "127.0.1.1"},  {"localhost", "127.0.0.1"}};
  for (const auto& [name, address] : names) {
    const auto a = OpenUdp({.planes = {name}});
    ASSERT_NE(a, nullptr) << name;
    EXPECT_EQ(FormatIpAddress(a->info().planes[0].host), address) << name;
  }
}

TEST_F(TwoHosts, AnAddressOfTheWholeHostHasTheMtuOfItsRoutes) {
  ASSERT_TRUE(ShellOnB("ip address add 10.9.0.2/32 dev lo; ip route add 10.9.0.1 via 10.0.0.1"));
  ASSERT_TRUE(Shell("ip address add 10.9.0.1/32 dev lo; ip route add 10.9.0.2 via 10.0.0.2"));
  EXPECT_EQ(OpenUdp({.planes = {"10.9.0.1"}})->info().max_pdu, 1472);
  ASSERT_TRUE(Shell("ip route change 10.9.0.2 via 10.0.0.2 src 10.9.0.1"));
  const auto a = OpenUdp({.planes = {"10.9.0.1"}});
  EXPECT_EQ(a->info().max_pdu, 8972);
  ExpectEachPlaneWorks(*a, *OpenOnB({"10.9.0.2"}));
}

TEST_F(TwoHosts, ALinkThatComesUpCostsTheCallerNoEthtoolCall) {
  ASSERT_TRUE(ShellOnB("ip link set b1 down"));
  const auto a = OpenUdp({.planes = {"a0", "a1"}});
  ASSERT_TRUE(PortsBecome(*a, 0b01));
  own_ethtool_calls = all_ethtool_calls = 0;
  ASSERT_TRUE(ShellOnB("ip link set b1 up"));
  ASSERT_TRUE(PortsBecome(*a, 0b11));
  EXPECT_EQ(own_ethtool_calls, 0);
  EXPECT_TRUE(test::Eventually([] { return all_ethtool_calls > 0; })) << "nobody asks for the rate";
}

TEST_F(TwoHosts, AnIdleShardHasNoTimerAndIsWokenByALinksChange) {
  const std::vector<std::vector<std::string>> devices = {
      {"a1"}, {"fd00:1::1"}, {"fd00:1::1", "a0"}};
  for (const std::vector<std::string>& planes : devices) {
    const auto a = OpenUdp({.planes = planes});
    const auto shard = a->OpenShard().value();
    ASSERT_TRUE(PortsBecome(*shard, 0b11));
    Drain(*shard, std::chrono::steady_clock::now());
    EXPECT_EQ(shard->deadline(), kNever);
    ASSERT_TRUE(ShellOnB("ip link set b1 down"));
    EXPECT_TRUE(WaitReadable(shard->fd(), std::chrono::seconds(30))) << planes[0];
    ASSERT_TRUE(PortsBecome(*shard, 0b10));
    ASSERT_TRUE(ShellOnB("ip link set b1 up"));
    ASSERT_TRUE(PortsBecome(*shard, 0b11));
  }
}

TEST_F(TwoHosts, WithoutThreadsEachShardFollowsTheCarrierAndNoneCallsEthtool) {
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  ASSERT_TRUE(ShellOnB("ip link set b1 down"));
  const auto before = threads();
  const auto a = OpenUdp({.planes = {"a0", "a1"}, .progress = Progress::kManual, .stat = false});
  const auto shard = a->OpenShard().value();
  EXPECT_LE(threads(), before);
  ASSERT_TRUE(PortsBecome(*a, 0b01));
  all_ethtool_calls = 0;
  ASSERT_TRUE(ShellOnB("ip link set b1 up"));
  ASSERT_TRUE(PortsBecome(*shard, 0b11) && PortsBecome(*a, 0b11));
  EXPECT_EQ(all_ethtool_calls, 0);
}

TEST_F(TwoHosts, PlanesOnOneInterfaceShareItsFate) {
  const auto a = OpenUdp({.planes = {"10.0.0.1", "fd00::1"}});
  ASSERT_TRUE(PortsBecome(*a, 0b11));
  ASSERT_TRUE(ShellOnB("ip link set b0 down"));
  EXPECT_TRUE(PortsBecome(*a, 0b00));
}

TEST_F(TwoHosts, PortsAreRightAfterAnnouncementsWereLost) {
  // A thread would read them in time.
  const auto a = OpenUdp({.planes = {"a0", "a1"}, .progress = Progress::kManual, .stat = false});
  ASSERT_TRUE(PortsBecome(*a, 0b11));
  ASSERT_TRUE(Shell("seq -f 'link set lo mtu %g' 2000 4000 | ip -batch -"));
  ASSERT_TRUE(Shell("ip link set a1 down; ip link delete a0"));
  EXPECT_TRUE(PortsBecome(*a, 0b00));
}

TEST_F(TwoHosts, AVethsClaimToARateIsNotBelieved) {
  const auto claim = udp::QueryRate(OpenUdpSocket(/*ipv4=*/true).value(), if_nametoindex("a0"));
  ASSERT_TRUE(claim.has_value());
  EXPECT_EQ(claim->mbps, 10000);
  EXPECT_TRUE(claim->full_duplex);
  EXPECT_EQ(udp::BelievedMbps(*claim, /*virtual_machine=*/false), 0);
  const auto a = OpenUdp({.planes = {"a0", "a1"}});
  ASSERT_TRUE(PortsBecome(*a, 0b11));
  EXPECT_TRUE(a->ports() == PortStatus());
}

TEST_F(TwoHosts, EntropyValuesFirstUsedWhileTheAddressWasAwayGetTheirOwnPorts) {
  const auto a = OpenUdp({.planes = {"fd00::1"}, .source_ports = 4});
  const auto b = OpenOnB({"fd00::2"});
  ASSERT_TRUE(Shell("ip link set a0 down"));
  for (uint16_t entropy = 0; entropy < 4; ++entropy) {
    Send(*a, MakePackets(1, 64, RouteTo(*b, 0, entropy)));
  }
  ASSERT_EQ(CountersOf(*a).send_drops, 4);
  ASSERT_TRUE(Shell(R"(ip address replace fd00::1/64 dev a0 nodad
                       ip address replace fe80::1/64 dev a0 nodad
                       ip link set a0 up)"));
  ASSERT_TRUE(AwaitAddressesOfA());
  ASSERT_TRUE(PortsBecome(*a, 0b11) && PortsBecome(*b, 0b11));

  std::set<uint32_t> ports;
  for (uint16_t entropy = 0; entropy < 100; ++entropy) {
    Send(*a, MakePackets(1, 64, RouteTo(*b, 0, entropy)));
    ports.insert(Await(*b, 1).at(0).route.peer.port);
  }
  EXPECT_EQ(ports.size(), 4);
}

// Each link has a route to the other's network, so a port can reach both of the peer's.
TEST_F(TwoHosts, APortReachesAnyOfThePeersAndTheAddressedOneReceives) {
  const std::string routes = R"(
      for i in 0 1; do
        echo 0 | tee /proc/sys/net/ipv4/conf/all/rp_filter >/proc/sys/net/ipv4/conf/$h$i/rp_filter
        ip route add default via 10.0.$i.$n metric $((i + 1))
        ip route add default via fd00:$i::$n metric $((i + 1))
      done)";
  ASSERT_TRUE(Shell("h=a n=2" + routes) && ShellOnB("h=b n=1" + routes));
  for (const bool ipv4 : {true, false}) {
    const auto planes = [&](int host) {
      return std::vector{absl::StrCat(ipv4 ? "10.0.0." : "fd00::", host),
                         absl::StrCat(ipv4 ? "10.0.1." : "fd00:1::", host)};
    };
    const auto a = OpenUdp({.planes = planes(1)});
    const auto b = OpenOnB(planes(2));
    // Enough sends in a row for a socket to connect to one port before it is used for the other.
    for (int send = 0; send < 80; ++send) {
      const uint8_t ours = send / 40;
      const uint8_t theirs = send / 20 % 2;
      const Route route = {.peer = b->info().planes[theirs], .plane = ours};
      ASSERT_EQ(a->CheckPeer(ours, route.peer), absl::OkStatus());
      Send(*a, MakePackets(1, 64, route));
      const Route inbound = Await(*b, 1).at(0).route;
      ASSERT_EQ(inbound.plane, theirs);
      ASSERT_EQ(b->ListenerOf(inbound.peer, a->info().instance), a->info().planes[ours]);
    }
  }
}

TEST_F(TwoHosts, SaysSoWhenEveryPortIsTaken) {
  std::vector<UniqueFd> sockets;
  for (uint32_t port = kDefaultPort; port < kDefaultPort + 256; ++port) {
    sockets.push_back(OpenUdpSocket(/*ipv4=*/true).value());
    ASSERT_TRUE(Bind(sockets.back(), {kAnyIpv4, port}, 0));
  }
  EXPECT_THAT(OpenUdpProvider({}).status().ToString(),
              HasSubstr("ports 2766 to 3021 are all taken"));
  sockets.pop_back();
  EXPECT_EQ(OpenUdp({})->info().instance, 255);
}

TEST_F(TwoHosts, SaysSoWhenLoopbackIsDown) {
  ASSERT_TRUE(EnterNewNetwork());
  EXPECT_THAT(OpenUdpProvider({}).status().ToString(), HasSubstr("ip link set lo up"));
}

}  // namespace
}  // namespace metaroce::testing
