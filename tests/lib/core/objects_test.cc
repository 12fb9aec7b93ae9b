// The public objects: what they refuse, and how they may be destroyed.

#include <algorithm>
#include <array>
#include <chrono>
#include <memory>
#include <numeric>
#include <set>
#include <string>
#include <type_traits>
#include <vector>

#include "tests/support/sim_pair.h"

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using enum absl::StatusCode;

template <typename... T>
constexpr bool kMoveOnly =
    ((std::is_nothrow_move_constructible_v<T> && !std::is_copy_constructible_v<T>) && ...);
static_assert(kMoveOnly<Device, ProtectionDomain, MemoryRegion, CompletionQueue, QueuePair>);

TEST(Objects, OpenSaysWhatIsWrongWithItsArguments) {
  EXPECT_THAT(Device::Open({.provider = "tcp"}).status(), IsError(kInvalidArgument, "use 'udp'"));
  EXPECT_THAT(Device::Open({.transport = {.mtu = 1500}}).status(),
              IsError(kInvalidArgument, "mtu"));
  EXPECT_THAT(Device::Open({.faults = {.loss = 0.5, .planes = 0b100}}).status(),
              IsError(kInvalidArgument, "planes 0 to 0"));
  EXPECT_THAT(Device::Open({}, {.clock = [] { return Time(); }}).status(),
              IsError(kInvalidArgument, "kManual"));
  EXPECT_THAT(SimNetwork({.max_pdu = 300}).AddDevice().status(),
              IsError(kFailedPrecondition, "raise its MTU"));
}

TEST(Objects, OpenRefusesAProviderWhoseOutboxCannotHoldABurst) {
  struct Cramped : Provider {
    const ProviderInfo& info() const override { return declared; }
    Outbox& outbox() override { return box; }
    void Send(Time /*now*/, std::span<const Datagram> /*datagrams*/) override {}
    std::span<const Datagram> Receive(Time /*now*/) override { return {}; }
    absl::Status CheckPeer(size_t /*plane*/, const Endpoint& /*peer*/) const override { return {}; }
    Endpoint ListenerOf(const Endpoint& source, uint8_t /*instance*/) const override {
      return source;
    }
    std::string Describe(const Endpoint& /*endpoint*/) const override { return ""; }

    ProviderInfo declared = {.name = "cramped", .planes = {{}}, .max_pdu = 1000};
    std::array<std::byte, 1000> memory = {};
    Outbox box{memory};
  };
  for (const size_t burst_bytes : {0, 1000, 2000}) {
    auto provider = std::make_unique<Cramped>();
    provider->declared.burst_bytes = burst_bytes;
    EXPECT_EQ(Device::Open({}, {std::move(provider)}).ok(), burst_bytes == 1000);
  }
}

TEST(Objects, ListensOnLoopbackOnlyByDefault) {
  EXPECT_THAT(Device::Open()->planes(), ElementsAre(testing::StartsWith("127.0.0.1:")));
}

TEST(Objects, CreationSaysWhatIsWrongWithItsArguments) {
  SimPair pair;
  Host& a = pair.a;
  EXPECT_THAT(a.device.CreateCompletionQueue({.capacity = 0}).status(),
              IsError(kInvalidArgument, "capacity"));
  EXPECT_THAT(a.domain.Register(nullptr, 8, kAnyAccess).status(),
              IsError(kInvalidArgument, "not memory"));
  EXPECT_THAT(a.domain.CreateQueuePair(pair.b.cq).status(),
              IsError(kInvalidArgument, "same device"));
  EXPECT_THAT(a.domain.CreateQueuePair(a.cq, {.send_depth = 0}).status(),
              IsError(kInvalidArgument, "send_depth"));
  EXPECT_THAT(a.domain.CreateQueuePair(a.cq, {.transport = {{.flows = 0}}}).status(),
              IsError(kInvalidArgument, "flows"));
}

TEST(Objects, ARefusedConnectLeavesTheQueuePairUsable) {
  SimPair pair({.connect = false});
  QueuePair& qp = pair.a.qp;
  EXPECT_THAT(qp.Send({}), IsError(kFailedPrecondition, "Connect()"));
  EXPECT_THAT(qp.Connect({}), IsError(kInvalidArgument, "0 planes"));
  Address address = pair.b.qp.address();
  address.mtu = 300;
  EXPECT_THAT(qp.Connect(address), IsError(kInvalidArgument, "MTU is 300"));
  address.provider = "udp";
  EXPECT_THAT(qp.Connect(address), IsError(kInvalidArgument, "'udp'"));
  EXPECT_OK(qp.Connect(pair.b.qp.address()));
  EXPECT_THAT(qp.Connect(pair.b.qp.address()), IsError(kFailedPrecondition, "already"));
}

TEST(Objects, ARefusedPostChangesNothing) {
  SimPair pair({.qp = {.send_depth = 1, .receive_depth = 1}});
  Memory memory(pair.a.domain, Pattern(16, 1), Access::kLocalRead);
  ProtectionDomain other = pair.a.device.CreateProtectionDomain();
  Memory foreign(other, 16);
  Memory target(pair.b.domain, 16);
  QueuePair& qp = pair.a.qp;
  EXPECT_THAT(qp.Send(foreign.region), IsError(kInvalidArgument, "protection domain"));
  EXPECT_THAT(qp.Send(memory.region.Slice(1, 16)), IsError(kInvalidArgument, "outside its region"));
  EXPECT_THAT(qp.Write(memory.region, target.region.remote().Slice(0, 8)),
              IsError(kInvalidArgument, "does not fit"));
  EXPECT_THAT(qp.Receive(memory.region), IsError(kInvalidArgument, "kLocalWrite"));

  ASSERT_OK(pair.b.qp.Receive(target.region, {.id = 1}));
  EXPECT_THAT(pair.b.qp.Receive({}), IsError(kResourceExhausted, "receive_depth"));
  ASSERT_OK(qp.Send(memory.region, {.id = 2}));
  EXPECT_THAT(qp.Send({}), IsError(kResourceExhausted, "send_depth"));
  pair.network.RunFor(1ms);
  ASSERT_TRUE(pair.Finish(1, 1));
  EXPECT_THAT(pair.a.done, ElementsAre(Succeeded(2)));
  EXPECT_EQ(pair.a.done[0].qp_number, qp.number());
  EXPECT_EQ(target.bytes, memory.bytes);
}

TEST(Objects, RegistersRangesByTheirBytesAndConstantOnesReadOnly) {
  SimPair pair;
  std::array<uint32_t, 5> words = {};
  const std::string text = "constant";
  EXPECT_EQ(pair.a.domain.Register(words)->local().size, 20U);
  EXPECT_EQ(pair.a.domain.Register(std::span(words).first(2), kAnyAccess)->local().size, 8U);
  const MemoryRegion constant = pair.a.domain.Register(text).value();
  EXPECT_THAT(pair.a.qp.Receive(constant), IsError(kInvalidArgument, "kLocalWrite"));
}

TEST(Objects, ReceivesMayCompleteOnAQueueOfTheirOwnAndBePostedBeforeConnecting) {
  SimPair pair({.connect = false});
  CompletionQueue receives = pair.b.device.CreateCompletionQueue().value();
  pair.b.qp = pair.b.domain.CreateQueuePair(pair.b.cq, {.receive_cq = &receives}).value();
  ASSERT_OK(pair.b.qp.Receive({}, {.id = 4}));
  Connect(pair.a.qp, pair.b.qp);
  ASSERT_OK(pair.a.qp.Send({}));
  ASSERT_TRUE(pair.Finish(1));
  EXPECT_EQ(pair.b.Collect(), 0U);
  EXPECT_THAT(receives.Wait(0s).value(), Succeeded(4));
}

TEST(Objects, KeysAndFirstQpNumbersDifferFromDeviceToDevice) {
  std::set<uint32_t> keys;
  std::set<uint32_t> numbers;
  for (int i = 0; i < 8; ++i) {
    Host host(Device::Open({.progress = Progress::kManual}).value());
    keys.insert(Memory(host.domain, 8).region.remote().key);
    numbers.insert(host.qp.number() & 0xffff);
  }
  EXPECT_GE(keys.size(), 7U);
  EXPECT_GE(numbers.size(), 5U);
}

// The sanitizers watch this one.
TEST(Objects, MayBeDestroyedInAnyOrderWithATransferUnderWay) {
  std::array<int, 5> order = {};
  std::iota(order.begin(), order.end(), 0);
  do {
    SimNetwork network;
    Host b(network.AddDevice().value());
    Memory target(b.domain, 2 << 20);
    auto a = std::make_unique<Host>(network.AddDevice().value());
    auto source = std::make_unique<Memory>(a->domain, 2 << 20);
    Connect(a->qp, b.qp);
    ASSERT_OK(a->qp.Write(source->region, target.region.remote()));
    std::array<std::shared_ptr<void>, 5> objects = {
        std::make_shared<Device>(std::move(a->device)),
        std::make_shared<ProtectionDomain>(std::move(a->domain)),
        std::make_shared<CompletionQueue>(std::move(a->cq)),
        std::make_shared<QueuePair>(std::move(a->qp)), std::move(source)};
    for (const int next : order) {
      objects[next].reset();
      network.RunFor(10us);
    }
    network.RunFor(1ms);
    ASSERT_GT(b.device.counters().data_packets_received, 0U);
    ASSERT_OK(b.qp.error());
  } while (std::next_permutation(order.begin(), order.end()));
}

}  // namespace
}  // namespace metaroce::test
