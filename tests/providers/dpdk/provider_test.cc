// Both ends are in this process, joined by memif.

#include <gmock/gmock.h>
#include <rte_eal.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "metaroce/metaroce.h"
#include "providers/dpdk/dpdk_provider.h"
#include "providers/dpdk/pool.h"
#include "providers/dpdk/slots.h"
#include "tests/providers/contract.h"
#include "tests/support/key_file.h"
#include "tests/support/waiting.h"

namespace metaroce::testing {
namespace {

using std::chrono::steady_clock;
using test::Eventually;
using ::testing::HasSubstr;

constexpr size_t kLinks = 2;

// End 1 is the server, and must be opened first. A server's port keeps the queues that it first
// had, so the links for several `threads` are others.
Config MemifEnd(int end, Encapsulation encapsulation = Encapsulation::kUdp, bool ipv6 = false,
                uint32_t threads = 0) {
  Config config = {.provider = "dpdk",
                   .module_path = METAROCE_MODULE_PATH,
                   .dpdk_args = "--no-huge --no-pci -m 256",
                   .encapsulation = encapsulation};
  config.threads = threads;
  const size_t first = threads == 0 ? 0 : kLinks;
  for (size_t link = first; link < first + kLinks; ++link) {
    const std::string port = absl::StrCat("net_memif", end, link);
    absl::StrAppendFormat(&config.dpdk_args,
                          " --vdev %s,role=%s,socket=metaroce-test-%d-%d,bsize=4352", port,
                          end == 1 ? "server" : "client", getpid(), link);
    config.planes.push_back(ipv6 ? absl::StrFormat("%s=fd00:%d::%d/64", port, link, end)
                                 : absl::StrFormat("%s=10.0.%d.%d/24", port, link, end));
  }
  return config;
}

std::unique_ptr<Provider> OpenDpdk(const Config& config) {
  return OpenDpdkProvider(config).value();
}

// `other` answers questions meanwhile.
std::vector<Packet> Poll(Provider& receiver, size_t count, Provider* other = nullptr) {
  std::vector<Packet> packets;
  Eventually([&] {
    if (other != nullptr) Drain(*other);
    for (Packet& packet : Drain(receiver)) packets.push_back(std::move(packet));
    return packets.size() >= count;
  });
  return packets;
}

ProviderPair OpenPair(Encapsulation encapsulation = Encapsulation::kUdp, bool ipv6 = false,
                      uint32_t threads = 0) {
  return {OpenDpdk(MemifEnd(1, encapsulation, ipv6, threads)),
          OpenDpdk(MemifEnd(2, encapsulation, ipv6, threads)),
          [](Provider& receiver, size_t count) { return Poll(receiver, count); }};
}

// The contract polls only the receiver, so each end must know the other's MAC address already.
Subject Acquainted(const char* name, Encapsulation encapsulation, bool ipv6, uint8_t class_bits,
                   uint32_t threads = 0) {
  return {name, [=] {
            ProviderPair pair = OpenPair(encapsulation, ipv6, threads);
            pair.class_bits = class_bits;
            for (size_t plane = 0; plane < kLinks; ++plane) {
              Send(*pair.a, MakePackets(1, 64, RouteTo(*pair.b, plane)));
              EXPECT_EQ(Poll(*pair.b, 1, pair.a.get()).size(), 1);
            }
            return pair;
          }};
}

INSTANTIATE_TEST_SUITE_P(
    Dpdk, ProviderContract,
    ::testing::Values(Acquainted("Ipv4", Encapsulation::kUdp, false, 0xff),
                      Acquainted("Ipv6", Encapsulation::kUdp, true, 0xff),
                      Acquainted("ThreeQueues", Encapsulation::kUdp, false, 0xff, 3),
                      Acquainted("Esun", Encapsulation::kEsun, false, 0xe3),
                      Acquainted("Ethernet", Encapsulation::kEthernet, false, 0)),
    SubjectName);

TEST(DpdkProvider, QueuesTheLatestPacketsUntilTheNeighbourAnswers) {
  const ProviderPair pair = OpenPair();
  const auto sent = MakePackets(300, 64, RouteTo(*pair.b));
  Send(*pair.a, sent);
  EXPECT_EQ(IdsOf(Poll(*pair.b, 256, pair.a.get())), IdsOf(std::span(sent).last(256)));
  EXPECT_EQ(CountersOf(*pair.a).send_drops, 44);
}

TEST(DpdkProvider, GivesUpOnANeighbourThatNeverAnswers) {
  const ProviderPair pair = OpenPair();
  Route route = RouteTo(*pair.b);
  route.peer.host.back() = 9;
  Send(*pair.a, MakePackets(3, 64, route));
  EXPECT_TRUE(Drain(*pair.b).empty());
  Drain(*pair.a, Time() + std::chrono::milliseconds(500));
  EXPECT_EQ(CountersOf(*pair.a).send_drops, 0);
  Drain(*pair.a, Time() + std::chrono::seconds(2));
  EXPECT_EQ(CountersOf(*pair.a).send_drops, 3);
}

// memif's ring and the transmit queue each hold 1024 frames.
TEST(DpdkProvider, HoldsBackInOrderWhatAFullRingRefusesAndDropsOnlyTheExcess) {
  const ProviderPair pair = OpenPair(Encapsulation::kEsun);
  const auto sent = MakePackets(2100, 64, RouteTo(*pair.b));
  EXPECT_EQ(pair.a->deadline(), kNever);
  Send(*pair.a, sent);
  EXPECT_LT(pair.a->deadline(), Time(std::chrono::milliseconds(1)));
  EXPECT_EQ(CountersOf(*pair.a).send_drops, 52);
  EXPECT_EQ(IdsOf(Poll(*pair.b, 2048, pair.a.get())), IdsOf(std::span(sent).first(2048)));
  EXPECT_EQ(pair.a->deadline(), kNever);
}

TEST(DpdkProvider, GivesUpOnARingThatStaysFull) {
  const ProviderPair pair = OpenPair(Encapsulation::kEsun);
  Send(*pair.a, MakePackets(1030, 64, RouteTo(*pair.b)));
  Drain(*pair.a, Time(std::chrono::milliseconds(50)));
  EXPECT_EQ(CountersOf(*pair.a).send_drops, 0);
  Drain(*pair.a, Time(std::chrono::seconds(1)));
  EXPECT_EQ(CountersOf(*pair.a).send_drops, 6);
  EXPECT_EQ(pair.a->deadline(), kNever);
}

TEST(DpdkProvider, FindsTheNextHopOfEachPeerInABurst) {
  const ProviderPair pair = OpenPair();
  Send(*pair.a, MakePackets(1, 64, RouteTo(*pair.b)));
  ASSERT_EQ(Poll(*pair.b, 1, pair.a.get()).size(), 1);

  auto burst = MakePackets(4, 64, RouteTo(*pair.b));
  burst[1].route.peer.host.back() = 9;
  burst[2].route = RouteTo(*pair.a);
  Send(*pair.a, burst);
  EXPECT_EQ(Poll(*pair.b, 2).size(), 2);
  EXPECT_EQ(Poll(*pair.a, 1).size(), 1);
  Drain(*pair.a, Time() + std::chrono::seconds(2));
  EXPECT_EQ(CountersOf(*pair.a).send_drops, 1);
}

TEST(DpdkProvider, SendsFromTheOutboxWithoutACopy) {
  const ProviderPair pair = OpenPair();
  const std::byte* const slot = pair.a->outbox().next();
  Send(*pair.a, MakePackets(1, 64, RouteTo(*pair.a)));
  const std::span<const Datagram> burst = pair.a->Receive({});
  ASSERT_EQ(burst.size(), 1);
  EXPECT_EQ(burst[0].bytes.data(), slot);
  EXPECT_NE(pair.a->outbox().next(), slot);
}

TEST(DpdkProvider, SendsByCopyWhileThePoolIsEmptyAndRecovers) {
  const auto provider = OpenDpdk(MemifEnd(1));
  rte_mempool* const pool =
      dpdk::FindOrMakePool("empty", dpdk::Slots::kCount, 512, SOCKET_ID_ANY).value();
  {
    dpdk::Slots slots(pool, 42);
    std::byte* const own = slots.starts()[0];
    rte_mbuf* const kept = slots.Take({own, 64});
    ASSERT_NE(kept, nullptr);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(own - 42) % RTE_CACHE_LINE_SIZE, 0);
    slots.Refill();
    EXPECT_FALSE(slots.filled());
    const std::span<std::byte> plain = {slots.starts()[0], 512 - 42};
    ASSERT_NE(plain.data(), own) << "a port may still be reading it";
    std::ranges::fill(plain, std::byte{7});
    EXPECT_EQ(slots.Take(plain), nullptr);

    rte_pktmbuf_free(kept);
    rte_mbuf* const copy = slots.Take(plain);
    ASSERT_NE(copy, nullptr);
    EXPECT_TRUE(std::ranges::equal(dpdk::BytesOf(copy), plain));
    rte_pktmbuf_free(copy);
    slots.Refill();
    EXPECT_TRUE(slots.filled());
  }
  EXPECT_EQ(rte_mempool_in_use_count(pool), 0);
}

TEST(DpdkProvider, AsksForAGatewayToAnotherSubnet) {
  const auto provider = OpenDpdk(MemifEnd(1));
  EXPECT_THAT(provider->CheckPeer(0, provider->info().planes[1]).ToString(), HasSubstr("@GATEWAY"));
}

TEST(DpdkProvider, LendsAPortToOneDeviceAtATime) {
  auto first = OpenDpdk(MemifEnd(1));
  EXPECT_THAT(OpenDpdkProvider(MemifEnd(1)).status().ToString(), HasSubstr("in use"));
  first.reset();
  EXPECT_EQ(OpenDpdkProvider(MemifEnd(1)).status(), absl::OkStatus());
}

TEST(DpdkProvider, FollowsAPeerThatComesAndGoesWhileItIsPolled) {
  const auto server = OpenDpdk(MemifEnd(1));
  std::atomic<bool> done = false;
  std::atomic<int> up = 0;
  std::thread poller([&] {
    while (!done) {
      server->Receive(steady_clock::now());
      up = server->ports().up & 0b11;
    }
  });
  for (int round = 0; round < 8; ++round) {
    auto client = OpenDpdk(MemifEnd(2));
    EXPECT_TRUE(Eventually([&] { return up == 0b11; }));
    EXPECT_EQ(client->ports().mbps[0], 0) << "memif's rate is invented";
    client.reset();
    EXPECT_TRUE(Eventually([&] { return up == 0; }));
  }
  done = true;
  poller.join();
}

TEST(DpdkProvider, HasAShardForEachQueueAndNoMore) {
  EXPECT_EQ(OpenDpdk(MemifEnd(1))->info().max_shards, 1);
  const auto first = OpenDpdk(MemifEnd(1, Encapsulation::kUdp, false, 3));
  const auto second = first->OpenShard().value();
  const auto third = first->OpenShard().value();
  EXPECT_EQ(third->info().planes[0].port, kDefaultPort + 2);
  EXPECT_THAT(first->OpenShard().status().ToString(), HasSubstr("no more queues"));
}

TEST(DpdkProvider, HasOneShardOnAPortThatCannotSteer) {
  const Config config = {.provider = "dpdk",
                         .planes = {"net_null0=10.0.9.1/24"},
                         .dpdk_args = "--no-huge --no-pci -m 256 --vdev net_null0,no-rx=1"};
  Config two = config;
  two.threads = 2;
  const auto provider = OpenDpdkProvider(two);
  if (!provider.ok() && !OpenDpdkProvider(config).ok()) GTEST_SKIP() << "net_null is not installed";
  ASSERT_EQ(provider.status(), absl::OkStatus());
  EXPECT_EQ((*provider)->info().max_shards, 1);
  EXPECT_EQ((*provider)->ports().up & 1, 1);
}

// A process starts the EAL once, so each of these needs one of its own.
void ExpectInNewProcess(const std::function<bool()>& holds) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::_Exit(holds() ? 0 : 1), ::testing::ExitedWithCode(0), "");
}

TEST(DpdkEal, LeavesTheCallersCpusAndSignalsAloneAndNoFiles) {
  ExpectInNewProcess([] {
    cpu_set_t before;
    cpu_set_t after;
    sched_getaffinity(0, sizeof(before), &before);
    Config config = MemifEnd(1);
    absl::StrAppend(&config.dpdk_args, " --lcores=0@", sched_getcpu());
    const auto provider = OpenDpdk(config);
    sched_getaffinity(0, sizeof(after), &after);

    // It would end the process if one of the EAL's threads could take it.
    sigset_t signals;
    sigset_t blocked;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, &blocked);
    kill(getpid(), SIGUSR1);
    return sigwaitinfo(&signals, nullptr) == SIGUSR1 && sigismember(&blocked, SIGUSR1) == 0 &&
           CPU_EQUAL(&before, &after) && !std::filesystem::exists(rte_eal_get_runtime_dir());
  });
}

TEST(DpdkEal, JoinsOneThatTheProgramStarted) {
  ExpectInNewProcess([] {
    std::vector<std::string> words = {"test",
                                      "--no-huge",
                                      "--no-pci",
                                      "--no-shconf",
                                      "--no-telemetry",
                                      "-m128",
                                      absl::StrCat("--file-prefix=metaroce-test-", getpid())};
    std::vector<char*> argv;
    argv.reserve(words.size());
    for (std::string& word : words) argv.push_back(word.data());
    if (rte_eal_init(static_cast<int>(argv.size()), argv.data()) < 0) return false;
    rmdir(rte_eal_get_runtime_dir());
    const ProviderPair pair = OpenPair();
    Send(*pair.a, MakePackets(1, 64, RouteTo(*pair.b)));
    return Poll(*pair.b, 1, pair.a.get()).size() == 1;
  });
}

Device OpenLossy(int end, bool ipv6) {
  Config config = MemifEnd(end, Encapsulation::kUdp, ipv6);
  config.faults = {.loss = 0.03, .reorder = 0.1, .duplicate = 0.03, .corrupt = 0.01};
  return Device::Open(config).value();
}

struct LossyHost {
  Device device;
  Bytes bytes;
  ProtectionDomain domain = device.CreateProtectionDomain();
  CompletionQueue cq = device.CreateCompletionQueue().value();
  QueuePair qp = domain.CreateQueuePair(cq).value();
  MemoryRegion region = domain.Register(bytes, Access::kRemoteWrite).value();
};

TEST(DpdkModule, CarriesAWriteThroughLossAndAgainAfterReopening) {
  for (const bool ipv6 : {false, true}) {
    LossyHost a = {OpenLossy(1, ipv6), Pattern(1, 4 << 20)};
    LossyHost b = {OpenLossy(2, ipv6), Bytes(a.bytes.size())};
    ASSERT_EQ(a.qp.Connect(b.qp.address()), absl::OkStatus());
    ASSERT_EQ(b.qp.Connect(a.qp.address()), absl::OkStatus());
    ASSERT_EQ(a.qp.Write(a.region, b.region.remote()), absl::OkStatus());
    ASSERT_EQ(a.cq.Wait().value().cause, absl::OkStatus());
    EXPECT_GT(b.device.counters().crc_errors, 0);
    EXPECT_GT(a.device.counters().retransmissions, 0);
    EXPECT_TRUE(b.bytes == a.bytes);
  }
}

// Three threads each write from one shard of the server to another of the client, and read it back.
void ExpectShardsWork(Device& server, Device& client) {
  ProtectionDomain ours = server.CreateProtectionDomain();
  ProtectionDomain theirs = client.CreateProtectionDomain();
  std::vector<std::jthread> threads;
  threads.reserve(3);
  std::array<uint32_t, 3> udp_ports = {};
  for (uint32_t shard = 0; shard < 3; ++shard) {
    threads.emplace_back([&, shard] {
      Bytes source = Pattern(shard, 2 << 20);
      Bytes target(source.size());
      Bytes copy(source.size());
      const MemoryRegion from = ours.Register(source).value();
      const MemoryRegion back = ours.Register(copy).value();
      const MemoryRegion to =
          theirs.Register(target, Access::kRemoteWrite | Access::kRemoteRead).value();
      CompletionQueue cq = server.CreateCompletionQueue({.shard = shard}).value();
      CompletionQueue peers_cq = client.CreateCompletionQueue({.shard = shard / 2 + 1}).value();
      QueuePair qp = ours.CreateQueuePair(cq).value();
      QueuePair peer = theirs.CreateQueuePair(peers_cq).value();
      udp_ports[shard] = qp.address().planes[0].port - kDefaultPort;
      ASSERT_EQ(qp.Connect(peer.address()), absl::OkStatus());
      ASSERT_EQ(peer.Connect(qp.address()), absl::OkStatus());
      ASSERT_EQ(qp.Write(from, to.remote()), absl::OkStatus());
      ASSERT_EQ(cq.Wait().value().cause, absl::OkStatus());
      ASSERT_EQ(qp.Read(back, to.remote()), absl::OkStatus());
      ASSERT_EQ(cq.Wait().value().cause, absl::OkStatus());
      EXPECT_TRUE(copy == source);
    });
  }
  threads.clear();
  EXPECT_THAT(udp_ports, ::testing::UnorderedElementsAre(0, 1, 2));
}

TEST(DpdkModule, ShardsCarryTrafficAtOnceAlsoToAClientWithFewerQueues) {
  for (const bool ipv6 : {false, true}) {
    Device server = Device::Open(MemifEnd(1, Encapsulation::kUdp, ipv6, 3)).value();
    for (const uint32_t threads : {3, 1, 2}) {
      SCOPED_TRACE(threads);
      Device client = Device::Open(MemifEnd(2, Encapsulation::kUdp, ipv6, threads)).value();
      EXPECT_EQ(client.max_shards(), threads);
      ExpectShardsWork(server, client);
    }
  }
}

TEST(DpdkModule, SoTheyDoUnderPsp) {
  const test::KeyFile key;
  const auto open = [&](int end, uint32_t threads) {
    Config config = MemifEnd(end, Encapsulation::kUdp, /*ipv6=*/true, threads);
    config.psp_key_file = key.path();
    return Device::Open(config).value();
  };
  Device server = open(1, 3);
  Device client = open(2, 1);
  ExpectShardsWork(server, client);
}

}  // namespace
}  // namespace metaroce::testing
