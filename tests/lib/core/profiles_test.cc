#include <arpa/inet.h>

#include <chrono>
#include <set>
#include <string>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::SizeIs;
using enum absl::StatusCode;

constexpr size_t kBytes = 1 << 20;

// What a host put on the wire.
struct Sent {
  std::set<int> data_dscps;
  std::set<int> ack_dscps;
  std::set<int> flows;
};

// Hosts 0 and 1 are the peers, and the profile "far" holds the second plane of host 1.
class Profiles : public testing::Test {
 protected:
  Profiles() {
    char host[INET6_ADDRSTRLEN] = {};
    inet_ntop(AF_INET6, far().qp.address().planes[1].host.data(), host, sizeof(host));
    config_.profiles["far"] = {
        .prefixes = {host}, .settings = {{"data_dscp", "10"}, {"ack_dscp", "46"}, {"flows", "3"}}};
    config_.profiles["bulk"].settings = {{"data_dscp", "8"}};
  }

  Host& near() { return peers_.a; }
  Host& far() { return peers_.b; }
  Host Open(const QueuePairOptions& options = {}) {
    return Host(peers_.network.AddDevice(config_).value(), options);
  }

  // Connects, and writes in both directions.
  Sent Exchange(Host& host, Host& peer) {
    Connect(host.qp, peer.qp);
    Memory ours(host.domain, kBytes);
    Memory theirs(peer.domain, kBytes);
    peers_.seen.clear();
    peers_.Watch();
    host.done.clear();
    EXPECT_OK(host.qp.Write(ours.region, theirs.region.remote()));
    EXPECT_OK(peer.qp.Write(theirs.region, ours.region.remote()));
    EXPECT_TRUE(peers_.network.RunUntil([&] { return host.Collect() + peer.Collect() == 2; }, 1s));
    EXPECT_THAT(host.done, ElementsAre(Succeeded(0)));
    Sent sent;
    for (const Seen& seen : peers_.seen) {
      if (seen.from_host < 2) continue;
      if (seen.is_ack()) sent.ack_dscps.insert(seen.route.traffic_class >> 2);
      if (!seen.is_data()) continue;
      sent.data_dscps.insert(seen.route.traffic_class >> 2);
      sent.flows.insert(seen.data.base.flow);
    }
    return sent;
  }

  SimPair peers_{{.network = {.planes = 2}, .connect = false}};
  Config config_ = {.transport = {.data_dscp = 26, .ack_dscp = 48, .flows = 2}};
};

TEST_F(Profiles, ShowOnTheWireAndAreChosenAnewAfterAReset) {
  Host host = Open();
  EXPECT_EQ(host.qp.profile(), "");
  Sent sent = Exchange(host, far());
  EXPECT_EQ(host.qp.profile(), "far");
  EXPECT_THAT(sent.data_dscps, ElementsAre(10));
  EXPECT_THAT(sent.ack_dscps, ElementsAre(46));
  EXPECT_THAT(sent.flows, SizeIs(3));

  ASSERT_OK(host.qp.Reset());
  EXPECT_EQ(host.qp.profile(), "");
  sent = Exchange(host, near());
  EXPECT_TRUE(host.qp.config() == config_.transport);
  EXPECT_THAT(sent.data_dscps, ElementsAre(26));
  EXPECT_THAT(sent.ack_dscps, ElementsAre(48));
  EXPECT_THAT(sent.flows, SizeIs(2));
}

TEST_F(Profiles, ThatAreNamedBeatPrefixesAndOutlastAReset) {
  Host host = Open({.profile = "bulk"});
  EXPECT_EQ(host.qp.config().data_dscp, 8U);
  ASSERT_OK(host.qp.Reset());
  const Sent sent = Exchange(host, far());
  EXPECT_EQ(host.qp.profile(), "bulk");
  EXPECT_THAT(sent.data_dscps, ElementsAre(8));
  EXPECT_THAT(sent.ack_dscps, ElementsAre(48));
}

TEST_F(Profiles, AreChosenByTheHostsOfAContactAndBeatItsDscp) {
  const Address peer = far().qp.address();
  for (const uint8_t plane : {0, 1}) {
    Host host = Open();
    ASSERT_OK(host.qp.Discover(
        {.paths = {{plane, peer.planes[plane].host}}, .qp_number = peer.qp_number, .dscp = 5}));
    EXPECT_EQ(host.qp.profile(), plane == 1 ? "far" : "");
    EXPECT_EQ(host.qp.config().data_dscp, plane == 1 ? 10 : 5);
  }
}

TEST_F(Profiles, CanBeDeclined) {
  Host host = Open({.profile = ""});
  EXPECT_THAT(Exchange(host, far()).data_dscps, ElementsAre(26));
  EXPECT_EQ(host.qp.profile(), "");
}

TEST_F(Profiles, LieOverAQueuePairsOwnSettings) {
  Host host = Open({.transport = TransportConfig{.mtu = 1024, .data_dscp = 1, .timeout = 9s}});
  EXPECT_THAT(Exchange(host, far()).data_dscps, ElementsAre(10));
  EXPECT_EQ(host.qp.mtu(), 1024U);
  EXPECT_TRUE(
      host.qp.config() ==
      (TransportConfig{.mtu = 1024, .data_dscp = 10, .ack_dscp = 46, .flows = 3, .timeout = 9s}));
}

TEST_F(Profiles, StayAsTheyWereIfConnectFails) {
  Host host = Open();
  ASSERT_OK(host.qp.Connect(near().qp.address()));
  EXPECT_THAT(host.qp.Connect(far().qp.address()), IsError(kFailedPrecondition, "already"));
  EXPECT_EQ(host.qp.profile(), "");
}

TEST_F(Profiles, ThatClashWithAQueuePairsSettingsFailTheCallThatSelectsThem) {
  const TransportConfig own = {.qwnd_min = 4, .fwnd_max = 1};
  const auto clash = IsError(kInvalidArgument, "profile far: qwnd_min (4) must not exceed flows");
  Host host = Open({.transport = own});
  EXPECT_THAT(host.domain.CreateQueuePair(host.cq, {.transport = own, .profile = "far"}).status(),
              clash);
  EXPECT_THAT(host.qp.Connect(far().qp.address()), clash);
  EXPECT_OK(host.qp.Connect(near().qp.address()));
}

TEST_F(Profiles, AreCheckedByNameAndWhenTheDeviceOpens) {
  Host host = Open();
  EXPECT_THAT(host.domain.CreateQueuePair(host.cq, {.profile = "blk"}).status(),
              IsError(kInvalidArgument, "did you mean bulk?"));
  EXPECT_THAT(host.qp.CreateTag(1, host.cq, {.profile = "bulk"}).status(),
              IsError(kInvalidArgument, "a tag shares"));
  config_.profiles["bulk"].settings = {{"min_rto", "1s"}, {"max_rto", "10ms"}};
  EXPECT_THAT(peers_.network.AddDevice(config_).status(),
              IsError(kInvalidArgument, "profile bulk: min_rto (1s)"));
}

}  // namespace
}  // namespace metaroce::test
