#include "base/net/uplinks.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

namespace metaroce {
namespace {

using ::testing::ElementsAre;

class Uplinks : public ::testing::Test {
 protected:
  Uplinks() { Add("lo", "", 0).loopback = true; }

  // With an address in a subnet of so many bits, or none for 0.
  Interface& Add(const char* name, const char* kind, size_t bits = 24) {
    const auto index = static_cast<uint32_t>(interfaces_.size() + 1);
    Interface& interface =
        interfaces_.emplace_back(Interface{.name = name, .index = index, .kind = kind});
    if (bits != 0) {
      const IpAddress address = ParseIpAddress(absl::StrCat("10.0.", index, ".1")).value();
      interface.addresses = {address};
      interface.states[address] = {.subnet = {address, bits}};
    }
    return interface;
  }

  uint32_t IndexOf(const char* name) const { return InterfaceNamed(interfaces_, name)->index; }

  void AddContainer(const char* bridge) {
    Interface& port = Add("port", "veth", 0);
    port.lower_is_elsewhere = true;
    port.master = IndexOf(bridge);
  }

  KernelRoute& AddDefaultRoute(const char* name) {
    return routes_.emplace_back(
        KernelRoute{{kAnyIpv4, 0}, IndexOf(name), ParseIpAddress("10.9.9.9")});
  }

  std::vector<std::string> Suggested() const { return SuggestPlanes(interfaces_, routes_); }

 private:
  std::vector<Interface> interfaces_;
  std::vector<KernelRoute> routes_;
};

TEST_F(Uplinks, OfAServerAreItsNicsAndWhatStandsOnThem) {
  Add("eth0", "");
  Add("unplugged", "").carrier = false;
  Add("bond0", "bond", 0);
  Add("member", "").master = IndexOf("bond0");
  Add("vlan7", "vlan").lower = IndexOf("bond0");
  Add("br-ex", "bridge");
  Add("eth1", "", 0).master = IndexOf("br-ex");
  Add("machines", "bridge");
  Add("tap0", "tun", 0).master = IndexOf("machines");
  Add("containers", "bridge");
  AddContainer("containers");
  Add("pod", "veth").lower_is_elsewhere = true;
  Add("vpn", "wireguard").no_arp = true;
  Add("vboxnet0", "").parentless = true;
  Add("overlay", "vxlan");
  Add("services", "dummy", 32);
  Add("usb0", "").addresses = {ParseIpAddress("169.254.1.2").value()};
  AddDefaultRoute("vpn");
  EXPECT_THAT(Suggested(), ElementsAre("eth0", "vlan7", "br-ex"));
}

TEST_F(Uplinks, OfAContainerAreItsVeths) {
  Add("eth0", "veth").lower_is_elsewhere = true;
  Add("eth1", "veth").lower_is_elsewhere = true;
  Add("pod", "veth", 32).lower_is_elsewhere = true;
  Add("veth3fa81c2", "veth").lower_is_elsewhere = true;
  Add("containers", "bridge");
  AddContainer("containers");
  AddDefaultRoute("eth0");
  EXPECT_THAT(Suggested(), ElementsAre("eth0", "eth1"));
}

TEST_F(Uplinks, AreTunnelsOnlyWhereThereIsNothingElse) {
  Add("docker0", "bridge");
  AddContainer("docker0");
  EXPECT_THAT(Suggested(), ElementsAre());
  Add("vpn", "tun");
  EXPECT_THAT(Suggested(), ElementsAre("vpn"));
}

TEST_F(Uplinks, GiveWayToTheAddressThatTheRoutesPrefer) {
  const IpAddress address = Add("host", "dummy", 32).addresses[0];
  Add("unnumbered", "", 0);
  AddDefaultRoute("unnumbered");
  EXPECT_THAT(Suggested(), ElementsAre("10.0.2.1"));
  Add("eth1", "", 31);
  EXPECT_THAT(Suggested(), ElementsAre("eth1"));
  AddDefaultRoute("eth1").preferred_source = address;
  EXPECT_THAT(Suggested(), ElementsAre("10.0.2.1"));
}

}  // namespace
}  // namespace metaroce
