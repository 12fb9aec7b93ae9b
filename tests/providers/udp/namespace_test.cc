// What takes real interfaces, or every port. Each test moves the process into a new network
// namespace, which is why these are a program of their own, and is skipped where that is forbidden.

#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <sched.h>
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
#include "tests/providers/traffic.h"
#include "tests/providers/udp/open.h"
#include "tests/support/network_namespace.h"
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

using test::EnterNewNetwork;
using test::Shell;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// Calls an idle provider only when it asks, and returns whether its first two ports became `up`.
bool PortsBecome(Provider& provider, uint16_t up) {
  const Time end = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  while ((provider.ports().up & 0b11) != up) {
    const Time now = std::chrono::steady_clock::now();
    const bool readable = WaitReadable(provider.fd(), std::min(provider.deadline(), end) - now);
    if (!readable && provider.deadline() > end) return false;
    EXPECT_TRUE(provider.Receive(std::chrono::steady_clock::now()).empty());
  }
  return true;
}

// Two hosts, joined by two links: a0 to b0 with an MTU of 9000, and a1 to b1 with 1500.
class TwoHosts : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!EnterNewNetwork()) GTEST_SKIP() << "cannot make a network namespace";
    b_ = UniqueFd(open("/proc/thread-self/ns/net", O_RDONLY));
    ASSERT_TRUE(EnterNewNetwork());
    a_ = UniqueFd(open("/proc/thread-self/ns/net", O_RDONLY));
    for (const int link : {0, 1}) {
      const int mtu = link == 0 ? 9000 : 1500;
      // The kernel may take a second to act on the carrier of a veth whose ends have one index.
      if (!Shell(absl::StrCat("ip link add a", link, " index 1", link, " mtu ", mtu,
                              " type veth peer name b", link, " index 2", link, " mtu ", mtu,
                              " netns /proc/self/fd/", b_.get()))) {
        GTEST_SKIP() << "cannot make a veth pair; it takes iproute2";
      }
    }
    if (!Configure(b_, "b", 2) || !Configure(a_, "a", 1)) GTEST_SKIP() << "cannot add addresses";
    ASSERT_TRUE(AwaitReady(b_, 2));
    ASSERT_TRUE(AwaitReady(a_, 1));
  }

  // Leaves the process on host a, where a's provider opens its later sockets.
  std::unique_ptr<Provider> OpenOnB(std::vector<std::string> planes) {
    Enter(b_);
    auto provider = OpenUdp({.planes = std::move(planes)});
    Enter(a_);
    return provider;
  }

  bool ShellOnB(const std::string& script) {
    Enter(b_);
    const bool ok = Shell(script);
    Enter(a_);
    return ok;
  }

  bool AwaitAddressesOfA() { return AwaitReady(a_, 1); }

  static void ExpectEachPlaneWorks(Provider& a, Provider& b) {
    for (size_t plane = 0; plane < a.info().planes.size(); ++plane) {
      for (int round = 0; round < 20; ++round) {
        const auto sent = MakePackets(10, a.info().max_pdu, RouteTo(b, plane, 1, kEcnCapable));
        Send(a, sent);
        const auto received = Await(b, sent.size());
        ASSERT_TRUE(BytesOf(received) == BytesOf(sent)) << "plane " << plane;
        ASSERT_EQ(received.back().route.plane, plane);
        ASSERT_EQ(received.back().route.traffic_class, kEcnCapable);
        ASSERT_EQ(received.back().route.peer.host, a.info().planes[plane].host);
      }
    }
  }

 private:
  static void Enter(const UniqueFd& host) { ASSERT_EQ(setns(host.get(), CLONE_NEWNET), 0); }

  static bool Configure(const UniqueFd& host, const char* name, int number) {
    Enter(host);
    return Shell(absl::StrCat("h=", name, " n=", number, R"(
        ip link set lo up
        for i in 0 1; do
          ip address add 10.0.$i.$n/24 dev $h$i
          ip address add fd00:$i::$n/64 dev $h$i nodad
          ip address add fe80::$n/64 dev $h$i nodad
          ip link set $h$i up
        done)"));
  }

  // The kernel starts to serve an IPv6 address some time after its link comes up.
  static bool AwaitReady(const UniqueFd& host, int number) {
    Enter(host);
    return Shell(absl::StrCat("n=", number, R"sh(
        for try in $(seq 200); do
          if [ "$(ip -6 route show table local | grep -c "^local f.*::$n ")" = 4 ]; then exit 0; fi
          sleep 0.05
        done
        exit 1)sh"));
  }

  UniqueFd a_;
  UniqueFd b_;
};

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
