// What a QP says, and when, about a peer that does not answer.

#include <array>
#include <chrono>
#include <string>
#include <vector>

#include "tests/support/contact.h"
#include "tests/support/log.h"
#include "tests/support/sim_pair.h"
#include "tests/support/writes.h"
#include "transport/wire/hello.h"

namespace metaroce::test::diagnosis {
namespace {

using namespace std::chrono_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

void DropAllFrom(SimPair& pair, size_t host) {
  pair.network.SetTap([host](SimPacket& packet) { packet.drop = packet.from_host == host; });
}

TEST(Diagnosis, BothEndsSoonNameAFirewallThatPassesOneWay) {
  for (const bool discover : {false, true}) {
    SimPair pair({.network = {.planes = 2, .paths_may_be_narrower = true}, .connect = false});
    DropAllFrom(pair, 1);
    const CapturedLog log;
    discover ? DiscoverEachOther(pair) : Connect(pair.a.qp, pair.b.qp);
    ASSERT_OK(pair.a.qp.Send({}));
    pair.network.RunFor(4s);
    EXPECT_THAT(CapturedLog::Lines(),
                UnorderedElementsAre(
                    AllOf(HasSubstr("never answered"), HasSubstr("firewall"), HasSubstr("NAT")),
                    AllOf(HasSubstr("its packets arrive, but"), HasSubstr("firewall"))));

    ASSERT_TRUE(pair.Finish(1, 0, 3min));
    EXPECT_THAT(CauseOf(pair.a.done[0]), AllOf(HasSubstr("firewall"), HasSubstr("NAT")));
    EXPECT_THAT(CapturedLog::Lines(), ElementsAre());
  }
}

TEST(Diagnosis, AFailureSaysThatThePeersPacketsArrive) {
  SimPair pair({.config = {.transport = {.timeout = 5s}}});
  DropAllFrom(pair, 1);
  ASSERT_OK(pair.b.qp.Send({}));
  pair.network.RunFor(1s);
  ASSERT_OK(pair.a.qp.Send({}));
  ASSERT_TRUE(pair.Finish(0, 1));
  EXPECT_THAT(CauseOf(pair.b.done[0]), HasSubstr("its packets arrive, but our answers"));
}

TEST(Diagnosis, NamesNatWhenPacketsComeFromAnotherAddress) {
  SimPair pair({.connect = false});
  const Host other(pair.network.AddDevice().value());
  Address behind_nat = pair.a.qp.address();
  behind_nat.planes = other.qp.address().planes;
  DropAllFrom(pair, 1);
  ASSERT_OK(pair.a.qp.Connect(pair.b.qp.address()));
  ASSERT_OK(pair.b.qp.Connect(behind_nat));
  const CapturedLog log;
  ASSERT_OK(pair.a.qp.Send({}));
  pair.network.RunFor(4s);
  EXPECT_THAT(CapturedLog::Lines(), testing::Contains(HasSubstr("through that NAT")));
}

TEST(Diagnosis, TakesNoOtherPlaneOfThePeerForNat) {
  SimPair pair({.network = {.planes = 2, .joined_planes = true}, .connect = false});
  DropAllFrom(pair, 1);
  const CapturedLog log;
  DiscoverEachOther(pair);
  ASSERT_OK(pair.a.qp.Send({}));
  ASSERT_OK(pair.b.qp.Send({}));
  pair.network.RunFor(4s);
  EXPECT_THAT(CapturedLog::Lines(),
              AllOf(testing::Contains(HasSubstr("its packets arrive, but")),
                    testing::Each(testing::Not(HasSubstr("through that NAT")))));
}

TEST(Diagnosis, SaysNothingOfHeavyLossOrAStoppedPeer) {
  SimPair pair({.config = {.faults = {.loss = 0.3}}});
  const CapturedLog log;
  MoveEachWay(pair, 1 << 20, 1min);
  pair.network.SetPaused(1, true);
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Send({}));
  pair.network.RunFor(30s);
  pair.network.SetPaused(1, false);
  ASSERT_TRUE(pair.Finish(4, 3));
  EXPECT_THAT(CapturedLog::Lines(), ElementsAre());
}

TEST(Diagnosis, AHarmlessPauseHidesNoLaterWarning) {
  SimPair pair;
  const CapturedLog log;
  TimeAWrite(pair, 8);
  pair.network.SetPaused(1, true);
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.a.qp.Send({}));
  pair.network.RunFor(5s);
  pair.network.SetPaused(1, false);
  ASSERT_TRUE(pair.Finish(2, 1));

  Remake(pair.a);
  Remake(pair.b);
  DropAllFrom(pair, 0);
  Connect(pair.a.qp, pair.b.qp);
  ASSERT_OK(pair.a.qp.Send({}));
  pair.network.RunFor(3s);
  EXPECT_THAT(CapturedLog::Lines(), ElementsAre(HasSubstr("never answered")));
}

// Such as that of a bridge for containers, which is the same on every host.
TEST(UselessPlane, WhoseAddressLeadsToUsOrAThirdHostFailsNothing) {
  for (const bool to_us : {true, false}) {
    for (const size_t bad : {0, 1}) {
      for (const size_t first_bytes : {8, 1 << 20}) {
        SimPair pair({.network = {.planes = 2, .reports_closed_ports = true},
                      .config = {.transport = {.keepalive = 10ms}},
                      .connect = false});
        const Host third(pair.network.AddDevice().value());
        Address a = pair.a.qp.address();
        Address b = pair.b.qp.address();
        const Endpoint elsewhere = third.qp.address().planes[bad];
        std::swap(a.planes[bad], b.planes[bad]);
        if (!to_us) a.planes[bad] = b.planes[bad] = elsewhere;
        ASSERT_OK(pair.a.qp.Connect(b));
        ASSERT_OK(pair.b.qp.Connect(a));
        MoveEachWay(pair, first_bytes, to_us ? 5ms : 500ms);
        pair.network.RunFor(5s);
        MoveEachWay(pair, 1 << 20, 5ms);
        EXPECT_EQ(pair.a.qp.send_state().planes, 2U >> bad);
      }
    }
  }
}

TEST(UselessPlane, ThatPassesOneWayHoldsUpNoDiscovery) {
  for (const size_t deaf : {0, 1}) {
    SimPair pair({.network = {.planes = 2}, .connect = false});
    pair.network.SetTap([deaf](SimPacket& packet) {
      packet.drop = packet.from_host != deaf && packet.datagram.route.plane == 0;
    });
    DiscoverEachOther(pair);
    pair.network.RunFor(1s);
    EXPECT_LT(TimeAWrite(pair, 100'000), 500ms) << deaf;
  }
}

// Otherwise two ends that cannot yet join would multiply each other's hellos.
TEST(UselessPlane, MakesNoQuestionDrawMoreThanOneInReturn) {
  SimPair pair({.network = {.planes = 8}, .connect = false});
  std::array<size_t, 2> questions = {};
  pair.Watch([&](const Seen& seen, SimPacket& packet) {
    packet.drop = packet.from_host == 1;
    if (!seen.is_control()) return;
    const auto hello = wire::DecodeHello(wire::Pdu(packet.datagram.bytes, {}).AsControl());
    if (hello && hello->wants_answer) ++questions[packet.from_host];
  });
  DiscoverEachOther(pair);
  ASSERT_OK(pair.a.qp.Send({}));
  pair.network.RunFor(100ms);
  EXPECT_GT(questions[0], 5U);
  EXPECT_LE(questions[1], questions[0] + 1);
}

TEST(UselessPlane, ThatTheProviderRefusesIsLeftOutUnlessItIsTheLast) {
  SimPair pair({.network = {.planes = 2}, .connect = false});
  Address b = pair.b.qp.address();
  Address none = b;
  none.planes = {Endpoint(), Endpoint()};
  EXPECT_FALSE(pair.a.qp.Connect(none).ok());
  b.planes[0] = {.port = b.planes[0].port};
  ASSERT_OK(pair.a.qp.Connect(b));
  ASSERT_OK(pair.b.qp.Connect(pair.a.qp.address()));
  MoveEachWay(pair, 1 << 20);
  EXPECT_EQ(pair.a.qp.send_state().planes, 0b10);
}

}  // namespace
}  // namespace metaroce::test::diagnosis
