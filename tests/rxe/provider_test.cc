// The provider `ibverbs` on the devices that tools/rxe/devices.sh makes.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <stdexcept>
#include <string>

#include "providers/ibverbs/ibverbs_provider.h"
#include "providers/wrappers/faults/faults_provider.h"
#include "tests/providers/contract.h"
#include "tests/providers/traffic.h"
#include "tests/support/waiting.h"

namespace metaroce::testing {
namespace {

using Names = std::vector<std::string>;

// GoogleTest turns the exception into a failure, where a null provider would be a skip.
std::unique_ptr<Provider> OpenRxe(const Names& planes, uint32_t source_ports = 8) {
  auto provider = OpenIbverbsProvider(
      {.planes = planes, .source_ports = source_ports, .socket_buffer_bytes = 1 << 20});
  if (!provider.ok()) throw std::runtime_error(provider.status().ToString());
  return *std::move(provider);
}

Subject Rxe(const char* name, const Names& a, const Names& b) {
  return {name, [=]() -> ProviderPair { return {OpenRxe(a), OpenRxe(b)}; }};
}

INSTANTIATE_TEST_SUITE_P(Ibverbs, ProviderContract,
                         ::testing::Values(Rxe("Ipv4OnTwoPlanes", {"mr_a0", "mr-a1"},
                                               {"mr_b0:1", "198.18.71.2"}),
                                           Rxe("Ipv6", {"fd6d:72::1"}, {"fd6d:72::2"})),
                         SubjectName);

void Shell(const std::string& command) { EXPECT_EQ(std::system(command.c_str()), 0) << command; }

// Runs one command now, and another at the end of the scope.
class Change {
 public:
  Change(const std::string& make, std::string undo) : undo_(std::move(undo)) { Shell(make); }
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;
  ~Change() { Shell(undo_); }

 private:
  std::string undo_;
};

// It calls Receive() only when the descriptor asks for that.
bool AwaitPorts(Provider& provider, uint16_t up) {
  while ((provider.ports().up & 0b11) != up) {
    if (!test::IsReadable(provider.fd(), test::kForever)) return false;
    Drain(provider);
  }
  return true;
}

class IbverbsOnRxe : public ::testing::Test {
 protected:
  Route ToB(size_t plane = 0) const { return RouteTo(*b_, plane); }

  bool Carries(size_t plane) {
    Send(*a_, MakePackets(1, 64, ToB(plane)));
    const std::vector<Packet> received = Await(*b_, 1);
    return received.size() == 1 && received[0].route.plane == plane;
  }
  // For where some are lost first, or others are still arriving.
  bool CarriesInTheEnd(size_t plane) {
    const uint32_t id = (1 << 20) + plane;
    for (int i = 0; i < 300; ++i) {
      Drain(*a_);
      Send(*a_, MakePackets(1, 64, ToB(plane), id), now_ += std::chrono::seconds(1));
      if (test::IsReadable(b_->fd(), std::chrono::milliseconds(100)) &&
          std::ranges::count(IdsOf(Drain(*b_)), id) > 0)
        return true;
    }
    return false;
  }

  std::unique_ptr<Provider> a_ = OpenRxe({"mr_a0", "mr_a1"});
  std::unique_ptr<Provider> b_ = OpenRxe({"mr_b0", "mr_b1"});
  Time now_ = {};
};

TEST_F(IbverbsOnRxe, CountsADatagramBeyondTheSmallestMtuOfItsPorts) {
  EXPECT_EQ(a_->info().max_pdu, 4096);
  const Change small("ip link set mr-a1 mtu 1500", "ip link set mr-a1 mtu 9000");
  a_ = OpenRxe({"mr_a0", "mr_a1"});
  ASSERT_EQ(a_->info().max_pdu, 1024);
  Bytes bytes(1025);
  const Datagram datagram = {bytes, ToB(1)};
  a_->Send({}, {&datagram, 1});
  EXPECT_EQ(CountersOf(*a_).send_drops, 1);
}

TEST_F(IbverbsOnRxe, SendsFromTheOutboxInPlace) {
  const std::byte* const first = a_->outbox().next();
  ASSERT_TRUE(Carries(0));
  EXPECT_NE(a_->outbox().next(), first);
}

TEST_F(IbverbsOnRxe, CarriesWhatTheFaultsWrapperRepeats) {
  a_ = WithFaults(std::move(a_), {.duplicate = 1});
  Send(*a_, MakePackets(100, 900, ToB()));
  const std::vector<Packet> received = Await(*b_, 200);
  ASSERT_EQ(received.size(), 200);
  const std::vector<uint32_t> ids = IdsOf(received);
  for (const Packet& packet : received) {
    ASSERT_TRUE(packet.bytes == Pattern(IdOf(packet), 900));
    ASSERT_EQ(std::ranges::count(ids, IdOf(packet)), 2);
  }
}

TEST_F(IbverbsOnRxe, AFullSendQueueDropsAndThenGoesOn) {
  ASSERT_TRUE(Carries(0));
  {
    // rxe stops taking requests from a QP while many of its packets wait for the link.
    const Change stuck("tc qdisc replace dev mr-a0 root tbf rate 8kbit burst 10k limit 1m",
                       "tc qdisc replace dev mr-a0 root pfifo");
    // One flow may use nearly all of its plane's 512 buffers.
    Send(*a_, MakePackets(500, 64, ToB()));
    EXPECT_EQ(CountersOf(*a_).send_drops, 0);
    Send(*a_, MakePackets(2000, 64, ToB()));
    EXPECT_GE(CountersOf(*a_).send_drops, 1000);
    EXPECT_TRUE(CarriesInTheEnd(1));
  }
  EXPECT_TRUE(CarriesInTheEnd(0));
}

// It hangs on a link that lacks the qdisc of tools/rxe/devices.sh.
TEST_F(IbverbsOnRxe, ADatagramThatThePeersLinkRefusesHoldsUpNoLaterOne) {
  ASSERT_TRUE(Carries(1));
  const Change small("ip link set mr-b1 mtu 1500", "ip link set mr-b1 mtu 9000");
  Send(*a_, MakePackets(1, 4000, ToB(1), 7));
  Send(*a_, MakePackets(1, 64, ToB(1), 8));
  EXPECT_EQ(IdsOf(Await(*b_, 1)), std::vector<uint32_t>{8});
}

TEST_F(IbverbsOnRxe, APeerThatDoesNotResolveHoldsUpNeitherPlane) {
  Route nobody = ToB();
  nobody.peer.host[15] = 99;
  Send(*a_, MakePackets(3, 64, nobody));
  EXPECT_TRUE(Carries(0));
  EXPECT_TRUE(Carries(1));
  for (int i = 0; i < 300 && CountersOf(*a_).send_drops == 0; ++i) poll(nullptr, 0, 100);
  EXPECT_EQ(CountersOf(*a_).send_drops, 3);
}

TEST_F(IbverbsOnRxe, ReportsAPortGoingDownAndUsesItOnceItIsBack) {
  ASSERT_TRUE(Carries(1));
  {
    const Change down("ip link set mr-a1 down", "ip link set mr-a1 up");
    ASSERT_TRUE(AwaitPorts(*a_, 0b01));
    ASSERT_TRUE(AwaitPorts(*b_, 0b01));
    EXPECT_TRUE(Carries(0));
  }
  ASSERT_TRUE(AwaitPorts(*a_, 0b11));
  ASSERT_TRUE(AwaitPorts(*b_, 0b11));
  EXPECT_TRUE(CarriesInTheEnd(1));
}

TEST_F(IbverbsOnRxe, RestartsAQpWhoseSendFailed) {
  ASSERT_TRUE(Carries(1));
  {
    // Unaware of it, the provider sends, and rxe finds no route.
    const Change down("ip link set mr-a1 down", "ip link set mr-a1 up");
    for (int i = 0; i < 300 && CountersOf(*a_).send_drops == 0; ++i) {
      Send(*a_, MakePackets(1, 64, ToB(1)));
      poll(nullptr, 0, 100);
    }
    EXPECT_GE(CountersOf(*a_).send_drops, 1);
  }
  EXPECT_TRUE(CarriesInTheEnd(1));
}

TEST_F(IbverbsOnRxe, FollowsItsGidAwayAndToAnotherIndex) {
  ASSERT_TRUE(Carries(1));
  Shell("ip address del 198.18.71.1/24 dev mr-a1");
  EXPECT_TRUE(AwaitPorts(*a_, 0b01));
  const Change other("ip address add fd6d:72:1::9/64 dev mr-a1 nodad",
                     "ip address del fd6d:72:1::9/64 dev mr-a1");
  Shell("ip address add 198.18.71.1/24 dev mr-a1");
  ASSERT_TRUE(AwaitPorts(*a_, 0b11));
  EXPECT_TRUE(CarriesInTheEnd(1));
}

TEST_F(IbverbsOnRxe, StaysReadableThroughALullAndThenFallsSilent) {
  using std::chrono::microseconds;
  Send(*a_, MakePackets(1, 64, ToB()));
  ASSERT_TRUE(test::IsReadable(b_->fd(), test::kForever));
  ASSERT_EQ(b_->Receive(now_).size(), 1);
  EXPECT_TRUE(b_->Receive(now_ + microseconds(10)).empty());
  EXPECT_TRUE(test::IsReadable(b_->fd()));
  EXPECT_TRUE(b_->Receive(now_ + microseconds(500)).empty());
  EXPECT_FALSE(test::IsReadable(b_->fd()));
  EXPECT_TRUE(Carries(0));
}

TEST_F(IbverbsOnRxe, RefusesAPeerOfAnotherFamily) {
  const absl::Status status = a_->CheckPeer(0, OpenRxe({"fd6d:72::2"})->info().planes[0]);
  EXPECT_THAT(status.ToString(), ::testing::HasSubstr("IPv4 and cannot reach fd6d:72::2"));
}

}  // namespace
}  // namespace metaroce::testing
