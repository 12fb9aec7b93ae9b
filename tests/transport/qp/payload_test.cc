// The MTU between powers of two: who agrees on it.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>

#include "tests/support/contact.h"
#include "tests/support/sim_pair.h"
#include "tests/support/writes.h"

namespace metaroce::test {
namespace {

constexpr size_t kEthernetPdu = 1472;
constexpr uint32_t kFilling = 1416;

PairOptions OnEthernet(bool connect, size_t planes = 1) {
  return {.network = {.planes = planes, .max_pdu = kEthernetPdu}, .connect = connect};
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

}  // namespace
}  // namespace metaroce::test
