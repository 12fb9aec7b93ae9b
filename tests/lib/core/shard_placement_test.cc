// Which shard a queue gets, and what a device with several looks like from outside.

#include <sched.h>

#include <algorithm>
#include <set>
#include <string>

#include "base/net/ip_address.h"
#include "base/net/socket.h"
#include "sharded_device.h"
#include "tests/support/stat.h"

namespace metaroce::test {
namespace {

using testing::HasSubstr;

uint32_t FirstUdpPort(const ShardedDevice& host) { return host.device.endpoints()[0].port; }

TEST(ShardPlacement, AProgramThatUsesOneShardNumberHasOneShard) {
  ShardedDevice host;
  CompletionQueue one = host.Cq(3);
  CompletionQueue two = host.Cq(3);
  EXPECT_EQ(UdpPortOf(host.Qp(one)), FirstUdpPort(host));
  EXPECT_EQ(UdpPortOf(host.Qp(two)), FirstUdpPort(host));
  EXPECT_THAT(AnswerTo(StatSockets().at(0), "planes\n"), HasSubstr("\tshards=1\t"));
}

TEST(ShardPlacement, NumbersBelowTheLimitHaveShardsOfTheirOwnAndLargerOnesWrap) {
  ShardedDevice host({.threads = 3});
  ASSERT_EQ(host.device.max_shards(), 3U);
  std::vector<uint32_t> ports;
  for (uint32_t number = 0; number < 6; ++number) {
    CompletionQueue cq = host.Cq(number);
    const QueuePair qp = host.Qp(cq);
    ports.push_back(UdpPortOf(qp));
    EXPECT_EQ(qp.number() >> 16, ports.back() - kDefaultPort);
  }
  EXPECT_EQ(std::set(ports.begin(), ports.end()).size(), 3U);
  EXPECT_TRUE(std::equal(ports.begin(), ports.begin() + 3, ports.begin() + 3));
  EXPECT_GE(std::min(ports[1], ports[2]), kDefaultPort + 128U) << "the lower half is for devices";
}

TEST(ShardPlacement, ByDefaultThereMayBeOneForEachCore) {
  cpu_set_t cores;
  ASSERT_EQ(sched_getaffinity(0, sizeof(cores), &cores), 0);
  EXPECT_EQ(Device::Open().value().max_shards(), std::min(CPU_COUNT(&cores), 16));
}

TEST(ShardPlacement, ByDefaultEachSendQueueGetsAShardAndItsReceiveQueuesFollow) {
  ShardedDevice host;
  CompletionQueue receives = host.Cq();
  CompletionQueue sends = host.Cq();
  SharedReceiveQueue shared = host.domain.CreateSharedReceiveQueue().value();
  const QueuePair first = host.Qp(sends, {.receive_cq = &receives, .shared_receives = &shared});
  EXPECT_EQ(UdpPortOf(first), FirstUdpPort(host));

  CompletionQueue with_receives = host.Cq();
  CompletionQueue with_shared = host.Cq();
  CompletionQueue alone = host.Cq();
  EXPECT_EQ(UdpPortOf(host.Qp(with_receives, {.receive_cq = &receives})), UdpPortOf(first));
  EXPECT_EQ(UdpPortOf(host.Qp(with_shared, {.shared_receives = &shared})), UdpPortOf(first));
  EXPECT_NE(UdpPortOf(host.Qp(alone)), UdpPortOf(first));
}

TEST(ShardPlacement, QueuesThatComeAndGoOneAtATimeStayOnOneShard) {
  ShardedDevice host;
  for (int i = 0; i < 3; ++i) {
    CompletionQueue cq = host.Cq();
    EXPECT_EQ(UdpPortOf(host.Qp(cq)), FirstUdpPort(host));
  }
}

TEST(ShardPlacement, NothingSpreadsUnderManualProgressOrWithTheProgramsOwnControllers) {
  ShardedDevice manual({.progress = Progress::kManual});
  ShardedDevice controlled({}, {.controllers = {{"own", [] { return nullptr; }}}});
  for (ShardedDevice* host : {&manual, &controlled}) {
    CompletionQueue one = host->Cq();
    CompletionQueue two = host->Cq();
    const QueuePair first = host->Qp(one);
    EXPECT_EQ(UdpPortOf(host->Qp(two)), UdpPortOf(first));
  }
}

TEST(ShardPlacement, AQueuePairThatTakesOverANumberGoesToThatNumbersShard) {
  ShardedDevice host;
  CompletionQueue one = host.Cq(0);
  CompletionQueue two = host.Cq(1);
  const uint32_t number = host.Qp(two).number();
  QueuePair heir = host.Qp(one, {.number = number});
  EXPECT_EQ(heir.number(), number);

  QueuePair peer = host.Qp(two);
  Connect(heir, peer);
  ASSERT_OK(heir.Write({}, {}, {.id = 7}));
  EXPECT_THAT(Next(one), Succeeded(7));
}

TEST(ShardPlacement, ADeviceThatFindsNoFurtherUdpPortWorksWithTheShardItHas) {
  constexpr uint32_t kFirst = 21000;
  std::vector<UniqueFd> taken;
  for (uint32_t port = kFirst + 128; port < kFirst + 256; ++port) {
    taken.push_back(OpenUdpSocket(/*ipv4=*/true).value());
    Bind(taken.back(), {kLoopbackIpv4, port}, 0);
  }
  ShardedDevice host({.udp_port = kFirst});
  const Memory source(host.domain, Pattern(100, 1));
  const Memory target(host.domain, 100);
  Loop one(host, 0);
  Loop two(host, 1);
  EXPECT_EQ(UdpPortOf(two.from), FirstUdpPort(host));
  EXPECT_EQ(two.Write(source, target.region.remote()), CompletionStatus::kSuccess);
  EXPECT_EQ(target.bytes, source.bytes);
}

TEST(OneDevice, CountersAndStatCoverEveryShard) {
  ShardedDevice host;
  const Memory source(host.domain, Pattern(100, 1));
  const Memory target(host.domain, 100);
  Loop one(host, 0);
  Loop two(host, 1);
  uint64_t of_queue_pairs = 0;
  for (Loop* loop : {&one, &two}) {
    ASSERT_EQ(loop->Write(source, target.region.remote()), CompletionStatus::kSuccess);
    of_queue_pairs += loop->to.counters().data_packets_received;
  }
  EXPECT_GE(of_queue_pairs, 2U);
  EXPECT_GE(host.device.counters().data_packets_received, of_queue_pairs);

  ASSERT_EQ(StatSockets().size(), 1U);
  const std::string answer = AnswerTo(StatSockets()[0], "stat\n");
  EXPECT_THAT(answer, HasSubstr("\tshards=2\t"));
  for (const Loop* loop : {&one, &two}) {
    EXPECT_THAT(answer, HasSubstr("\tqp=" + std::to_string(loop->from.number()) + "\t"));
  }
}

TEST(OneDevice, DrainingAPlaneAppliesToEveryShardAndToThoseMadeLater) {
  ShardedDevice host({.planes = {"2"}});
  const Memory source(host.domain, Pattern(1 << 20, 1));
  const Memory target(host.domain, 1 << 20);
  Loop first(host, 0);
  Loop before(host, 1);
  ASSERT_OK(host.device.Drain(1));
  Loop after(host, 2);
  for (Loop* loop : {&first, &before, &after}) {
    ASSERT_EQ(loop->Write(source, target.region.remote()), CompletionStatus::kSuccess);
    EXPECT_EQ(loop->from.send_state().planes, 0b01);
  }
  EXPECT_THAT(host.device.Drain(0), IsError(absl::StatusCode::kFailedPrecondition, "no other"));

  ASSERT_OK(host.device.Restore(1));
  EXPECT_TRUE(Eventually([&] {
    after.Write(source, target.region.remote());
    return after.from.send_state().planes == 0b11;
  }));
}

// As another implementation does, which knows one UDP port.
TEST(OneDevice, APeerThatSendsToTheFirstShardReachesAQueuePairOnAnother) {
  ShardedDevice host;
  ShardedDevice peer;
  const CompletionQueue unused = host.Cq(0);
  CompletionQueue cq = host.Cq(1);
  CompletionQueue peer_cq = peer.Cq();
  QueuePair ours = host.Qp(cq);
  QueuePair theirs = peer.Qp(peer_cq);
  ASSERT_NE(UdpPortOf(ours), FirstUdpPort(host));
  Address address = ours.address();
  address.planes = host.device.endpoints();
  address.device = 0;
  ASSERT_OK(theirs.Connect(address));
  ASSERT_OK(ours.Connect(theirs.address()));

  const Memory source(peer.domain, Pattern(1 << 20, 1));
  const Memory target(host.domain, 1 << 20);
  const Memory echo(peer.domain, 1 << 20);
  ASSERT_OK(theirs.Write(source.region, target.region.remote(), {.id = 1}));
  ASSERT_THAT(Next(peer_cq), Succeeded(1));
  ASSERT_OK(ours.Write(target.region, echo.region.remote(), {.id = 2}));
  ASSERT_THAT(Next(cq), Succeeded(2));
  peer.device.counters();  // Takes the shard's lock, after the thread that stored the bytes.
  EXPECT_EQ(echo.bytes, source.bytes);
}

}  // namespace
}  // namespace metaroce::test
