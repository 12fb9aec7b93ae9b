// Short connections, one after another, whose receiver closes the moment it has its message.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <utility>
#include <vector>

#include "base/heap_bytes.h"
#include "tests/support/sim_pair.h"

// A sanitizer replaces the allocator, and then this is defined.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] size_t __sanitizer_get_current_allocated_bytes();

namespace metaroce::test {
namespace {

using namespace std::chrono_literals;

constexpr int kCycles = 1000;
constexpr size_t kCycleBytes = 10'000;
// On real sockets it only turns a hang into a failure.
constexpr Duration kPatience = 60s;

int64_t LiveHeapBytes() {
  if (__sanitizer_get_current_allocated_bytes != nullptr)
    return __sanitizer_get_current_allocated_bytes();
  return HeapBytes();
}

ptrdiff_t OpenDescriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

// One end of one cycle, with nothing that outlives it but the device.
struct End {
  End(Device& device, std::vector<std::byte> contents)
      : domain(device.CreateProtectionDomain()),
        cq(device.CreateCompletionQueue().value()),
        qp(domain.CreateQueuePair(cq).value()),
        memory(domain, std::move(contents)) {}

  ProtectionDomain domain;
  CompletionQueue cq;
  QueuePair qp;
  Memory memory;
};

// `await` gives the next completion of a queue.
template <typename Await>
void Cycle(Device& a, Device& b, uint64_t id, Await await) {
  End sender(a, Pattern(kCycleBytes, id));
  {
    End receiver(b, std::vector<std::byte>(kCycleBytes));
    Connect(sender.qp, receiver.qp);
    ASSERT_OK(receiver.qp.Receive(receiver.memory.region, {.id = id}));
    ASSERT_OK(sender.qp.Send(sender.memory.region, {.id = id}));
    ASSERT_THAT(await(receiver.cq), Succeeded(id));
    ASSERT_TRUE(receiver.memory.bytes == sender.memory.bytes);
  }
  ASSERT_THAT(await(sender.cq), Succeeded(id));
}

Completion Missing() { return {.status = CompletionStatus::kTimedOut}; }

class SimCycles : public testing::Test {
 protected:
  // The first ack that says the message is whole is its last, unless it is lost.
  SimCycles() {
    pair.network.SetTap([this](SimPacket& packet) {
      const Seen seen = Decode(pair.network.now(), packet.from_host, packet.datagram);
      if (seen.is_data()) msn = seen.data.meth.msn;
      packet.drop = seen.is_ack() && seen.ack.cdmsn == msn && acks_lost == cycles;
      if (packet.drop) ++acks_lost;
    });
  }

  Completion Await(CompletionQueue& cq) {
    Completion completion = Missing();
    pair.network.RunUntil([&] { return cq.Poll({&completion, 1}).value() == 1; }, 1s);
    return completion;
  }

  // Returns once the last closed QP has stopped lingering.
  void RunCycles(int count) {
    for (const int end = cycles + count; cycles < end && !HasFailure(); ++cycles) {
      Cycle(pair.a.device, pair.b.device, cycles, [&](CompletionQueue& cq) { return Await(cq); });
      // So few linger at once that the tables which hold them reach their full size early.
      pair.network.RunFor(TransportConfig().timeout / 20);
    }
    pair.network.RunFor(2 * TransportConfig().timeout);
  }

  int cycles = 0;
  int acks_lost = 0;
  wire::Msn msn;
  SimPair pair{{.connect = false}};
};

TEST_F(SimCycles, AThousandThatLoseTheirLastAckNeitherHangNorLeak) {
  RunCycles(100);
  const int64_t before = LiveHeapBytes();
  RunCycles(kCycles);
  const int64_t growth = LiveHeapBytes() - before;
  EXPECT_LT(growth, 8 * kCycles) << "a pointer for each cycle";
  EXPECT_EQ(acks_lost, cycles);
  EXPECT_GE(pair.b.device.counters().duplicates_received, static_cast<uint64_t>(cycles));
  EXPECT_EQ(pair.b.device.counters().unknown_qp, 0U);
}

// It also makes the queue open its descriptor.
Completion ArmAndWait(CompletionQueue& cq) {
  EXPECT_OK(cq.Arm().status());
  return cq.Wait(kPatience).value_or(Missing());
}

TEST(UdpCycles, AThousandThatLoseAcksNeitherHangNorKeepDescriptors) {
  const ptrdiff_t at_start = OpenDescriptors();
  {
    Config config = UnderTest(Config{.source_ports = 4, .transport = {.timeout = kPatience}});
    Device a = Device::Open(config).value();
    config.faults.loss = 0.25;  // All that it sends is acks.
    Device b = Device::Open(config).value();
    Cycle(a, b, 0, ArmAndWait);
    const ptrdiff_t in_use = OpenDescriptors();
    for (int id = 0; id < kCycles && !HasFailure(); ++id) Cycle(a, b, id, ArmAndWait);
    // A source port is opened when it is first used.
    EXPECT_LE(OpenDescriptors(), in_use + 2 * ptrdiff_t{config.source_ports});
    EXPECT_GT(b.counters().faults_lost, 0U);
  }
  EXPECT_EQ(OpenDescriptors(), at_start);
}

TEST(UdpCycles, DevicesThatComeAndGoKeepNoDescriptors) {
  const ptrdiff_t at_start = OpenDescriptors();
  for (int id = 0; id < 100 && !HasFailure(); ++id) {
    const Config config =
        UnderTest(Config{.planes = {"2"}, .linger = 0ms, .transport = {.timeout = kPatience}});
    Device a = Device::Open(config).value();
    Device b = Device::Open(config).value();
    EXPECT_OK(b.EventFd().status());
    Cycle(a, b, id, ArmAndWait);
  }
  EXPECT_EQ(OpenDescriptors(), at_start);
}

}  // namespace
}  // namespace metaroce::test
