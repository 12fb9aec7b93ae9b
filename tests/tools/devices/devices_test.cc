#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "command.h"
#include "tools/devices/host.h"

namespace metaroce::devices {
namespace {

using nlohmann::json;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Link GoodLink(const std::string& name) {
  return {.interface = {.name = name, .mtu = 9000, .addresses = {*ParseIpAddress("10.0.0.1")}},
          .mbps = 100'000,
          .offloads = {{"tx"}, {"gro"}}};
}

// Each link is a plane.
Host HostWith(const std::vector<Link>& links) {
  Host host = {.links = links, .limits = {4 << 20, 4 << 20, true, true, 1024, 4096}};
  for (const Link& link : links) {
    host.planes.push_back(
        {link.interface.name, "", link, "10.0.0.1", AllowedMtu(host, link.interface)});
  }
  return host;
}

std::vector<std::string> Commands(const Host& host) {
  std::vector<std::string> commands;
  for (const Advice& advice : Advise(host)) commands.push_back(advice.command);
  return commands;
}

TEST(DeviceAdvice, IsNoneForAGoodHost) {
  EXPECT_THAT(Advise(HostWith({GoodLink("eth0"), GoodLink("eth1")})), IsEmpty());
}

TEST(DeviceAdvice, FixesEachFaultOfALink) {
  std::vector<Link> links = {GoodLink("a"), GoodLink("b"), GoodLink("c"), GoodLink("d"),
                             GoodLink("e")};
  links[0].interface.up = false;
  links[1].carrier = false;
  links[2].mbps = 25'000;
  links[3].interface.mtu = 1500;
  links[4].offloads = {{"gro", false}, {"tx-udp-segmentation", false, /*fixed=*/true}};
  EXPECT_THAT(Commands(HostWith(links)),
              ElementsAre("sudo ip link set a up", "ethtool b", "sudo ethtool -s c speed 100000",
                          "sudo ip link set d mtu 4200", "sudo ethtool -K e gro on"));
}

TEST(DeviceAdvice, TunesNoPlaneThatItSaysToLeaveOut) {
  Link bridge = GoodLink("docker0");
  bridge.interface.mtu = 1500;
  bridge.offloads = {{"gro", false}};
  Host host = HostWith({bridge, GoodLink("eth0")});
  host.planes[0].limits_mtu = false;
  host.faults = {{.kind = "uplink", .useless_interface = "docker0"}};
  EXPECT_THAT(Commands(host), ElementsAre(""));
  EXPECT_EQ(json::parse(JsonReport(host))["qp_mtu"], 4096);
}

TEST(DeviceAdvice, RaisesTheLimitsThatAreTooLow) {
  Host host = HostWith({GoodLink("eth0")});
  host.limits.receive_buffer_bytes = 212'992;
  host.limits.open_files = 64;
  EXPECT_THAT(Commands(host),
              ElementsAre("sudo sysctl -w net.core.rmem_max=4194304", "ulimit -n 1024"));
}

TEST(DeviceAdvice, OffersPlanesToAHostOnLoopback) {
  Link loopback = GoodLink("lo");
  loopback.interface.loopback = true;
  Host host = HostWith({loopback});
  host.suggested_planes = {"eth0", "eth1"};
  EXPECT_THAT(Commands(host), ElementsAre("export METAROCE_PLANES=eth0,eth1"));
}

TEST(DeviceReports, ShowThePayloadThatAQpWouldUse) {
  Link link = GoodLink("eth0");
  EXPECT_EQ(json::parse(JsonReport(HostWith({link})))["qp_mtu"], 4096);
  link.interface.mtu = 1500;
  EXPECT_EQ(json::parse(JsonReport(HostWith({link})))["qp_mtu"], 1416);
  EXPECT_THAT(TableReport(HostWith({link})), testing::ContainsRegex("1500 +1416 "));
}

TEST(DeviceReports, EscapeTheNameOfAnInterface) {
  Link link = GoodLink("a\"';\x1b\xff");
  link.carrier = false;
  const Host host = HostWith({link});
  EXPECT_THAT(TableReport(host), testing::Not(HasSubstr("\x1b")));
  EXPECT_THAT(Commands(host), ElementsAre(R"(ethtool $'a\"\';\x1b\xff')"));
  EXPECT_EQ(json::parse(JsonReport(host))["planes"][0]["state"], "no carrier");
}

TEST(RdmaPorts, AreReadFromSysfs) {
  const cli::TemporaryDirectory sysfs;
  const std::string port = sysfs.path() + "/mlx5_0/ports/1";
  std::filesystem::create_directories(port);
  std::ofstream(port + "/state") << "4: ACTIVE\n";
  const std::vector<RdmaPort> ports = ListRdmaPorts(sysfs.path());
  ASSERT_EQ(ports.size(), 1);
  EXPECT_EQ(ports[0].device, "mlx5_0");
  EXPECT_EQ(ports[0].state, "active");
  EXPECT_THAT(ListRdmaPorts(sysfs.path() + "/none"), IsEmpty());
}

TEST(DevicesCommand, ListsLoopbackPlanes) {
  const cli::Output output = cli::RunCommand("devices --planes 2 --json");
  ASSERT_EQ(output.status, 0) << output.err;
  const json report = json::parse(output.out);
  EXPECT_EQ(report["providers"][0]["name"], "udp");
  EXPECT_EQ(report["planes"][1]["address"], "127.0.0.2");
  EXPECT_EQ(report["advice"][0]["kind"], "loopback");
}

TEST(DevicesCommand, ShowsTheOtherPlanesBesideABadOne) {
  const cli::Output output = cli::RunCommand("devices --planes nosuch0,127.0.0.9");
  cli::ExpectOneLineError(output, "nosuch0");
  EXPECT_THAT(output.out, HasSubstr("127.0.0.9\n"));
  EXPECT_THAT(output.out, testing::Not(HasSubstr("Nothing was found")));
}

TEST(DevicesCommand, SaysWhyAModuleDoesNotLoad) {
  const cli::TemporaryDirectory modules;
  std::ofstream(modules.path() + "/libmetaroce-ibverbs.so") << "no library";
  cli::ExpectOneLineError(
      cli::RunCommand("devices --provider ibverbs --set module_path=" + modules.path()),
      "cannot load");
}

}  // namespace
}  // namespace metaroce::devices
