// A peer whose process has ended, and one that is only silent.

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "providers/wrappers/wrapper.h"
#include "tests/support/waiting.h"
#include "tests/support/writes.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using enum CompletionStatus;

// Simulates ICMP: a datagram on one of the `closed` planes is lost, and its UDP port reported
// closed.
class Refusals : public ProviderWrapper {
 public:
  explicit Refusals(std::unique_ptr<Provider> inner) : ProviderWrapper(std::move(inner)) {
    const_cast<ProviderInfo&>(info()).reports_closed_ports = true;
  }

  void Send(Time now, std::span<const Datagram> datagrams) override {
    for (const Datagram& datagram : datagrams) {
      ++sent;
      if ((closed >> datagram.route.plane & 1) != 0) {
        reported.push_back(datagram.route.peer);
      } else {
        inner().Send(now, {&datagram, 1});
      }
    }
  }
  std::span<const Datagram> Receive(Time now) override { return inner().Receive(now); }
  std::span<const Endpoint> TakeClosedPorts() override {
    return taken_ = std::exchange(reported, {});
  }

  uint16_t closed = 0;
  size_t sent = 0;
  std::vector<Endpoint> reported;

 private:
  std::vector<Endpoint> taken_;
};

class PeerWatchTest : public testing::Test {
 protected:
  explicit PeerWatchTest(Duration delay = SimOptions().delay)
      : network({.planes = 4, .delay = delay}) {}

  Device OpenOurs() {
    auto provider = std::make_unique<Refusals>(network.AddHost());
    icmp = provider.get();
    return Device::Open(UnderTest(Config{.progress = Progress::kManual}),
                        {.provider = std::move(provider),
                         .clock = [this] { return network.now(); },
                         .seed = 1})
        .value();
  }

  void RunFor(Duration duration) {
    for (const Time end = network.now() + duration; network.now() < end; network.RunFor(5ms)) {
      ours.Collect();
      ours.device.Progress();
    }
  }
  void EndPeer(uint16_t planes = 0xf) {
    network.SetPaused(0, true);
    icmp->closed = planes;
  }

  SimNetwork network;
  Host peer{network.AddDevice().value()};
  Refusals* icmp = nullptr;
  Host ours{OpenOurs()};
};

class FarPeerWatchTest : public PeerWatchTest {
 protected:
  FarPeerWatchTest() : PeerWatchTest(/*delay=*/1s) {}
};

TEST_F(FarPeerWatchTest, WaitsForTheAnswersOfThePlanesThatAreNotClosed) {
  Connect(ours.qp, peer.qp);
  ASSERT_OK(ours.qp.Receive({}));
  RunFor(5s);
  ASSERT_OK(network.ChangeLinks({}, {.silent = true}));
  RunFor(3s);
  ASSERT_OK(network.ChangeLinks({}, {.silent = false}));
  icmp->closed = 0b0100;
  RunFor(6s);
  EXPECT_THAT(ours.done, testing::IsEmpty());
}

TEST_F(PeerWatchTest, TellsASideThatOnlyReceivesWithinTwoSecondsThoughOnePlaneAloneSaysSo) {
  Connect(ours.qp, peer.qp);
  ASSERT_OK(ours.qp.Receive({}));
  RunFor(3s);
  EndPeer(0b0100);
  RunFor(1700ms);
  ASSERT_THAT(ours.done, ElementsAre(Ended(0, kFlushed)));
  EXPECT_THAT(CauseOf(ours.done[0]), HasSubstr("its process has ended"));
  const AsyncEvent event = ours.device.PollEvent().value();
  EXPECT_EQ(event.kind, EventKind::kQueuePairError);
  EXPECT_EQ(event.status, kPeerUnreachable);
}

TEST_F(PeerWatchTest, WithoutWatchPeerTellsOnlyASideThatAsks) {
  ours.qp =
      ours.domain.CreateQueuePair(ours.cq, {.transport = TransportConfig{.watch_peer = false}})
          .value();
  Connect(ours.qp, peer.qp);
  ASSERT_OK(ours.qp.Receive({}, {.id = 1}));
  RunFor(1s);
  EndPeer();
  icmp->sent = 0;
  RunFor(10s);
  EXPECT_EQ(icmp->sent, 0U);
  ASSERT_OK(ours.qp.Send({}, {.id = 2}));
  RunFor(1s);
  EXPECT_THAT(ours.done, ElementsAre(Ended(2, kPeerUnreachable), Ended(1, kFlushed)));
}

TEST_F(PeerWatchTest, CostsTheSameForAnyNumberOfQps) {
  std::vector<QueuePair> qps;
  for (int i = 0; i < 100; ++i) {
    qps.push_back(ours.domain.CreateQueuePair(ours.cq).value());
    qps.push_back(peer.domain.CreateQueuePair(peer.cq).value());
    Connect(qps[qps.size() - 2], qps.back());
  }
  RunFor(1s);
  icmp->sent = 0;
  RunFor(10s);
  EXPECT_NEAR(icmp->sent, 25, 1);
  EXPECT_EQ(peer.device.counters().unknown_qp, 0U);
}

TEST_F(PeerWatchTest, IsMisledNeitherByAFirewallNorByAnOldReportWhileThePeerIsStopped) {
  icmp->reported = peer.device.endpoints();
  network.SetPaused(0, true);
  Connect(ours.qp, peer.qp);
  RunFor(3s);
  network.SetPaused(0, false);
  RunFor(1s);
  icmp->closed = 0b0001;
  RunFor(3s);
  network.SetPaused(0, true);
  RunFor(60s);
  EXPECT_OK(ours.qp.error());
}

TEST(PeerWatch, NoticesOverUdpThatTheDeviceHasClosedOrThatAnotherHasItsPort) {
  for (const bool restarts : {false, true}) {
    Host ours(Device::Open().value());
    std::optional<Host> peer(Device::Open().value());
    Connect(ours.qp, peer->qp);
    ASSERT_OK(ours.qp.Receive({}));
    peer.reset();
    if (restarts) peer.emplace(Device::Open().value());
    EXPECT_THAT(CauseOf(ours.cq.Wait(kForever).value()), HasSubstr("its process has ended"));
  }
}

TEST(PeerWatch, NoticesARestartWithoutIcmpOnceItSendsThoughAPlaneIsDead) {
  for (const bool dead_plane : {false, true}) {
    SimNetwork network({.planes = 2});
    Host ours(network.AddDevice().value());
    std::optional<Host> peer(network.AddDevice().value());
    Connect(ours.qp, peer->qp);
    if (dead_plane) {
      ASSERT_OK(network.ChangeLinks({.plane = 1}, {.silent = true}));
      ASSERT_OK(peer->qp.Receive({}));
      ASSERT_OK(ours.qp.Send({}, {.signalled = false}));
      network.RunFor(1s);
    }
    peer.reset();
    peer.emplace(network.ReopenDevice(1).value());
    ASSERT_OK(ours.qp.Send({}, {.id = 1}));
    ASSERT_TRUE(network.RunUntil([&] { return ours.Collect() == 1; }, 2s));
    EXPECT_THAT(ours.done, ElementsAre(Ended(1, kPeerUnreachable)));
  }
}

TEST(Silence, OfARequesterFailsNoVerbsQpThatOnlyAnswersIt) {
  SimPair pair({.config = {.transport = {.timeout = 4s, .watch_peer = false}}});
  const Memory source(pair.b.domain, Pattern(1 << 16, 1));
  const Memory into(pair.a.domain, 1 << 16);
  ASSERT_OK(pair.a.qp.Read(into.region, source.region.remote()));
  pair.network.RunFor(8us);
  pair.network.SetPaused(0, true);
  pair.network.RunFor(60s);
  EXPECT_OK(pair.b.qp.error());
  pair.network.SetPaused(0, false);
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_TRUE(into.bytes == source.bytes);
}

TEST(Silence, OfOurOwnDoesNotCountAsThePeerNotBeingReady) {
  SimPair pair({.config = {.transport = {.hrnr_timeout = 1s}}, .connect = false});
  ASSERT_OK(pair.a.qp.Connect(pair.b.qp.address()));
  ASSERT_OK(pair.a.qp.Send({}));
  pair.network.RunFor(100us);
  pair.network.SetPaused(0, true);
  pair.network.RunFor(10s);
  pair.network.SetPaused(0, false);
  pair.network.RunFor(100ms);
  ASSERT_OK(pair.b.qp.Receive({}));
  ASSERT_OK(pair.b.qp.Connect(pair.a.qp.address()));
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(0)));
}

TEST(Silence, OfAMinuteFailsNothingByDefault) {
  for (const bool outage : {false, true}) {
    SimPair pair({.network = {.planes = 4}});
    const auto silence = [&](bool silent) {
      EXPECT_OK(pair.network.ChangeLinks({}, {.silent = silent && outage}));
      pair.network.SetPaused(1, silent && !outage);
    };
    Memory source(pair.a.domain, Pattern(1 << 20, 1));
    Memory target(pair.b.domain, 1 << 20);
    Memory back(pair.a.domain, 1 << 20);
    ASSERT_OK(pair.a.qp.Write(source.region, target.region.remote()));
    ASSERT_OK(pair.a.qp.Read(back.region, target.region.remote(), {.fence = true}));
    pair.network.RunFor(20us);
    silence(true);
    EXPECT_FALSE(pair.Finish(2, 0, 65s));
    silence(false);
    ASSERT_TRUE(pair.Finish(2, 0, 1s));
    EXPECT_THAT(pair.a.done, testing::Each(Succeeded(0)));
    EXPECT_TRUE(back.bytes == source.bytes);
  }
}

}  // namespace
}  // namespace metaroce::test
