#include "providers/udp/socket_group.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <map>
#include <memory>
#include <vector>

#include "base/net/interfaces.h"
#include "tests/providers/traffic.h"
#include "tests/providers/udp/open.h"
#include "tests/support/descriptors.h"

namespace metaroce::testing {
namespace {

using namespace std::chrono_literals;

// A listener with a distribution's default buffer, which holds 184 of these packets.
class SocketGroupTest : public ::testing::Test {
 protected:
  static constexpr size_t kBytes = 1400;
  static constexpr uint32_t kFlows = 32;

  static Config Asking(uint64_t buffer_bytes) {
    Config config = UdpConfig();
    config.offload = false;
    config.socket_buffer_bytes = buffer_bytes;
    return config;
  }

  // Sends that many packets on each flow, and then returns how many arrive, checking their order.
  size_t Transfer(udp::SocketGroup& group, uint32_t each) {
    for (uint16_t flow = 0; flow < kFlows; ++flow) {
      Send(*sender, MakePackets(each, kBytes, {{planes[0].address, listener.port()}, flow}));
    }
    const uint64_t before = std::exchange(drops, group.Drops());
    const uint64_t dropped = drops - before;
    std::map<uint32_t, uint32_t> next;
    size_t count = 0;
    while (count + dropped < size_t{each} * kFlows && WaitReadable(group.fd(), 5s)) {
      for (const Datagram& datagram : group.Receive(now)) {
        const uint32_t id = IdOf({{datagram.bytes.begin(), datagram.bytes.end()}});
        EXPECT_GE(id, std::exchange(next[datagram.route.entropy], id + 1));
        ++count;
      }
    }
    return count;
  }

  void Overflow(udp::SocketGroup& group) {
    for (int i = 0; i < 3; ++i) ASSERT_LT(Transfer(group, 10), 10 * kFlows);
    Transfer(group, 2);
  }

  const std::vector<udp::Plane> planes = udp::ResolvePlanes({}, ListInterfaces().value()).value();
  const Config stock = Asking(212992);
  const Config wanted = Asking(4 << 20);
  const udp::Listener listener = udp::Listener::Open(planes, stock, true).value();
  const std::unique_ptr<Provider> sender = OpenUdp(wanted);
  Time now = Time(1s);
  uint64_t drops = 0;
};

TEST_F(SocketGroupTest, HoldsFarMoreAfterAnOverflowUntilTheTrafficEnds) {
  udp::SocketGroup group(listener, planes, wanted);
  Overflow(group);
  EXPECT_EQ(Transfer(group, 20), 20 * kFlows);
  EXPECT_NE(OpenUdp(wanted)->info().planes[0].port, listener.port()) << "no other device joins";

  ASSERT_LT(group.deadline(), now + 1s);
  now = group.deadline();
  EXPECT_TRUE(group.Receive(now).empty());
  EXPECT_EQ(group.fd(), listener.fd());
  EXPECT_EQ(group.deadline(), kNever);
  EXPECT_EQ(group.Drops(), drops);
  EXPECT_EQ(Transfer(group, 4), 4 * kFlows);
}

TEST_F(SocketGroupTest, StaysOneSocketWhereDescriptorsAreShort) {
  udp::SocketGroup group(listener, planes, wanted);
  Transfer(group, 1);  // Each flow gets its source port.
  const DescriptorLimit limit(256);
  const TakenDescriptors files(24);
  Overflow(group);
  EXPECT_EQ(group.fd(), listener.fd());
}

TEST_F(SocketGroupTest, StaysOneSocketWithoutAnOverflow) {
  udp::SocketGroup group(listener, planes, wanted);
  for (int i = 0; i < 10; ++i) EXPECT_EQ(Transfer(group, 4), 4 * kFlows);
  EXPECT_EQ(group.fd(), listener.fd());
}

TEST_F(SocketGroupTest, StaysOneSocketThatHasWhatWasAskedFor) {
  udp::SocketGroup group(listener, planes, stock);
  Overflow(group);
  EXPECT_EQ(group.fd(), listener.fd());
}

}  // namespace
}  // namespace metaroce::testing
