// Source ports beside the program's descriptors, and beside other devices.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <memory>
#include <set>
#include <vector>

#include "base/net/ip_address.h"
#include "base/net/socket.h"
#include "providers/udp/port_plan.h"
#include "tests/providers/traffic.h"
#include "tests/providers/udp/open.h"
#include "tests/support/descriptors.h"

namespace metaroce::testing {
namespace {

using namespace std::chrono_literals;

class SourcePortSharing : public ::testing::Test {
 protected:
  // An address of the test's own, on which no other test takes ports.
  static Config OwnAddress() {
    const auto id = static_cast<uint32_t>(getpid());
    IpAddress address = *ParseIpAddress("127.128.0.0");
    for (size_t i = 0; i < 3; ++i) address[15 - i] |= static_cast<uint8_t>(id >> (8 * i));
    return UdpConfig({FormatIpAddress(address)});
  }

  Provider& Open() { return *devices.emplace_back(OpenUdp(config)); }

  // The source port of each entropy value.
  std::vector<uint32_t> Use(Provider& device, uint16_t values = 128) {
    std::vector<uint32_t> ports;
    for (uint16_t entropy = 0; entropy < values; ++entropy) {
      Send(device, MakePackets(1, 64, RouteTo(*sink, 0, entropy)), now);
      ports.push_back(Await(*sink, 1).at(0).route.peer.port);
    }
    return ports;
  }
  size_t CountPorts(Provider& device) {
    const std::vector<uint32_t> ports = Use(device);
    return std::set(ports.begin(), ports.end()).size();
  }

  // Each device is called only if it has asked for that.
  void PassASecond() {
    now += 1s;
    for (const auto& device : devices) {
      if (device->deadline() <= now) device->Receive(now);
    }
  }
  void StayBusy(int seconds) {
    for (int i = 0; i < seconds; ++i) {
      for (const auto& device : devices) Use(*device);
      PassASecond();
    }
  }

  const DescriptorLimit limit{1024};
  Config config = OwnAddress();
  std::unique_ptr<Provider> sink = OpenUdp(config);
  std::vector<std::unique_ptr<Provider>> devices;
  Time now = Time(1s);
};

TEST_F(SourcePortSharing, BusyDevicesDivideAQuarterOfTheDescriptors) {
  for (int i = 0; i < 12; ++i) Open();
  const size_t at_start = FreeDescriptors();
  EXPECT_EQ(CountPorts(*devices[0]), 128);
  StayBusy(6);
  EXPECT_LE(at_start - FreeDescriptors(), 256);
  for (const auto& device : devices) EXPECT_GE(CountPorts(*device), 256 / 12 / 2);

  const std::vector<uint32_t> settled = Use(*devices[5]);
  StayBusy(2);
  EXPECT_EQ(Use(*devices[5]), settled) << "a change would reorder packets";
}

TEST_F(SourcePortSharing, IdleOnesGoBackAndWakeNobodyAfterThat) {
  Provider& device = Open();
  const size_t at_start = FreeDescriptors();
  const std::vector<uint32_t> ports = Use(device);
  for (int i = 0; i < 2; ++i) {
    Use(device, 4);
    PassASecond();
  }
  EXPECT_EQ(at_start - FreeDescriptors(), 3);
  PassASecond();
  EXPECT_EQ(FreeDescriptors(), at_start);
  EXPECT_EQ(device.deadline(), kNever);
  EXPECT_EQ(Use(device), ports) << "flows find their paths again";
}

TEST_F(SourcePortSharing, AClosedPortIsReportedAfterItsSocketHasGone) {
  Provider& device = Open();
  const Route gone = RouteTo(*OpenUdp(config), 0, 7);
  Send(device, MakePackets(1, 64, gone), now);
  Use(device, 1);  // Loopback keeps order, so the first has been refused by now.
  for (int i = 0; i < 2; ++i) PassASecond();
  ASSERT_EQ(device.deadline(), kNever);
  EXPECT_THAT(device.TakeClosedPorts(), ::testing::ElementsAre(gone.peer));
}

TEST_F(SourcePortSharing, AProgramThatHasMostDescriptorsKeepsTheRest) {
  Provider& device = Open();
  Use(device);
  TakenDescriptors files;
  StayBusy(1);
  EXPECT_EQ(FreeDescriptors(), 127);
  EXPECT_EQ(CountPorts(device), 1);
  files.GiveBack(files.size());
  StayBusy(1);
  EXPECT_EQ(CountPorts(device), 128);
}

TEST_F(SourcePortSharing, FollowsALimitThatChanges) {
  Provider& device = Open();
  {
    const DescriptorLimit lower(256);
    EXPECT_EQ(CountPorts(device), 1 + 256 / 4 / 2);
  }
  StayBusy(1);
  EXPECT_EQ(CountPorts(device), 128);
}

TEST_F(SourcePortSharing, LeavesTheLowNumbersToSelect) {
  Provider& device = Open();
  const int next = UniqueFd(dup(device.fd())).get();
  Use(device);
  EXPECT_EQ(UniqueFd(dup(device.fd())).get(), next);
}

TEST_F(SourcePortSharing, ADeviceOpensThoughAllItsPortsAreTaken) {
  const Endpoint listener = OpenUdp(config)->info().planes[0];
  std::vector<UniqueFd> others;
  for (const uint16_t port : udp::PortPlan(config.udp_port, listener.port).Candidates(0)) {
    Bind(others.emplace_back(OpenUdpSocket(/*ipv4=*/true).value()), {listener.host, port}, 0);
  }
  ASSERT_EQ(Open().info().planes[0], listener);
  EXPECT_GT(CountPorts(*devices[0]), 1);
}

TEST(PortPlan, GivesEachOf256ShardsItsOwnAndLeavesSomeToOtherPrograms) {
  std::vector<bool> taken(65536);
  for (uint32_t shard = 0; shard < 256; ++shard) {
    const udp::PortPlan plan(2766, 2766 + shard);
    std::set<uint32_t> for_acks;
    for (size_t value = 0; value < 128; ++value) {
      for (const uint16_t port : plan.Candidates(value)) {
        if (taken[port]) continue;
        taken[port] = true;
        for_acks.insert(port % 128);
        break;
      }
    }
    EXPECT_GE(for_acks.size(), shard < 32 ? 128 : 32) << shard;
  }
  EXPECT_EQ(std::ranges::find(taken, true) - taken.begin(), 49152 + 2048);
}

TEST(PortPlan, KeepsClearOfTheListeners) {
  for (const uint32_t udp_port : {52000, 57344, 65280}) {
    for (size_t value = 0; value < 128; ++value) {
      for (const uint16_t port : udp::PortPlan(udp_port, udp_port).Candidates(value)) {
        ASSERT_TRUE(port < udp_port || port >= udp_port + 256) << port;
      }
    }
  }
}

}  // namespace
}  // namespace metaroce::testing
