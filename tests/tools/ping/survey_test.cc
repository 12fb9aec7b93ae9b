// Both ends on a simulated network, where every figure is known.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <functional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "metaroce/settings.h"
#include "metaroce/sim.h"
#include "tools/ping/diagnosis.h"
#include "tools/ping/echo_port.h"
#include "tools/ping/prober.h"
#include "tools/ping/run.h"

namespace metaroce::ping {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr size_t kServerHost = 1;

class Planes : public testing::Test {
 protected:
  // Calls `tap` for each packet, with its plane.
  void Tap(const std::function<void(SimPacket&, size_t)>& tap) {
    network_.SetTap([tap](SimPacket& packet) { tap(packet, packet.datagram.route.plane); });
  }

  // Returns the headlines of the findings.
  std::vector<std::string> Ping() {
    const auto client = network_.AddHost();
    const auto server = network_.AddHost();
    Survey survey = {SideOf(*client, 1, 4096), SideOf(*server, 2, 4096), true,
                     config_.transport.wiring};
    prepare_(survey);
    Responder responder(*server, survey.server, survey.client, config_.transport);
    const auto wait = [&](Time until) {
      network_.RunFor(std::min(step_, until - network_.now()));
      const Duration elapsed = network_.now() - SimOptions().start;
      if (!server_pauses_(elapsed)) responder.Step(network_.now());
    };
    survey.planes = Measure(*client, survey.client, survey.server, config_.transport, plan_,
                            {[&] { return network_.now(); }, wait});
    outcome_ = {.survey = survey,
                .client_addresses = std::vector<std::string>(kMaxPlanes),
                .server_addresses = std::vector<std::string>(kMaxPlanes),
                .findings = Diagnose(survey, plan_),
                .distance = JudgeDistance(survey, config_)};
    std::vector<std::string> headlines;
    headlines.reserve(outcome_.findings.size());
    for (const Finding& finding : outcome_.findings) headlines.push_back(finding.headline);
    return headlines;
  }

  const Measurement& plane(size_t index) const { return outcome_.survey->planes.at(index); }
  const std::string& detail() const { return outcome_.findings.at(0).detail; }

  static SimOptions Fabric() { return {.planes = 3, .link_gbps = 0.5, .hide_link_rates = true}; }

  SimNetwork network_{Fabric()};
  Config config_;
  Plan plan_ = {.count = 200, .timeout = 200ms};
  Duration step_ = 50us;
  std::function<void(Survey&)> prepare_ = [](Survey&) {};
  std::function<bool(Duration)> server_pauses_ = [](Duration) { return false; };
  Outcome outcome_;
};

TEST_F(Planes, ThatAreGoodHaveNoFindingAndNeedNoProfile) {
  EXPECT_THAT(Ping(), IsEmpty());
  EXPECT_EQ(plane(2).received, 200);
  EXPECT_EQ(plane(2).largest_pdu, 9000);
  EXPECT_NEAR(plane(2).gbps.value(), 0.5, 0.02);
  EXPECT_THAT(TableReport(outcome_), HasSubstr("The default settings suit that"));
}

TEST_F(Planes, AreMeasuredThoughTheFirstIsDead) {
  Tap([](SimPacket& packet, size_t plane) { packet.drop = plane == 0; });
  EXPECT_THAT(Ping(), ElementsAre("plane 0 is dead"));
  EXPECT_THAT(detail(), HasSubstr("none of 200 probes reached the server"));
  EXPECT_EQ(plane(1).received, 200);
}

TEST_F(Planes, ThatAreAllDeadAreGivenUpSoon) {
  plan_.count = kMaxCount;
  Tap([](SimPacket& packet, size_t) { packet.drop = true; });
  EXPECT_EQ(Ping().size(), 3);
  EXPECT_LT(network_.now() - SimOptions().start, 5 * plan_.timeout);
  EXPECT_FALSE(outcome_.distance);
}

TEST_F(Planes, ShowWhichWayTheyLoseAndAreNotTakenForSmallOrSlow) {
  Tap([count = 0](SimPacket& packet, size_t plane) mutable {
    packet.drop = plane == 1 && packet.from_host == kServerHost && ++count % 5 == 2;
  });
  EXPECT_THAT(Ping(), ElementsAre("plane 1 is lossy"));
  EXPECT_EQ(detail(),
            "40 of 200 probes (20%) were lost, 0 on the way to the server and 40 on the way back");
  EXPECT_EQ(plane(1).largest_pdu, 9000);
}

TEST_F(Planes, ShowPathsThatLoseEverything) {
  plan_.count = 1280;
  Tap([](SimPacket& packet, size_t plane) {
    packet.drop = plane == 2 && packet.datagram.route.entropy == 1;
  });
  EXPECT_THAT(Ping(), ElementsAre("plane 2 is lossy"));
  EXPECT_THAT(detail(), HasSubstr("1 of its"));
}

TEST_F(Planes, CarryOnlyWhatTheirNarrowestPathDoes) {
  Tap([](SimPacket& packet, size_t plane) {
    const bool narrow = plane == 0 && packet.datagram.route.entropy == 3;
    packet.drop = packet.datagram.bytes.size() > (narrow ? 1474 : 4200);
  });
  EXPECT_THAT(Ping(), ElementsAre("plane 0 has a small MTU"));
  EXPECT_EQ(plane(0).largest_pdu, 1472);
  EXPECT_EQ(plane(1).largest_pdu, 4200);
  EXPECT_THAT(detail(), HasSubstr("or set mtu=1024"));
  EXPECT_THAT(TableReport(outcome_), HasSubstr("4096, in fragments"));
}

TEST_F(Planes, AreWellIfAllTheirInterfacesAreEquallySmall) {
  prepare_ = [](Survey& survey) {
    for (Port& port : survey.server.ports) port.max_pdu = 1472;
  };
  EXPECT_THAT(Ping(), IsEmpty());
  EXPECT_EQ(plane(0).largest_pdu, 1472);
  EXPECT_THAT(TableReport(outcome_), testing::ContainsRegex(" 1472 +1416 "));
}

TEST_F(Planes, ThatTheDeviceLeavesOutDoNotLowerTheMtu) {
  Tap([](SimPacket& packet, size_t plane) { packet.drop = plane == 0; });
  prepare_ = [](Survey& survey) {
    survey.server.ports[0].max_pdu = 1472;
    survey.server.ports[0].limits_mtu = false;
    EXPECT_EQ(DecodeSide(Encode(survey.server)).value(), survey.server);
  };
  EXPECT_THAT(Ping(), ElementsAre("plane 0 is dead"));
  EXPECT_EQ(outcome_.survey->QpMtu(), 4096U);
}

TEST_F(Planes, AreSmallIfAQueuePairWouldLowerItsMtu) {
  Tap([](SimPacket& packet, size_t /*plane*/) {
    packet.drop = packet.datagram.bytes.size() > 1472;
  });
  EXPECT_THAT(Ping(), testing::Contains("plane 0 has a small MTU"));
  EXPECT_THAT(detail(), HasSubstr("so a QP lowers its MTU"));
  EXPECT_EQ(outcome_.survey->QpMtu(), 1416U);
}

TEST_F(Planes, AreSmallIfFullPacketsWouldTravelAsFragments) {
  prepare_ = [](Survey& survey) {
    for (Port& port : survey.server.ports) port.max_pdu = 1472;
  };
  Tap([](SimPacket& packet, size_t plane) {
    packet.drop = plane == 1 && packet.datagram.bytes.size() > 1172;
  });
  ASSERT_THAT(Ping(), ElementsAre("plane 1 has a small MTU"));
  EXPECT_THAT(detail(), testing::ContainsRegex("mtu 1416 needs 1472.*as fragments.*mtu=1024"));
  EXPECT_THAT(TableReport(outcome_), HasSubstr("1416, in fragments"));
  outcome_.survey->client.mtu = 1024;
  EXPECT_THAT(Diagnose(*outcome_.survey, plan_), IsEmpty());
}

TEST_F(Planes, AreSlowByTheirDelayOrTheirRate) {
  Tap([](SimPacket& packet, size_t plane) { packet.extra_delay = plane == 0 ? 1ms : 0ms; });
  prepare_ = [&](Survey&) { EXPECT_TRUE(network_.ChangeLinks({.plane = 2}, {.gbps = 0.1}).ok()); };
  EXPECT_THAT(Ping(), ElementsAre("plane 0 is slow", "plane 2 is slow"));
  EXPECT_THAT(detail(), HasSubstr("its shortest round trip is 2."));
  EXPECT_NEAR(plane(2).gbps.value(), 0.1, 0.01);
  EXPECT_LT(outcome_.distance->rtt_us, 1000);
  plan_.min_share = 0;
  EXPECT_THAT(Diagnose(*outcome_.survey, plan_), IsEmpty());
}

TEST_F(Planes, AreSlowByTheRateOfAPort) {
  prepare_ = [](Survey& survey) {
    for (Port& port : survey.client.ports) port.mbps = 100'000;
    survey.server.ports[1].mbps = 25'000;
  };
  EXPECT_THAT(Ping(), ElementsAre("plane 1 is slow"));
  EXPECT_EQ(detail(), "its link runs at 25 Gbit/s, and another plane's at 100");
}

TEST_F(Planes, AreNotSlowBesideADeadOneWhoseSlowerEndHasNoRate) {
  prepare_ = [](Survey& survey) {
    for (Port& port : survey.client.ports) port.mbps = 100'000;
    survey.server.ports[0].mbps = survey.server.ports[1].mbps = 25'000;
    survey.server.ports[2].error = "it is down";
  };
  EXPECT_THAT(Ping(), ElementsAre("plane 2 is dead"));
}

TEST_F(Planes, AreExplainedByTheirHosts) {
  Tap([](SimPacket& packet, size_t plane) { packet.drop = plane == 0; });
  prepare_ = [](Survey& survey) {
    survey.client.explanations = {{0, 0, false, "no route"}, {1, 1, false, "only a guess"}};
    survey.server.explanations = {{0, 0, true, "a filter"}, {2, 2, true, "ARP"}};
    EXPECT_EQ(DecodeSide(Encode(survey.server)).value(), survey.server);
  };
  EXPECT_THAT(Ping(), ElementsAre("plane 0 is dead", "plane 2 is heard on the wrong interface"));
  EXPECT_THAT(detail(), HasSubstr("On the client, no route. On the server, a filter"));
}

TEST_F(Planes, WhoseAnswersAreLostNameNatAndThePortsToOpen) {
  Tap([](SimPacket& packet, size_t) { packet.drop = packet.from_host == kServerHost; });
  prepare_ = [](Survey& survey) {
    survey.client.provider = "udp";
    survey.client.ports[0].endpoint.host = ParseIpAddress("10.0.1.2").value();
    survey.server.explanations = {{0, 0, false, "no route"}, {1, 1, false, "no route"}};
    survey.udp_port = 4000;
  };
  ASSERT_EQ(Ping().size(), 3);
  EXPECT_THAT(detail(), testing::ContainsRegex("not from 10.0.1.2.*that NAT.*no route"));
  EXPECT_THAT(outcome_.findings[1].detail,
              testing::ContainsRegex("no route.*NAT.*ports 4000 to 4255"));
  EXPECT_EQ(DecodeSide(Encode(outcome_.survey->server)).value(), outcome_.survey->server);
}

TEST_F(Planes, CarryEchoesWithEachEndsFlowsAndPorts) {
  config_.transport.flows = 8;
  config_.transport.receive_flows = 32;
  std::set<std::tuple<bool, int, int>> seen;
  Tap([&](SimPacket& packet, size_t) {
    const wire::EchoHeader echo = wire::Pdu(packet.datagram.bytes, {}).AsControl().echo;
    seen.emplace(packet.from_host == kServerHost, echo.flow_count, echo.active_ports);
  });
  Ping();
  EXPECT_THAT(seen, ElementsAre(std::tuple(false, 8, 0b111), std::tuple(true, 32, 0b111)));
}

TEST_F(Planes, AreNotBlamedForAServerThatPauses) {
  SimOptions options = Fabric();
  options.receive_capacity_bytes = 100'000;
  network_ = SimNetwork(options);
  server_pauses_ = [](Duration elapsed) { return elapsed % 170ms > 100ms; };
  EXPECT_THAT(Ping(), IsEmpty());
  for (size_t i = 0; i < 3; ++i) EXPECT_EQ(plane(i).largest_pdu, 9000);
}

TEST_F(Planes, FollowTheWiring) {
  SimOptions options = Fabric();
  options.joined_planes = true;
  network_ = SimNetwork(options);
  ASSERT_TRUE(ApplySetting("wiring", "0:0-1,2:1", config_).ok());
  Tap([](SimPacket& packet, size_t plane) { packet.drop = plane == 2; });
  EXPECT_THAT(Ping(), ElementsAre("plane 2:1 is dead"));
  EXPECT_EQ(outcome_.survey->planes.size(), 3);
}

TEST_F(Planes, ThatAreLongNeedNoProfileEither) {
  SimOptions options = Fabric();
  options.delay = 200ms;
  plan_.timeout = Plan().timeout;
  network_ = SimNetwork(options);
  EXPECT_THAT(Ping(), IsEmpty());
  EXPECT_EQ(plane(2).received, 200);
  EXPECT_EQ(plane(2).largest_pdu, 9000);
  EXPECT_NEAR(outcome_.distance.value().km, 40'000, 15);
  EXPECT_THAT(TableReport(outcome_), HasSubstr("The default settings suit that"));

  config_.profiles["site"] = {.prefixes = {"::/0"}};
  outcome_.distance = JudgeDistance(*outcome_.survey, config_);
  EXPECT_THAT(TableReport(outcome_), HasSubstr("Your profile site applies"));
}

TEST(PingSide, SurvivesEncodingAndIsRefusedIfCutShort) {
  const Side side = {"udp",
                     7,
                     1024,
                     1 << 20,
                     {{.error = "eth0 is down"}, {{{1}, 2766}, 1472, false, 25'000, {3, 4}}}};
  const std::string text = Encode(side);
  EXPECT_EQ(DecodeSide(text).value(), side);
  for (size_t size = 0; size < text.size(); ++size) {
    EXPECT_FALSE(DecodeSide(text.substr(0, size)).ok()) << size;
  }
}

}  // namespace
}  // namespace metaroce::ping
