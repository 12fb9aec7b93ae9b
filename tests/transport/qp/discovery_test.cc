// Queue pairs that start from one address of each other.

#include <chrono>

#include "tests/support/contact.h"
#include "tests/support/hex.h"
#include "tests/support/scripted_peer.h"
#include "tests/support/sim_pair.h"
#include "tests/support/writes.h"
#include "transport/wire/hello.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::Each;
using testing::ElementsAre;
using testing::Gt;
using testing::HasSubstr;
using testing::IsEmpty;
using enum CompletionStatus;

bool IsHello(const Seen& seen) {
  return seen.is_control() && seen.control.control.type == wire::ControlType::kHello;
}

std::vector<uint64_t> PacketsByPlane(const Host& host) {
  std::vector<uint64_t> packets(host.device.planes().size());
  const Counters counters = host.device.counters();
  for (size_t i = 0; i < packets.size(); ++i) packets[i] = counters.planes[i].packets_sent;
  return packets;
}

TEST(Hello, HasFixedBytesAndIsReadOnlyWhole) {
  const wire::Hello hello = {.connected = true,
                             .wants_answer = true,
                             .marks_solicited = true,
                             .device = 0x1112131415161718,
                             .challenge = 0x2122232425262728,
                             .response = 0x3132333435363738,
                             .wire_number = 0x41424344,
                             .peer_wire_number = 0x51525354,
                             .expected_msn = 0x6162,
                             .expected_csn = 0x7172,
                             .mtu = 0x1000,
                             .max_responses = 0x102,
                             .receive_capacity = 0x3040506,
                             .hosts = {{0xfd, 1}}};
  std::vector<std::byte> bytes = wire::EncodeHello(hello);
  EXPECT_EQ(bytes, Hex("02250100 1112131415161718 2122232425262728 3132333435363738"
                       "41424344 51525354 61627172 10000102 03040506"
                       "fd010000000000000000000000000000"));

  const auto decode = [&](size_t size) {
    return wire::DecodeHello(
        {.control = {wire::ControlType::kHello}, .payload = std::span(bytes).first(size)});
  };
  for (size_t size = 0; size < 64; ++size) EXPECT_EQ(decode(size), std::nullopt);
  bytes.resize(80);
  EXPECT_EQ(decode(80), hello);
  bytes[64] = std::byte{0x11};
  bytes[65] = std::byte{0x88};
  EXPECT_EQ(decode(64)->max_payload, 0);
  EXPECT_EQ(decode(68)->max_payload, 0x1188);
  EXPECT_EQ(wire::EncodeHello(*decode(68)), std::vector(bytes.begin(), bytes.begin() + 68));
  bytes[0] = std::byte{1};
  EXPECT_EQ(decode(80), std::nullopt);
}

TEST(Discovery, FindsEveryPlaneFromAnyOne) {
  for (const uint8_t known : {0, 2}) {
    SimPair pair({.network = {.planes = 4}, .connect = false});
    DiscoverEachOther(pair, {known});
    TimeAWrite(pair, 16 << 20);
    // `baseline` does not balance its flows, so it need only put a fair amount on each plane.
    const bool even = UnderTest(TransportConfig()).congestion_control != "baseline";
    EXPECT_THAT(PacketsByPlane(pair.a), Each(Gt(even ? 800 : 256)));
    EXPECT_EQ(pair.a.qp.counters().peers_discovered, 1);
    EXPECT_EQ(pair.a.qp.counters().retransmissions, 0);
  }
}

TEST(Discovery, KeepsToThePathsIfSeveralAreGiven) {
  SimPair pair({.network = {.planes = 4}, .connect = false});
  DiscoverEachOther(pair, {3, 1});
  TimeAWrite(pair, 16 << 20);
  EXPECT_THAT(PacketsByPlane(pair.a), ElementsAre(0, Gt(1600), 0, Gt(1600)));
}

TEST(Discovery, SendsOnlyPingsToAnAddressUntilItAnswersOne) {
  SimPair pair({.network = {.planes = 3}, .connect = false});
  ASSERT_OK(pair.network.ChangeLinks({.plane = 1}, {.silent = true}));
  DiscoverEachOther(pair);
  TimeAWrite(pair, 16 << 20);
  EXPECT_THAT(PacketsByPlane(pair.a), ElementsAre(Gt(0), 0, Gt(0)));

  ASSERT_OK(pair.network.ChangeLinks({.plane = 1}, {.silent = false}));
  pair.network.RunFor(1s);
  pair.a.done.clear();
  TimeAWrite(pair, 16 << 20);
  EXPECT_THAT(PacketsByPlane(pair.a), Each(Gt(800)));
}

TEST(Discovery, AnAddressThatLeadsToAnotherDeviceIsNeverUsed) {
  SimPair pair({.network = {.planes = 2}, .connect = false});
  pair.Watch([](const Seen& seen, SimPacket& packet) {
    if (seen.route.plane != 1 || seen.control.control.type != wire::ControlType::kEchoResponse)
      return;
    wire::ControlPacket echo = seen.control;
    echo.echo.error = wire::EchoError::kUnknownQp;
    wire::Encode(echo, {}, packet.datagram.bytes.data());
  });
  DiscoverEachOther(pair);
  TimeAWrite(pair, 4 << 20);
  EXPECT_THAT(PacketsByPlane(pair.a), ElementsAre(1024, 0));
}

TEST(Discovery, RecutsWhatWasPostedForALowerMtuThoughTheExchangeIsLossy) {
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    SimPair pair(
        {.network = {.planes = 2},
         .config = {.faults = {.loss = 0.3, .reorder = 0.2, .duplicate = 0.1, .seed = seed}},
         .connect = false});
    Memory source(pair.a.domain, Pattern(10'000, seed));
    Memory back(pair.a.domain, 10'000);
    Memory written(pair.b.domain, 10'000);
    Memory received(pair.b.domain, 10'000);
    ASSERT_OK(pair.b.qp.Receive(received.region));

    ASSERT_OK(pair.a.qp.Discover(ContactOf(pair.b.qp.address())));
    ASSERT_OK(pair.a.qp.Write(source.region, written.region.remote()));
    ASSERT_OK(pair.a.qp.Send(source.region));
    ASSERT_OK(pair.a.qp.Read(back.region, written.region.remote(), {.fence = true}));
    pair.network.RunFor(seed % 2 == 0 ? 0s : 1s);
    ASSERT_OK(pair.b.qp.Discover(ContactOf(pair.a.qp.address(), {0}, 1024)));

    ASSERT_TRUE(pair.Finish(3, 1));
    EXPECT_THAT(pair.a.done, Each(Succeeded(0)));
    EXPECT_EQ(pair.a.qp.mtu(), 1024);
    EXPECT_TRUE(received.bytes == source.bytes && back.bytes == source.bytes);
    EXPECT_EQ(pair.a.qp.counters().discovery_timeouts, 0);
  }
}

TEST(Discovery, ASendThatTheLowerMtuMakesTooLongForOneMessageStillArrives) {
  SimPair pair({.connect = false});
  Memory source(pair.a.domain, (16 << 20) + 1);
  Memory target(pair.b.domain, source.bytes.size());
  source.bytes.back() = std::byte{1};
  ASSERT_OK(pair.b.qp.Receive(target.region, {.id = 1}));
  ASSERT_OK(pair.b.qp.Receive({}, {.id = 2}));
  ASSERT_OK(pair.a.qp.Discover(ContactOf(pair.b.qp.address())));
  ASSERT_OK(pair.a.qp.Send(source.region));
  ASSERT_OK(pair.a.qp.Send({}));
  ASSERT_OK(pair.b.qp.Discover(ContactOf(pair.a.qp.address(), {0}, 256)));
  ASSERT_TRUE(pair.Finish(2, 2));
  EXPECT_THAT(pair.b.done, ElementsAre(Succeeded(1), Succeeded(2)));
  EXPECT_EQ(pair.b.done[0].bytes, source.bytes.size());
  EXPECT_EQ(target.bytes.back(), std::byte{1});
}

TEST(Discovery, APeerThatIgnoresItGetsDataOnTheGivenPathAfterTheTimeout) {
  SimPair pair({.network = {.planes = 2}, .connect = false});
  pair.Watch([](const Seen& seen, SimPacket& packet) { packet.drop = IsHello(seen); });
  DiscoverEachOther(pair, {1});
  const Duration took = TimeAWrite(pair, 1 << 20);
  EXPECT_GE(took, 250ms);
  EXPECT_LT(took, 270ms);
  EXPECT_THAT(PacketsByPlane(pair.a), ElementsAre(0, 256));
  EXPECT_EQ(pair.a.qp.counters().discovery_timeouts, 1);
}

TEST(Discovery, DataFromThePeerEndsTheWaitAndFixesTheMtu) {
  ScriptedPeer peer({}, /*connect=*/false);
  ASSERT_OK(peer.host.qp.Discover(ContactOf(peer.address())));
  ASSERT_OK(peer.host.qp.Receive({}));
  ASSERT_OK(peer.host.qp.Send({}));
  EXPECT_THAT(peer.Run(), Each(testing::Truly(IsHello)));

  peer.Send(peer.Data(wire::Opcode::kSendLast, peer.address().first_msn));
  EXPECT_THAT(peer.Run(), testing::Contains(testing::Property(&Seen::is_data, true)));
  ASSERT_EQ(peer.host.Collect(), 1);
  EXPECT_TRUE(peer.host.done[0].solicited) << "such a peer has no way to say";

  const std::vector<std::byte> late =
      wire::EncodeHello({.connected = true, .wire_number = 1 << 24, .mtu = 256});
  peer.Send(wire::ControlPacket{
      .base = {wire::Opcode::kUnreliableControl, 0, peer.host.qp.number(), ScriptedPeer::kQpNumber},
      .control = {wire::ControlType::kHello},
      .payload = late});
  peer.Run();
  EXPECT_EQ(peer.host.qp.mtu(), 4096);
}

TEST(Discovery, TeachesBothEndsToTellSolicitedMessages) {
  SimPair pair({.connect = false});
  DiscoverEachOther(pair);
  for (const bool solicited : {true, false}) {
    ASSERT_OK(pair.b.qp.Receive({}));
    ASSERT_OK(pair.a.qp.Send({}, {.solicited = solicited}));
  }
  ASSERT_TRUE(pair.Finish(2, 2));
  EXPECT_TRUE(pair.b.done[0].solicited);
  EXPECT_FALSE(pair.b.done[1].solicited);
}

TEST(Discovery, APauseOrAnOutageCostsNeitherPlanesNorTheMtu) {
  for (uint64_t seed = 1; seed <= 8; ++seed) {
    SimPair pair({.network = {.planes = 4},
                  .config = {.faults = {.loss = seed > 2 ? 0.1 : 0, .seed = seed}},
                  .connect = false});
    const auto silence = [&](bool silent) {
      EXPECT_OK(pair.network.ChangeLinks({}, {.silent = silent && seed % 2 == 0}));
      pair.network.SetPaused(1, silent && seed % 2 == 1);
    };
    ASSERT_OK(pair.b.qp.Discover(ContactOf(pair.a.qp.address(), {0}, 1024)));
    pair.network.RunFor(1ms);
    silence(true);
    ASSERT_OK(pair.a.qp.Discover(ContactOf(pair.b.qp.address())));
    ASSERT_OK(pair.b.qp.Receive({}));
    ASSERT_OK(pair.a.qp.Send({}));
    EXPECT_FALSE(pair.Finish(1, 0, 60s));
    silence(false);
    ASSERT_TRUE(pair.Finish(1, 1, 2s));
    // A plane whose first ping is lost joins after a later one.
    for (int i = 0; i < 4; ++i) {
      pair.a.done.clear();
      TimeAWrite(pair, 1 << 20);
      pair.network.RunFor(10ms);
    }
    EXPECT_EQ(pair.a.qp.mtu(), 1024);
    EXPECT_EQ(pair.a.qp.send_state().planes, 0b1111);
    // Under such loss `baseline` keeps too few flows to have one on each plane.
    const bool spreads = seed <= 2 || UnderTest(TransportConfig()).congestion_control != "baseline";
    EXPECT_THAT(PacketsByPlane(pair.a), Each(testing::Ge(spreads ? 1U : 0U)));
    EXPECT_EQ(pair.a.qp.counters().discovery_timeouts, 0);
  }
}

TEST(Discovery, NeedsTheGivenPlaneOnlyUntilTheEndsHaveMet) {
  SimPair pair({.network = {.planes = 4}, .connect = false});
  DiscoverEachOther(pair);
  pair.network.RunFor(1ms);
  ASSERT_OK(pair.network.ChangeLinks({.plane = 0}, {.silent = true}));
  EXPECT_LT(TimeAWrite(pair, 1 << 20), 100ms);
}

TEST(Discovery, DoesWithoutTheGivenPlaneOnceEitherEndKnowsTheOthers) {
  for (const bool silent : {true, false}) {
    for (const bool both_know : {true, false}) {
      SimPair pair({.network = {.planes = 4}, .connect = false});
      ASSERT_OK(pair.a.qp.Connect(pair.b.qp.address()));
      if (both_know) {
        ASSERT_OK(pair.b.qp.Connect(pair.a.qp.address()));
      }
      Remake(pair.a);
      Remake(pair.b);
      ASSERT_OK(pair.network.ChangeLinks(
          {.plane = 0}, silent ? SimLinkChange{.silent = true} : SimLinkChange{.carrier = false}));
      DiscoverEachOther(pair);
      MoveEachWay(pair, 4 << 20, 20ms);
      EXPECT_THAT(PacketsByPlane(pair.a), ElementsAre(0, Gt(0), Gt(0), Gt(0)));
    }
  }
}

TEST(Discovery, MakesDoWithTheOneHelloOfAnIdlePeerOnAnotherPlane) {
  for (const Duration peer_is_ahead : {0us, 7us, 100us}) {
    for (const Duration post_after : {0us, 7us, 100us}) {
      SimPair pair({.network = {.planes = 2}, .connect = false});
      ASSERT_OK(pair.network.ChangeLinks({.plane = 0}, {.silent = true}));
      ASSERT_OK(pair.b.qp.Discover(ContactOf(pair.a.qp.address(), {1})));
      pair.network.RunFor(peer_is_ahead);
      ASSERT_OK(pair.a.qp.Discover(ContactOf(pair.b.qp.address(), {0})));
      pair.network.RunFor(post_after);
      EXPECT_LT(TimeAWrite(pair, 1 << 20), 20ms);
    }
  }
}

TEST(Discovery, RecognisesAnotherImplementationAsSoonOnManyPlanes) {
  SimPair pair({.network = {.planes = 16, .joined_planes = true}, .connect = false});
  pair.Watch([](const Seen& seen, SimPacket& packet) { packet.drop = IsHello(seen); });
  DiscoverEachOther(pair);
  EXPECT_LT(TimeAWrite(pair, 8), 270ms);
}

TEST(Discovery, WaitsForAPeerThatIsNotReadyAsLongAsTheVerbsAttributesSay) {
  for (const Duration each : {Duration(1ms), Duration(2s), kEndlessAckTimeout}) {
    SimPair pair({.config = {.transport = {.timeout = 4s,
                                           .ack_timeout = each,
                                           .retry_count = each == 2s ? 9U : 0U,
                                           .hrnr_timeout = 1s}},
                  .connect = false});
    ASSERT_OK(pair.a.qp.Discover(ContactOf(pair.b.qp.address())));
    ASSERT_OK(pair.a.qp.Send({}));
    EXPECT_FALSE(pair.Finish(1, 0, each == 1ms ? 990ms : 19900ms));
    EXPECT_EQ(pair.Finish(1, 0, 400ms), each != kEndlessAckTimeout);
  }
}

TEST(Discovery, IsSilentWhileIdleAndGivesUpOnAPeerThatNeverConnects) {
  SimPair pair({.connect = false});
  ASSERT_OK(pair.a.qp.Discover(ContactOf(pair.b.qp.address())));
  pair.network.RunFor(1ms);
  pair.Watch();
  pair.network.RunFor(60s);
  EXPECT_THAT(pair.seen, IsEmpty());

  ASSERT_OK(pair.a.qp.Send({}));
  EXPECT_FALSE(pair.Finish(1, 0, 119900ms));
  ASSERT_TRUE(pair.Finish(1, 0, 400ms));
  EXPECT_THAT(pair.a.done, ElementsAre(Ended(0, kPeerNotReady)));
  EXPECT_THAT(CauseOf(pair.a.done[0]), HasSubstr("has not connected"));
}

TEST(Discovery, KeepsWithinTheCapacityThatItLearns) {
  SimPair pair({.network = {.delay = 1ms, .receive_capacity_bytes = 12 * 4096}, .connect = false});
  DiscoverEachOther(pair);
  Memory source(pair.a.domain, 4 << 20);
  Memory target(pair.b.domain, 4 << 20);
  ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote()));
  ASSERT_TRUE(pair.network.RunUntil([&] { return pair.a.qp.send_state().in_flight > 0; }, 1s));
  pair.network.RunFor(1ms);
  EXPECT_THAT(pair.a.qp.send_state().in_flight, testing::AllOf(testing::Gt(4), testing::Le(12)));
  EXPECT_TRUE(pair.Finish(1));
}

TEST(Discovery, RefusesAContactThatCannotBe) {
  SimPair pair({.connect = false});
  const Contact good = ContactOf(pair.b.qp.address());
  const auto refuses = [&](auto change, const char* why) {
    Contact contact = good;
    change(contact);
    EXPECT_THAT(pair.a.qp.Discover(contact), IsError(absl::StatusCode::kInvalidArgument, why));
  };
  refuses([](Contact& c) { c.paths.clear(); }, "no path");
  refuses([](Contact& c) { c.paths[0].plane = 1; }, "no plane 1");
  refuses([](Contact& c) { c.mtu = 1004; }, "MTU");
  refuses([](Contact& c) { c.dscp = 64; }, "dscp");
  refuses(
      [](Contact& c) {
        for (uint8_t i = 0; i < 16; ++i) c.paths.push_back({0, {i}});
      },
      "16 hosts");

  Contact classed = good;
  classed.dscp = 26;
  ASSERT_OK(pair.a.qp.Discover(classed));
  EXPECT_EQ(pair.a.qp.config().data_dscp, 26);
  EXPECT_EQ(pair.a.qp.config().ack_dscp, 26);
}

}  // namespace
}  // namespace metaroce::test
