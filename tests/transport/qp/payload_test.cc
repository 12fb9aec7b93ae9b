// The MTU between powers of two: who agrees on it, and paths that do not carry it.

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "base/random.h"
#include "tests/support/contact.h"
#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;

constexpr size_t kEthernetPdu = 1472;
constexpr uint32_t kFilling = 1416;
constexpr size_t kLeastWorkingPdu = 1024 + wire::kMaxOverheadBytes;

PairOptions OnEthernet(bool connect, size_t planes = 1) {
  return {.network = {.planes = planes, .max_pdu = kEthernetPdu}, .connect = connect};
}

// Writes with an immediate, sends and reads `size` bytes, and checks them.
void MoveEachWay(SimPair& pair, size_t size, Duration limit = 1s) {
  const Memory source(pair.a.domain, Pattern(size, 1));
  const Memory written(pair.b.domain, size);
  const Memory sent(pair.b.domain, size);
  const Memory read(pair.a.domain, size);
  pair.a.done.clear();
  pair.b.done.clear();
  ASSERT_OK(pair.b.qp.Receive(sent.region));
  ASSERT_OK(pair.b.qp.Receive(sent.region));
  ASSERT_OK(pair.a.qp.Write(source.region, written.region.remote(), {.immediate = 1}));
  ASSERT_OK(pair.a.qp.Send(source.region));
  ASSERT_OK(pair.a.qp.Read(read.region, written.region.remote(), {.fence = true}));
  ASSERT_TRUE(pair.Finish(3, 2, limit));
  EXPECT_THAT(pair.a.done, testing::Each(Succeeded(0)));
  EXPECT_TRUE(written.bytes == source.bytes);
  EXPECT_TRUE(sent.bytes == source.bytes);
  EXPECT_TRUE(read.bytes == source.bytes);
}

void ExpectAgreed(SimPair& pair, uint32_t mtu) {
  MoveEachWay(pair, size_t{5} * mtu);
  EXPECT_EQ(pair.a.qp.mtu(), mtu);
  EXPECT_EQ(pair.b.qp.mtu(), mtu);
}

TEST(Payload, FillsAnyLinkUpToTheSetting) {
  for (const auto& [pdu, mtu] : {std::pair<size_t, uint32_t>{kEthernetPdu, kFilling},
                                 {1452, 1392},
                                 {1087, 1024},
                                 {1079, 1016},
                                 {4151, 4088},
                                 {8972, 4096}}) {
    SimPair pair({.network = {.max_pdu = pdu}});
    ExpectAgreed(pair, mtu);
    EXPECT_EQ(pair.a.qp.address().mtu, std::bit_floor(mtu));
    EXPECT_EQ(pair.a.qp.counters().packets_fragmented + pair.a.qp.counters().pings_sent, 0U);
  }
}

TEST(Payload, IsTheSettingOfEitherEndIfThatIsLower) {
  SimPair pair(OnEthernet(false));
  pair.b.qp =
      pair.b.domain
          .CreateQueuePair(pair.b.cq, {.transport = UnderTest(TransportConfig{.mtu = 1024})})
          .value();
  Connect(pair.a.qp, pair.b.qp);
  ExpectAgreed(pair, 1024);
}

TEST(Payload, SurvivesSerializing) {
  SimPair pair(OnEthernet(false));
  ASSERT_OK(pair.a.qp.Connect(Address::Parse(pair.b.qp.address().Serialize()).value()));
  ASSERT_OK(pair.b.qp.Connect(Address::Parse(pair.a.qp.address().Serialize()).value()));
  ExpectAgreed(pair, kFilling);
}

TEST(Payload, IsAPowerOfTwoUnlessBothAddressesOfferMore) {
  const std::pair<std::function<void(Address&)>, uint32_t> cases[] = {
      {[](Address& address) { address.max_payload = 0; }, 1024},
      {[](Address& address) { address.max_payload = 1412; }, 1024},
      {[](Address& address) { address.wire_number = 0; }, 1024},
      {[](Address& address) { address.mtu = 512; }, 512}};
  for (const auto& [change, mtu] : cases) {
    SimPair pair(OnEthernet(false));
    Address a = pair.a.qp.address();
    Address b = pair.b.qp.address();
    change(a);
    change(b);
    ASSERT_OK(pair.a.qp.Connect(b));
    ASSERT_OK(pair.b.qp.Connect(a));
    ExpectAgreed(pair, mtu);
  }
}

TEST(Payload, IsAgreedThoughAProgramGivesBothAddressesTheLesserMtu) {
  SimPair pair({.connect = false});
  const TransportConfig narrower = UnderTest(TransportConfig{.mtu = 1024});
  pair.b.qp = pair.b.domain.CreateQueuePair(pair.b.cq, {.transport = narrower}).value();
  Address a = pair.a.qp.address();
  Address b = pair.b.qp.address();
  a.mtu = b.mtu;
  ASSERT_OK(pair.a.qp.Connect(b));
  ASSERT_OK(pair.b.qp.Connect(a));
  ExpectAgreed(pair, 1024);

  SimPair ethernet(OnEthernet(false));
  Address jumbo = ethernet.a.qp.address();
  jumbo.max_payload = 4096;
  ASSERT_OK(ethernet.a.qp.Connect(ethernet.b.qp.address()));
  ASSERT_OK(ethernet.b.qp.Connect(jumbo));
  ExpectAgreed(ethernet, kFilling);
}

TEST(Payload, IsDiscoveredWithinTheContactsLimit) {
  for (const uint32_t limit : {4096U, 1200U, 1024U, 512U}) {
    SimPair pair(OnEthernet(false));
    ASSERT_OK(pair.a.qp.Discover(ContactOf(pair.b.qp.address(), {0}, limit)));
    ASSERT_OK(pair.b.qp.Discover(ContactOf(pair.a.qp.address())));
    ExpectAgreed(pair, std::min(limit, kFilling));
  }
}

TEST(Payload, AnEndThatDiscoversFollowsOneThatHasItsAddress) {
  SimPair pair(OnEthernet(false));
  const Address b = pair.b.qp.address();
  ASSERT_OK(pair.b.qp.Connect(pair.a.qp.address()));
  ASSERT_OK(pair.a.qp.Discover(ContactOf(b, {0}, b.mtu)));
  ExpectAgreed(pair, kFilling);
}

TEST(Payload, IsAPowerOfTwoWithAPeerThatIgnoresHellos) {
  SimPair pair(OnEthernet(false));
  pair.Watch([](const Seen& seen, SimPacket& packet) { packet.drop = seen.is_control(); });
  DiscoverEachOther(pair);
  ExpectAgreed(pair, 1024);
}

TEST(Payload, AContactsMtuMustBeAMultipleOfEight) {
  SimPair pair(OnEthernet(false));
  EXPECT_THAT(pair.a.qp.Discover(ContactOf(pair.b.qp.address(), {0}, 1500)).ToString(),
              testing::HasSubstr("MTU is 1500, not a multiple of 8"));
}

// Drops long packets on the planes in `planes`, and returns its count of them.
std::shared_ptr<size_t> Narrow(SimPair& pair, uint32_t planes = UINT32_MAX) {
  auto drops = std::make_shared<size_t>();
  pair.network.SetTap([=](SimPacket& packet) {
    packet.drop = (planes >> packet.datagram.route.plane & 1) != 0 &&
                  packet.datagram.bytes.size() > kLeastWorkingPdu;
    *drops += packet.drop ? 1 : 0;
  });
  return drops;
}

TEST(NarrowPath, CarriesMessagesOfAnySize) {
  for (const size_t size : {1024, 1025, 1416, 1417, 100'000}) {
    SimPair pair(OnEthernet(true));
    Narrow(pair);
    MoveEachWay(pair, size);
    EXPECT_EQ(pair.a.qp.counters().packets_fragmented > 0, size > 1024) << size;
  }
}

TEST(NarrowPath, LosesAlmostNothingOnceItIsKnown) {
  for (const uint32_t planes : {0b1111, 0b0010}) {
    SimPair pair(OnEthernet(true, 4));
    const auto drops = Narrow(pair, planes);
    for (int i = 0; i < 4; ++i) {
      *drops = 0;
      MoveEachWay(pair, 1 << 20);
      pair.network.RunFor(100ms);
    }
    EXPECT_LT(*drops, 20U) << planes;
    EXPECT_EQ(pair.a.qp.send_state().planes, 0b1111) << planes;
  }
}

TEST(NarrowPath, MayComeAndGoUnderAConnection) {
  SimPair pair(OnEthernet(true));
  MoveEachWay(pair, 100'000);
  Narrow(pair);
  MoveEachWay(pair, 100'000);
  pair.network.SetTap(nullptr);
  pair.network.RunFor(10s);
  MoveEachWay(pair, 1 << 20);
  const uint64_t fragmented = pair.a.qp.counters().packets_fragmented;
  MoveEachWay(pair, 100'000);
  EXPECT_EQ(pair.a.qp.counters().packets_fragmented, fragmented);
}

TEST(NarrowPath, WaitsForAPeerThatConnectsLate) {
  PairOptions options = OnEthernet(false);
  options.config.transport.timeout = 1s;
  options.config.transport.hrnr_backoff = 20ms;
  SimPair pair(options);
  Narrow(pair);
  const Memory source(pair.a.domain, Pattern(kFilling, 1));
  const Memory target(pair.b.domain, kFilling);
  ASSERT_OK(pair.a.qp.Connect(pair.b.qp.address()));
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote()));
  pair.network.RunFor(3s);
  ASSERT_OK(pair.b.qp.Connect(pair.a.qp.address()));
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_THAT(pair.a.done, testing::ElementsAre(Succeeded(0)));
}

TEST(NarrowPath, AMarkOnEitherFragmentCounts) {
  SimPair pair(OnEthernet(true));
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    packet.drop = packet.datagram.bytes.size() > kLeastWorkingPdu;
    if (seen.is_control() && seen.control.control.type == wire::ControlType::kFragment &&
        seen.control.control.response_id < 0x8000) {
      packet.datagram.route.traffic_class |= kEcnCongested;
    }
  });
  MoveEachWay(pair, 10 * kFilling);
  EXPECT_EQ(pair.b.qp.counters().ce_marks_received, pair.a.qp.counters().packets_fragmented);
}

TEST(NarrowPath, IsSeldomSuspectedOfRandomLoss) {
  SimPair pair(OnEthernet(true));
  Random random(1);
  pair.network.SetTap([&](SimPacket& packet) { packet.drop = random.Below(100) == 0; });
  MoveEachWay(pair, 2 << 20);
  const Counters counters = pair.a.qp.counters();
  EXPECT_LT(counters.packets_fragmented, counters.data_packets_sent / 50);
}

}  // namespace
}  // namespace metaroce::test
