#include "providers/udp/planes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "providers/udp/link_rate.h"

namespace metaroce::udp {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

IpAddress Ip(const char* text) { return ParseIpAddress(text).value(); }

absl::StatusOr<std::vector<Plane>> Resolve(const std::vector<std::string>& names) {
  const std::vector<Interface> interfaces = {
      {"lo", 1, 65536, true, true, false, {Ip("127.0.0.1"), Ip("::1"), Ip("10.9.9.9")}},
      {"eth0", 2, 1500, true, false, false, {Ip("fe80::1"), Ip("fd00::2"), Ip("10.0.0.2")}},
      {"eth1", 3, 9000, true, false, false, {Ip("fe80::1"), Ip("fd01::2")}},
      {"eth2", 4, 1500, false, false, false, {Ip("10.2.0.2")}},
      {"eth3", 5, 1500, true, false, false, {}},
      {"dummy0", 6, 1500, true, false, true, {Ip("10.8.8.8")}}};
  return ResolvePlanes(names, interfaces);
}

Plane One(const char* name) { return Resolve({name}).value().at(0); }

std::vector<std::string> Addresses(const std::vector<std::string>& names) {
  const std::vector<Plane> planes = Resolve(names).value();
  std::vector<std::string> addresses;
  addresses.reserve(planes.size());
  for (const Plane& plane : planes) addresses.push_back(FormatIpAddress(plane.address));
  return addresses;
}

std::string Error(const std::vector<std::string>& names) {
  std::string message(Resolve(names).status().message());
  EXPECT_THAT(message, Not(HasSubstr("\n")));
  return message;
}

std::string Unreachable(const char* plane, const char* peer, uint32_t port = 2766) {
  return std::string(CheckReach(One(plane), {Ip(peer), port}).message());
}

TEST(Planes, NoneMeansLoopback) { EXPECT_THAT(Addresses({}), ElementsAre("127.0.0.1")); }

TEST(Planes, ALoneCountMeansSoManyLoopbackAddresses) {
  EXPECT_THAT(Addresses({"3"}), ElementsAre("127.0.0.1", "127.0.0.2", "127.0.0.3"));
  EXPECT_EQ(Addresses({"16"}).size(), 16);
  for (const char* count : {"0", "17", "99999999999999999999999"}) {
    EXPECT_THAT(Error({count}), HasSubstr("must be 1 to 16"));
  }
}

TEST(Planes, AnInterfaceGivesIpv4BeforeRoutableIpv6) {
  EXPECT_THAT(Addresses({"eth0", "eth1", "lo"}), ElementsAre("10.0.0.2", "fd01::2", "127.0.0.1"));
}

TEST(Planes, ASubnetGivesTheLocalAddressInIt) {
  EXPECT_THAT(Addresses({"10.0.0.0/16", "fd01::/16", "10.8.0.0/16"}),
              ElementsAre("10.0.0.2", "fd01::2", "10.8.8.8"));
  EXPECT_THAT(Addresses({"10.0.0.2/31"}), ElementsAre("10.0.0.2"));
  EXPECT_TRUE(One("10.0.0.0/16").pinned);
}

TEST(Planes, ASubnetMustHoldExactlyOneUsableAddress) {
  EXPECT_THAT(Error({"10.0.0.0/31"}),
              AllOf(HasSubstr("no address in 10.0.0.0/31"), HasSubstr("10.0.0.2")));
  EXPECT_THAT(Error({"10.8.0.0/15"}), HasSubstr("both 10.9.9.9 and 10.8.8.8"));
  EXPECT_THAT(Error({"10.2.0.0/16"}), HasSubstr("ip link set eth2 up"));
  for (const char* name : {"10.0.0.0/33", "fd00::/129", "10.0.0.0/", "eth0/8", "10.0.0.0/-1"}) {
    EXPECT_THAT(Error({name}), HasSubstr("is not a subnet")) << name;
  }
}

TEST(Planes, TheLargestPduFollowsTheMtuAndTheFamily) {
  EXPECT_EQ(One("10.0.0.2").max_pdu, 1472);
  EXPECT_EQ(One("fd00::2").max_pdu, 1452);
  EXPECT_EQ(One("eth1").max_pdu, 8952);
  EXPECT_EQ(One("lo").max_pdu, 65472);
}

TEST(Planes, AFrameAddsEthernetIpAndUdp) {
  EXPECT_EQ(One("10.0.0.2").frame_overhead, 66);
  EXPECT_EQ(One("fd00::2").frame_overhead, 86);
}

TEST(LinkRate, IsBelievedOnlyOfRealHardware) {
  const auto card = [](uint32_t mbps) {
    return RateClaim{.mbps = mbps, .full_duplex = true, .has_modes = true};
  };
  EXPECT_EQ(BelievedMbps(card(1000), /*virtual_machine=*/false), 1000);
  EXPECT_EQ(BelievedMbps(card(1000), /*virtual_machine=*/true), 0);
  EXPECT_EQ(BelievedMbps(card(10000), /*virtual_machine=*/true), 0);
  EXPECT_EQ(BelievedMbps(card(25000), /*virtual_machine=*/true), 25000);
  EXPECT_EQ(BelievedMbps({.mbps = 100, .has_modes = true}, /*virtual_machine=*/false), 0);
  EXPECT_EQ(BelievedMbps({.mbps = 40000, .full_duplex = true}, /*virtual_machine=*/false), 0);
}

TEST(Planes, ArePinnedUnlessTheAddressStandsForTheHost) {
  for (const char* name : {"eth0", "10.0.0.2", "dummy0"}) EXPECT_TRUE(One(name).pinned) << name;
  for (const char* name : {"lo", "10.9.9.9", "10.8.8.8"}) EXPECT_FALSE(One(name).pinned) << name;
}

TEST(Planes, ALinkLocalAddressOnTwoInterfacesNeedsAZone) {
  EXPECT_THAT(Error({"fe80::1"}), HasSubstr("as in fe80::1%eth0"));
  EXPECT_EQ(Resolve({"fe80::1%eth0", "fe80::1%eth1"}).value().at(1).interface_index, 3);
  EXPECT_THAT(Error({"fe80::1%lo"}), HasSubstr("not an address of lo"));
}

TEST(Planes, AnUnknownNameListsTheUsableInterfaces) {
  EXPECT_THAT(Error({"eht0\n"}), AllOf(HasSubstr("eht0"), HasSubstr("eth1 (fe80::1, fd01::2)"),
                                       Not(HasSubstr("eth2")), Not(HasSubstr("eth3"))));
}

TEST(Planes, AForeignAddressListsTheLocalOnes) {
  for (const char* name : {"10.0.0.3", "0.0.0.0", "::"}) {
    EXPECT_THAT(Error({name}), AllOf(HasSubstr(absl::StrCat(name, " is not an address of this")),
                                     HasSubstr("10.0.0.2")));
  }
}

TEST(Planes, AnInterfaceMustBeUpAndHaveAnAddress) {
  EXPECT_THAT(Error({"eth2"}), HasSubstr("ip link set eth2 up"));
  EXPECT_THAT(Error({"10.2.0.2"}), HasSubstr("ip link set eth2 up"));
  EXPECT_THAT(Error({"eth3"}), HasSubstr("eth3 has no IP address"));
}

TEST(Planes, ThatAreDownKeepTheirPlacesBesideOneThatIsUp) {
  EXPECT_THAT(Addresses({"eth2", "eth0"}), ElementsAre("10.2.0.2", "10.0.0.2"));
  EXPECT_THAT(Addresses({"fd02::2", "fd03::/16", "eth0"}),
              ElementsAre("fd02::2", "0.0.0.0", "10.0.0.2"));
  EXPECT_THAT(Error({"10.2.0.3", "eth0"}), HasSubstr("is not an address"))
      << "eth2 has not lost it";
}

TEST(Planes, AreDistinctAndAtMostSixteen) {
  EXPECT_THAT(Error({"eth0", "10.0.0.2"}), HasSubstr("eth0 and 10.0.0.2 are both 10.0.0.2"));
  EXPECT_THAT(Error(std::vector<std::string>(17, "lo")), HasSubstr("at most 16"));
}

TEST(Planes, ExplainWhyAPeerIsOutOfReach) {
  EXPECT_EQ(Unreachable("eth0", "10.1.2.3"), "");
  EXPECT_EQ(Unreachable("lo", "127.0.0.9"), "");
  EXPECT_THAT(Unreachable("eth0", "10.1.2.3", 0), HasSubstr("1 to 65535"));
  EXPECT_THAT(Unreachable("eth0", "224.0.0.1"), HasSubstr("unicast"));
  EXPECT_THAT(Unreachable("eth0", "fd00::3"),
              AllOf(HasSubstr("[fd00::3]:2766"), HasSubstr("one family")));
  EXPECT_THAT(Unreachable("lo", "10.1.2.3"),
              AllOf(HasSubstr("this end is on loopback"), HasSubstr("METAROCE_PLANES=eth0")));
  EXPECT_THAT(Unreachable("eth0", "127.0.0.1"), HasSubstr("the peer is on loopback"));
}

}  // namespace
}  // namespace metaroce::udp
