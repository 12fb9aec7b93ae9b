// Each fault is made, named, and then cured by the very command that names it.

#include "providers/udp/host_faults.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/net/uplinks.h"
#include "tests/providers/udp/two_hosts.h"

namespace metaroce::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class HostFaults : public TwoHosts {
 protected:
  // A namespace inherits the machine's settings.
  void SetUp() override {
    TwoHosts::SetUp();
    if (IsSkipped()) return;
    const std::string reset =
        "for f in /proc/sys/net/ipv4/conf/*/rp_filter /proc/sys/net/ipv4/conf/*/arp_ignore; do "
        "echo 0 >$f; done";
    ASSERT_TRUE(Shell(reset) && ShellOnB(reset));
  }

  // The command in a message, for a machine that may have neither sudo nor sysctl.
  static std::string CureIn(const std::string& message) {
    const std::vector<std::string> parts = absl::StrSplit(message, '`');
    if (parts.size() < 3) return "false";
    return R"sh(sysctl() { shift; for s; do echo "${s#*=}" >"/proc/sys/$(echo "${s%=*}" | tr . /)"; done; }; )sh" +
           absl::StrReplaceAll(parts[1], {{"sudo ", ""}});
  }

  static std::vector<std::string> Predicted(const std::vector<std::string>& names) {
    const std::vector<Interface> interfaces = ListInterfaces().value();
    std::vector<std::string> kinds;
    for (const udp::HostFault& fault :
         udp::PredictFaults(udp::FindPlanes(names, interfaces).value(), interfaces, ListRoutes())) {
      kinds.push_back(fault.kind);
    }
    return kinds;
  }

  static std::vector<std::string> Suggested() {
    return SuggestPlanes(ListInterfaces().value(), ListRoutes());
  }

  static Endpoint At(const char* host) { return {ParseIpAddress(host).value(), kDefaultPort}; }
};

TEST_F(HostFaults, AreNoneOnAGoodHost) {
  const auto a = OpenUdp({.planes = {"a0", "fd00:1::1"}});
  const auto b = OpenOnB({"b0", "fd00:1::2"});
  ExpectEachPlaneWorks(*a, *b);
  ExpectEachPlaneWorks(*b, *a);
  ExpectEachPlaneWorks(*OpenUdp({.planes = {"a0", "fd00:1::1"}}), *a);
  for (const size_t plane : {0, 1})
    EXPECT_EQ(a->ExplainSilence(plane, b->info().planes[plane]), "");
  EXPECT_EQ(CountersOf(*a).wrong_interface, 0);
  EXPECT_THAT(Predicted({"a0", "a1"}), IsEmpty());
}

TEST_F(HostFaults, ALinkThatIsDownOrANeighbourThatIsAbsent) {
  const auto a = OpenUdp({.planes = {"a0", "a1"}});
  Send(*a, MakePackets(1, 64, {.peer = At("10.0.0.3")}));
  EXPECT_THAT(a->ExplainSilence(0, At("10.0.0.3")),
              HasSubstr("10.0.0.3 does not answer ARP on a0"));
  EXPECT_THAT(a->ExplainSilence(0, At("10.0.1.2")), HasSubstr("in the same order"));
  ASSERT_TRUE(ShellOnB("ip link set b0 down") && Shell("ip link set a1 down"));
  EXPECT_THAT(a->ExplainSilence(0, At("10.0.0.2")), HasSubstr("a0 has no carrier"));
  EXPECT_THAT(a->ExplainSilence(1, At("10.0.1.2")), HasSubstr("`sudo ip link set a1 up`"));
}

TEST_F(HostFaults, ARouteThroughOnlyOneInterface) {
  ASSERT_TRUE(ShellOnB("ip address add 10.9.0.2/32 dev lo; ip address add fd09::2/128 dev lo"));
  ASSERT_TRUE(Shell("ip route add default via 10.0.0.2; ip route add default via fd00::2"));
  for (const bool ipv4 : {true, false}) {
    const std::vector<std::string> names = {ipv4 ? "a0" : "fd00::1", ipv4 ? "a1" : "fd00:1::1"};
    const auto a = OpenUdp({.planes = names});
    const auto b = OpenOnB({ipv4 ? "10.9.0.2" : "fd09::2"});
    const Endpoint peer = b->info().planes[0];
    EXPECT_THAT(Predicted(names), ElementsAre("route"));
    EXPECT_EQ(a->ExplainSilence(0, peer), "");
    const std::string message = a->ExplainSilence(1, peer);
    EXPECT_THAT(message, HasSubstr("a1 has no route to"));

    ASSERT_TRUE(Shell(CureIn(message)));
    Send(*a, MakePackets(1, 64, {.peer = peer, .plane = 1}));
    EXPECT_EQ(Await(*b, 1).at(0).route.peer.host, a->info().planes[1].host);
    EXPECT_EQ(a->ExplainSilence(1, peer), "");
    EXPECT_THAT(Predicted(names), IsEmpty());
  }
}

TEST_F(HostFaults, AStrictFilter) {
  ASSERT_TRUE(ShellOnB("ip address add 10.9.0.2/32 dev lo"));
  ASSERT_TRUE(Shell(R"(ip route add default via 10.0.0.2
                       ip route add default via 10.0.1.2 metric 1
                       echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter)"));
  const auto a = OpenUdp({.planes = {"a0", "a1"}});
  const auto b = OpenOnB({"10.9.0.2"});
  EXPECT_THAT(Predicted({"a0", "a1"}), ElementsAre("rp_filter"));
  EXPECT_EQ(a->ExplainSilence(0, b->info().planes[0]), "");
  const std::string message = a->ExplainSilence(1, b->info().planes[0]);
  EXPECT_THAT(message, HasSubstr("a1 has a strict rp_filter"));

  ASSERT_TRUE(Shell(CureIn(message)));
  Send(*b, MakePackets(1, 64, {.peer = a->info().planes[1]}));
  EXPECT_EQ(Await(*a, 1).at(0).route.plane, 1);
  EXPECT_THAT(Predicted({"a0", "a1"}), IsEmpty());
}

TEST_F(HostFaults, HellosFromAnotherPlaneAreNoneButItsDataShowsAnotherOrder) {
  const auto a = OpenUdp({.planes = {"a0", "a1"}});
  const auto b = OpenOnB({"b1", "b0"});
  const Endpoint peer = b->info().planes[0];
  // More than a fault takes, were they all in a row.
  for (int round = 0; round < 20; ++round) {
    Send(*b, MakePackets(20, 100, {.peer = a->info().planes[0]}));
    ASSERT_EQ(Await(*a, 20).size(), 20);
    Send(*b, MakePackets(1, 100, {.peer = a->info().planes[0], .plane = 1}));
    ASSERT_EQ(Await(*a, 1).size(), 1);
  }
  EXPECT_EQ(CountersOf(*a).wrong_interface, 400);
  EXPECT_EQ(a->ExplainSilence(0, b->info().planes[1]), "");

  Send(*b, MakePackets(30, 1400, {.peer = a->info().planes[0]}));
  ASSERT_EQ(Await(*a, 30).size(), 30);
  Send(*a, MakePackets(1, 100, {.peer = peer}));
  ASSERT_EQ(Await(*b, 1).size(), 1);
  const std::string message = a->ExplainSilence(0, peer);
  EXPECT_THAT(message, HasSubstr("list their planes in different orders"));
  EXPECT_THAT(message, Not(HasSubstr("arp_ignore")));
}

// Host b is the switch.
class OneSubnet : public HostFaults {
 protected:
  void SetUp() override {
    HostFaults::SetUp();
    if (IsSkipped()) return;
    ASSERT_TRUE(ShellOnB(R"(ip link add name switch up type bridge
                            for b in b0 b1; do ip address flush dev $b; ip link set $b master switch; done
                            ip address add 10.0.0.2/24 dev switch)"));
    ASSERT_TRUE(Shell("ip -4 address flush dev a1; ip address add 10.0.0.11/24 dev a1"));
  }
};

TEST_F(OneSubnet, PacketsOnTheWrongInterfaceAreCountedAndNamed) {
  ASSERT_TRUE(Shell("echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter"));
  const auto a = OpenUdp({.planes = {"a0", "a1"}});
  const auto b = OpenOnB({"switch"});
  EXPECT_THAT(Predicted({"a0", "a1"}), ElementsAre("arp", "rp_filter", "accept_local"));
  const Route to_a1 = {.peer = a->info().planes[1]};
  Send(*b, MakePackets(3, 64, to_a1));
  EXPECT_EQ(Await(*a, 3).at(0).route.plane, 1);
  EXPECT_EQ(CountersOf(*a).wrong_interface, 3);
  const std::string message = a->ExplainSilence(1, b->info().planes[0]);
  EXPECT_THAT(message, HasSubstr("arrive on the wrong interface, a0"));

  ASSERT_TRUE(Shell(CureIn(message)) && ShellOnB("ip neigh flush all"));
  Send(*b, MakePackets(3, 64, to_a1));
  EXPECT_EQ(Await(*a, 3).size(), 3);
  EXPECT_EQ(CountersOf(*a).wrong_interface, 3);
  EXPECT_THAT(Predicted({"a0", "a1"}), ElementsAre("accept_local"));
}

TEST_F(OneSubnet, ArpFilterServesOnlyWithRoutesBySource) {
  ASSERT_TRUE(Shell("cd /proc/sys/net/ipv4/conf/all; echo 1 | tee arp_filter >accept_local"));
  EXPECT_THAT(Predicted({"a0", "a1"}), ElementsAre("arp"));
  ASSERT_TRUE(Shell("ip route add 10.0.0.0/24 dev a1 table 7; ip rule add from 10.0.0.11 table 7"));
  EXPECT_THAT(Predicted({"a0", "a1"}), IsEmpty());
}

TEST_F(OneSubnet, TwoNicsOfOneHostNeedAcceptLocal) {
  const auto first = OpenUdp({.planes = {"a0"}});
  const auto second = OpenUdp({.planes = {"a1"}});
  const Endpoint peer = second->info().planes[0];
  const std::string message(first->CheckPeer(0, peer).message());
  EXPECT_THAT(message, HasSubstr("accept_local"));
  EXPECT_EQ(first->ExplainSilence(0, peer), message);

  ASSERT_TRUE(Shell(CureIn(message)));
  EXPECT_EQ(first->CheckPeer(0, peer), absl::OkStatus());
  Send(*first, MakePackets(1, 64, {.peer = peer}));
  EXPECT_EQ(Await(*second, 1).size(), 1);
}

TEST_F(HostFaults, APlaneThatIsDownOrLeadsNowhereDoesNotLowerTheMtu) {
  ASSERT_TRUE(Shell(R"(ip link add name guests up mtu 100 type bridge
                       ip address add 172.17.0.1/16 dev guests
                       ip link add name port up mtu 100 master guests type veth peer name guest)"));
  const auto max_pdu = [](const char* first, const char* second) {
    return OpenUdp({.planes = {first, second}})->info().max_pdu;
  };
  EXPECT_THAT(Predicted({"guests", "a0"}), ElementsAre("uplink"));
  ASSERT_TRUE(Shell("ip link set guest up"));
  EXPECT_EQ(max_pdu("guests", "a0"), 8972);
  ASSERT_TRUE(ShellOnB("ip link set b1 down"));
  EXPECT_EQ(max_pdu("a0", "a1"), 8972);
  ASSERT_TRUE(Shell("ip link set a1 down"));
  EXPECT_EQ(max_pdu("a0", "a1"), 8972);
}

TEST_F(HostFaults, OnlyPlanesThatLeadToOtherHostsAreSuggested) {
  ASSERT_TRUE(Shell(R"(ip link add name guests up type bridge
                       ip address add 172.17.0.1/16 dev guests
                       ip link add name port up master guests type veth peer name guest
                       ip link set guest up)"));
  EXPECT_THAT(Suggested(), ElementsAre("a0", "a1"));
  EXPECT_THAT(Predicted({"guests", "a0"}), ElementsAre("uplink"));
  EXPECT_THAT(OpenUdp({.planes = {"guests"}})->ExplainSilence(0, At("172.17.0.1")),
              HasSubstr("this host's own address too, and guests leads to no other host"));
  const std::string refusal(OpenUdp({.planes = {"a0"}})->CheckPeer(0, At("172.17.0.1")).message());
  EXPECT_THAT(refusal, HasSubstr("own address too, and guests leads to no other host"));
  EXPECT_THAT(refusal, Not(HasSubstr("accept_local")));

  ASSERT_TRUE(ShellOnB("ip link set b1 down"));
  EXPECT_THAT(Suggested(), ElementsAre("a0"));
  ASSERT_TRUE(Shell("ip link set a0 master guests"));
  EXPECT_THAT(Suggested(), ElementsAre("guests"));
}

}  // namespace
}  // namespace metaroce::testing
